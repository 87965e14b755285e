//! Calls a kernel with any number of arguments.

use std::arch::naked_asm;

use lighter_core::device::{Convention, Launch};

/// Kernels on a CPU never read their launch environment. All ones says that there is none.
const NO_ENVIRONMENT: usize = usize::MAX;
/// Integer arguments that the System V convention passes in registers.
const IN_REGISTERS: usize = 6;

/// # Safety
/// The kernel is loaded, and takes these arguments in this way.
#[inline(always)]
pub unsafe fn kernel(address: usize, &Launch { convention, arguments, .. }: &Launch<'_>) {
    // SAFETY: the caller's promise.
    unsafe {
        match (convention, arguments) {
            (Convention::EnvironmentFirst, _) => function(address, NO_ENVIRONMENT, arguments),
            (Convention::EnvironmentLast, _) => call_by_reference(address, arguments),
            (Convention::Plain, [first, rest @ ..]) => function(address, *first, rest),
            (Convention::Plain, []) => function(address, 0, &[]),
        }
    }
}

#[inline(never)]
unsafe fn call_by_reference(address: usize, arguments: &[usize]) {
    let words = arguments.iter().chain([&NO_ENVIRONMENT]);
    let pointers: smallvec::SmallVec<[&usize; 64]> = words.collect();
    // SAFETY: as for `kernel`.
    unsafe { function(address, pointers.as_ptr() as usize, &[]) }
}

/// Calls `address(first, rest...)`.
///
/// # Safety
/// The function takes these words.
#[inline(always)]
pub unsafe fn function(address: usize, first: usize, rest: &[usize]) {
    type Six = unsafe extern "C" fn(usize, usize, usize, usize, usize, usize);
    // SAFETY: the caller's promise. A function ignores the registers that it has no parameter for.
    unsafe {
        if rest.len() >= IN_REGISTERS {
            return call_with_stack(first, rest.as_ptr(), rest.len(), address);
        }
        let at = |index: usize| rest.get(index).copied().unwrap_or(0);
        std::mem::transmute::<usize, Six>(address)(first, at(0), at(1), at(2), at(3), at(4));
    }
}

/// Calls `function(first, rest[0], ..., rest[count - 1])`, where `count` is at least 6. It has a
/// frame of its own, so that debuggers and profilers can see through it.
#[unsafe(naked)]
unsafe extern "C" fn call_with_stack(
    first: usize,
    rest: *const usize,
    count: usize,
    function: usize,
) {
    naked_asm!(
        ".cfi_startproc",
        "push rbp",
        ".cfi_def_cfa_offset 16",
        ".cfi_offset rbp, -16",
        "mov rbp, rsp",
        ".cfi_def_cfa_register rbp",
        "mov rax, rcx",
        // The stack must be aligned to 16 bytes after `count - 5` pushes.
        "test dl, 1",
        "jnz 2f",
        "push rax",
        "2:",
        "push qword ptr [rsi + 8 * rdx - 8]",
        "dec rdx",
        "cmp rdx, 5",
        "jne 2b",
        "mov r9, [rsi + 32]",
        "mov r8, [rsi + 24]",
        "mov rcx, [rsi + 16]",
        "mov rdx, [rsi + 8]",
        "mov rsi, [rsi]",
        "call rax",
        "leave",
        ".cfi_def_cfa rsp, 8",
        "ret",
        ".cfi_endproc",
    )
}
