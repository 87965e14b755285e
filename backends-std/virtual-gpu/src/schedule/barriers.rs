//! The barriers of a block. They count warps. One that is for all leaves out those that have ended.

use crate::machine::{LANES, Votes, lanes_in};

pub const BARRIERS: usize = 16;

#[derive(Clone, Copy, Default)]
struct Barrier {
    /// A bit for each warp that has arrived, and for each of those that waits.
    arrived: u32,
    waiting: u32,
    /// How many warps complete it; `None` for all.
    expected: Option<u32>,
    votes: Votes,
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
    votes: [Votes; LANES],
}

/// A whole warp's arrival.
#[derive(Clone, Copy)]
pub struct Arrival {
    pub number: usize,
    pub threads: Option<u32>,
    pub votes: Votes,
    pub waits: bool,
}

impl Barriers {
    pub fn reset(&mut self, living: u32) {
        lanes_in(self.in_use).for_each(|number| self.barriers[number] = Barrier::default());
        (self.in_use, self.living, self.released) = (0, living, 0);
    }

    #[inline(always)]
    pub fn arrive(&mut self, warp: usize, Arrival { number, threads, votes, waits }: Arrival) {
        let mut barrier = self.barriers[number];
        barrier.arrived |= 1 << warp;
        barrier.waiting |= u32::from(waits) << warp;
        self.released |= u32::from(!waits) << warp;
        barrier.expected = threads.map(|threads| threads.div_ceil(LANES as u32));
        barrier.votes += votes;
        self.settle(number, barrier);
    }

    pub fn end(&mut self, warp: usize) {
        self.living &= !(1 << warp);
        lanes_in(self.in_use).for_each(|number| self.settle(number, self.barriers[number]));
    }

    /// Releases the warps at a barrier if it is complete, and else keeps its state.
    #[inline(always)]
    fn settle(&mut self, number: usize, barrier: Barrier) {
        let Barrier { arrived, waiting, expected, votes } = barrier;
        if expected.map_or(self.living & !arrived == 0, |count| arrived.count_ones() >= count) {
            lanes_in(waiting).for_each(|warp| self.votes[warp] = votes);
            self.released |= waiting;
            (self.barriers[number], self.in_use) =
                (Barrier::default(), self.in_use & !(1 << number));
        } else {
            (self.barriers[number], self.in_use) = (barrier, self.in_use | 1 << number);
        }
    }

    /// Lets a warp leave its barrier, if it may, and returns the votes.
    #[inline(always)]
    pub fn leave(&mut self, warp: usize) -> Option<Votes> {
        let is_released = self.released >> warp & 1 != 0;
        self.released &= !(1 << warp);
        is_released.then(|| self.votes[warp])
    }
}
