//! Gives each new thread a second stack, on which an overflow of its first can be reported.

use std::arch::naked_asm;
use std::ffi::{c_int, c_void};

use lighter_tool_api::signals::SpareStack;

pub type Routine = unsafe extern "C" fn(*mut c_void) -> *mut c_void;

pub unsafe extern "C" fn pthread_create(
    thread: *mut libc::pthread_t,
    attributes: *const libc::pthread_attr_t,
    routine: Routine,
    argument: *mut c_void,
) -> c_int {
    let start = Box::into_raw(Box::new(Start(routine, argument)));
    // SAFETY: the box is the new thread's if there is one. `begin_thread` has the type of a routine.
    unsafe {
        let begin = std::mem::transmute::<*const (), extern "C" fn(*mut c_void) -> *mut c_void>(
            begin_thread as _,
        );
        let error = libc::pthread_create(thread, attributes, begin, start.cast());
        if error != 0 {
            drop(Box::from_raw(start));
        }
        error
    }
}

/// Jumps to the program's routine, so that no frame of the checker's stays beneath it.
#[unsafe(naked)]
unsafe extern "C" fn begin_thread() {
    naked_asm!("push rax", "call {}", "pop rcx", "mov rdi, rdx", "jmp rax", sym prepare_thread)
}

/// It is returned in `rax` and `rdx`.
#[repr(C)]
struct Start(Routine, *mut c_void);

unsafe extern "C" fn prepare_thread(start: *mut Start) -> Start {
    thread_local!(static SPARE: Option<SpareStack> = SpareStack::new());
    SPARE.with(|_| ());
    crate::process::own_stack().inspect(|stack| crate::stack::note(&stack.span));
    // SAFETY: `pthread_create` has made the box for this thread.
    *unsafe { Box::from_raw(start) }
}
