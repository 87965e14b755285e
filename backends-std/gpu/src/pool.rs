//! Idle things that any thread may borrow. Each thread has a shelf, so none waits for another.

use std::cell::Cell;
use std::sync::atomic::{AtomicUsize, Ordering};

use parking_lot::Mutex;

const SHELVES: usize = 64;

#[repr(align(128))]
struct Shelf<T>(Mutex<Vec<T>>);

pub struct Pool<T>([Shelf<T>; SHELVES]);

impl<T> Pool<T> {
    pub fn new() -> Self {
        Self(std::array::from_fn(|_| Shelf(Mutex::default())))
    }

    /// What this thread put back last, or else anything that is idle.
    pub fn take(&self) -> Option<T> {
        let own = self.0[own_shelf()].0.lock().pop();
        own.or_else(|| self.0.iter().find_map(|shelf| shelf.0.try_lock()?.pop()))
    }

    pub fn put(&self, item: T) {
        self.0[own_shelf()].0.lock().push(item);
    }

    /// Drops all that is idle, and says whether there was anything.
    pub fn clear(&self) -> bool {
        let taken = self.0.iter().map(|shelf| std::mem::take(&mut *shelf.0.lock()));
        taken.map(|items| items.len()).sum::<usize>() > 0
    }
}

fn own_shelf() -> usize {
    static NEXT: AtomicUsize = AtomicUsize::new(0);
    // It has no destructor, so it serves while a thread or the process ends.
    thread_local!(static OWN: Cell<usize> = const { Cell::new(SHELVES) });
    if OWN.get() == SHELVES {
        OWN.set(NEXT.fetch_add(1, Ordering::Relaxed) % SHELVES);
    }
    OWN.get()
}
