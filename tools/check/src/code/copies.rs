//! The code that has been rewritten, for those who need it as it was.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Mutex, MutexGuard, PoisonError, RwLock};

use iced_x86::Instruction;

use super::debugger::{self, Announcement};
use super::frames::{self, Row};
use super::layout::Layout;
use super::patches::{Patch, Patches};
use super::text::Text;
use crate::access::Side;
use crate::object::{self, Placed};
use crate::shadow::{self, Span};

/// The fields are dropped in order: a debugger forgets the copies before they go.
struct Rewritten {
    text: Text,
    side: Side,
    springboards: Vec<Patch>,
    /// Any one of its patches.
    witness: Option<Patch>,
    _announcement: Option<Announcement>,
    layout: Layout,
}

impl Rewritten {
    fn overlaps(&self, addresses: &Span) -> bool {
        !shadow::common(&self.text.span, addresses).is_empty()
    }

    /// Whether the patches are there, in an object that is loaded.
    fn is_led_to_by(&self, object: &Placed) -> bool {
        let destination = self.witness.and_then(|patch| patch.destination(object));
        destination.is_some_and(|addr| self.layout.code.contains(&addr))
    }
}

/// An instruction that has a checking copy.
#[derive(Clone, Copy)]
pub struct Copied {
    pub instruction: Instruction,
    pub side: Side,
    /// Where its copy starts, with the check.
    pub copy: usize,
}

static ALL: RwLock<Vec<Rewritten>> = RwLock::new(Vec::new());
/// What is closed but may still be loaded. A library's last destructors run in its copies.
static CLOSED: Mutex<Vec<Rewritten>> = Mutex::new(Vec::new());
static GENERATION: AtomicUsize = AtomicUsize::new(0);

pub(super) fn add(text: Text, side: Side, layout: Layout, patches: Patches) {
    let (witness, springboards) = (patches.first(), patches.springboards());
    let _announcement = debugger::is_expected().then(|| Announcement::new(&layout));
    let rewritten = Rewritten { text, side, springboards, witness, _announcement, layout };
    ALL.write().unwrap_or_else(PoisonError::into_inner).push(rewritten);
}

/// Forgets the code at these addresses. This must come before its copies are unmapped.
fn remove(addresses: &Span) -> Vec<Rewritten> {
    let mut all = ALL.write().unwrap_or_else(PoisonError::into_inner);
    let gone: Vec<_> = all.extract_if(.., |old| old.overlaps(addresses)).collect();
    GENERATION.fetch_add(gone.len(), Relaxed);
    gone
}

/// Forgets the code at these addresses, and frees the copies of all closed code that has been
/// unloaded by now.
pub fn close(addresses: &Span) {
    let mut all = std::mem::take(&mut *closed());
    all.extend(remove(addresses));
    let loaded = object::placed();
    all.retain(|old| loaded.iter().any(|placed| placed.holds(old.text.span.start)));
    closed().append(&mut all);
}

/// Whether an object still has the copies that it had when it was closed. They are then in use again.
/// Those of any other object that was at its addresses are freed.
pub(super) fn reopen(object: &Placed) -> bool {
    let extent = object.extent();
    let mut old = remove(&extent);
    old.extend(closed().extract_if(.., |old| old.overlaps(&extent)));
    let is_same = old.iter().any(|old| old.is_led_to_by(object));
    if is_same {
        ALL.write().unwrap_or_else(PoisonError::into_inner).append(&mut old);
        GENERATION.fetch_add(1, Relaxed);
    }
    is_same
}

fn closed() -> MutexGuard<'static, Vec<Rewritten>> {
    CLOSED.lock().unwrap_or_else(PoisonError::into_inner)
}

/// It changes whenever an answer of [`at`] may have become wrong.
pub fn generation() -> usize {
    GENERATION.load(Relaxed)
}

/// The instruction that started at `pc` before the patches, if it has a copy.
pub fn at(pc: usize) -> Option<Copied> {
    let all = ALL.read().unwrap_or_else(PoisonError::into_inner);
    let Rewritten { text, side, layout, .. } = all.iter().find(|it| it.text.span.contains(&pc))?;
    let copy = layout.copy_of(pc)?;
    Some(Copied { instruction: text.decode(&(pc..text.span.end)).next()?, side: *side, copy })
}

/// Where the program is, when a thread is at `addr` in code that the checker has added. It neither
/// waits nor allocates, so a signal handler may ask.
pub(super) fn row_at(addr: usize) -> Option<Row> {
    ALL.try_read().ok()?.iter().find_map(
        |Rewritten { layout, springboards, .. }| match springboards
            .binary_search_by_key(&addr, |patch| patch.jump)
        {
            Ok(at) => Some(Row::before(springboards[at].way, addr..addr + 1)),
            Err(_) => frames::row_at(layout, addr),
        },
    )
}
