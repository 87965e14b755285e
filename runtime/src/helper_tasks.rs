//! Counts the tasks that libomp's hidden helpers have yet to finish.
//!
//! libomp ends its helpers when one of the program's threads ends, and loses the tasks that they
//! hold. So that thread first waits for those tasks. The count also tells a thread at a `taskwait`
//! when to [`give_way`] to the helpers.

use std::cell::Cell;
use std::ffi::c_void;
use std::sync::atomic::{AtomicIsize, Ordering::SeqCst};
use std::time::{Duration, Instant};

use lighter_os::lock::back_off;

/// What a task runs.
pub type Entry = unsafe extern "C" fn(i32, *mut c_void) -> i32;

/// The room for a task's own entry, before its shared variables. It keeps their alignment.
const PREFIX_BYTES: usize = 16;
/// A task may never start: it is cancelled, or depends on what follows the thread's end.
const PATIENCE: Duration = Duration::from_secs(1);
/// How long a thread spins at a `taskwait` before it yields. A few small tasks end within this.
const SPIN: Duration = Duration::from_micros(30);
/// How long it may then yield for each task that it has made.
const YIELD_PER_TASK: Duration = Duration::from_micros(20);
/// The most tasks that count for that.
const MOST_AWAITED: u32 = 256;

static QUEUED: AtomicIsize = AtomicIsize::new(0);
static RUNNING: AtomicIsize = AtomicIsize::new(0);

thread_local! {
    static IN_TASK: Cell<bool> = const { Cell::new(false) };
    /// How many counted tasks the thread has made since its last `taskwait`.
    static MADE: Cell<u32> = const { Cell::new(0) };
}

/// A task counts as running until this is dropped.
pub(crate) struct Running(());

impl Running {
    fn new() -> Self {
        RUNNING.fetch_add(1, SeqCst);
        Self(())
    }

    /// For the calling task, if it is a helper's, when it leaves work on a device.
    pub fn of_caller() -> Option<Self> {
        IN_TASK.get().then(Self::new)
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        RUNNING.fetch_sub(1, SeqCst);
    }
}

/// Has `allocate` make a counted task that runs `entry`, from the size of its shared variables and
/// an entry. `None` if the helpers `cannot_serve`, which is asked once the task counts.
///
/// # Safety
/// `allocate` returns such a task of libomp's, whose first word points at its shared variables.
pub(crate) unsafe fn counted(
    (shareds, entry): (usize, Entry),
    cannot_serve: impl FnOnce() -> bool,
    allocate: impl FnOnce(usize, Entry) -> *mut c_void,
) -> Option<*mut c_void> {
    QUEUED.fetch_add(1, SeqCst);
    if cannot_serve() {
        QUEUED.fetch_sub(1, SeqCst);
        return None;
    }
    MADE.set(MADE.get().saturating_add(1));
    let task = allocate(PREFIX_BYTES + shareds, run);
    // SAFETY: the caller's promise. libomp frees the task as a whole, and not by this pointer.
    unsafe {
        let shareds = &mut *task.cast::<*mut Entry>();
        shareds.write(entry);
        *shareds = shareds.byte_add(PREFIX_BYTES);
    }
    Some(task)
}

unsafe extern "C" fn run(thread: i32, task: *mut c_void) -> i32 {
    let _running = Running::new();
    QUEUED.fetch_sub(1, SeqCst);
    let outer = IN_TASK.replace(true);
    // SAFETY: `counted` has put the task's entry there.
    let result = unsafe { (*(*task.cast::<*const Entry>()).byte_sub(PREFIX_BYTES))(thread, task) };
    IN_TASK.set(outer);
    result
}

/// Lets the helpers have the calling thread's processor, before a `taskwait`.
///
/// libomp spins there and never yields. A helper that shares the processor then stands still for a
/// time slice, and all others with it if it is next in line for a queue's lock.
///
/// The time is limited, since the tasks that are left may be another thread's, or may depend on a
/// task that only this thread can run.
pub(crate) fn give_way() {
    let made @ 1.. = MADE.take() else { return };
    let (start, limit) = (Instant::now(), SPIN + YIELD_PER_TASK * made.min(MOST_AWAITED));
    while QUEUED.load(SeqCst) > 0 || RUNNING.load(SeqCst) > 0 {
        match start.elapsed() {
            waited if waited < SPIN => std::hint::spin_loop(),
            waited if waited < limit => std::thread::yield_now(),
            _ => return,
        }
    }
}

/// Waits until no task is left, or none has run for a while.
pub(crate) fn wait_for_all() {
    let (mut round, mut last_run, mut queued) = (0u32, Instant::now(), 0);
    while !IN_TASK.get() && last_run.elapsed() < PATIENCE {
        let before = std::mem::replace(&mut queued, QUEUED.load(SeqCst));
        if RUNNING.load(SeqCst) > 0 || queued != before {
            last_run = Instant::now();
        } else if queued <= 0 {
            return;
        }
        back_off(round);
        round = round.saturating_add(1);
    }
    QUEUED.store(0, SeqCst);
}

/// Stops counting the tasks so far, in the child of a `fork` or at exit.
pub(crate) fn forget() {
    QUEUED.store(0, SeqCst);
    RUNNING.store(0, SeqCst);
}
