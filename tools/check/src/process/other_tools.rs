//! Tools that cannot share a process with the checker. Each has a plan of its own for the whole
//! address space.

use std::ffi::CStr;

use super::is_defined;
use crate::object;

/// A function that only its run-time library defines, its name, and its flag.
const SANITIZERS: [(&CStr, &str, &str); 5] = [
    (c"__asan_init", "AddressSanitizer", "address"),
    (c"__hwasan_init", "HWAddressSanitizer", "hwaddress"),
    (c"__tsan_init", "ThreadSanitizer", "thread"),
    (c"__msan_init", "MemorySanitizer", "memory"),
    (c"__lsan_do_leak_check", "LeakSanitizer", "leak"),
];

/// Says which of them is present, if any is.
pub fn refuse_other_tools() -> Result<(), String> {
    if object::placed().iter().any(|placed| placed.is_named(&["vgpreload_core"])) {
        return Err("it runs under Valgrind. Check it without, and use `lighter run valgrind PROGRAM` for Valgrind's own findings".into());
    }
    match SANITIZERS.iter().find(|(symbol, ..)| is_defined(symbol)) {
        Some((_, name, flag)) => Err(format!(
            "it is built with {name}. Check a build without -fsanitize={flag}, and use `lighter run` for this one"
        )),
        None => Ok(()),
    }
}
