//! The code that has been rewritten, for those who need it as it was.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Mutex, PoisonError, RwLock};

use iced_x86::Instruction;

use super::debugger::{self, Announcement};
use super::frames::{self, Row};
use super::layout::Layout;
use super::patches::Patch;
use super::text::Text;
use crate::access::Side;
use crate::object;
use crate::shadow::{self, Span};

/// The fields are dropped in order: a debugger forgets the copies before they go.
struct Rewritten {
    text: Text,
    side: Side,
    springboards: Vec<Patch>,
    _announcement: Option<Announcement>,
    layout: Layout,
}

impl Rewritten {
    fn overlaps(&self, addresses: &Span) -> bool {
        !shadow::common(&self.text.span, addresses).is_empty()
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

pub(super) fn add(text: Text, side: Side, layout: Layout, springboards: Vec<Patch>) {
    let _announcement = debugger::is_expected().then(|| Announcement::new(&layout));
    let rewritten = Rewritten { text, side, springboards, _announcement, layout };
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
    let lock = || CLOSED.lock().unwrap_or_else(PoisonError::into_inner);
    let mut closed = std::mem::take(&mut *lock());
    closed.extend(remove(addresses));
    let loaded = object::placed();
    closed.retain(|old| loaded.iter().any(|placed| placed.holds(old.text.span.start)));
    lock().append(&mut closed);
}

/// Frees the copies of the code that was at these addresses.
///
/// # Safety
/// None of that code runs again.
pub(super) unsafe fn free_at(addresses: &Span) {
    remove(addresses);
    CLOSED.lock().unwrap_or_else(PoisonError::into_inner).retain(|old| !old.overlaps(addresses));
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
