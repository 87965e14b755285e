//! Sleeping on a word, which takes no lock.

use std::sync::atomic::AtomicU32;
use std::time::Duration;

/// Sleeps for `time` or until it is woken, unless `word` has changed from `value`.
pub fn sleep(word: &AtomicU32, value: u32, time: Option<Duration>) {
    let time = time.map(|time| libc::timespec {
        tv_sec: time.as_secs().cast_signed(),
        tv_nsec: time.subsec_nanos().into(),
    });
    let operation = libc::FUTEX_WAIT | libc::FUTEX_PRIVATE_FLAG;
    // SAFETY: the call only reads the word and the time, which may be null.
    unsafe { libc::syscall(libc::SYS_futex, word, operation, value, time.as_ref()) };
}

/// Wakes the thread that sleeps on `word`.
pub fn wake(word: &AtomicU32) {
    // SAFETY: the call only takes the word's address.
    unsafe { libc::syscall(libc::SYS_futex, word, libc::FUTEX_WAKE | libc::FUTEX_PRIVATE_FLAG, 1) };
}
