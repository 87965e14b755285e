//! How a core waits for the blocks of others, and how much of its time that has taken.

use std::time::{Duration, Instant};

/// A wait that has lasted about as long as the shortest sleep does goes on asleep.
const LONGEST_SPIN: Duration = Duration::from_micros(50);
const LONGEST_NAP: Duration = Duration::from_millis(1);
/// A core may spend one part in so many of its time spinning. A nap prolongs a wait by as much.
const SHARE: u32 = 16;

pub struct Waits {
    start: Instant,
    /// When the present wait began.
    since: Option<Instant>,
    /// How long it has spun. Sleep costs nothing.
    total: Duration,
    are_wasteful: bool,
}

impl Waits {
    pub fn new() -> Self {
        Self { start: Instant::now(), since: None, total: Duration::ZERO, are_wasteful: false }
    }

    /// Lets a moment pass. A core that has a block to run must not sleep.
    pub fn wait(&mut self, may_sleep: bool) {
        let now = Instant::now();
        match now - *self.since.get_or_insert(now) {
            waited if waited < LONGEST_SPIN => std::hint::spin_loop(),
            waited if may_sleep => std::thread::sleep((waited / SHARE).min(LONGEST_NAP)),
            _ => std::thread::yield_now(),
        }
    }

    /// The core has found work.
    #[inline]
    pub fn end(&mut self) {
        if let Some(since) = self.since.take() {
            self.total += since.elapsed().min(LONGEST_SPIN);
            self.are_wasteful |= self.total > self.start.elapsed() / SHARE;
        }
    }

    /// Whether they have ever come to more than their share.
    pub fn are_wasteful(&self) -> bool {
        self.are_wasteful
    }
}
