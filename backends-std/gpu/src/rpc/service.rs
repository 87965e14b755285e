//! The thread that serves an image, and what a launch has to do with it.
//!
//! It polls while the image's kernels run, ever more seldom while they ask for nothing, and goes on
//! for a while after the last. So a launch wakes it only after a lull, and otherwise just counts.
//!
//! It must never wait for a thread that waits for a kernel. So it takes no lock of the runtime's,
//! and not the dynamic loader's either, as `parking_lot` would: a constructor may be that kernel.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU32};
use std::sync::{Arc, Mutex, MutexGuard, Once, PoisonError};
use std::time::{Duration, Instant};

use lighter_core::DeviceError;
use lighter_os::threads::{self, Thread};
use lighter_os::{cancellation, fork};

use super::client::Version;
use super::futex::{sleep, wake};
use super::heap::Heap;
use super::opcodes::{self, Effects, Opcode};
use super::pace::Pace;
use super::ports::Ports;
use super::stdio;
use crate::device::Gpu;
use crate::memory::Block;
use crate::{Driver, Memory, Result};

/// How long the thread goes on polling after a kernel.
const LINGER: Duration = Duration::from_millis(100);
/// How long a kernel's end waits for its last requests. The thread may be held up for good: by
/// another kernel's host call, or by a warp that has died while other kernels seem to run.
const PATIENCE: Duration = Duration::from_secs(1);

pub struct Service<D: Driver> {
    version: Version,
    ports: Ports,
    _memory: Block<D>,
    heap: Mutex<Heap<D>>,
    effects: Effects,
    /// How many kernels have been launched. The thread sleeps on this word.
    begun: AtomicU32,
    ended: AtomicU32,
    /// Whether the thread sleeps until it is woken.
    is_parked: AtomicBool,
    is_stopped: AtomicBool,
    thread: Mutex<Option<Thread>>,
    /// The [`generation`] of the process that has the thread; zero before the first launch.
    started_in: AtomicU32,
}

impl<D: Driver> Service<D> {
    pub(super) fn new(gpu: Gpu<D>, version: Version, lanes: usize) -> Result<Self> {
        let memory = gpu.own_block(Memory::Pinned, Ports::size(lanes))?;
        Ok(Self {
            version,
            // SAFETY: the block has that size, and lives as long.
            ports: unsafe { Ports::new(memory.addr, lanes) },
            _memory: memory,
            heap: Mutex::new(Heap::new(gpu, version)?),
            effects: Effects::default(),
            begun: AtomicU32::new(0),
            ended: AtomicU32::new(0),
            is_parked: AtomicBool::new(false),
            is_stopped: AtomicBool::new(false),
            thread: Mutex::new(None),
            started_in: AtomicU32::new(0),
        })
    }

    pub(super) fn ports(&self) -> &Ports {
        &self.ports
    }

    /// Has the thread serve a kernel that is about to be launched.
    pub fn attend(self: &Arc<Self>) -> Result<Attendance<D>> {
        if self.started_in.load(Acquire) != generation() {
            self.start()?;
        }
        self.begun.fetch_add(1, SeqCst);
        if self.is_parked.load(SeqCst) {
            wake(&self.begun);
        }
        Ok(Attendance(Arc::clone(self)))
    }

    /// Starts the thread: at the first launch, and again in the child of a `fork`.
    #[cold]
    fn start(self: &Arc<Self>) -> Result {
        let _postponed = fork::postpone();
        count_forks();
        let mut thread = lock(&self.thread);
        if self.started_in.load(Relaxed) != generation() {
            // A child has neither its parent's thread nor its kernels.
            std::mem::forget(thread.take());
            self.ended.store(self.begun.load(Relaxed), Relaxed);
            self.ports.clear();
            let service = Arc::clone(self);
            let refused = DeviceError::Unsupported("the RPC server's thread cannot be started");
            *thread = Some(threads::spawn_joinable(0, move || service.run()).ok_or(refused)?);
            self.started_in.store(generation(), Release);
        }
        Ok(())
    }

    /// Ends the thread. No kernel is running.
    pub(super) fn stop(&self) {
        self.is_stopped.store(true, SeqCst);
        self.begun.fetch_add(1, SeqCst);
        self.ended.fetch_add(1, SeqCst);
        wake(&self.begun);
        let thread = lock(&self.thread).take();
        if self.started_in.load(Acquire) != generation() {
            std::mem::forget(thread);
        }
    }

    fn run(&self) {
        let (mut pace, mut seen, mut busy_at) = (Pace::start(), 0, Instant::now());
        loop {
            let begun = self.begun.load(SeqCst);
            if self.is_stopped.load(SeqCst) {
                return;
            }
            if begun != std::mem::replace(&mut seen, begun) || !self.is_deserted() {
                busy_at = Instant::now();
            }
            if self.ports.pending().map(|index| self.serve(index)).count() > 0 {
                pace = Pace::start();
            } else if busy_at.elapsed() < LINGER || self.ended.load(SeqCst) != begun {
                pace.pause(|time| sleep(&self.begun, begun, Some(time)));
            } else {
                self.is_parked.store(true, SeqCst);
                sleep(&self.begun, begun, None);
                self.is_parked.store(false, SeqCst);
            }
        }
    }

    fn serve(&self, index: usize) {
        let (code, is_deserted) = (self.ports.opcode(index), || self.is_deserted());
        trace!(PluginKernel, 4, "Serving RPC opcode {code:#x} on port {index}");
        let mut port = self.ports.open(index, &is_deserted);
        // A warp that has died needs no answer, and its kernel's fault is reported.
        _ = opcodes::serve(&mut port, code, self.version, &self.heap, &self.effects);
    }

    /// Whether every kernel has ended.
    fn is_deserted(&self) -> bool {
        self.ended.load(SeqCst) == self.begun.load(SeqCst)
    }

    /// Waits for the requests that a kernel which has ended may have left behind.
    #[cold]
    fn drain(&self) {
        let (_deferred, pace) = (cancellation::defer(), Pace::start());
        wake(&self.begun);
        for index in self.ports.pending() {
            let is_left = || {
                let opcode = Opcode::decode(self.ports.opcode(index), self.version);
                self.is_deserted() || !opcode.is_some_and(Opcode::ends_with_reply)
            };
            while self.ports.is_pending(index) && is_left() && pace.waited() < PATIENCE {
                pace.pause(std::thread::sleep);
            }
        }
        // The program must not go on after its kernel's `exit`, however long that takes.
        while self.effects.is_ending.load(Acquire) {
            std::thread::sleep(PATIENCE);
        }
    }
}

/// A kernel that may be running. Drop it once the kernel has ended or died: that completes what the
/// kernel has asked for.
pub struct Attendance<D: Driver>(Arc<Service<D>>);

impl<D: Driver> Drop for Attendance<D> {
    fn drop(&mut self) {
        let service = &self.0;
        service.ended.fetch_add(1, SeqCst);
        if service.ports.any_pending() {
            service.drain();
        }
        if service.effects.has_printed.load(Acquire) {
            cancellation::deferring(|| stdio::flush_printed(&service.effects.has_printed));
        }
    }
}

pub(super) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

static GENERATION: AtomicU32 = AtomicU32::new(1);

/// A number that is greater in the child of a `fork`. It is cheaper than the process's ID.
fn generation() -> u32 {
    GENERATION.load(Relaxed)
}

fn count_forks() {
    extern "C" fn in_child() {
        GENERATION.fetch_add(1, Relaxed);
    }
    static COUNTING: Once = Once::new();
    // SAFETY: the handler has no preconditions, and this library is never unloaded.
    COUNTING.call_once(|| _ = unsafe { libc::pthread_atfork(None, None, Some(in_child)) });
}
