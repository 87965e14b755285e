//! Hooks that check what the routines that move blocks of memory read and write.

use std::arch::naked_asm;

use super::call::Caller;
use super::span;
use crate::access::{Frame, Side};
use crate::ledger;
use crate::shadow::Span;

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
    puts: b"puts" => reads_string, libc::puts;
    fputs: b"fputs" => reads_string, libc::fputs;
    strlen: b"strlen" => reads_string, libc::strlen;
    strcmp: b"strcmp" => compares_strings, libc::strcmp;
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
    fn caller(&self, side: u8) -> Caller {
        let side = if side == Side::Host as u8 { Side::Host } else { Side::Device };
        let frame = Frame { sp: std::ptr::from_ref(self).wrapping_add(1) as usize, bp: self.bp };
        Caller { side, pc: self.return_address - 1, frame }
    }

    /// So many bytes at the address in an argument.
    fn buffer(&self, argument: usize, size: usize) -> Span {
        span(self.arguments[argument], size)
    }

    fn items(&self) -> Span {
        self.buffer(0, self.arguments[1].saturating_mul(self.arguments[2]))
    }
}

extern "C" fn copies(call: &Call, side: u8) {
    let size = call.arguments[2];
    call.caller(side).copies(call.buffer(1, size), call.buffer(0, size));
}

extern "C" fn sets(call: &Call, side: u8) {
    call.caller(side).writes(call.buffer(0, call.arguments[2]));
}

extern "C" fn compares(call: &Call, side: u8) {
    (0..2).for_each(|at| call.caller(side).uses(call.buffer(at, call.arguments[2])));
}

extern "C" fn receives(call: &Call, side: u8) {
    call.caller(side).writes(call.buffer(1, call.arguments[2]));
}

extern "C" fn sends(call: &Call, side: u8) {
    call.caller(side).uses(call.buffer(1, call.arguments[2]));
}

extern "C" fn receives_items(call: &Call, side: u8) {
    call.caller(side).writes(call.items());
}

extern "C" fn sends_items(call: &Call, side: u8) {
    call.caller(side).uses(call.items());
}

extern "C" fn reads_string(call: &Call, side: u8) {
    // SAFETY: the routine is about to read this string. If it is none, this faults in its place.
    let length = unsafe { libc::strlen(call.arguments[0] as _) };
    call.caller(side).uses(call.buffer(0, length + 1));
}

/// What follows the first difference plays no part.
extern "C" fn compares_strings(call: &Call, side: u8) {
    // SAFETY: the routine is about to read both strings as far as this does.
    let byte = |string: usize, at| unsafe { *(call.arguments[string] as *const u8).add(at) };
    let same = (0..usize::MAX).take_while(|&at| byte(0, at) == byte(1, at) && byte(0, at) != 0);
    let size = same.count() + 1;
    (0..2).for_each(|string| call.caller(side).uses(call.buffer(string, size)));
}

/// The routine may resize the block that its first argument leads to.
extern "C" fn receives_line(call: &Call, _side: u8) {
    // SAFETY: the routine itself reads this pointer, unless its address is null.
    if let Some(&block) = unsafe { (call.arguments[0] as *const usize).as_ref() } {
        ledger::with(|ledger| ledger.host_block_escapes(block));
    }
}
