//! Queues and events. Each queue has a thread that does its jobs in order.

use std::collections::VecDeque;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::thread;
use std::time::{Duration, Instant};

use super::{Code, Device, Error, Result, session};
// The child of a `fork` has no queue's thread, so it can use no queue that it inherits.
use crate::lock_across_forks as lock;

/// Simulated kernels and host functions run on it, so it is as large as a main thread's.
const STACK_BYTES: usize = 8 << 20;
/// A thread polls for about as long as it would take to wake it, and then sleeps.
const POLLING: Duration = Duration::from_micros(50);

type Job = Box<dyn FnOnce() -> Result + Send>;

/// Work for one device.
pub struct Queue {
    /// That device.
    pub device: &'static Device,
    state: Mutex<State>,
    /// Counts the changes of the state, for threads that poll.
    changes: AtomicU32,
    changed: Condvar,
}

#[derive(Default)]
struct State {
    jobs: VecDeque<Job>,
    submitted: u64,
    done: u64,
    /// The first failure that no `sync` has returned, with the value of `done` after its job.
    failure: Option<(u64, Box<Error>)>,
    closed: bool,
    sleepers: u32,
}

/// It is complete when the jobs that were queued before it are done.
#[derive(Clone)]
pub struct Event {
    /// The handle of its queue.
    pub queue_handle: usize,
    queue: Arc<Queue>,
    jobs_before: u64,
}

impl Queue {
    /// Makes one, and returns its handle.
    pub fn create(device: &'static Device) -> Result<usize> {
        device.place()?;
        let (state, changes, changed) = Default::default();
        let (queue, mut session) =
            (Arc::new(Self { device, state, changes, changed }), session::lock()?);
        session.active.retain(|queue| !lock(&queue.state).closed || !queue.is_idle());
        session.active.push(queue.clone());
        Ok(session.queues.add(queue))
    }

    /// Releases a handle. The queue's jobs are still done, and its events stay valid.
    pub fn destroy(handle: usize) -> Result {
        session::lock()?.queues.remove(handle).map(|queue| queue.close())
    }

    /// The one with this handle.
    pub fn of(handle: usize) -> Result<Arc<Self>> {
        session::lock()?.queues.get(handle)
    }

    /// Puts a job on the queue, or without one does it now.
    pub fn run(queue: Option<Arc<Self>>, job: impl FnOnce() -> Result + Send + 'static) -> Result {
        let Some(queue) = queue else { return job() };
        let state = lock(&queue.state);
        if state.closed {
            return Err(Code::InvalidQueue.because("the queue was destroyed during the call"));
        }
        if state.submitted == 0 {
            queue.clone().start_thread()?;
        }
        queue.push(state, Box::new(job));
        Ok(())
    }

    /// Makes its later jobs wait for events.
    pub fn wait_for(self: Arc<Self>, handles: impl Iterator<Item = usize>) -> Result {
        let session = session::lock()?;
        let events: Vec<_> = handles.map(|it| session.events.get(it)).collect::<Result<_>>()?;
        drop(session);
        Self::run(Some(self), move || events.iter().map(Event::sync).fold(Ok(()), Result::and))
    }

    /// Whether all its jobs are done.
    pub fn is_idle(&self) -> bool {
        let state = lock(&self.state);
        state.done == state.submitted
    }

    /// Waits for the jobs so far, and returns the first failure, once.
    pub fn sync(&self) -> Result {
        let submitted = lock(&self.state).submitted;
        let failure = self.wait_until(|state| state.done >= submitted).failure.take();
        failure.map_or(Ok(()), |(_, error)| Err(error))
    }

    /// Keeps `object` alive until the jobs so far are done.
    pub(super) fn retain<T: Send + Sync + 'static>(&self, object: &Arc<T>) {
        let state = lock(&self.state);
        if state.done < state.submitted {
            let object = object.clone();
            let release = || {
                drop(object);
                Ok(())
            };
            self.push(state, Box::new(release));
        }
    }

    /// Lets the thread end when it has no more jobs.
    pub(super) fn close(&self) {
        let mut state = lock(&self.state);
        state.closed = true;
        self.notify(state);
    }

    fn start_thread(self: Arc<Self>) -> Result {
        let builder = thread::Builder::new().name("lighter-queue".into()).stack_size(STACK_BYTES);
        builder.spawn(move || self.work()).map(drop).map_err(|error| {
            Code::OutOfResources.because(format_args!("cannot start the queue's thread: {error}"))
        })
    }

    fn work(&self) {
        let next = || self.wait_until(|it| it.closed || !it.jobs.is_empty()).jobs.pop_front();
        while let Some(job) = next() {
            let result = job();
            let mut state = lock(&self.state);
            state.done += 1;
            state.failure = state.failure.take().or(result.err().map(|error| (state.done, error)));
            self.notify(state);
        }
    }

    fn push(&self, mut state: MutexGuard<'_, State>, job: Job) {
        state.jobs.push_back(job);
        state.submitted += 1;
        self.notify(state);
    }

    fn notify(&self, state: MutexGuard<'_, State>) {
        let asleep = state.sleepers > 0;
        drop(state);
        self.changes.fetch_add(1, Relaxed);
        if asleep {
            self.changed.notify_all();
        }
    }

    fn wait_until(&self, ready: impl Fn(&State) -> bool) -> MutexGuard<'_, State> {
        let (mut state, mut since) = (lock(&self.state), None);
        while !ready(&state) {
            let seen = self.changes.load(Relaxed);
            let since = *since.get_or_insert_with(Instant::now);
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
}

impl Event {
    /// Makes one after a queue's jobs so far, and returns its handle.
    pub fn create(queue_handle: usize) -> Result<usize> {
        let mut session = session::lock()?;
        let queue = session.queues.get(queue_handle)?;
        let jobs_before = lock(&queue.state).submitted;
        Ok(session.events.add(Self { queue_handle, queue, jobs_before }))
    }

    /// Releases a handle.
    pub fn destroy(handle: usize) -> Result {
        session::lock()?.events.remove(handle).map(drop)
    }

    /// The one with this handle.
    pub fn of(handle: usize) -> Result<Self> {
        session::lock()?.events.get(handle)
    }

    /// Whether [`sync`](Self::sync) would return at once.
    pub fn is_complete(&self) -> bool {
        lock(&self.queue.state).done >= self.jobs_before
    }

    /// Waits for it, and fails if a job before it did.
    pub fn sync(&self) -> Result {
        let state = self.queue.wait_until(|state| state.done >= self.jobs_before);
        let failure = state.failure.as_ref().filter(|(at, _)| *at <= self.jobs_before);
        failure.map_or(Ok(()), |(_, error)| Err(error.clone()))
    }
}
