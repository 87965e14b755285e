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

impl Arrival {
    /// That at `bar.sync 0`.
    pub const PLAIN: Self =
        Self { number: 0, threads: None, votes: Votes { ayes: 0, noes: 0 }, waits: true };
}

impl Barriers {
    pub fn reset(&mut self, living: u32) {
        lanes_in(self.in_use).for_each(|number| self.barriers[number] = Barrier::default());
        (self.in_use, self.living, self.released) = (0, living, 0);
    }

    #[inline(always)]
    pub fn arrive(&mut self, warp: usize, Arrival { number, threads, votes, waits }: Arrival) {
        let barrier = &mut self.barriers[number];
        barrier.arrived |= 1 << warp;
        barrier.waiting |= u32::from(waits) << warp;
        self.released |= u32::from(!waits) << warp;
        barrier.expected = threads.map(|threads| threads.div_ceil(LANES as u32));
        barrier.votes += votes;
        self.in_use |= 1 << number;
        self.settle(number);
    }

    #[inline(always)]
    pub fn end(&mut self, warp: usize) {
        self.living &= !(1 << warp);
        lanes_in(self.in_use).for_each(|number| self.settle(number));
    }

    /// Releases the warps at a barrier if it is complete.
    #[inline(always)]
    fn settle(&mut self, number: usize) {
        let Barrier { arrived, waiting, expected, votes } = self.barriers[number];
        if expected.map_or(self.living & !arrived == 0, |count| arrived.count_ones() >= count) {
            if votes != Votes::default() {
                lanes_in(waiting).for_each(|warp| self.votes[warp] = votes);
            }
            self.released |= waiting;
            self.barriers[number] = Barrier::default();
            self.in_use &= !(1 << number);
        }
    }

    /// Lets a warp leave its barrier, if it may.
    #[inline(always)]
    pub fn leave(&mut self, warp: usize) -> bool {
        let is_released = self.released & 1 << warp != 0;
        self.released &= !(1 << warp);
        is_released
    }

    /// Those of the last barrier that a warp has left, of the barriers that had any.
    pub fn votes(&self, warp: usize) -> Votes {
        self.votes[warp]
    }
}
