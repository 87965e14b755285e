//! Tells a block that spins, waiting for another, from one that works through a long loop.

/// How many rounds pass between two looks at a block's registers.
const ROUNDS_PER_LOOK: u32 = 256;
/// How many earlier looks are remembered. They may catch a loop at different points.
const LOOKS: usize = 64;
/// A spin that counts its tries never repeats itself. So after this many rounds of polling in which
/// no atomic operation has changed anything, a block is taken to spin all the same.
const PATIENCE: u32 = 1 << 20;

#[derive(Default)]
pub struct SpinDetector {
    rounds: u32,
    polling_rounds: u32,
    /// Hashes of the registers.
    looks: Vec<u64>,
    has_repeated: bool,
}

impl SpinDetector {
    pub fn reset(&mut self) {
        (self.rounds, self.polling_rounds, self.has_repeated) = (0, 0, false);
        self.looks.clear();
    }

    pub fn note_progress(&mut self) {
        self.polling_rounds = 0;
    }

    /// Notes a round after which the block has more to do.
    pub fn note_round(&mut self, has_polled: bool, hash_registers: impl FnOnce() -> u64) {
        self.polling_rounds = self.polling_rounds.saturating_add(has_polled.into());
        self.rounds = self.rounds.wrapping_add(1);
        if self.rounds.is_multiple_of(ROUNDS_PER_LOOK) {
            let look = hash_registers();
            self.has_repeated = self.looks.contains(&look);
            self.looks.truncate(LOOKS - 1);
            self.looks.insert(0, look);
        }
    }

    /// There is less patience once another block of the launch has been found to spin.
    pub fn is_spinning(&self, is_expected: bool) -> bool {
        let patience = if is_expected { ROUNDS_PER_LOOK } else { PATIENCE };
        self.has_repeated || self.polling_rounds >= patience
    }
}
