//! Every lock but those of the mapping tables, and work that neither a `fork` nor a cancellation
//! may interrupt.

use std::ops::{Deref, DerefMut};
use std::sync::{Mutex, MutexGuard, PoisonError};

use lighter_os::cancellation;
use lighter_os::fork::{self, Postponed};

/// A lock that is held. No `fork` copies it in that state.
pub struct Guard<'a, T> {
    inner: MutexGuard<'a, T>,
    _postponed: Postponed,
}

/// Takes a lock.
#[inline]
pub fn lock<T>(mutex: &Mutex<T>) -> Guard<'_, T> {
    let _postponed = fork::postpone();
    let inner = lock_across_forks(mutex);
    // ThreadSanitizer sees the `memmove`s of what the lock guards, but not the lock.
    lighter_sim::order_threads();
    Guard { inner, _postponed }
}

impl<T> Drop for Guard<'_, T> {
    #[inline]
    fn drop(&mut self) {
        lighter_sim::order_threads();
    }
}

/// Takes a lock that the child of a `fork` has no use for, or while forks are postponed already. A
/// panic ends the process, so no lock is ever poisoned.
pub fn lock_across_forks<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Until the result is dropped, no other thread forks and this one cannot be cancelled. It is for
/// whatever initialises, loads or reports.
#[must_use]
pub fn uninterrupted() -> impl Sized {
    crate::fork::install();
    (fork::postpone(), cancellation::defer())
}

impl<T> Deref for Guard<'_, T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.inner
    }
}

impl<T> DerefMut for Guard<'_, T> {
    fn deref_mut(&mut self) -> &mut T {
        &mut self.inner
    }
}
