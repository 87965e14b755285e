//! The routines that the copies call. They keep every register of the program.

use std::arch::naked_asm;

use crate::access::{Access, Frame, Side, Use};
use crate::ledger;
use crate::shadow::{self, device, host};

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
        "push rcx",
        "pushfq",
        "mov rcx, [rsp + 24]",
        "sub rcx, [rax]",
        "cmp rcx, [rax + 8]",
        "jae 2f",
        "mov ecx, [rax + 4 * rcx + 24]",
        "jrcxz 2f",
        "add rcx, [rax + 16]",
        "mov [rsp + 24], rcx",
        "2:",
        "popfq",
        "pop rcx",
        "pop rax",
        "ret 128",
    )
}

/// Follows a failed check, and may change the flags. Above the return address are the distance
/// from it to the original instruction, the packed access, and the address with its bit flipped.
///
/// A write that only makes bytes valid is settled here. All else goes to [`judge`].
#[unsafe(naked)]
pub unsafe extern "C" fn failed() {
    naked_asm!(
        "push rax",
        "push rcx",
        "push rdx",
        "push rsi",
        "cmp byte ptr [rsp + 49], {write}",
        "jne 6f",
        "mov rsi, [rsp + 56]",
        "add rsi, {skew}",
        "movzx ecx, byte ptr [rsp + 48]",
        // The new state, and the flags that must be in the old one as they are in the new.
        "xor eax, eax",
        "mov edx, {host_flags}",
        "cmp byte ptr [rsp + 50], {host}",
        "je 2f",
        "dec eax",
        "mov edx, {device_flags}",
        "2:",
        "test cl, 3",
        "jnz 4f",
        "3:",
        "push rax",
        "xor eax, [rsi + rcx - 4]",
        "test eax, edx",
        "pop rax",
        "jnz 6f",
        "mov [rsi + rcx - 4], eax",
        "sub ecx, 4",
        "jnz 3b",
        "jmp 7f",
        "4:",
        "mov ah, [rsi + rcx - 1]",
        "xor ah, al",
        "test ah, dl",
        "jnz 6f",
        "mov [rsi + rcx - 1], al",
        "dec ecx",
        "jnz 4b",
        "jmp 7f",
        "6:",
        "push rdi",
        "push r8",
        "push r9",
        "push r10",
        "push r11",
        "push rbp",
        "mov rbp, rsp",
        // Room for the x87, SSE, AVX and AVX-512 registers, with the header that must be zero.
        "sub rsp, 2688",
        "and rsp, -64",
        "xor eax, eax",
        "lea rdi, [rsp + 512]",
        "mov ecx, 8",
        "5:",
        "mov [rdi + 8 * rcx - 8], rax",
        "loop 5b",
        "mov eax, 0xe7",
        "xor edx, edx",
        "xsave64 [rsp]",
        "mov rdx, [rbp + 80]",
        "add rdx, [rbp + 88]",
        "mov edi, [rbp + 96]",
        "mov rsi, [rbp + 104]",
        "lea rcx, [rbp + 112 + {red_zone}]",
        "mov r8, [rbp]",
        "call {judge}",
        "mov eax, 0xe7",
        "xor edx, edx",
        "xrstor64 [rsp]",
        "leave",
        "pop r11",
        "pop r10",
        "pop r9",
        "pop r8",
        "pop rdi",
        "7:",
        "pop rsi",
        "pop rdx",
        "pop rcx",
        "pop rax",
        "ret",
        write = const Use::Write as u8,
        host = const Side::Host as u8,
        host_flags = const u32::from_le_bytes([!host::WRONG; 4]),
        device_flags = const u32::from_le_bytes([device::WRITABLE; 4]),
        red_zone = const crate::access::RED_ZONE,
        skew = const shadow::SKEW,
        judge = sym judge,
    )
}

extern "C" fn judge(packed: u32, flipped: usize, pc: usize, sp: usize, bp: usize) {
    let access = Access::unpack(packed, flipped ^ 1 << shadow::bit(), pc, Frame { sp, bp });
    ledger::with(|ledger| ledger.access(&access));
}
