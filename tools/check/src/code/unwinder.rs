//! Answers libgcc's unwinder, which `backtrace`, exceptions and cancellation use, about the copies.
//!
//! Tables that are registered with it would cost time at the start, and make it lock and allocate
//! inside signal handlers. So its search for an entry is hooked, and an entry is made on demand.

use std::cell::Cell;
use std::sync::Once;

use super::copies;
use super::frames::{self, CIE_BYTES, Link, Row};
use crate::hooks;
use crate::object::{self, Object};

/// The addresses that an entry's pointers count from.
#[repr(C)]
struct Bases {
    text: usize,
    data: usize,
    function: usize,
}

unsafe extern "C" {
    fn _Unwind_Find_FDE(pc: usize, bases: *mut Bases) -> *const u8;
}

/// A CIE, and then an FDE of one row.
#[derive(Clone, Copy)]
#[repr(align(8))]
struct Entries([u8; 64]);

pub fn install() {
    static DONE: Once = Once::new();
    DONE.call_once(|| {
        let libgcc = object::placed().into_iter().find(|it| it.is_named(&["libgcc_s.so"]));
        if let Some(libgcc) = libgcc.and_then(|placed| Object::open(placed).ok()) {
            hooks::rebind(&libgcc, |name, _| (name == b"_Unwind_Find_FDE").then_some(find as _));
        }
    });
}

/// # Safety
/// `bases` is writable.
unsafe extern "C" fn find(pc: usize, bases: *mut Bases) -> *const u8 {
    thread_local! {
        /// The unwinder is done with one frame's entry before it asks for the next.
        static LAST: Cell<Entries> = const { Cell::new(Entries([0; _])) };
    }
    let found = copies::row_at(pc).and_then(|row| Some((describe(&row).ok()?, row.code.start)));
    // SAFETY: the caller's promise.
    let Some((entries, function)) = found else { return unsafe { _Unwind_Find_FDE(pc, bases) } };
    // SAFETY: the caller's promise.
    unsafe { bases.write(Bases { text: 0, data: 0, function }) };
    LAST.set(entries);
    LAST.with(|last| last.as_ptr().cast::<u8>().wrapping_add(CIE_BYTES))
}

/// The link is a call: with two signal frames at one stack address, the unwinder would look for the
/// original's exception handler in the copy.
fn describe(row: &Row) -> std::io::Result<Entries> {
    let (mut entries, mut rules) = (Entries([0; _]), std::io::Cursor::new([0; 23]));
    frames::write_rules(&mut rules, row, Link::Call)?;
    let mut out = &mut entries.0[..];
    frames::write_cie(&mut out, Link::Call)?;
    frames::write_fde(&mut out, CIE_BYTES, &row.code, rules.get_ref())?;
    Ok(entries)
}
