//! Lets libomp's hidden helpers have a thread's processor, before its `taskwait`.
//!
//! libomp spins there and never yields. A helper that shares the processor then stands still for a
//! time slice, and all others with it if it is next in line for a queue's lock.
//!
//! Giving way is of no use if the tasks are cancelled, are long, or depend on one that only this
//! thread can run. So its time is limited, and a thread for which it keeps failing tries ever more
//! rarely.

use std::cell::{Cell, RefCell};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicI32, Ordering::Relaxed};
use std::time::{Duration, Instant};

use lighter_os::settings;

/// How long a thread spins before it yields. A few small tasks end within this.
const SPIN: Duration = Duration::from_micros(30);
/// How long it may then yield for each task that it has made.
const YIELD_PER_TASK: Duration = Duration::from_micros(20);
/// The most tasks that count for that.
const MOST_AWAITED: u32 = 256;
/// The most `taskwait`s that a thread skips between two tries.
const MOST_SKIPPED: u32 = 1023;

/// Whether libomp is told to have no helpers. A thread then runs its own tasks in `taskwait`.
static HAS_NO_HELPERS: AtomicBool = AtomicBool::new(false);

/// The tasks that a thread has made since its last `taskwait`. Each holds a reference until it ends.
#[derive(Default)]
struct Group {
    /// The processor on which the latest one ended.
    processor: AtomicI32,
}

thread_local! {
    /// A first use takes the dynamic loader's lock, to register the destructor. So a thread that has
    /// made no task leaves this alone.
    static GROUP: RefCell<Option<Arc<Group>>> = const { RefCell::new(None) };
    /// How many tasks the group has had.
    static MADE: Cell<u32> = const { Cell::new(0) };
    /// Whether the last group ended on the thread's own processor, where spinning only delays it.
    static SHARES_PROCESSOR: Cell<bool> = const { Cell::new(false) };
    /// How many `taskwait`s are still to be skipped, and how many will be after another failure.
    static SKIPS: Cell<(u32, u32)> = const { Cell::new((0, 0)) };
}

/// Reads libomp's settings for its helpers.
pub(crate) fn read_settings() {
    let is_off = |name| {
        settings::text(name).and_then(|it| settings::parse_flag(&it.to_lowercase())) == Some(false)
    };
    let names = ["LIBOMP_USE_HIDDEN_HELPER_TASK", "LIBOMP_NUM_HIDDEN_HELPER_THREADS"];
    HAS_NO_HELPERS.store(names.into_iter().any(is_off), Relaxed);
}

/// A task's place in its group.
pub(crate) struct Member(Arc<Group>);

impl Member {
    /// For a task that the calling thread is making; `None` if it will not give way for it.
    pub fn new() -> Option<Self> {
        if HAS_NO_HELPERS.load(Relaxed) {
            return None;
        }
        let group = GROUP.try_with(|it| it.borrow_mut().get_or_insert_default().clone()).ok()?;
        MADE.set(MADE.get().saturating_add(1));
        Some(Self(group))
    }
}

impl Drop for Member {
    fn drop(&mut self) {
        self.0.processor.store(processor(), Relaxed);
    }
}

fn processor() -> i32 {
    // SAFETY: it has no preconditions.
    unsafe { libc::sched_getcpu() }
}

/// Waits a short while for the calling thread's group, and starts a new one.
pub(crate) fn give_way() {
    let made @ 1.. = MADE.take() else { return };
    let Ok(Some(group)) = GROUP.try_with(RefCell::take) else { return };
    SKIPS.set(match SKIPS.get() {
        (left @ 1.., next) => (left - 1, next),
        _ if ends_soon(&group, made) => (0, 0),
        (_, next) => (next, (2 * next + 1).min(MOST_SKIPPED)),
    });
    SHARES_PROCESSOR.set(group.processor.load(Relaxed) == processor());
}

/// Spins and then yields until the tasks have ended; false if they take too long.
fn ends_soon(group: &Arc<Group>, made: u32) -> bool {
    let (start, limit) = (Instant::now(), SPIN + YIELD_PER_TASK * made.min(MOST_AWAITED));
    while Arc::strong_count(group) > 1 {
        match start.elapsed() {
            waited if waited < SPIN && !SHARES_PROCESSOR.get() => std::hint::spin_loop(),
            waited if waited < limit => std::thread::yield_now(),
            _ => return false,
        }
    }
    true
}
