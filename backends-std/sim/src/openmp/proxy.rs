//! Threads that run regions for others. To libomp each is an ordinary initial thread.
//!
//! libomp ends its hidden helpers when any initial thread ends, so a proxy stays until a hard
//! pause. That pause works only if its caller is the last initial thread.

use std::cell::UnsafeCell;
use std::ptr::null_mut;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicPtr};

use lighter_os::threads::{self, Thread};

use super::semaphore::Semaphore;

pub type Job<'a> = &'a mut (dyn FnMut() + Send);

/// The head of a list that only grows.
static NEWEST: AtomicPtr<Proxy> = AtomicPtr::new(null_mut());

struct Proxy {
    older: AtomicPtr<Proxy>,
    /// The child of a `fork` has this record, but not the thread.
    process: u32,
    stack_bytes: usize,
    is_taken: AtomicBool,
    /// It belongs to whoever has taken the proxy.
    thread: UnsafeCell<Option<Thread>>,
    /// It points at a [`Job`] from `start` until `done`. Null asks the thread to end.
    job: AtomicPtr<()>,
    start: Semaphore,
    done: Semaphore,
}

// SAFETY: `is_taken` guards `thread`, and the other fields are made to be shared.
unsafe impl Sync for Proxy {}

/// Has a proxy with so much stack run `job`, and waits for it; false if no thread can be started.
pub fn run(stack_bytes: usize, mut job: Job<'_>) -> bool {
    // The order is always the same, so the proxy's team may still be awake.
    let idle = all().find(|proxy| proxy.stack_bytes >= stack_bytes && proxy.take());
    let Some(proxy) = idle.or_else(|| Proxy::start(stack_bytes)) else { return false };
    proxy.post((&raw mut job).cast());
    proxy.done.wait();
    proxy.is_taken.store(false, Release);
    true
}

/// Ends the threads that have no work.
pub fn end_idle() {
    for proxy in all().filter(|proxy| proxy.take()) {
        proxy.post(null_mut());
        // SAFETY: the proxy is taken, and stays so.
        drop(unsafe { (*proxy.thread.get()).take() });
    }
}

/// This process's proxies.
fn all() -> impl Iterator<Item = &'static Proxy> {
    // SAFETY: proxies are never freed.
    let follow = |link: &AtomicPtr<Proxy>| unsafe { link.load(Acquire).as_ref() };
    let process = std::process::id();
    std::iter::successors(follow(&NEWEST), move |proxy| follow(&proxy.older))
        .filter(move |proxy| proxy.process == process)
}

impl Proxy {
    /// A new one, already taken.
    fn start(stack_bytes: usize) -> Option<&'static Self> {
        let proxy: &Self = Box::leak(Box::new(Self {
            older: AtomicPtr::default(),
            process: std::process::id(),
            stack_bytes,
            is_taken: AtomicBool::new(true),
            thread: UnsafeCell::new(None),
            job: AtomicPtr::default(),
            start: Semaphore::new(0),
            done: Semaphore::new(0),
        }));
        let thread = threads::spawn_joinable(stack_bytes, || proxy.serve())?;
        // SAFETY: the proxy is taken.
        unsafe { *proxy.thread.get() = Some(thread) };
        _ = NEWEST.fetch_update(Release, Acquire, |older| {
            proxy.older.store(older, Relaxed);
            Some(std::ptr::from_ref(proxy).cast_mut())
        });
        Some(proxy)
    }

    fn take(&self) -> bool {
        !self.is_taken.swap(true, Acquire)
    }

    fn post(&self, job: *mut ()) {
        self.job.store(job, Relaxed);
        self.start.post();
    }

    fn serve(&self) {
        loop {
            self.start.wait();
            // SAFETY: `run` lends the job until it hears that it is done.
            let Some(job) = (unsafe { self.job.load(Relaxed).cast::<Job<'_>>().as_mut() }) else {
                return;
            };
            job();
            self.done.post();
        }
    }
}
