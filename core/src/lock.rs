//! The kind of lock that guards the table.

/// A family of locks. An engine has one lock, and holds it only to decide: never while it calls
/// its device or an observer.
pub trait Locking: 'static {
    /// A guarded value.
    type Mutex<T>;

    /// Guards `value`.
    fn mutex<T>(value: T) -> Self::Mutex<T>;

    /// Runs `work` with the lock held.
    fn with<T, R>(mutex: &Self::Mutex<T>, work: impl FnOnce(&mut T) -> R) -> R;

    /// Lets another thread get on with a transfer that this one has waited for `rounds` times.
    /// Returns false if waiting cannot help. The lock is not held.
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

    fn mutex<T>(value: T) -> Self::Mutex<T> {
        critical_section::Mutex::new(value.into())
    }

    fn with<T, R>(mutex: &Self::Mutex<T>, work: impl FnOnce(&mut T) -> R) -> R {
        critical_section::with(|token| work(&mut mutex.borrow_ref_mut(token)))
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

    fn mutex<T>(value: T) -> Self::Mutex<T> {
        value.into()
    }

    fn with<T, R>(mutex: &Self::Mutex<T>, work: impl FnOnce(&mut T) -> R) -> R {
        work(&mut mutex.lock())
    }

    fn pause(_rounds: u32) -> bool {
        core::hint::spin_loop();
        true
    }
}
