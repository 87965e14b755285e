//! All that the program owns between `olInit` and `olShutDown`, and the handles to it.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

use lighter_runtime::lock;
use lighter_runtime::queue::Queues;

use super::error::{Code, Error, Result};
use super::memory::{Allocation, Registration};
use super::program::{Program, Symbol};
use super::queue::{Event, Queue};

pub struct Session {
    /// Calls of `olInit` that no `olShutDown` has answered.
    users: usize,
    pub queues: Handles<Arc<Queue>>,
    pub events: Handles<Event>,
    pub programs: Handles<Arc<Program>>,
    pub symbols: Handles<Symbol>,
    /// By their first byte.
    pub allocations: BTreeMap<usize, Arc<Allocation>>,
    /// By their device and their first byte.
    pub registrations: BTreeMap<(usize, usize), Registration>,
    /// It includes queues that have been destroyed but still have work.
    pub active: Queues<Error>,
}

static SESSION: Mutex<Option<Session>> = Mutex::new(None);
/// Whether there is one, for calls that need nothing of it.
static OPEN: AtomicBool = AtomicBool::new(false);

fn uninitialized() -> Error {
    Code::Uninitialized.because("olInit has not been called")
}

/// Runs `work` under the session's lock, so it must not wait for a queue.
pub fn with<T>(work: impl FnOnce(&mut Session) -> Result<T>) -> Result<T> {
    work(lock(&SESSION).as_mut().ok_or_else(uninitialized)?)
}

/// Fails before `olInit`.
pub fn check() -> Result {
    OPEN.load(Relaxed).then_some(()).ok_or_else(uninitialized)
}

/// Objects of one kind. No handle is ever used twice, so a stale one is refused.
pub struct Handles<T> {
    kind: &'static str,
    invalid: Code,
    pub live: BTreeMap<usize, T>,
}

impl<T: Clone> Handles<T> {
    fn new(kind: &'static str, invalid: Code) -> Self {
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
        self.live.get(&handle).cloned().ok_or_else(|| refuse(handle, self.kind, self.invalid))
    }

    pub fn remove(&mut self, handle: usize) -> Result<T> {
        self.live.remove(&handle).ok_or_else(|| refuse(handle, self.kind, self.invalid))
    }
}

/// The error for a handle that names nothing.
pub fn refuse(handle: usize, kind: &str, invalid: Code) -> Error {
    match handle {
        0 => Code::InvalidNullHandle.because(format_args!("the {kind} handle is null")),
        _ => invalid.because(format_args!("the handle is not that of a live {kind}")),
    }
}

api! {
    /// Begins a use of the API.
    fn olInit() {
        let new = || Session {
            users: 0,
            queues: Handles::new("queue", Code::InvalidQueue),
            events: Handles::new("event", Code::InvalidEvent),
            programs: Handles::new("program", Code::InvalidValue),
            symbols: Handles::new("symbol", Code::InvalidValue),
            allocations: BTreeMap::new(),
            registrations: BTreeMap::new(),
            active: Queues::EMPTY,
        };
        let mut current = lock(&SESSION);
        current.get_or_insert_with(new).users += 1;
        OPEN.store(true, Relaxed);
        Ok(())
    }

    /// Ends one. The last waits for every queue and releases everything.
    fn olShutDown() {
        let mut current = lock(&SESSION);
        current.as_mut().ok_or_else(uninitialized)?.users -= 1;
        let ended = current.take_if(|session| session.users == 0);
        OPEN.store(current.is_some(), Relaxed);
        drop(current);
        ended.map_or(Ok(()), |session| session.active.drain())
    }
}
