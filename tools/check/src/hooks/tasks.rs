//! Hooks that learn when a task is deferred, and when it starts.

use std::arch::naked_asm;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use crate::{ledger, process};

/// The most bytes of a task's private variables that are searched for pointers.
const SEARCHED: usize = 4096;

/// The start of what libomp allocates for a task. Its private variables follow, and then `shareds`.
#[repr(C)]
struct Task {
    shareds: usize,
    routine: usize,
}

/// libomp's functions.
static ORIGINALS: [AtomicUsize; 2] = [const { AtomicUsize::new(0) }; _];

pub fn hook(name: &[u8], original: impl FnOnce() -> Option<usize>) -> Option<*const ()> {
    let (which, hook) = match name {
        b"__kmpc_omp_task" => (0, submit::<0> as _),
        b"__kmpc_omp_task_with_deps" => (1, submit::<1> as _),
        _ => return None,
    };
    ORIGINALS[which].store(original()?, Relaxed);
    Some(hook)
}

/// The body of a function that shows its arguments to `$look`, and jumps to the address that it gets
/// back. So it leaves no frame, and tools see the program's own return address.
macro_rules! look_and_jump {
    ($look:expr) => {
        naked_asm!(
            ".cfi_startproc",
            ".irp register, rax, r9, r8, rcx, rdx, rsi, rdi",
            "push \\register",
            ".cfi_adjust_cfa_offset 8",
            ".endr",
            "lea rcx, [rsp + 56]",
            "call {}",
            "mov r11, rax",
            ".irp register, rdi, rsi, rdx, rcx, r8, r9, rax",
            "pop \\register",
            ".cfi_adjust_cfa_offset -8",
            ".endr",
            "jmp r11",
            ".cfi_endproc",
            sym $look,
        )
    };
}

#[unsafe(naked)]
unsafe extern "C" fn submit<const WHICH: usize>() {
    look_and_jump!(submitting::<WHICH>)
}

/// Stands in for the routine of a deferred task.
#[unsafe(naked)]
unsafe extern "C" fn start() {
    look_and_jump!(starting)
}

fn address_of(slot: &usize) -> usize {
    std::ptr::from_ref(slot) as usize
}

/// `slot` holds the return address.
extern "C" fn submitting<const WHICH: usize>(
    _location: usize,
    _thread: i32,
    task: &mut Task,
    slot: &usize,
) -> usize {
    let addr = std::ptr::from_mut(task) as usize;
    process::note_stack();
    let own = addr + size_of::<Task>();
    let privates = own..task.shareds.clamp(own, addr + SEARCHED);
    // SAFETY: they lie within the task, which no other thread has yet.
    let words = unsafe { crate::shadow::memory(&privates) }.as_chunks().0;
    let words = words.iter().map(|word| usize::from_le_bytes(*word));
    let noted = ledger::with(|ledger| {
        ledger.reports.task_deferred(addr, *slot, &ledger.own_stack());
        ledger.task_deferred(addr, task.routine, words, address_of(slot));
    });
    if noted.is_some() {
        task.routine = start as *const () as usize;
    }
    ORIGINALS[WHICH].load(Relaxed)
}

extern "C" fn starting(_thread: i32, task: &mut Task, _: usize, slot: &usize) -> usize {
    let addr = std::ptr::from_mut(task) as usize;
    let routine = ledger::with(|ledger| {
        ledger.reports.task_starts(addr, address_of(slot), *slot);
        ledger.task_starts(addr, address_of(slot))
    });
    task.routine = routine.flatten().expect("only a task that the ledger knows starts here");
    task.routine
}
