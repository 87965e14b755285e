//! Reductions between teams. libomp keeps only the threads of one team from combining at once.

use std::cell::UnsafeCell;

use super::libomp::{self, Location};
use super::team;

/// libomp's answer that has the caller combine its copy with the original, by plain stores.
const COMBINE: i32 = 1;

/// A league's lock for combining. It is the C library's, which race detectors know.
pub struct Lock(UnsafeCell<libc::pthread_mutex_t>);

impl Lock {
    pub fn new() -> Self {
        Self(UnsafeCell::new(libc::PTHREAD_MUTEX_INITIALIZER))
    }
}

/// What a thread must do before it combines.
#[derive(Clone, Copy)]
pub struct Combining {
    /// Null if no other team runs at the same time.
    lock: *mut libc::pthread_mutex_t,
    /// How many reductions the thread is combining, since a combiner may have one of its own. It
    /// holds the lock for the outermost.
    depth: u32,
}

// SAFETY: the lock is made to be shared.
unsafe impl Sync for Combining {}

impl Combining {
    pub const ALONE: Self = Self { lock: std::ptr::null_mut(), depth: 0 };

    /// # Safety
    /// The lock stays where it is until every team that gets this has ended.
    pub unsafe fn under(lock: &Lock) -> Self {
        Self { lock: lock.0.get(), depth: 0 }
    }

    /// That of the threads of a `parallel`. Inside a combiner, the lock is held for them already.
    pub fn inherited(self) -> Self {
        if self.depth == 0 { self } else { Self::ALONE }
    }
}

fn begin_combining() {
    let mut team = team::current();
    let Combining { lock, depth } = team.combining;
    if lock.is_null() {
        return;
    }
    if depth == 0 {
        // SAFETY: `under`'s caller keeps the lock for this team.
        unsafe { libc::pthread_mutex_lock(lock) };
    }
    team.combining.depth += 1;
    team.join();
}

fn end_combining() {
    let mut team = team::current();
    let Combining { lock, depth: depth @ 1.. } = team.combining else { return };
    if depth == 1 {
        // SAFETY: `begin_combining` has locked it on this thread.
        unsafe { libc::pthread_mutex_unlock(lock) };
    }
    team.combining.depth -= 1;
    team.join();
}

macro_rules! reduce {
    ($($begin:ident, $end:ident;)*) => {$(
        pub unsafe extern "C" fn $begin(
            location: Location,
            thread: i32,
            count: i32,
            size: usize,
            copies: usize,
            combiner: usize,
            lock: usize,
        ) -> i32 {
            // SAFETY: the arguments are the compiler's.
            let answer = unsafe { (team::apart().$begin)(location, thread, count, size, copies, combiner, lock) };
            if answer == COMBINE {
                begin_combining();
            }
            answer
        }

        pub unsafe extern "C" fn $end(location: Location, thread: i32, lock: usize) {
            end_combining();
            // SAFETY: the arguments are the compiler's.
            unsafe { (libomp::get().$end)(location, thread, lock) }
        }
    )*};
}

reduce! {
    __kmpc_reduce, __kmpc_end_reduce;
    __kmpc_reduce_nowait, __kmpc_end_reduce_nowait;
}
