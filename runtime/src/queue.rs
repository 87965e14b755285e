//! liboffload's queues and events. Each queue has a thread that does its jobs in order, and a job
//! may fail with an `E`.

use std::collections::VecDeque;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};
use std::{io, thread};

// The child of a `fork` has no queue's thread, so it can use no queue that it inherits.
use crate::lock_across_forks as lock;

/// Simulated kernels and host functions run on it, so it is as large as a main thread's.
const STACK_BYTES: usize = 8 << 20;
/// A thread polls for about as long as it would take to wake it, and then sleeps.
const POLLING: Duration = Duration::from_micros(50);

type Job<E> = Box<dyn FnOnce() -> Result<(), E> + Send>;

/// Every queue that is open or has work left.
pub struct Queues<E>(Vec<Arc<Worker<E>>>);

/// Dropping a queue closes it. Its jobs are still done, and its events stay valid.
pub struct Queue<E>(Arc<Worker<E>>);

/// It is complete when the jobs that were queued before it are done.
#[derive(Clone)]
pub struct Event<E> {
    worker: Arc<Worker<E>>,
    jobs_before: u64,
}

/// What a queue shares with its thread.
struct Worker<E> {
    state: Mutex<State<E>>,
    /// Counts the changes, for threads that poll.
    changes: AtomicU32,
    changed: Condvar,
}

struct State<E> {
    jobs: VecDeque<Job<E>>,
    submitted: u64,
    done: u64,
    /// The first failure that no drain has reported, with the value of `done` after its job.
    failure: Option<(u64, E)>,
    closed: bool,
    sleepers: u32,
}

impl<E> Queues<E> {
    /// No queue.
    pub const EMPTY: Self = Self(Vec::new());

    /// Makes a queue.
    pub fn create(&mut self) -> Queue<E> {
        self.0.retain(|worker| {
            let state = lock(&worker.state);
            !state.closed || state.done < state.submitted
        });
        let jobs = VecDeque::new();
        let state =
            State { jobs, submitted: 0, done: 0, failure: None, closed: false, sleepers: 0 };
        let worker =
            Arc::new(Worker { state: state.into(), changes: 0.into(), changed: Condvar::new() });
        self.0.push(worker.clone());
        Queue(worker)
    }

    /// Keeps `object` alive until the jobs so far are done.
    pub fn keep<T: Send + Sync + 'static>(&self, object: &Arc<T>) {
        for worker in &self.0 {
            let state = lock(&worker.state);
            if state.done < state.submitted {
                let object = object.clone();
                let release = || {
                    drop(object);
                    Ok(())
                };
                worker.push(state, Box::new(release));
            }
        }
    }

    /// Drains every queue, and returns the first failure.
    pub fn drain(&self) -> Result<(), E> {
        self.0.iter().map(|worker| worker.drain()).fold(Ok(()), Result::and)
    }
}

impl<E: Send + 'static> Queue<E> {
    /// Adds a job. The first one starts the thread, which the system may refuse.
    pub fn submit(&self, job: impl FnOnce() -> Result<(), E> + Send + 'static) -> io::Result<()> {
        let state = lock(&self.0.state);
        if state.submitted == 0 {
            let builder = thread::Builder::new().name("lighter-queue".into());
            let worker = self.0.clone();
            builder.stack_size(STACK_BYTES).spawn(move || worker.work())?;
        }
        self.0.push(state, Box::new(job));
        Ok(())
    }

    /// An event after the jobs so far.
    pub fn record(&self) -> Event<E> {
        Event { worker: self.0.clone(), jobs_before: lock(&self.0.state).submitted }
    }

    /// Whether all its jobs are done.
    pub fn is_idle(&self) -> bool {
        let state = lock(&self.0.state);
        state.done == state.submitted
    }

    /// Waits for the jobs so far, and hands over the first failure.
    pub fn drain(&self) -> Result<(), E> {
        self.0.drain()
    }
}

impl<E> Drop for Queue<E> {
    fn drop(&mut self) {
        let mut state = lock(&self.0.state);
        state.closed = true;
        self.0.announce(state);
    }
}

impl<E: Clone> Event<E> {
    /// Whether a wait would return at once.
    pub fn is_complete(&self) -> bool {
        lock(&self.worker.state).done >= self.jobs_before
    }

    /// Waits for it, and fails if a job before it did.
    pub fn wait(&self) -> Result<(), E> {
        let state = self.worker.until(|state| state.done >= self.jobs_before);
        let failure = state.failure.as_ref().filter(|(at, _)| *at <= self.jobs_before);
        failure.map_or(Ok(()), |(_, error)| Err(error.clone()))
    }
}

impl<E> Worker<E> {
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

    fn announce(&self, state: MutexGuard<'_, State<E>>) {
        let asleep = state.sleepers > 0;
        drop(state);
        self.changes.fetch_add(1, Relaxed);
        if asleep {
            self.changed.notify_all();
        }
    }

    fn until(&self, ready: impl Fn(&State<E>) -> bool) -> MutexGuard<'_, State<E>> {
        let (mut state, mut since) = (lock(&self.state), None);
        while !ready(&state) {
            let (seen, since) =
                (self.changes.load(Relaxed), *since.get_or_insert_with(Instant::now));
            if since.elapsed() < POLLING {
                drop(state);
                while self.changes.load(Relaxed) == seen && since.elapsed() < POLLING {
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
    fn push(&self, mut state: MutexGuard<'_, State<E>>, job: Job<E>) {
        state.jobs.push_back(job);
        state.submitted += 1;
        self.announce(state);
    }

    fn drain(&self) -> Result<(), E> {
        let submitted = lock(&self.state).submitted;
        let failure = self.until(|state| state.done >= submitted).failure.take();
        failure.map_or(Ok(()), |(_, error)| Err(error))
    }
}
