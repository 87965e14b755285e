//! What an operation sees: the active lanes of one warp, their registers, and memory.

mod access;
mod frames;
mod regions;
mod registers;
mod shared;
mod transfer;
mod windows;

use std::collections::VecDeque;
use std::sync::Arc;

pub use self::access::{Address, Located, Site};
use self::frames::Frame;
pub use self::regions::Regions;
pub use self::registers::*;
pub use self::shared::{SharedMemory, Slot};
pub use self::windows::{Window, address_of_function, address_of_shared, function_at};
use crate::code::Label;
use crate::fault::Cause;
use crate::memory::Allocation;
use crate::schedule::Launch;

/// How an operation ends.
pub type Step<T = ()> = Result<T, Stop>;

/// Why a block cannot go on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u32)]
pub enum Stop {
    /// The operation has done nothing yet, and runs again once all earlier blocks have ended.
    AwaitTurn,
    /// A thread has died, and [`BlockState::fault`] says how.
    Fault,
}

pub struct Machine<'a> {
    pub launch: &'a Launch<'a>,
    pub block: &'a mut BlockState,
    pub warp: &'a mut WarpState,
    regions: &'a mut Regions,
    /// A bit for each lane that runs. It is never zero in an operation.
    pub active: u32,
    /// They may go on to any later basic block with a lower label without asking the scheduler.
    pub horizon: Label,
    /// The frame that they are in, and copies of what operations need of it.
    frame: u32,
    registers: *mut u8,
    local: std::ops::Range<u32>,
}

/// What the warps of a block share.
#[derive(Default)]
pub struct BlockState {
    /// Its place in the order of launch, and in the grid.
    pub index: u64,
    pub coordinates: [u32; 3],
    pub shared: SharedMemory,
    /// Whether it is known that all earlier blocks have ended.
    pub has_turn: bool,
    /// Whether an atomic operation has changed memory since the scheduler last looked.
    pub has_progressed: bool,
    pub clock: u64,
    /// What its threads have freed, and other threads may still read.
    pub freed: VecDeque<Arc<Allocation>>,
    pub fault: Option<(usize, Cause)>,
}

/// What the lanes of a warp have, beside their place in the code.
#[derive(Default)]
pub struct WarpState {
    /// Its number in the block.
    pub index: usize,
    /// The kernel's comes first, and each comes after its caller's.
    frames: Vec<Frame>,
    /// How many of them this block has used.
    used_frames: usize,
    /// Whether the kernel's frame holds what is the same for all blocks of this launch.
    pub is_prepared: bool,
    /// Local memory, a word at a time, so that the lanes' copies of a variable form rows.
    local: Vec<Row<u32>>,
    /// The lanes that have not ended.
    pub living: u32,
    /// Those of the running group that skip the operations at hand.
    pub sidelined: u32,
    /// What lanes give to a collective operation.
    pub exchange: [Row<u32>; 2],
    /// Those of its last barrier.
    pub votes: Votes,
    /// How often it has found that memory has not changed, since the scheduler last looked.
    pub polls: u32,
    /// Whether it has had a fence, an atomic operation or a volatile load since then. A loop without
    /// any cannot wait for another thread, unless by a data race.
    pub has_synchronised: bool,
}

/// How many threads brought a true predicate to a barrier, and how many a false one.
#[derive(Clone, Copy, Default, PartialEq)]
pub struct Votes {
    pub ayes: u16,
    pub noes: u16,
}

impl Votes {
    /// From a bit for each lane that votes true, and for each that votes.
    pub fn new(ayes: u32, voters: u32) -> Self {
        Self { ayes: ayes.count_ones() as u16, noes: (voters & !ayes).count_ones() as u16 }
    }
}

impl std::ops::AddAssign for Votes {
    #[inline(always)]
    fn add_assign(&mut self, Self { ayes, noes }: Self) {
        *self = Self { ayes: self.ayes.wrapping_add(ayes), noes: self.noes.wrapping_add(noes) };
    }
}

impl<'a> Machine<'a> {
    /// It has no frame until [`enter`](Self::enter) is called.
    pub fn new(
        launch: &'a Launch<'a>,
        block: &'a mut BlockState,
        warp: &'a mut WarpState,
        regions: &'a mut Regions,
    ) -> Self {
        let registers = std::ptr::null_mut();
        Self {
            launch,
            block,
            warp,
            regions,
            active: 0,
            horizon: 0,
            frame: 0,
            registers,
            local: 0..0,
        }
    }

    #[inline(always)]
    pub fn first_lane(&self) -> usize {
        self.active.trailing_zeros() as usize % LANES
    }

    #[inline(always)]
    pub fn last_lane(&self) -> usize {
        (self.active | 1).ilog2() as usize
    }

    /// The active lane, if there is just one, as in the serial code of a team.
    #[inline(always)]
    pub fn only_lane(&self) -> Option<usize> {
        (self.active & self.active.wrapping_sub(1) == 0).then(|| self.first_lane())
    }

    #[cold]
    pub fn fault(&mut self, lane: usize, cause: Cause) -> Stop {
        self.block.fault = Some((lane, cause));
        Stop::Fault
    }

    /// Holds back what other blocks could see the order of, so that all runs are alike.
    #[inline]
    pub fn await_turn(&mut self) -> Step {
        self.block.has_turn = self.block.has_turn || self.launch.order.has_turn(self.block.index);
        if self.block.has_turn { Ok(()) } else { Err(Stop::AwaitTurn) }
    }
}
