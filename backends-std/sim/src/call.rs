//! Calls a kernel with any number of arguments.

use std::arch::naked_asm;

use lighter_core::device::{Convention, Launch};

/// Kernels on a CPU never read their launch environment. All ones says that there is none.
const NO_ENVIRONMENT: usize = usize::MAX;

/// # Safety
/// The kernel is loaded, and takes these arguments in this way.
#[inline(always)]
pub unsafe fn kernel(address: usize, &Launch { convention, arguments, .. }: &Launch<'_>) {
    // SAFETY: the caller's promise.
    unsafe {
        match (convention, arguments) {
            (Convention::EnvironmentFirst, _) => with_first(address, NO_ENVIRONMENT, arguments),
            (Convention::EnvironmentLast, _) => call_by_reference(address, arguments),
            (Convention::Plain, [first, rest @ ..]) => with_first(address, *first, rest),
            (Convention::Plain, []) => with_first(address, 0, &[]),
        }
    }
}

/// Passes one array, of a pointer to each argument and then to the environment.
///
/// # Safety
/// The kernel at `address` takes these arguments in that way.
#[inline(never)]
unsafe fn call_by_reference(address: usize, arguments: &[usize]) {
    let words = arguments.iter().chain([&NO_ENVIRONMENT]);
    let pointers: smallvec::SmallVec<[&usize; 64]> = words.collect();
    // SAFETY: the caller's promise.
    unsafe { with_first(address, pointers.as_ptr() as usize, &[]) }
}

/// Calls `address(first, rest...)`.
///
/// # Safety
/// The function takes these words.
#[inline(always)]
unsafe fn with_first(address: usize, first: usize, rest: &[usize]) {
    // SAFETY: the caller's promise. A function ignores a register that it has no parameter for.
    unsafe {
        match rest {
            [] => function(address, [first, 0], &[]),
            [second, rest @ ..] => function(address, [first, *second], rest),
        }
    }
}

/// Calls `address(first, second, rest...)`.
///
/// # Safety
/// The function takes these words.
#[inline(always)]
pub unsafe fn function(address: usize, [first, second]: [usize; 2], rest: &[usize]) {
    // A variadic call passes integers as any other does.
    type Function = unsafe extern "C" fn(usize, usize, ...);
    // SAFETY: the caller's promise.
    unsafe {
        let function = std::mem::transmute::<usize, Function>(address);
        match *rest {
            [] => function(first, second),
            [a] => function(first, second, a),
            [a, b] => function(first, second, a, b),
            [a, b, c] => function(first, second, a, b, c),
            [a, b, c, d] => function(first, second, a, b, c, d),
            _ => call_with_stack(first, second, rest.as_ptr(), rest.len(), address),
        }
    }
}

/// Calls `function(first, second, rest[0], ..., rest[count - 1])`, where `count` is more than the
/// four that fit in registers. It has a frame of its own, so that debuggers and profilers can see
/// through it.
#[unsafe(naked)]
unsafe extern "C" fn call_with_stack(
    first: usize,
    second: usize,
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
        "mov rax, r8",
        // The stack must be aligned to 16 bytes after `count - 4` pushes.
        "test cl, 1",
        "jz 2f",
        "push rax",
        "2:",
        "push qword ptr [rdx + 8 * rcx - 8]",
        "dec rcx",
        "cmp rcx, 4",
        "jne 2b",
        "mov r9, [rdx + 24]",
        "mov r8, [rdx + 16]",
        "mov rcx, [rdx + 8]",
        "mov rdx, [rdx]",
        "call rax",
        "leave",
        ".cfi_def_cfa rsp, 8",
        "ret",
        ".cfi_endproc",
    )
}
