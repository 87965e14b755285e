//! The thread behind a queue, which does its jobs in order.

use std::collections::VecDeque;
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::thread;

use lighter_runtime::lock;

use super::error::{Code, Error, Result};

/// Simulated kernels and host functions run on it, so it is as large as a main thread's.
const STACK_BYTES: usize = 8 << 20;

type Job = Box<dyn FnOnce() -> Result + Send>;

/// The jobs of one queue. A mark is a count of them: it is reached when that many are done.
#[derive(Default)]
pub struct Progress {
    state: Mutex<State>,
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
}

impl Progress {
    pub fn start() -> Result<Arc<Self>> {
        let progress = Arc::new(Self::default());
        let shared = progress.clone();
        let builder = thread::Builder::new().name("lighter-queue".into()).stack_size(STACK_BYTES);
        builder.spawn(move || shared.work()).map_err(|error| {
            Code::OutOfResources.because(format_args!("cannot start the queue's thread: {error}"))
        })?;
        Ok(progress)
    }

    fn work(&self) {
        let next = || self.until(|state| state.closed || !state.jobs.is_empty()).jobs.pop_front();
        while let Some(job) = next() {
            let result = job();
            let mut state = lock(&self.state);
            state.done += 1;
            state.failure = state.failure.take().or(result.err().map(|error| (state.done, error)));
            self.changed.notify_all();
        }
    }

    fn until(&self, ready: impl Fn(&State) -> bool) -> MutexGuard<'_, State> {
        let waited = self.changed.wait_while(lock(&self.state), |state| !ready(state));
        waited.unwrap_or_else(PoisonError::into_inner)
    }

    /// Adds a job. The queue is not closed, or it has work left.
    fn push(&self, mut state: MutexGuard<'_, State>, job: Job) {
        state.jobs.push_back(job);
        state.submitted += 1;
        self.changed.notify_all();
    }

    /// Adds a job to a queue that is not closed.
    pub fn submit(&self, job: impl FnOnce() -> Result + Send + 'static) {
        self.push(lock(&self.state), Box::new(job));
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
        lock(&self.state).closed = true;
        self.changed.notify_all();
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
