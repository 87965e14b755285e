//! Room for the checker's own calls. They take some 30 KiB, which a coroutine or a thread with a
//! small stack does not have to spare.

use std::arch::naked_asm;
use std::cell::Cell;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed};

use crate::shadow::{self, Span};

/// What is enough for any call, and the size of a stack that is lent.
const NEEDED: usize = 256 << 10;
const LENT: usize = 4 * NEEDED;

/// The stacks that no thread has borrowed.
static SPARE: [AtomicUsize; 64] = [const { AtomicUsize::new(0) }; _];

thread_local! {
    /// The stack pointers that are known to have room beneath them.
    static ROOMY: Cell<(usize, usize)> = const { Cell::new((0, 0)) };
}

/// This is the calling thread's stack.
pub fn note(stack: &Span) {
    ROOMY.set((stack.start + NEEDED, stack.end));
}

/// Runs `work` here if there is room, and otherwise on a borrowed stack.
#[inline]
pub fn with_room<R>(work: impl FnOnce() -> R) -> R {
    let (low, high) = ROOMY.get();
    if (low..high).contains(&(&raw const low as usize)) {
        return work();
    }
    let (mut work, mut result) = (Some(work), None);
    on_borrowed(&mut || result = work.take().map(|work| work()));
    result.expect("it has run")
}

fn on_borrowed(mut work: &mut dyn FnMut()) {
    extern "C" fn run(work: &mut &mut dyn FnMut()) {
        work();
    }
    let full = SPARE.iter().filter(|slot| slot.load(Relaxed) != 0);
    let spare = full.map(|slot| slot.swap(0, Acquire)).find(|&start| start != 0);
    let Some(start) = spare.or_else(|| shadow::map(0, LENT, false)) else { return work() };
    let own = ROOMY.replace((start + NEEDED, start + LENT));
    // SAFETY: the stack is this thread's until it is put back.
    unsafe { call_on(&mut work, run, start + LENT) };
    ROOMY.set(own);
    if !SPARE.iter().any(|slot| slot.compare_exchange(0, start, AcqRel, Relaxed).is_ok()) {
        // SAFETY: nothing else knows of it.
        unsafe { libc::munmap(start as _, LENT) };
    }
}

/// Calls `run(work)` with the stack pointer at `top`.
#[unsafe(naked)]
unsafe extern "C" fn call_on(
    work: &mut &mut dyn FnMut(),
    run: extern "C" fn(&mut &mut dyn FnMut()),
    top: usize,
) {
    naked_asm!(
        ".cfi_startproc",
        // gdb lets a backtrace change stacks only at such a frame.
        ".cfi_signal_frame",
        "push rbp",
        ".cfi_def_cfa_offset 16",
        ".cfi_offset rbp, -16",
        "mov rbp, rsp",
        ".cfi_def_cfa_register rbp",
        "mov rsp, rdx",
        "call rsi",
        "leave",
        ".cfi_def_cfa rsp, 8",
        "ret",
        ".cfi_endproc",
    )
}
