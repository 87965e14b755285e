//! Threads that work for one of the program's.
//!
//! They are plain POSIX threads. One of Rust's takes the dynamic loader's lock as it starts, and
//! the program may be holding that lock while it waits for the work.

use std::cell::Cell;
use std::ffi::c_void;
use std::mem::MaybeUninit;
use std::ptr::null_mut;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use crate::{cancellation, dynamic_loader};

/// A running thread. Dropping it waits for its end.
#[derive(Debug)]
pub struct Thread(libc::pthread_t);

impl Thread {
    /// Starts `work`, with a stack of the default size if `stack_bytes` is zero.
    ///
    /// # Safety
    /// What `work` borrows outlives the thread.
    unsafe fn start<F: FnOnce() + Send>(stack_bytes: usize, work: F) -> Option<Self> {
        extern "C" fn main<F: FnOnce()>(work: *mut c_void) -> *mut c_void {
            // SAFETY: `start` gave up this box.
            (unsafe { Box::from_raw(work.cast::<F>()) })();
            null_mut()
        }
        let (work, mut attributes) = (Box::into_raw(Box::new(work)), MaybeUninit::uninit());
        // SAFETY: the attributes are used between their making and their end, and the box goes to
        // the thread or else is freed.
        unsafe {
            let (attributes, mut thread) = (attributes.as_mut_ptr(), 0);
            libc::pthread_attr_init(attributes);
            if stack_bytes != 0 {
                libc::pthread_attr_setstacksize(attributes, stack_bytes);
            }
            let status = libc::pthread_create(&mut thread, attributes, main::<F>, work.cast());
            libc::pthread_attr_destroy(attributes);
            if status != 0 {
                drop(Box::from_raw(work));
                return None;
            }
            Some(Self(thread))
        }
    }
}

impl Drop for Thread {
    fn drop(&mut self) {
        // Cancelling the caller in the wait would free what the thread borrows.
        let _deferred = cancellation::defer();
        // SAFETY: the thread is joined once.
        unsafe { libc::pthread_join(self.0, null_mut()) };
    }
}

/// Starts a thread that is never waited for; false if the system refuses.
#[must_use]
pub fn spawn(stack_bytes: usize, work: impl FnOnce() + Send + 'static) -> bool {
    spawn_joinable(stack_bytes, work).map(std::mem::forget).is_some()
}

/// Starts a thread that can be waited for; `None` if the system refuses.
pub fn spawn_joinable(stack_bytes: usize, work: impl FnOnce() + Send + 'static) -> Option<Thread> {
    // SAFETY: the work borrows nothing.
    unsafe { Thread::start(stack_bytes, work) }
}

/// How many cores the calling thread may use. Finding the process's quota reads files, so that is
/// done again only when the thread's affinity has changed.
pub fn available() -> usize {
    thread_local!(static LAST: Cell<Option<(i32, usize)>> = const { Cell::new(None) });
    // SAFETY: zeros are an empty set, and the call is told its size.
    let allowed = unsafe {
        let mut cores: libc::cpu_set_t = std::mem::zeroed();
        libc::sched_getaffinity(0, size_of_val(&cores), &raw mut cores);
        libc::CPU_COUNT(&cores)
    };
    if let Some((_, count)) = LAST.get().filter(|&(before, _)| before == allowed) {
        return count;
    }
    let _deferred = cancellation::defer();
    let count = std::thread::available_parallelism().map_or(1, usize::from);
    LAST.set(Some((allowed, count)));
    count
}

/// Calls `work` with each number below `parts`, on up to as many threads, of which the caller is
/// one. Inside `dlopen` or `dlclose` it is the only one.
pub fn in_parallel(parts: usize, work: impl Fn(usize) + Sync) {
    // Whoever is ready takes the next part, so a thread that starts late or never costs nothing.
    let next = AtomicUsize::new(0);
    let take_parts = || {
        let taken = std::iter::repeat_with(|| next.fetch_add(1, Relaxed));
        taken.take_while(|&part| part < parts).for_each(&work);
    };
    let threads = if parts > 1 && dynamic_loader::is_calling() { 1 } else { parts };
    // SAFETY: the threads are joined before what they borrow is dropped.
    let start = |_| unsafe { Thread::start(0, take_parts) };
    let _helpers: Vec<_> = (1..threads).map_while(start).collect();
    take_parts();
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_part_is_done_once() {
        let counts = [const { AtomicUsize::new(0) }; 5];
        in_parallel(4, |part| _ = counts[part].fetch_add(1, Relaxed));
        assert_eq!(counts.map(AtomicUsize::into_inner), [1, 1, 1, 1, 0]);
    }
}
