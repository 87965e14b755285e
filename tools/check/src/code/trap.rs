//! The routines that the copies call. They keep every register of the program.

use std::arch::naked_asm;

use iced_x86::Register;

use crate::access::{Access, Frame, RED_ZONE, Side, Spill, Use};
use crate::ledger;
use crate::shadow::{self, device, host};
use crate::track::{self, Machine, Registers, XSAVE_BYTES};

/// The room that [`suspend`] leaves above the registers, for the address at which the thread goes on.
const SLACK: usize = 192;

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
        "pop rsi",
        "pop rdx",
        "pop rcx",
        "lea rax, [rip + {judge}]",
        "jmp {suspend}",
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
        skew = const shadow::SKEW,
        judge = sym judge,
        suspend = sym suspend::<0>,
    )
}

/// Follows an instruction that ran on its own. The stack holds the next one's address and a red zone.
#[unsafe(naked)]
pub unsafe extern "C" fn stepped() {
    naked_asm!("push rax", "lea rax, [rip + {step}]", "jmp {suspend}", step = sym step, suspend = sym suspend::<RED_ZONE>)
}

/// Calls the handler in `rax` with the thread's [`Registers`], its vector registers, and the words
/// on the stack above the program's `rax`. The thread then goes on as the handler has left those.
///
/// To a debugger, the caller is at the address in the first of those words, and its stack begins
/// `SKIPPED` bytes above that word.
#[unsafe(naked)]
unsafe extern "C" fn suspend<const SKIPPED: i32>() {
    naked_asm!(
        ".cfi_startproc",
        // After a step, that address is no return address.
        ".if {skipped}",
        ".cfi_signal_frame",
        ".endif",
        ".cfi_undefined rip",
        "lea rsp, [rsp - {slack} - 8]",
        "pushfq",
        ".irp register, r15, r14, r13, r12, r11, r10, r9, r8, rdi, rsi, rbp, rsp, rbx, rdx, rcx",
        "push \\register",
        ".endr",
        "push [rsp + {above} - 8]",
        "mov rbp, rsp",
        "mov rbx, rax",
        "cld",
        // Room for the x87, SSE, AVX and AVX-512 registers, with the header that must be zero.
        "sub rsp, {xsave_bytes} + 64",
        "and rsp, -64",
        "xor eax, eax",
        "mov ecx, 8",
        "2:",
        "mov [rsp + 64 + 512 + 8 * rcx - 8], rax",
        "dec ecx",
        "jnz 2b",
        "mov eax, 0xe7",
        "xor edx, edx",
        "xsave64 [rsp + 64]",
        // The program may have asked for floating-point traps, which a trial must not raise.
        "mov dword ptr [rsp], 0x1f80",
        "ldmxcsr [rsp]",
        "mov rdi, rbp",
        "lea rsi, [rsp + 64]",
        "lea rdx, [rbp + {above} + 8]",
        ".cfi_def_cfa rbp, {above} + 16 + {skipped}",
        ".cfi_offset rip, -8 - {skipped}",
        ".set .Lsaved, -{above} - 16 - {skipped}",
        ".irp register, rax, rcx, rdx, rbx, rbp, rbp, rsi, rdi, r8, r9, r10, r11, r12, r13, r14, r15",
        ".cfi_offset \\register, .Lsaved",
        ".set .Lsaved, .Lsaved + 8",
        ".endr",
        "call rbx",
        // gdb looks up the rules of a signal frame at the return address itself.
        "nop",
        ".cfi_undefined rip",
        "mov eax, 0xe7",
        "xor edx, edx",
        "xrstor64 [rsp + 64]",
        "mov rsp, rbp",
        // The saved stack pointer goes to a register that is then set again.
        ".irp register, rax, rcx, rdx, rbx, rbp, rbp, rsi, rdi, r8, r9, r10, r11, r12, r13, r14, r15",
        "pop \\register",
        ".endr",
        "popfq",
        "pop rsp",
        "ret {red_zone}",
        ".cfi_endproc",
        skipped = const SKIPPED,
        slack = const SLACK,
        above = const size_of::<Registers>() + SLACK,
        xsave_bytes = const XSAVE_BYTES,
        red_zone = const RED_ZONE,
    )
}

/// The stack of a failed check. A red zone follows, and then what the check has spilled.
#[repr(C)]
struct Detour {
    return_address: usize,
    distance_to_pc: usize,
    packed: usize,
    flipped: usize,
}

extern "C" fn judge(registers: &mut Registers, vectors: &[u8; XSAVE_BYTES], detour: *const Detour) {
    // SAFETY: the detour has pushed these words.
    let Detour { return_address, distance_to_pc, packed, flipped } = unsafe { detour.read() };
    let (pc, spilled) = (
        return_address.wrapping_add(distance_to_pc),
        detour.addr() + size_of::<Detour>() + RED_ZONE as usize,
    );
    let frame = Frame { sp: spilled, bp: registers.general[Register::RBP.number()] as usize };
    let access = Access::unpack(packed as u32, flipped ^ 1 << shadow::bit(), pc, frame);
    // Only the tracker can read a mask.
    let is_bad = match access.what {
        Use::Masked => track::can_start(access.pc) == Some(true),
        _ => ledger::with(|ledger| ledger.admit_and_look(&access)) == Some(true),
    };
    // SAFETY: the check has spilled so much there.
    let followed = is_bad.then(|| unsafe {
        follow(registers, vectors, &access, Spill::unpack(packed as u32), spilled)
    });
    let (code, sp) =
        followed.flatten().unwrap_or((return_address, detour.addr() + size_of::<usize>()));
    // SAFETY: that word is in the slack, or one of the detour's, which is not returned to then.
    unsafe { registers.resume_at(code, sp) };
}

/// Hands a load of bad bytes to the tracker. Returns the code and the stack pointer to go on with.
///
/// # Safety
/// What `spill` names lies at `spilled`.
unsafe fn follow(
    registers: &mut Registers,
    vectors: &[u8; XSAVE_BYTES],
    access: &Access,
    spill: Spill,
    spilled: usize,
) -> Option<(usize, usize)> {
    if !track::can_start(access.pc)? {
        ledger::with(|ledger| ledger.access(access));
        return None;
    }
    // SAFETY: the caller promises each word that is asked for.
    let word = |index: bool| unsafe { (spilled as *const u64).add(index.into()).read_unaligned() };
    if spill.saves_flags {
        registers.flags = word(false);
    }
    if spill.saves_rax {
        registers.general[Register::RAX.number()] = word(spill.saves_flags);
    }
    let mut machine = Machine::new(registers, vectors, spilled + spill.depth() as usize);
    Some((track::start(&mut machine, access.pc), machine.sp()))
}

extern "C" fn step(registers: &mut Registers, vectors: &[u8; XSAVE_BYTES], pc: *const usize) {
    let mut machine =
        Machine::new(registers, vectors, pc.addr() + size_of::<usize>() + RED_ZONE as usize);
    // SAFETY: the stub has pushed this word.
    let (code, sp) = (track::resume(&mut machine, unsafe { pc.read() }), machine.sp());
    // SAFETY: the stack pointer has moved by a word at most, so that word is one that has been read,
    // or the last of a red zone that has ended.
    unsafe { registers.resume_at(code, sp) };
}
