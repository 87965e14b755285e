//! Threads that help with launches.
//!
//! A launch never waits for a helper that has not begun to work for it. So it ends even if none can
//! start, as under the dynamic loader's lock.

use std::num::NonZero;
use std::sync::atomic::{AtomicPtr, Ordering::AcqRel, Ordering::Acquire};
use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};
use std::thread;

use lighter_os::threads;

/// Takes the helper's number in the launch.
type Work<'a> = &'a (dyn Fn(usize) + Sync);

struct Request {
    id: u64,
    work: Work<'static>,
    /// The numbers that wait for a helper, and those whose helpers have left.
    offered: Vec<usize>,
    returned: Vec<usize>,
    /// How many helpers are at it.
    working: usize,
}

#[derive(Default)]
struct State {
    requests: Vec<Request>,
    last_id: u64,
    threads: usize,
}

struct Pool {
    process: u32,
    size: usize,
    state: Mutex<State>,
    has_work: Condvar,
    has_ended: Condvar,
}

impl Pool {
    /// The child of a `fork` has none of its parent's threads, and gets a new pool.
    fn get() -> &'static Self {
        static POOL: AtomicPtr<Pool> = AtomicPtr::new(std::ptr::null_mut());
        let (known, process) = (POOL.load(Acquire), std::process::id());
        // SAFETY: no pool is ever freed.
        if let Some(pool) = unsafe { known.as_ref() }.filter(|pool| pool.process == process) {
            return pool;
        }
        let size = thread::available_parallelism().map_or(1, NonZero::get) - 1;
        let (state, has_work, has_ended) = Default::default();
        let new = Box::leak(Box::new(Self { process, size, state, has_work, has_ended }));
        _ = POOL.compare_exchange(known, new, AcqRel, Acquire);
        Self::get()
    }

    fn lock(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn serve(&self) {
        let mut state = self.lock();
        loop {
            let offer = state.requests.iter_mut().find_map(|it| Some((it.offered.pop()?, it)));
            let Some((number, request)) = offer else {
                state = self.has_work.wait(state).unwrap_or_else(PoisonError::into_inner);
                continue;
            };
            let (id, work) = (request.id, request.work);
            request.working += 1;
            drop(state);
            work(number);
            state = self.lock();
            let request = state.request(id);
            request.working -= 1;
            request.returned.push(number);
            self.has_ended.notify_all();
        }
    }
}

impl State {
    fn request(&mut self, id: u64) -> &mut Request {
        self.requests.iter_mut().find(|request| request.id == id).expect("it has not ended")
    }
}

/// How many helpers a launch can have: one for each other core that the process may use.
pub fn available() -> usize {
    Pool::get().size
}

/// The way to call for help. Dropping it waits for the helpers that have begun.
pub struct Helpers<'a> {
    work: Work<'a>,
    request: Option<(&'static Pool, u64)>,
}

/// Runs `lead`, which may have helpers do `work` meanwhile.
pub fn scope(work: Work<'_>, lead: impl FnOnce(&mut Helpers<'_>)) {
    lead(&mut Helpers { work, request: None });
}

impl Helpers<'_> {
    /// Asks for so many. A later call asks again for those that have left.
    pub fn call(&mut self, wanted: usize) {
        if let Some((pool, id)) = self.request {
            let mut state = pool.lock();
            let Request { offered, returned, .. } = state.request(id);
            offered.append(returned);
            return offered.iter().for_each(|_| pool.has_work.notify_one());
        }
        // SAFETY: `scope` drops this before `work` ends, and no helper has it after that.
        let work = unsafe { std::mem::transmute::<Work<'_>, Work<'static>>(self.work) };
        let (pool, mut state) = (Pool::get(), Pool::get().lock());
        state.last_id += 1;
        let id = state.last_id;
        let (offered, returned) = ((0..wanted).collect(), Vec::new());
        state.requests.push(Request { id, work, offered, returned, working: 0 });
        self.request = Some((pool, id));
        let missing = wanted.saturating_sub(state.threads);
        state.threads += missing;
        drop(state);
        pool.has_work.notify_all();
        (0..missing).for_each(|_| _ = threads::spawn(0, || pool.serve()));
    }
}

impl Drop for Helpers<'_> {
    fn drop(&mut self) {
        let Some((pool, id)) = self.request else { return };
        let mut state = pool.lock();
        state.request(id).offered.clear();
        let waited = pool.has_ended.wait_while(state, |state| state.request(id).working > 0);
        waited.unwrap_or_else(PoisonError::into_inner).requests.retain(|request| request.id != id);
    }
}
