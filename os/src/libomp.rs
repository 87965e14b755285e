//! Finds the host's OpenMP runtime.

use std::ffi::{CStr, c_int, c_void};

/// A function that no other library has.
const ONLY_LIBOMPS: &CStr = c"__kmpc_fork_call";

/// The address of one of libomp's functions. It is loaded if the process lacks it.
pub fn find(name: &CStr) -> Option<*mut c_void> {
    search(name, 0)
}

/// Whether the process has libomp.
pub fn is_loaded() -> bool {
    search(ONLY_LIBOMPS, libc::RTLD_NOLOAD).is_some()
}

/// Whether it is among the global symbols, where every library looks first.
pub fn is_global() -> bool {
    // SAFETY: a null path names the program, which is loaded, and the name is a C string.
    unsafe {
        let program = libc::dlopen(std::ptr::null(), libc::RTLD_LAZY);
        !libc::dlsym(program, ONLY_LIBOMPS.as_ptr()).is_null()
    }
}

fn search(name: &CStr, flags: c_int) -> Option<*mut c_void> {
    // SAFETY: the names are C strings, and the handles are the loader's.
    let find =
        |handle| Some(unsafe { libc::dlsym(handle, name.as_ptr()) }).filter(|f| !f.is_null());
    // A plug-in's libomp is not in the global scope.
    let local = |(soname, flags): (&CStr, i32)| {
        // SAFETY: the name is a C string, and libomp may be opened at any time.
        let handle = unsafe { libc::dlopen(soname.as_ptr(), libc::RTLD_LAZY | flags) };
        if handle.is_null() { None } else { find(handle) }
    };
    let sonames = [(c"libomp.so", libc::RTLD_NOLOAD), (c"libomp.so.5", flags)];
    find(libc::RTLD_DEFAULT).or_else(|| sonames.into_iter().find_map(local))
}
