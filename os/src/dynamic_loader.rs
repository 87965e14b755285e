//! What the dynamic loader knows of this process.

use std::ffi::{CStr, CString, c_int, c_void};
use std::ops::Range;
use std::ptr::null_mut;

/// An executable or library that is loaded, and stays so while this is borrowed.
pub struct Object<'a> {
    /// Its file; empty for the executable.
    pub path: &'a CStr,
    /// What is added to the addresses in its file.
    pub bias: usize,
    /// Its program headers.
    pub headers: &'a [libc::Elf64_Phdr],
    /// How many objects the process has ever loaded.
    pub loads: u64,
}

impl Object<'_> {
    /// The addresses and the `PF_*` flags of its segments of one `PT_*` type.
    pub fn segments(&self, kind: u32) -> impl Iterator<Item = (Range<usize>, u32)> {
        self.headers.iter().filter(move |header| header.p_type == kind).map(|header| {
            let start = self.bias.wrapping_add(header.p_vaddr as usize);
            (start..start + header.p_memsz as usize, header.p_flags)
        })
    }

    /// From its first segment to its last.
    pub fn extent(&self) -> Range<usize> {
        let segments = self.segments(libc::PT_LOAD).map(|(segment, _)| segment);
        segments.reduce(|first, last| first.start..last.end).unwrap_or_default()
    }
}

/// Shows `visit` each loaded object, the executable first, until it has an answer. It must not
/// call the loader.
pub fn find_map<T>(mut visit: impl FnMut(&Object<'_>) -> Option<T>) -> Option<T> {
    type Visitor<'a> = &'a mut dyn FnMut(&Object<'_>) -> bool;

    unsafe extern "C" fn step(info: *mut libc::dl_phdr_info, _: usize, with: *mut c_void) -> c_int {
        // SAFETY: the loader describes an object, which has a name and so many headers, and passes
        // on the pointer that it was given.
        unsafe {
            let info = &*info;
            let object = Object {
                path: CStr::from_ptr(info.dlpi_name),
                bias: info.dlpi_addr as usize,
                headers: std::slice::from_raw_parts(info.dlpi_phdr, info.dlpi_phnum.into()),
                loads: info.dlpi_adds,
            };
            (*with.cast::<Visitor<'_>>())(&object).into()
        }
    }

    let mut found = None;
    let mut visitor: Visitor<'_> = &mut |object| {
        found = visit(object);
        found.is_some()
    };
    // SAFETY: `step` takes a pointer to a `Visitor`.
    unsafe { libc::dl_iterate_phdr(Some(step), (&raw mut visitor).cast()) };
    found
}

/// The path and the extent of the loaded object that holds `addr`.
pub fn object_at(addr: usize) -> Option<(CString, Range<usize>)> {
    find_map(|object| {
        let extent = object.extent();
        extent.contains(&addr).then(|| (object.path.into(), extent))
    })
}

/// Whether the loader is among this thread's callers, as it is in a constructor or a destructor.
pub fn is_calling() -> bool {
    // The child of a `fork` would inherit the loader's lock on its list.
    let _postponed = crate::fork::postpone();
    let mut frames = [null_mut(); 256];
    // SAFETY: there is room for so many addresses.
    let depth = unsafe { libc::backtrace(frames.as_mut_ptr(), frames.len() as c_int) };
    // SAFETY: any entry may be asked for.
    let base = unsafe { libc::getauxval(libc::AT_BASE) };
    let loader = object_at(base as usize).unwrap_or_default().1;
    frames[..depth as usize].iter().any(|frame| loader.contains(&frame.addr()))
}
