//! Finds out whether checked code is a library that unchecked code calls, as Python does.

use std::cell::Cell;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use super::{is_left_alone, not_watched, role_of};
use crate::hooks::{self, Role};
use crate::ledger;
use crate::object::{self, Placed};

static EXECUTABLE_OFFLOADS: AtomicBool = AtomicBool::new(false);

/// The object that holds `addr` has registered its images.
pub fn library_opened(objects: &[Placed], addr: usize) {
    if objects.first().is_some_and(|executable| executable.holds(addr)) {
        EXECUTABLE_OFFLOADS.store(true, Relaxed);
    }
    look();
}

/// Looks at the callers of a thread's first construct.
pub fn note_once() {
    thread_local! {
        static NOTED: Cell<bool> = const { Cell::new(false) };
    }
    if !NOTED.replace(true) {
        look();
    }
}

/// Whether the loader is still starting the program, so that no code of the executable has run.
pub fn is_starting() -> bool {
    let loader = object::placed().into_iter().find(|placed| placed.is_named(&["ld-linux"]));
    let outermost = hooks::callers().into_iter().rfind(|&(pc, _)| pc != usize::MAX);
    loader.zip(outermost).is_some_and(|(loader, (pc, _))| loader.holds(pc))
}

/// A program that has images of its own is taken to read its results itself, even in a callback.
fn look() {
    if EXECUTABLE_OFFLOADS.load(Relaxed) {
        return;
    }
    let objects = object::placed();
    let is_unchecked = |placed: &&Placed| {
        let is_rewritten =
            |ledger: &mut ledger::Ledger| ledger.reports.object_at(placed.extent().start).is_some();
        !is_left_alone(placed)
            && role_of(placed) == Role::Helper
            && ledger::with(is_rewritten) == Some(false)
    };
    let holder = |(pc, _): &(usize, _)| objects.iter().find(|placed| placed.holds(*pc));
    if let Some(caller) = hooks::callers().iter().filter_map(holder).rfind(is_unchecked) {
        if !caller.is_executable {
            not_watched(caller, "it is not rewritten, and calls a library with device images");
        }
        ledger::with(|ledger| ledger.has_unwatched_caller());
    }
}
