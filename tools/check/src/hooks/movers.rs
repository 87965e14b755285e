//! Hooks that check what the routines that move blocks of memory read and write.

use std::arch::naked_asm;

use super::span;
use crate::access::{Access, Frame, Side, Use};
use crate::ledger;
use crate::shadow::{self, device};

unsafe extern "C" {
    fn __memcpy_chk();
    fn __memmove_chk();
    fn __memset_chk();
    fn getdelim();
}

/// Declares hooks that show their first four arguments to a function, and then leave no frame
/// behind: the routine may be cancelled, or fault into a handler that unwinds.
macro_rules! movers {
    ($($hook:ident: $($name:literal)|+ => $look:ident, $routine:path;)*) => {
        pub fn mover<const SIDE: u8>(name: &[u8]) -> Option<*const ()> {
            match name {
                $($($name)|+ => Some($hook::<SIDE> as _),)*
                _ => None,
            }
        }

        $(#[unsafe(naked)]
        unsafe extern "C" fn $hook<const SIDE: u8>() {
            naked_asm!(
                "push rbp", "push rcx", "push rdx", "push rsi", "push rdi",
                "mov rdi, rsp", "mov esi, {side}", "call {look}",
                "pop rdi", "pop rsi", "pop rdx", "pop rcx", "pop rbp",
                "jmp qword ptr [rip + {routine}@GOTPCREL]",
                side = const SIDE, look = sym $look, routine = sym $routine,
            )
        })*
    };
}

movers! {
    memmove: b"memcpy" | b"memmove" => copies, libc::memmove;
    memcpy_checked: b"__memcpy_chk" => copies, __memcpy_chk;
    memmove_checked: b"__memmove_chk" => copies, __memmove_chk;
    memset: b"memset" => sets, libc::memset;
    memset_checked: b"__memset_chk" => sets, __memset_chk;
    memcmp: b"memcmp" | b"bcmp" => compares, libc::memcmp;
    read: b"read" => receives, libc::read;
    pread: b"pread" | b"pread64" => receives, libc::pread;
    write: b"write" => sends, libc::write;
    pwrite: b"pwrite" | b"pwrite64" => sends, libc::pwrite;
    fread: b"fread" => receives_items, libc::fread;
    fwrite: b"fwrite" => sends_items, libc::fwrite;
    read_line: b"getline" => receives_line, libc::getline;
    read_until: b"getdelim" | b"__getdelim" => receives_line, getdelim;
}

/// What a hook of `movers!` has on its stack.
#[repr(C)]
struct Call {
    arguments: [usize; 4],
    bp: usize,
    return_address: usize,
}

impl Call {
    /// The access of `size` bytes at the address in an argument, and whether the shadow allows it.
    fn access(&self, side: u8, what: Use, argument: usize, size: usize) -> Option<(Access, bool)> {
        let side = if side == Side::Host as u8 { Side::Host } else { Side::Device };
        let span = span(self.arguments[argument], size);
        // The routine itself refuses, or faults on, what cannot be memory.
        if span.is_empty() || span.end >> 47 != 0 || size >> 40 != 0 {
            return None;
        }
        // SAFETY: the routine is about to use these bytes. If they are not the program's, reading
        // their state faults in its place.
        let states = unsafe { shadow::state(&span) };
        let is_allowed = shadow::all(states, if side == Side::Host { 0 } else { device::VALID });
        let frame = Frame { sp: std::ptr::from_ref(self).wrapping_add(1) as usize, bp: self.bp };
        Some((
            Access { frame: Some(frame), ..Access::new(side, what, span, self.return_address - 1) },
            is_allowed,
        ))
    }

    fn touches(&self, side: u8, what: Use, argument: usize, size: usize) {
        if let Some((access, false)) = self.access(side, what, argument, size) {
            ledger::with(|ledger| ledger.access(&access));
        }
    }
}

extern "C" fn copies(call: &Call, side: u8) {
    match call.access(side, Use::Copy, 1, call.arguments[2]) {
        Some((read, false)) => _ = ledger::with(|ledger| ledger.copy(&read, call.arguments[0])),
        _ => sets(call, side),
    }
}

extern "C" fn sets(call: &Call, side: u8) {
    call.touches(side, Use::Write, 0, call.arguments[2]);
}

extern "C" fn compares(call: &Call, side: u8) {
    (0..2).for_each(|argument| call.touches(side, Use::Copy, argument, call.arguments[2]));
}

extern "C" fn receives(call: &Call, side: u8) {
    call.touches(side, Use::Write, 1, call.arguments[2]);
}

extern "C" fn sends(call: &Call, side: u8) {
    call.touches(side, Use::Copy, 1, call.arguments[2]);
}

extern "C" fn receives_items(call: &Call, side: u8) {
    call.touches(side, Use::Write, 0, call.arguments[1].saturating_mul(call.arguments[2]));
}

extern "C" fn sends_items(call: &Call, side: u8) {
    call.touches(side, Use::Copy, 0, call.arguments[1].saturating_mul(call.arguments[2]));
}

/// The routine may resize the block that its first argument leads to.
extern "C" fn receives_line(call: &Call, _side: u8) {
    // SAFETY: the routine itself reads this pointer, unless its address is null.
    if let Some(&block) = unsafe { (call.arguments[0] as *const usize).as_ref() } {
        ledger::with(|ledger| ledger.host_block_escapes(block));
    }
}
