//! Leads an indirect jump from one copy to another. It keeps every register of the program.

use std::arch::naked_asm;

/// What [`route`] needs to know of an object. A 32-bit offset into the code follows for each byte
/// of the text.
#[repr(C)]
pub struct Table {
    pub text: usize,
    pub size: usize,
    pub code: usize,
}

/// Ends an indirect jump, at the copy of its target if there is one. `rax` leads to the [`Table`];
/// the stack holds the program's `rax`, the target and a red zone.
#[unsafe(naked)]
pub unsafe extern "C" fn route() {
    naked_asm!(
        // To an unwinder, the target has been interrupted. A debugger steps through such a frame.
        ".cfi_startproc",
        ".cfi_signal_frame",
        ".cfi_def_cfa_offset 144",
        ".cfi_offset rip, -136",
        ".cfi_offset rax, -144",
        "push rcx",
        ".cfi_adjust_cfa_offset 8",
        ".cfi_rel_offset rcx, 0",
        "mov rcx, rax",
        // The flags are kept without `popf`, which Linux cannot single-step.
        "lahf",
        "seto al",
        "push rax",
        ".cfi_adjust_cfa_offset 8",
        "mov rax, [rsp + 24]",
        "sub rax, [rcx]",
        "cmp rax, [rcx + 8]",
        "jae 2f",
        "mov eax, [rcx + 4 * rax + 24]",
        "test eax, eax",
        "jz 2f",
        "add rax, [rcx + 16]",
        "mov [rsp + 24], rax",
        "2:",
        "pop rax",
        ".cfi_adjust_cfa_offset -8",
        "add al, 0x7f",
        "sahf",
        "pop rcx",
        ".cfi_adjust_cfa_offset -8",
        ".cfi_restore rcx",
        "pop rax",
        ".cfi_adjust_cfa_offset -8",
        ".cfi_restore rax",
        "ret 128",
        ".cfi_endproc",
    )
}
