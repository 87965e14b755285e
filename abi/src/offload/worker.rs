//! The thread behind a queue, which does its jobs in order.

use std::collections::VecDeque;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::thread;
use std::time::{Duration, Instant};

// The child of a `fork` has no queue's thread, so it can use no queue that it inherits.
use lighter_runtime::lock_across_forks as lock;

use super::error::{Code, Error, Result};

/// Simulated kernels and host functions run on it, so it is as large as a main thread's.
const STACK_BYTES: usize = 8 << 20;
/// A thread polls for about as long as it would take to wake it, and then sleeps.
const POLLING: Duration = Duration::from_micros(50);

type Job = Box<dyn FnOnce() -> Result + Send>;

/// The jobs of one queue. A mark is a count of them: it is reached when that many are done.
#[derive(Default)]
pub struct Progress {
    state: Mutex<State>,
    /// Counts the changes, for threads that poll.
    edition: AtomicU32,
    changed: Condvar,
}

#[derive(Default)]
struct State {
    jobs: VecDeque<Job>,
    submitted: u64,
    done: u64,
    /// The first failure that no drain has reported, and the mark after its job.
    failure: Option<(u64, Error)>,
    closed: bool,
    sleepers: u32,
}

impl Progress {
    fn start(self: Arc<Self>) -> Result {
        let builder = thread::Builder::new().name("lighter-queue".into()).stack_size(STACK_BYTES);
        builder.spawn(move || self.work()).map(drop).map_err(|error| {
            Code::OutOfResources.because(format_args!("cannot start the queue's thread: {error}"))
        })
    }

    fn work(&self) {
        let next = || self.until(|state| state.closed || !state.jobs.is_empty()).jobs.pop_front();
        while let Some(job) = next() {
            let result = job();
            let mut state = lock(&self.state);
            state.done += 1;
            state.failure = state.failure.take().or(result.err().map(|error| (state.done, error)));
            self.announce(state);
        }
    }

    fn announce(&self, state: MutexGuard<'_, State>) {
        let asleep = state.sleepers > 0;
        drop(state);
        self.edition.fetch_add(1, Relaxed);
        if asleep {
            self.changed.notify_all();
        }
    }

    fn until(&self, ready: impl Fn(&State) -> bool) -> MutexGuard<'_, State> {
        let (mut state, mut since) = (lock(&self.state), None);
        while !ready(&state) {
            let (seen, since) =
                (self.edition.load(Relaxed), *since.get_or_insert_with(Instant::now));
            if since.elapsed() < POLLING {
                drop(state);
                while self.edition.load(Relaxed) == seen && since.elapsed() < POLLING {
                    thread::yield_now();
                }
                state = lock(&self.state);
            } else {
                state.sleepers += 1;
                state = self.changed.wait(state).unwrap_or_else(PoisonError::into_inner);
                state.sleepers -= 1;
            }
        }
        state
    }

    /// Adds a job. The queue is not closed, or it has work left.
    fn push(&self, mut state: MutexGuard<'_, State>, job: Job) {
        state.jobs.push_back(job);
        state.submitted += 1;
        self.announce(state);
    }

    /// Adds a job to a queue that is not closed. The first one starts the thread.
    pub fn submit(self: &Arc<Self>, job: impl FnOnce() -> Result + Send + 'static) -> Result {
        let state = lock(&self.state);
        if state.submitted == 0 {
            self.clone().start()?;
        }
        self.push(state, Box::new(job));
        Ok(())
    }

    /// Keeps `value` until the jobs so far are done.
    pub fn keep(&self, value: impl Send + 'static) {
        let state = lock(&self.state);
        if state.done < state.submitted {
            let release = || {
                drop(value);
                Ok(())
            };
            self.push(state, Box::new(release));
        }
    }

    /// Lets the thread end when it has no more jobs.
    pub fn close(&self) {
        let mut state = lock(&self.state);
        state.closed = true;
        self.announce(state);
    }

    /// Whether it is closed and has done all its jobs.
    pub fn is_over(&self) -> bool {
        let state = lock(&self.state);
        state.closed && state.done == state.submitted
    }

    /// The mark after the jobs so far.
    pub fn mark(&self) -> u64 {
        lock(&self.state).submitted
    }

    pub fn has_reached(&self, mark: u64) -> bool {
        lock(&self.state).done >= mark
    }

    /// Waits for a mark, and fails if a job before it did.
    pub fn wait(&self, mark: u64) -> Result {
        let state = self.until(|state| state.done >= mark);
        let failure = state.failure.as_ref().filter(|(at, _)| *at <= mark);
        failure.map_or(Ok(()), |(_, error)| Err(error.clone()))
    }

    /// Waits for the jobs so far, and hands over the first failure.
    pub fn drain(&self) -> Result {
        let mark = self.mark();
        let failure = self.until(|state| state.done >= mark).failure.take();
        failure.map_or(Ok(()), |(_, error)| Err(error))
    }
}
