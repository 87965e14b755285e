//! All that the program owns between `olInit` and `olShutDown`, and the handles to it.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

use super::memory::{Allocation, Registration};
use super::{Code, Event, Program, Queue, Result, Symbol};
use crate::locks::Guard;

pub(super) struct Session {
    /// Calls of `olInit` that no `olShutDown` has matched.
    users: usize,
    pub queues: Handles<Arc<Queue>>,
    pub events: Handles<Event>,
    pub programs: Handles<Arc<Program>>,
    pub symbols: Handles<Symbol>,
    /// By their first byte.
    pub allocations: BTreeMap<usize, Arc<Allocation>>,
    /// By their device's handle and their first byte.
    pub registrations: BTreeMap<(usize, usize), Registration>,
    /// The live queues, and destroyed ones that still have work.
    pub active: Vec<Arc<Queue>>,
}

const EMPTY: Session = Session {
    users: 0,
    queues: Handles::new("queue", Code::InvalidQueue),
    events: Handles::new("event", Code::InvalidEvent),
    programs: Handles::new("program", Code::InvalidValue),
    symbols: Handles::new("symbol", Code::InvalidValue),
    allocations: BTreeMap::new(),
    registrations: BTreeMap::new(),
    active: Vec::new(),
};

static SESSION: Mutex<Session> = Mutex::new(EMPTY);
/// Whether it has users. It changes under the lock, and can be read without it.
static OPEN: AtomicBool = AtomicBool::new(false);

/// Begins a use of the API.
pub fn init() {
    let mut session = crate::lock(&SESSION);
    session.users += 1;
    OPEN.store(true, Relaxed);
}

/// Ends one. The last waits for every queue and releases everything.
pub fn shut_down() -> Result {
    let mut session = lock()?;
    session.users -= 1;
    if session.users > 0 {
        return Ok(());
    }
    let ended = std::mem::replace(&mut *session, EMPTY);
    OPEN.store(false, Relaxed);
    drop(session);
    ended.active.iter().for_each(|queue| queue.close());
    ended.active.iter().map(|queue| queue.sync()).fold(Ok(()), Result::and)
}

/// Fails before [`init`].
pub(super) fn check() -> Result {
    Code::Uninitialized.unless(OPEN.load(Relaxed), "olInit has not been called")
}

/// Locks the session. Its holder must not wait for a queue, whose jobs may call the API.
#[inline]
pub(super) fn lock() -> Result<Guard<'static, Session>> {
    let session = crate::lock(&SESSION);
    check().map(|()| session)
}

impl Session {
    /// Keeps `object` alive until the work that is queued so far is done.
    pub fn retain_for_queues<T: Send + Sync + 'static>(&self, object: &Arc<T>) {
        self.active.iter().for_each(|queue| queue.retain(object));
    }
}

/// Objects of one kind. No handle is ever used twice, so a stale one is refused.
pub(super) struct Handles<T> {
    kind: &'static str,
    invalid: Code,
    live: BTreeMap<usize, T>,
}

impl<T: Clone> Handles<T> {
    const fn new(kind: &'static str, invalid: Code) -> Self {
        Self { kind, invalid, live: BTreeMap::new() }
    }

    pub fn add(&mut self, object: T) -> usize {
        // Above the handles of devices and platforms, which are addresses.
        static NEXT: AtomicUsize = AtomicUsize::new(1 << 60);
        let handle = NEXT.fetch_add(16, Relaxed);
        self.live.insert(handle, object);
        handle
    }

    pub fn get(&self, handle: usize) -> Result<T> {
        self.live.get(&handle).cloned().ok_or_else(|| self.invalid.bad_handle(handle, self.kind))
    }

    pub fn remove(&mut self, handle: usize) -> Result<T> {
        self.live.remove(&handle).ok_or_else(|| self.invalid.bad_handle(handle, self.kind))
    }
}
