//! Lets a debugger work on rewritten code.
//!
//! Breakpoints stay in the original, to which the copies return at each of its [`stops`]. The
//! debugger is only told how to get through the copies and out of them.

mod jit;
mod stops;
mod symbol_file;

use std::ffi::{c_int, c_void};
use std::sync::LazyLock;

pub use self::jit::Announcement;
pub use self::stops::stops;

/// Whether a debugger is attached at the start, or the user says that one will be.
pub fn is_expected() -> bool {
    static EXPECTED: LazyLock<bool> = LazyLock::new(crate::options::expects_debugger);
    *EXPECTED
}

/// Called for each new finding, once it has been printed, for a debugger to break on.
#[unsafe(no_mangle)]
#[inline(never)]
pub extern "C" fn lighter_check_finding() {
    // The value keeps the call, and keeps the body apart from other empty functions.
    std::hint::black_box("finding");
}

/// Runs `work`, which takes no lock, while the debugger's breakpoints are out of the code.
///
/// A debugger remembers the byte that a breakpoint replaces, and would later put it back into the
/// middle of a patch. But it lifts all breakpoints while a `vfork` child shares the memory, and
/// reads those bytes again afterwards.
pub fn without_breakpoints(work: &dyn Fn()) {
    extern "C" fn child(work: *mut c_void) -> c_int {
        // SAFETY: it is the parent's `work`, and the parent waits.
        unsafe { (*work.cast::<&dyn Fn()>())() };
        0
    }
    let mut stack = vec![0u128; 16 << 10];
    let (top, flags) = (stack.as_mut_ptr_range().end.cast(), libc::CLONE_VM | libc::CLONE_VFORK);
    // SAFETY: the child has a stack of its own, and this thread sleeps until it has ended. It sends
    // no signal then, so the program's own `wait` never sees it.
    unsafe {
        match libc::clone(child, top, flags, (&raw const work).cast_mut().cast()) {
            -1 => work(),
            pid => _ = libc::waitpid(pid, std::ptr::null_mut(), libc::__WALL),
        }
    }
}
