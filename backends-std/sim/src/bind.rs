//! Edits an image before the loader sees it, so that even its constructors run on the device.

use std::borrow::Cow;
use std::ffi::{CStr, CString};

use lighter_image::Image;
use lighter_image::elf::File;
use object::elf::{SHN_ABS, STV_HIDDEN, VER_FLG_WEAK};
use object::read::elf::{Dyn, Sym};
use object::{LittleEndian as E, Object, ObjectSection, ObjectSymbol, Pod, bytes_of};

use crate::fortran::{self, HostRoutines};
use crate::openmp::{self, Imports};

const FUNCTION_ALIGNMENT: u64 = 16;

/// An image's bytes, ready to load.
pub struct Bound<'a> {
    original: &'a [u8],
    pub bytes: Cow<'a, [u8]>,
    pub imports: Imports,
}

impl<'a> Bound<'a> {
    pub fn new(image: &Image<'a>) -> object::Result<Self> {
        let original = image.bytes();
        let mut bound = Self { original, bytes: original.into(), imports: Imports::empty() };
        if let Some(elf) = image.elf() {
            bound.bind_imports(elf)?;
            bound.share_fortran_units(elf)?;
            bound.drop_other_runtime(elf)?;
        }
        Ok(bound)
    }

    /// Replaces a record of the original.
    fn edit<T: Pod>(&mut self, record: &T, change: impl FnOnce(&mut T)) {
        let at = std::ptr::from_ref(record).addr() - self.original.as_ptr().addr();
        let mut record = *record;
        change(&mut record);
        self.bytes.to_mut()[at..][..size_of::<T>()].copy_from_slice(bytes_of(&record));
    }

    /// The loader takes a hidden, absolute symbol as it stands, and searches for no other.
    fn bind_imports(&mut self, elf: &File<'_>) -> object::Result<()> {
        let symbols = elf.elf_dynamic_symbol_table();
        let versions = elf.elf_section_table().versions(E, elf.data())?.unwrap_or_default();
        let text = |bytes| str::from_utf8(bytes).unwrap_or_default();
        for (index, symbol) in symbols.enumerate().skip(1).filter(|(_, s)| s.is_undefined(E)) {
            let name = text(symbols.symbol_name(E, symbol)?);
            let version = versions.version(versions.version_index(E, index).index())?;
            self.imports |= Imports::of(name, version.map_or("", |version| text(version.name())));
            let Some(address) = openmp::replacement(name) else { continue };
            self.edit(symbol, |symbol| {
                symbol.st_other = STV_HIDDEN.into();
                symbol.st_shndx.set(E, SHN_ABS);
                symbol.st_value.set(E, address as u64);
            });
        }
        Ok(())
    }

    /// Starts each of the image's Fortran input and output routines with a jump to the host's.
    fn share_fortran_units(&mut self, elf: &File<'_>) -> object::Result<()> {
        let mut host = None;
        for symbol in elf.dynamic_symbols().filter(|symbol| symbol.is_definition()) {
            let name = symbol.name_bytes()?;
            let Some(section) = symbol.section_index().filter(|_| fortran::uses_units(name)) else {
                continue;
            };
            let host = host.get_or_insert_with(|| HostRoutines::beside(self.original));
            let target = CString::new(name).ok().and_then(|name| host.find(&name));
            let section = elf.section_by_index(section)?;
            // A shorter routine is followed by padding, since the next is aligned.
            let room = section.data_range(symbol.address(), FUNCTION_ALIGNMENT)?;
            let start = room.filter(|_| symbol.address() % FUNCTION_ALIGNMENT == 0);
            if let Some((start, target)) = start.and_then(<[u8]>::first_chunk).zip(target) {
                self.edit(start, |start| *start = jump_to(target));
            }
        }
        Ok(())
    }

    /// An image needs libomptarget by name. If lighter is linked into the program, or came under
    /// another name, the loader would bring in a second runtime. The empty name is the program's.
    fn drop_other_runtime(&mut self, elf: &File<'_>) -> object::Result<()> {
        let (sections, data) = (elf.elf_section_table(), elf.data());
        let Some((entries, link)) = sections.dynamic(E, data)? else { return Ok(()) };
        let strings = sections.strings(E, data, link)?;
        for entry in entries.iter().filter(|entry| entry.d_tag(E) == object::elf::DT_NEEDED) {
            let name = entry.string(E, strings)?;
            if !name.starts_with(b"libomptarget.so") || is_loaded(name) {
                continue;
            }
            self.edit(entry, |entry| entry.d_val.set(E, 0));
            for need in sections.gnu_verneed(E, data)?.into_iter().flat_map(|(needs, _)| needs) {
                let (need, versions) = need?;
                if need.file(E, strings)? == name {
                    self.edit(need, |need| need.vn_file.set(E, 0));
                    for version in versions {
                        self.edit(version?, |version| version.vna_flags.set(E, VER_FLG_WEAK));
                    }
                }
            }
        }
        Ok(())
    }
}

/// `mov r11, target` and `jmp r11`
fn jump_to(target: usize) -> [u8; 13] {
    let [a, b, c, d, e, f, g, h] = target.to_le_bytes();
    [0x49, 0xbb, a, b, c, d, e, f, g, h, 0x41, 0xff, 0xe3]
}

fn is_loaded(name: &[u8]) -> bool {
    CStr::from_bytes_with_nul(&[name, b"\0"].concat()).is_ok_and(crate::module::is_loaded)
}
