//! Makes a `fork` wait for threads that hold one of the runtime's ordinary locks, or that are
//! initialising something. The child would wait for such a thread for ever, since it has only one.

use std::cell::Cell;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::time::{Duration, Instant};

use crate::lock::back_off;

/// A thread that is waited for may itself wait for the one that forks, as for the dynamic loader's
/// lock. So after this long the `fork` goes ahead.
const PATIENCE: Duration = Duration::from_secs(5);
const FORKING: u32 = 1 << 31;

/// The number of threads that postpone forks, and `FORKING`.
static STATE: AtomicU32 = AtomicU32::new(0);

thread_local! {
    /// How many times over this thread postpones them.
    static DEPTH: Cell<u32> = const { Cell::new(0) };
}

/// No other thread forks until this is dropped, on the thread that made it.
#[derive(Debug)]
#[must_use]
pub struct Postponed(());

/// Postpones forks, after any that is under way. No table may be locked, since a fork locks them.
pub fn postpone() -> Postponed {
    if DEPTH.replace(DEPTH.get() + 1) == 0 {
        change_when(|state| (state & FORKING == 0).then_some(state + 1));
    }
    Postponed(())
}

impl Drop for Postponed {
    fn drop(&mut self) {
        if DEPTH.replace(DEPTH.get() - 1) == 1 {
            STATE.fetch_sub(1, Release);
        }
    }
}

/// No other thread postpones forks, or makes one, until this is dropped.
#[derive(Debug)]
pub struct Exclusive(());

/// Waits for the threads that postpone forks. It is for the thread that is about to make one.
pub fn exclude_others() -> Exclusive {
    let (own, since) = (u32::from(DEPTH.get() > 0), Instant::now());
    let is_free = |state| state == own || state & FORKING == 0 && since.elapsed() > PATIENCE;
    change_when(|state| is_free(state).then_some(state | FORKING));
    // The thread itself may still take locks.
    DEPTH.set(DEPTH.get() + 1);
    Exclusive(())
}

impl Exclusive {
    /// Stops counting the threads that the child of the fork does not have.
    pub fn forget_others(&self) {
        STATE.store(FORKING | u32::from(DEPTH.get() > 1), Relaxed);
    }
}

impl Drop for Exclusive {
    fn drop(&mut self) {
        DEPTH.set(DEPTH.get() - 1);
        STATE.fetch_and(!FORKING, Release);
    }
}

fn change_when(mut next: impl FnMut(u32) -> Option<u32>) {
    let mut round = 0u32;
    while STATE.fetch_update(Acquire, Relaxed, &mut next).is_err() {
        back_off(round);
        round = round.saturating_add(1);
    }
}
