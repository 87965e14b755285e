//! Counts the tasks that libomp's hidden helpers have yet to finish.
//!
//! libomp ends its helpers when one of the program's threads ends, and loses the tasks that they
//! hold. So that thread first waits for those tasks.

use std::cell::Cell;
use std::ffi::c_void;
use std::sync::atomic::{AtomicIsize, Ordering::SeqCst};
use std::time::{Duration, Instant};

use lighter_os::lock::back_off;

use crate::taskwait::Member;

/// What a task runs.
pub type Entry = unsafe extern "C" fn(i32, *mut c_void) -> i32;

/// What a counted task has before its shared variables. Its 16 bytes keep their alignment.
struct Prefix {
    /// The task's own.
    entry: Entry,
    member: Option<Member>,
}

/// A task may never start: it is cancelled, or depends on what follows the thread's end.
const PATIENCE: Duration = Duration::from_secs(1);

static QUEUED: AtomicIsize = AtomicIsize::new(0);
static RUNNING: AtomicIsize = AtomicIsize::new(0);

thread_local! {
    static IN_TASK: Cell<bool> = const { Cell::new(false) };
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
    let task = allocate(size_of::<Prefix>() + shareds, run);
    // SAFETY: the caller's promise. libomp frees the task as a whole, and not by this pointer.
    unsafe {
        let shareds = &mut *task.cast::<*mut Prefix>();
        shareds.write(Prefix { entry, member: Member::new() });
        *shareds = shareds.add(1);
    }
    Some(task)
}

unsafe extern "C" fn run(thread: i32, task: *mut c_void) -> i32 {
    let _running = Running::new();
    QUEUED.fetch_sub(1, SeqCst);
    let outer = IN_TASK.replace(true);
    // SAFETY: `counted` has put a prefix there, and libomp runs a task once.
    let result = unsafe {
        let Prefix { entry, member } = (*task.cast::<*const Prefix>()).sub(1).read();
        let result = entry(thread, task);
        drop(member);
        result
    };
    IN_TASK.set(outer);
    result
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
