//! What the dynamic loader knows of this process.

use std::ffi::{CStr, CString, c_int, c_void};
use std::ops::Range;
use std::ptr::null_mut;

/// Whether the loader is among this thread's callers, as it is in a constructor or a destructor.
pub(crate) fn is_calling() -> bool {
    let mut frames = [null_mut(); 256];
    // SAFETY: there is room for so many addresses.
    let depth = unsafe { libc::backtrace(frames.as_mut_ptr(), frames.len() as c_int) };
    // SAFETY: any entry may be asked for.
    let base = unsafe { libc::getauxval(libc::AT_BASE) };
    let loader = object_at(base as usize).unwrap_or_default().1;
    frames[..depth as usize].iter().any(|frame| loader.contains(&frame.addr()))
}

/// The path and the extent of the loaded object that holds `addr`.
pub fn object_at(addr: usize) -> Option<(CString, Range<usize>)> {
    type Search = (usize, Option<(CString, Range<usize>)>);

    unsafe extern "C" fn visit(
        info: *mut libc::dl_phdr_info,
        _: usize,
        search: *mut c_void,
    ) -> c_int {
        // SAFETY: the loader describes an object, and passes on the pointer that it was given.
        let (info, (addr, found)) = unsafe { (&*info, &mut *search.cast::<Search>()) };
        // SAFETY: the object has this many program headers.
        let headers = unsafe { std::slice::from_raw_parts(info.dlpi_phdr, info.dlpi_phnum.into()) };
        let segments =
            headers.iter().filter(|header| header.p_type == libc::PT_LOAD).map(|header| {
                let start = info.dlpi_addr.wrapping_add(header.p_vaddr) as usize;
                start..start + header.p_memsz as usize
            });
        let extent = segments.reduce(|first, last| first.start..last.end).unwrap_or_default();
        // SAFETY: the name is a C string.
        *found = extent
            .contains(addr)
            .then(|| (unsafe { CStr::from_ptr(info.dlpi_name) }.into(), extent));
        found.is_some().into()
    }

    let mut search: Search = (addr, None);
    // SAFETY: `visit` takes a pointer to a `Search`.
    unsafe { libc::dl_iterate_phdr(Some(visit), (&raw mut search).cast()) };
    search.1
}
