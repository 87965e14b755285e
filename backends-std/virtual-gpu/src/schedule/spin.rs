//! Tells a block that spins, waiting for another, from one that works through a long loop.

/// How many rounds pass between two looks at a block's state.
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
    /// Hashes of its registers, local memory and shared memory.
    looks: Vec<u64>,
    has_repeated: bool,
    has_turn: bool,
}

impl SpinDetector {
    pub fn reset(&mut self) {
        (self.rounds, self.polling_rounds, self.has_repeated) = (0, 0, false);
        self.has_turn = false;
        self.looks.clear();
    }

    pub fn note_progress(&mut self) {
        self.polling_rounds = 0;
    }

    /// Notes a round after which the block has more to do.
    ///
    /// Until its turn comes it may wait for an earlier block, so what it did till then is forgotten.
    pub fn note_round(&mut self, has_polled: bool, has_turn: bool, hash: impl FnOnce() -> u64) {
        if has_turn && !self.has_turn {
            self.reset();
            self.has_turn = true;
        }
        self.polling_rounds = self.polling_rounds.saturating_add(has_polled.into());
        self.rounds = self.rounds.wrapping_add(1);
        if self.rounds.is_multiple_of(ROUNDS_PER_LOOK) {
            let look = hash();
            self.has_repeated = self.looks.contains(&look);
            self.looks.truncate(LOOKS - 1);
            self.looks.insert(0, look);
        }
    }

    /// Whether all earlier blocks had ended before the rounds that it goes by.
    pub fn has_turn(&self) -> bool {
        self.has_turn
    }

    /// There is less patience once another block of the launch has been found to spin.
    pub fn is_spinning(&self, is_expected: bool) -> bool {
        let patience = if is_expected { ROUNDS_PER_LOOK } else { PATIENCE };
        self.has_repeated || self.polling_rounds >= patience
    }
}

#[cfg(test)]
mod tests {
    use super::{ROUNDS_PER_LOOK, SpinDetector};

    #[test]
    fn a_wait_for_an_earlier_block_does_not_count_once_that_has_ended() {
        let mut detector = SpinDetector::default();
        let mut is_spinning_after = |rounds, has_turn| {
            (0..rounds).for_each(|_| detector.note_round(true, has_turn, || 0));
            detector.is_spinning(false)
        };
        assert!(is_spinning_after(2 * ROUNDS_PER_LOOK, false));
        assert!(!is_spinning_after(1, true));
        assert!(is_spinning_after(2 * ROUNDS_PER_LOOK, true));
    }
}
