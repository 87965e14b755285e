//! The global offset table of a loaded object: the slots through which it calls other objects.

use std::ffi::CStr;
use std::io;
use std::ops::Range;
use std::sync::atomic::{AtomicUsize, Ordering::Release};

use object::LittleEndian as E;
use object::elf::{self, Dyn64, Rela64, Sym64};
use object::read::elf::{Dyn, Sym};

use crate::dynamic_loader::Object;

const PAGE: usize = 4096;

/// It is read from memory, since the object's file may have gone.
pub struct Got<'a> {
    object: &'a Object<'a>,
    dynamic: &'a [Dyn64<E>],
    strings: usize,
    symbols: usize,
}

impl<'a> Got<'a> {
    /// The object's, unless it is linked statically.
    pub fn of(object: &'a Object<'a>) -> Option<Self> {
        let (dynamic, _) = object.segments(libc::PT_DYNAMIC).next()?;
        // SAFETY: the segment is loaded, and holds such entries.
        let got = Self { object, dynamic: unsafe { array(dynamic) }, strings: 0, symbols: 0 };
        Some(Self {
            strings: got.address(elf::DT_STRTAB)?,
            symbols: got.address(elf::DT_SYMTAB)?,
            ..got
        })
    }

    fn values(&self, tag: elf::DynamicTag) -> impl Iterator<Item = usize> {
        let entries = self.dynamic.iter().take_while(|entry| entry.d_tag(E) != elf::DT_NULL);
        entries.filter(move |entry| entry.d_tag(E) == tag).map(|entry| entry.d_val(E) as usize)
    }

    /// The loader has added the bias already, unless the dynamic section is read-only.
    fn address(&self, tag: elf::DynamicTag) -> Option<usize> {
        let (value, extent) = (self.values(tag).next()?, self.object.extent());
        [value, value.wrapping_add(self.object.bias)].into_iter().find(|at| extent.contains(at))
    }

    fn string(&self, offset: usize) -> &'a [u8] {
        // SAFETY: the object's own tables give the offset of one of its strings.
        unsafe { CStr::from_ptr((self.strings + offset) as _) }.to_bytes()
    }

    fn relocations(&self, start: elf::DynamicTag, size: elf::DynamicTag) -> &'a [Rela64<E>] {
        let table = self.address(start).zip(self.values(size).next());
        // SAFETY: the table is loaded.
        table.map_or(&[], |(start, size)| unsafe { array(start..start + size) })
    }

    /// Whether it names a library that starts with `prefix`.
    pub fn needs(&self, prefix: &[u8]) -> bool {
        self.values(elf::DT_NEEDED).any(|name| self.string(name).starts_with(prefix))
    }

    /// Each slot for a symbol that the object does not define, with the symbol's name.
    pub fn imports(&self) -> impl Iterator<Item = (&'a str, &'a AtomicUsize)> {
        let calls = self.relocations(elf::DT_JMPREL, elf::DT_PLTRELSZ);
        let others = self.relocations(elf::DT_RELA, elf::DT_RELASZ);
        calls.iter().chain(others).filter_map(|relocation| {
            let kind = relocation.r_type(E, false);
            if kind != elf::R_X86_64_JUMP_SLOT && kind != elf::R_X86_64_GLOB_DAT {
                return None;
            }
            let index = relocation.r_sym(E, false) as usize;
            let slot = self.object.bias.wrapping_add(relocation.r_offset.get(E) as usize);
            // SAFETY: a relocation names one of the object's symbols, and an aligned slot in it.
            let (symbol, slot) = unsafe {
                (&*(self.symbols as *const Sym64<E>).add(index), &*(slot as *const AtomicUsize))
            };
            let name = symbol.is_undefined(E).then(|| self.string(symbol.st_name(E) as usize))?;
            Some((str::from_utf8(name).ok()?, slot))
        })
    }

    /// Changes one of its slots, even if the loader has made that read-only.
    pub fn set(&self, slot: &AtomicUsize, function: usize) -> io::Result<()> {
        let page = slot.as_ptr().addr() & !(PAGE - 1);
        let mut sealed = self.object.segments(libc::PT_GNU_RELRO);
        let is_sealed =
            sealed.any(|(range, _)| range.start < page + PAGE && page + PAGE <= range.end);
        let protect = |access| {
            // SAFETY: the page holds only data, which stays readable.
            let failed = is_sealed && unsafe { libc::mprotect(page as _, PAGE, access) } != 0;
            if failed { Err(io::Error::last_os_error()) } else { Ok(()) }
        };
        protect(libc::PROT_READ | libc::PROT_WRITE)?;
        slot.store(function, Release);
        protect(libc::PROT_READ)
    }
}

/// # Safety
/// These addresses hold values of the type for all of `'a`.
unsafe fn array<'a, T>(bytes: Range<usize>) -> &'a [T] {
    // SAFETY: the caller's promise.
    unsafe { std::slice::from_raw_parts(bytes.start as *const T, bytes.len() / size_of::<T>()) }
}
