//! Who calls a hook, and what the routine behind it does to that caller's memory.

use std::ffi::{c_int, c_void};

use crate::access::{Access, Frame, Side, Use};
use crate::ledger;
use crate::shadow::{self, Span, device};

/// Declares a hook that calls `$then` with an address in its caller as the fourth argument.
macro_rules! with_caller {
    ($name:ident $(<const $by:ident>)?, $then:expr) => {
        #[unsafe(naked)]
        unsafe extern "C" fn $name $(<const $by: u8>)? () {
            std::arch::naked_asm!("mov rcx, [rsp]", "dec rcx", "jmp {}", sym $then)
        }
    };
}
pub(super) use with_caller;

#[derive(Clone, Copy)]
pub struct Caller {
    pub side: Side,
    /// An address within its call.
    pub pc: usize,
    pub frame: Frame,
}

impl Caller {
    /// The routine acts on the values of these bytes: it prints, compares or sends them.
    pub fn uses(&self, bytes: Span) {
        self.touches(Use::Copy, bytes);
    }

    /// The routine moves bytes, and makes nothing of their values.
    pub fn copies(&self, from: Span, to: Span) {
        if needs_ledger(self.side, &from) {
            ledger::with(|ledger| ledger.copy(&self.access(Use::Copy, from), to.start));
        } else {
            self.writes(to);
        }
    }

    pub fn writes(&self, bytes: Span) {
        self.touches(Use::Write, bytes);
    }

    fn touches(&self, what: Use, span: Span) {
        if needs_ledger(self.side, &span) {
            ledger::with(|ledger| ledger.access(&self.access(what, span)));
        }
    }

    fn access(&self, what: Use, span: Span) -> Access {
        Access { frame: Some(self.frame), ..Access::new(self.side, what, span, self.pc) }
    }
}

/// Whether the state of these bytes does not simply allow that side to use them.
pub fn needs_ledger(side: Side, span: &Span) -> bool {
    // The routine itself refuses, or faults on, what cannot be memory.
    if span.is_empty() || span.end >> 47 != 0 || span.len() >> 40 != 0 {
        return false;
    }
    // SAFETY: the routine uses these bytes. If they are not the program's, reading their state
    // faults in its place.
    let states = unsafe { shadow::state(span) };
    !shadow::all(states, if side == Side::Host { 0 } else { device::VALID })
}

type Calls = Vec<(usize, Frame)>;
type Visit = unsafe extern "C" fn(*mut c_void, *mut c_void) -> c_int;

unsafe extern "C" {
    fn _Unwind_Backtrace(visit: Visit, calls: *mut c_void) -> c_int;
    fn _Unwind_GetIP(context: *mut c_void) -> usize;
    fn _Unwind_GetCFA(context: *mut c_void) -> usize;
    fn _Unwind_GetGR(context: *mut c_void, register: c_int) -> usize;
}

/// An address within each of this thread's calls, innermost first, through any library. It may
/// take the loader's lock, so it is not for use under the ledger's.
pub fn callers() -> Calls {
    const DEEPEST: usize = 256;
    unsafe extern "C" fn visit(context: *mut c_void, calls: *mut c_void) -> c_int {
        // SAFETY: the unwinder gives a live context, and passes on the list that it was given.
        unsafe {
            let calls = calls.cast::<Calls>();
            let bp = _Unwind_GetGR(context, gimli::X86_64::RBP.0.into());
            let frame = Frame { sp: _Unwind_GetCFA(context), bp };
            (*calls).push((_Unwind_GetIP(context).wrapping_sub(1), frame));
            ((*calls).len() == DEEPEST).into()
        }
    }
    let mut calls = Calls::new();
    // SAFETY: `visit` takes such a list.
    unsafe { _Unwind_Backtrace(visit, (&raw mut calls).cast()) };
    calls
}
