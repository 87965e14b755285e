//! The kind of lock that guards the table.

use core::ops::DerefMut;

/// A family of locks. The engine takes several at once, always inside one [`section`].
///
/// [`section`]: Self::section
pub trait Locking: 'static {
    /// A guarded value.
    type Mutex<T>;
    /// Proof of being inside a section.
    type Token<'t>: Copy;
    /// Access to a guarded value, until it is dropped.
    type Guard<'a, T: 'a>: DerefMut<Target = T>;

    /// Guards `value`.
    fn mutex<T>(value: T) -> Self::Mutex<T>;

    /// Runs `work` where locks may be taken.
    fn section<R>(work: impl FnOnce(Self::Token<'_>) -> R) -> R;

    /// Takes a lock, waiting for it if need be.
    fn lock<'a, 't: 'a, T>(mutex: &'a Self::Mutex<T>, token: Self::Token<'t>)
    -> Self::Guard<'a, T>;

    /// Takes a lock if it is free.
    fn try_lock<'a, 't: 'a, T>(
        mutex: &'a Self::Mutex<T>,
        token: Self::Token<'t>,
    ) -> Option<Self::Guard<'a, T>>;

    /// Lets another thread get on with a transfer that this one has waited for `rounds` times.
    /// Returns false if waiting cannot help. No lock is held.
    fn pause(rounds: u32) -> bool;
}

/// Locks by masking interrupts, for one core.
///
/// A handler cannot wait for the code that it interrupted, so a construct that meets a transfer
/// in flight fails with [`Cause::Busy`](crate::Cause::Busy).
#[cfg(feature = "critical-section")]
#[derive(Debug)]
pub struct CriticalSection;

#[cfg(feature = "critical-section")]
impl Locking for CriticalSection {
    type Mutex<T> = critical_section::Mutex<core::cell::RefCell<T>>;
    type Token<'t> = critical_section::CriticalSection<'t>;
    type Guard<'a, T: 'a> = core::cell::RefMut<'a, T>;

    fn mutex<T>(value: T) -> Self::Mutex<T> {
        critical_section::Mutex::new(value.into())
    }

    fn section<R>(work: impl FnOnce(Self::Token<'_>) -> R) -> R {
        critical_section::with(work)
    }

    fn lock<'a, 't: 'a, T>(
        mutex: &'a Self::Mutex<T>,
        token: Self::Token<'t>,
    ) -> Self::Guard<'a, T> {
        mutex.borrow_ref_mut(token)
    }

    fn try_lock<'a, 't: 'a, T>(
        mutex: &'a Self::Mutex<T>,
        token: Self::Token<'t>,
    ) -> Option<Self::Guard<'a, T>> {
        mutex.borrow(token).try_borrow_mut().ok()
    }

    fn pause(_rounds: u32) -> bool {
        false
    }
}

/// Locks by spinning, for several cores.
#[cfg(feature = "spin")]
#[derive(Debug)]
pub struct Spin;

#[cfg(feature = "spin")]
impl Locking for Spin {
    type Mutex<T> = spin::mutex::SpinMutex<T>;
    type Token<'t> = ();
    type Guard<'a, T: 'a> = spin::mutex::SpinMutexGuard<'a, T>;

    fn mutex<T>(value: T) -> Self::Mutex<T> {
        value.into()
    }

    fn section<R>(work: impl FnOnce(()) -> R) -> R {
        work(())
    }

    fn lock<'a, 't: 'a, T>(mutex: &'a Self::Mutex<T>, (): Self::Token<'t>) -> Self::Guard<'a, T> {
        mutex.lock()
    }

    fn try_lock<'a, 't: 'a, T>(
        mutex: &'a Self::Mutex<T>,
        (): Self::Token<'t>,
    ) -> Option<Self::Guard<'a, T>> {
        mutex.try_lock()
    }

    fn pause(_rounds: u32) -> bool {
        core::hint::spin_loop();
        true
    }
}
