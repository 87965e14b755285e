//! The C library's semaphore. Unlike Rust's locks, race detectors know that it orders two threads.

use std::cell::UnsafeCell;
use std::mem::MaybeUninit;

/// It is boxed because it must not move.
pub struct Semaphore(Box<UnsafeCell<MaybeUninit<libc::sem_t>>>);

// SAFETY: semaphores are made to be shared.
unsafe impl Sync for Semaphore {}

impl Semaphore {
    pub fn new(count: u32) -> Self {
        let semaphore = Self(Box::new(UnsafeCell::new(MaybeUninit::uninit())));
        // SAFETY: there is room for it.
        unsafe { libc::sem_init(semaphore.0.get().cast(), 0, count) };
        semaphore
    }

    pub fn post(&self) {
        // SAFETY: `new` has initialized it.
        unsafe { libc::sem_post(self.0.get().cast()) };
    }

    pub fn wait(&self) {
        // SAFETY: `new` has initialized it. Only a signal makes it fail.
        while unsafe { libc::sem_wait(self.0.get().cast()) } != 0 {}
    }
}
