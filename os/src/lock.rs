//! The table's lock on a host.
//!
//! It is held for some tens of nanoseconds, so the cost of taking it is what matters: one atomic
//! operation, and none while the process has one thread. Releasing is a plain store, so it wakes
//! no one; a waiter spins briefly and then sleeps in short naps.

use std::marker::PhantomData;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU8};

use lighter_core::lock::Locking;
use lock_api::{GuardSend, Mutex, MutexGuard, RawMutex};

unsafe extern "C" {
    /// glibc keeps this true until a second thread is made.
    safe static __libc_single_threaded: AtomicU8;
}

/// Whether the process has never had a second thread.
#[inline(always)]
pub fn is_single_threaded() -> bool {
    __libc_single_threaded.load(Relaxed) != 0
}

/// The lock, and its family.
#[derive(Debug)]
pub struct HostLock<W = ()> {
    held: AtomicBool,
    /// How often it has been asked for while there were several threads. It wraps.
    turns: AtomicU8,
    hooks: PhantomData<fn() -> W>,
}

/// Holds the lock of a `T`.
pub type Guard<'a, W, T> = MutexGuard<'a, HostLock<W>, T>;

/// What the lock's user adds to it.
pub trait Hooks: 'static {
    /// Helps to bring transfers to their end, while a thread waits for one. No lock is held.
    fn make_progress() {}

    /// Stands around the work that the lock guards.
    #[inline(always)]
    fn guarded<R>(work: impl FnOnce() -> R) -> R {
        work()
    }
}

impl Hooks for () {}

// SAFETY: only one thread can change the flag from false to true, and the acquire and release
// order the accesses that it guards. Making a thread orders all that came before.
unsafe impl<W> RawMutex for HostLock<W> {
    const INIT: Self =
        Self { held: AtomicBool::new(false), turns: AtomicU8::new(0), hooks: PhantomData };
    type GuardMarker = GuardSend;

    #[inline(always)]
    fn lock(&self) {
        if !self.try_lock() {
            self.wait();
        }
    }

    #[inline(always)]
    fn try_lock(&self) -> bool {
        if !is_single_threaded() {
            self.turns.store(self.turns.load(Relaxed).wrapping_add(1), Relaxed);
            return !self.held.swap(true, Acquire);
        }
        let free = !self.held.load(Acquire);
        self.held.store(true, Relaxed);
        free
    }

    #[inline(always)]
    unsafe fn unlock(&self) {
        self.held.store(false, Release);
    }
}

impl<W> HostLock<W> {
    /// Moving the table to another core costs as much as a dozen constructs. So a holder that takes
    /// turn after turn is left to it for some microseconds, and any other is followed at once.
    #[cold]
    fn wait(&self) {
        let before = self.turns.load(Relaxed);
        spin(24);
        if self.turns.load(Relaxed).wrapping_sub(before) >= 3 {
            spin(512);
        }
        for round in 0.. {
            if !self.held.load(Relaxed) && self.try_lock() {
                return;
            }
            back_off(round);
        }
    }
}

fn spin(pauses: u32) {
    (0..pauses).for_each(|_| std::hint::spin_loop());
}

/// Waits longer with each round.
pub fn back_off(round: u32) {
    match round {
        0..6 => spin(64 << round.min(2)),
        6..16 => std::thread::yield_now(),
        _ => nap(round.min(200)),
    }
}

/// Sleeps without libc's `nanosleep`, in which the thread could be cancelled.
fn nap(microseconds: u32) {
    let time = libc::timespec { tv_sec: 0, tv_nsec: i64::from(microseconds) * 1000 };
    // SAFETY: the call only reads `time`.
    unsafe { libc::syscall(libc::SYS_nanosleep, &raw const time, 0usize) };
}

impl<W: Hooks> Locking for HostLock<W> {
    type Mutex<T> = Mutex<Self, T>;

    fn mutex<T>(value: T) -> Self::Mutex<T> {
        Mutex::new(value)
    }

    #[inline(always)]
    fn with<T, R>(mutex: &Self::Mutex<T>, work: impl FnOnce(&mut T) -> R) -> R {
        let mut guard = mutex.lock();
        W::guarded(
            #[inline(always)]
            || work(&mut guard),
        )
    }

    fn pause(rounds: u32) -> bool {
        W::make_progress();
        back_off(rounds);
        true
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn threads_exclude_each_other() {
        let total = <HostLock>::mutex(0u64);
        std::thread::scope(|scope| {
            for _ in 0..4 {
                scope.spawn(|| (0..50_000).for_each(|_| *total.lock() += 1));
            }
        });
        let held = total.lock();
        assert_eq!((*held, total.try_lock().is_none()), (200_000, true));
    }
}
