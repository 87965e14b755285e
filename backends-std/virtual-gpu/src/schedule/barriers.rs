//! The barriers of a block. They count warps, and leave out those that have ended.

use crate::machine::{LANES, lanes_in};

pub const BARRIERS: usize = 16;

#[derive(Clone, Copy, Default)]
struct Barrier {
    /// A bit for each warp that has arrived, and for each of those that waits.
    arrived: u32,
    waiting: u32,
    /// How many warps complete it; `None` for all.
    expected: Option<u32>,
    votes: [u32; 2],
}

#[derive(Default)]
pub struct Barriers {
    barriers: [Barrier; BARRIERS],
    /// A bit for each barrier at which a warp has arrived.
    in_use: u32,
    /// A bit for each warp that has not ended.
    pub living: u32,
    /// A bit for each warp that may leave its barrier, and the votes that it found there.
    pub released: u32,
    votes: [[u32; 2]; LANES],
}

/// A whole warp's arrival.
#[derive(Clone, Copy)]
pub struct Arrival {
    pub number: usize,
    pub threads: Option<u32>,
    /// How many of its threads voted true, and how many false.
    pub votes: [u32; 2],
    pub waits: bool,
}

impl Barriers {
    pub fn reset(&mut self, living: u32) {
        lanes_in(self.in_use).for_each(|number| self.barriers[number] = Barrier::default());
        (self.in_use, self.living, self.released) = (0, living, 0);
    }

    #[inline]
    pub fn arrive(&mut self, warp: usize, Arrival { number, threads, votes, waits }: Arrival) {
        let barrier = &mut self.barriers[number];
        barrier.arrived |= 1 << warp;
        *(if waits { &mut barrier.waiting } else { &mut self.released }) |= 1 << warp;
        barrier.expected = threads.map(|threads| threads.div_ceil(LANES as u32));
        barrier.votes = [0, 1].map(|vote| barrier.votes[vote] + votes[vote]);
        self.in_use |= 1 << number;
        self.complete(number);
    }

    pub fn end(&mut self, warp: usize) {
        self.living &= !(1 << warp);
        lanes_in(self.in_use).for_each(|number| self.complete(number));
    }

    #[inline]
    fn complete(&mut self, number: usize) {
        let Barrier { arrived, waiting, expected, votes } = self.barriers[number];
        if expected.map_or(self.living & !arrived == 0, |count| arrived.count_ones() >= count) {
            lanes_in(waiting).for_each(|warp| self.votes[warp] = votes);
            self.released |= waiting;
            self.barriers[number] = Barrier::default();
            self.in_use &= !(1 << number);
        }
    }

    /// Lets a warp leave its barrier, if it may, and returns the votes.
    #[inline]
    pub fn leave(&mut self, warp: usize) -> Option<[u32; 2]> {
        let is_released = self.released >> warp & 1 != 0;
        self.released &= !(1 << warp);
        is_released.then(|| self.votes[warp])
    }
}
