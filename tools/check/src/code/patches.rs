//! The jumps that lead from the original code to its copies.

use super::layout::Layout;
use super::text::Text;
use super::{debugger, protect};
use crate::object::Placed;
use crate::shadow::{self, Span};

/// The sizes of the two jumps.
pub const LONG: usize = 5;
pub const SHORT: usize = 2;
const LONG_OPCODE: u8 = 0xe9;
const SHORT_OPCODE: u8 = 0xeb;

/// A way in, and where its long jump is. If that is elsewhere, on a springboard, a short jump leads
/// there.
#[derive(Clone, Copy)]
pub struct Patch {
    pub way: usize,
    pub jump: usize,
}

impl Patch {
    /// Where its long jump leads, if `object` has one there. A breakpoint may hide the opcode.
    pub fn destination(self, object: &Placed) -> Option<usize> {
        let operand = self.jump + 1..self.jump + LONG;
        let is_loaded = object.holds(operand.start) && object.holds(operand.end - 1);
        // SAFETY: the bytes lie in the object's segments.
        let bytes = is_loaded.then(|| unsafe { shadow::memory(&operand) })?;
        Some(operand.end.wrapping_add_signed(i32::from_le_bytes(bytes.try_into().ok()?) as isize))
    }
}

pub struct Patches {
    start: usize,
    /// Which bytes of the text will never run, and have no patch yet.
    free: Vec<bool>,
    all: Vec<Patch>,
}

impl Patches {
    pub fn new(text: &Span) -> Self {
        Self { start: text.start, free: vec![false; text.len()], all: Vec::new() }
    }

    pub fn is_free(&self, span: &Span) -> bool {
        let bytes =
            self.free.get(span.start.wrapping_sub(self.start)..span.end.wrapping_sub(self.start));
        bytes.is_some_and(|bytes| !bytes.contains(&false))
    }

    pub fn set_free(&mut self, span: &Span, is_free: bool) {
        self.free[span.start - self.start..][..span.len()].fill(is_free);
    }

    pub fn add(&mut self, patch: Patch) {
        self.set_free(&(patch.jump..patch.jump + LONG), false);
        self.all.push(patch);
    }

    pub fn first(&self) -> Option<Patch> {
        self.all.first().copied()
    }

    pub fn count(&self) -> usize {
        self.all.len()
    }

    /// Takes back all but the first `count`.
    pub fn undo(&mut self, count: usize) {
        for Patch { jump, .. } in self.all.split_off(count) {
            self.set_free(&(jump..jump + LONG), true);
        }
    }

    /// The patches that have one, by its address.
    pub fn springboards(self) -> Vec<Patch> {
        let mut all: Vec<_> = self.all.iter().copied().filter(|it| it.jump != it.way).collect();
        all.sort_unstable_by_key(|patch| patch.jump);
        all
    }

    /// # Safety
    /// `text` is loaded, no thread is running it, and `layout` has its copies.
    pub unsafe fn apply(&self, text: &Text, layout: &Layout) -> Result<(), String> {
        let skipped = if debugger::is_expected() { LONG } else { 0 };
        // SAFETY: the text is writable when this is called, and the caller lets it change.
        let write = || unsafe { self.write(|way| layout.copy_of(way).unwrap_or(way) + skipped) };
        // SAFETY: the text is loaded, and stays executable.
        unsafe {
            protect(&text.span, libc::PROT_READ | libc::PROT_WRITE | libc::PROT_EXEC)?;
            let is_changed = |it: &Span| shadow::memory(it) != text.bytes(it);
            if debugger::is_expected() && text.sections.iter().any(is_changed) {
                debugger::without_breakpoints(&write);
            } else {
                write();
            }
            protect(&text.span, libc::PROT_READ | libc::PROT_EXEC)
        }
    }

    /// It takes no lock, not even the allocator's.
    ///
    /// # Safety
    /// The text is writable, and no thread is running it.
    unsafe fn write(&self, destination: impl Fn(usize) -> usize) {
        let put = |opcode: u8, size: usize, from: usize, to: usize| {
            // SAFETY: a patch lies in the text.
            let bytes = unsafe { shadow::memory_mut(&(from..from + size)) };
            bytes[0] = opcode;
            bytes[1..].copy_from_slice(&to.wrapping_sub(from + size).to_le_bytes()[..size - 1]);
        };
        for &Patch { way, jump } in &self.all {
            put(LONG_OPCODE, LONG, jump, destination(way));
            if jump != way {
                put(SHORT_OPCODE, SHORT, way, jump);
            }
        }
    }
}
