//! How often to look for something that a GPU does not announce.

use std::time::{Duration, Instant};

/// A GPU answers within a few microseconds, and a sleep takes at least this long.
const SPIN: Duration = Duration::from_micros(50);
const LONGEST_SLEEP: Duration = Duration::from_millis(1);

/// A wait that spins at first, and then sleeps for an eighth of the time that it has taken so far.
/// It never yields: a thread that spins in the driver on the same core would keep that for long.
pub struct Pace(Instant);

impl Pace {
    pub fn start() -> Self {
        Self(Instant::now())
    }

    pub fn waited(&self) -> Duration {
        self.0.elapsed()
    }

    /// Lets the time pass until the next look.
    pub fn pause(&self, sleep: impl FnOnce(Duration)) {
        match self.waited() {
            waited if waited < SPIN => std::hint::spin_loop(),
            waited => sleep((waited / 8).min(LONGEST_SLEEP)),
        }
    }
}
