//! Deals out the blocks of a grid in order, and knows which is the earliest that has not ended.
//!
//! The teams reduction of LLVM's device runtime needs blocks to start in order. And a block that is
//! about to print, to report a fault or to use an atomic operation whose order shows waits until it
//! is the earliest. Its core runs later blocks meanwhile.

use std::ops::Range;
use std::sync::OnceLock;
use std::sync::atomic::{
    AtomicBool, AtomicU64, Ordering::Relaxed, Ordering::Release, Ordering::SeqCst,
};

/// No block that a core holds is earlier than this. Each has a cache line to itself.
#[repr(align(128))]
pub struct Earliest(AtomicU64);

impl Earliest {
    pub fn set(&self, block: u64) {
        self.0.store(block, Release);
    }
}

pub struct Order {
    pub blocks: u64,
    next: AtomicU64,
    /// That of the thread that launched the kernel, and those of its helpers once it has any.
    leader: Earliest,
    helpers: OnceLock<Box<[Earliest]>>,
    /// Whether the earliest block has been found to wait for a later one.
    is_waived: AtomicBool,
}

impl Order {
    pub fn new(blocks: u64) -> Self {
        let (next, helpers, is_waived) = Default::default();
        Self { blocks, next, leader: Earliest(AtomicU64::new(0)), helpers, is_waived }
    }

    /// Makes places for so many helpers, unless there are some. Returns how many there are.
    pub fn add_helpers(&self, count: impl FnOnce() -> usize) -> usize {
        let places = || (0..count()).map(|_| Earliest(AtomicU64::new(u64::MAX))).collect();
        self.helpers.get_or_init(places).len()
    }

    fn helpers(&self) -> &[Earliest] {
        self.helpers.get().map_or(&[], |helpers| helpers)
    }

    /// Gives a core its place, before it takes any block.
    pub fn join(&self, helper: Option<usize>) -> &Earliest {
        let earliest = helper.map_or(&self.leader, |helper| &self.helpers()[helper]);
        earliest.0.store(0, SeqCst);
        earliest
    }

    /// How many blocks have been taken.
    pub fn taken(&self) -> u64 {
        self.next.load(Relaxed).min(self.blocks)
    }

    /// Takes at most so many of the next blocks, and few enough to leave some for every other core.
    pub fn take(&self, most: u64) -> Range<u64> {
        let share = (self.blocks - self.taken()) / (8 * (self.helpers().len() as u64 + 1));
        let count = if self.taken() == 0 { 1 } else { share.clamp(1, most) };
        let start = self.next.fetch_add(count, SeqCst).min(self.blocks);
        start..(start + count).min(self.blocks)
    }

    pub fn has_turn(&self, block: u64) -> bool {
        let mut cores = std::iter::once(&self.leader).chain(self.helpers());
        cores.all(|earliest| earliest.0.load(SeqCst) >= block) || self.is_waived()
    }

    pub fn is_waived(&self) -> bool {
        self.is_waived.load(Relaxed)
    }

    /// Lets every block go ahead.
    pub fn waive(&self) {
        self.is_waived.store(true, Relaxed);
    }
}
