//! One mapping or allocation, and the rules that say which of its transfers were wasted.
//!
//! Kernels are opaque. One is taken to read and write each block whose address any kernel may
//! ever have learned, so a transfer is called unused only if it cannot have been used.

use std::ops::Range;

use lighter_core::event::Direction;

use crate::advice::Misstep;
use crate::evidence::Evidence;
use crate::report::Tally;
use crate::table::{RowId, Table};

/// How many separate sections of a block are remembered.
const MOST_PIECES: usize = 16;

/// What one operation cost, and the row that asked for it.
#[derive(Clone, Copy, Debug)]
pub struct Bill {
    pub row: RowId,
    pub cost: Tally,
}

impl Bill {
    pub fn charge(self, table: &mut Table, misstep: Misstep) {
        table[self.row].waste[misstep as usize] += self.cost;
    }
}

/// Who may use a block's memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Reach {
    Nobody,
    Kernels,
    /// The program has its device address, and may hand that to MPI or a library at any time.
    Anybody,
}

/// Bytes that a copy has carried.
#[derive(Debug)]
struct Piece {
    range: Range<usize>,
    hash: u64,
    direction: Direction,
    /// The device is known to have held them after so many kernels.
    seen: u64,
    /// They were carried before the block was last unmapped.
    inherited: bool,
    /// The upload that nothing may have read yet, and the number of kernels before it.
    unread: Option<(Bill, u64)>,
}

#[derive(Debug)]
pub struct Block {
    pub end: usize,
    /// The start of the array that it is a part of.
    pub base: usize,
    /// Where its first byte is on the device.
    pub device: usize,
    pub live: bool,
    pub reach: Reach,
    /// `None` for a global.
    pub allocation: Option<Bill>,
    /// The number of kernels before it was made.
    born: u64,
    /// The host has got something from it that it did not have.
    yielded: bool,
    pieces: Vec<Piece>,
}

/// A copy of a part of a block.
pub struct Carried {
    pub range: Range<usize>,
    pub direction: Direction,
    pub evidence: Evidence,
    pub bill: Bill,
}

impl Block {
    pub fn new(
        end: usize,
        [base, device]: [usize; 2],
        allocation: Option<Bill>,
        kernels: u64,
    ) -> Self {
        let (reach, pieces) = (Reach::Nobody, Vec::new());
        Self {
            end,
            base,
            device,
            live: true,
            reach,
            allocation,
            born: kernels,
            yielded: false,
            pieces,
        }
    }

    /// Takes the place of `earlier`, which was the same host memory.
    pub fn inherit(&mut self, earlier: &mut Self) {
        self.pieces = std::mem::take(&mut earlier.pieces);
    }

    pub fn carry(&mut self, copy: Carried, kernels: u64, table: &mut Table) {
        let Carried { range, direction, evidence, bill } = copy;
        let (reach, seen) = (self.reach, kernels + u64::from(evidence.survived));
        let untouched = !reach.allows_use(self.born, kernels);
        let covering = self.pieces.iter_mut().find(|piece| covers(&piece.range, &range));
        if let Some(piece) = covering
            && let Some(misstep) = piece.misstep(&range, direction, evidence, untouched)
        {
            bill.charge(table, misstep);
            if piece.range == range {
                (piece.hash, piece.seen, piece.inherited) = (evidence.hash, seen, false);
                if direction == Direction::ToDevice {
                    piece.direction = direction;
                }
            }
            return;
        }
        let uploads = direction == Direction::ToDevice;
        self.pieces.retain(|piece| {
            if let Some((bill, since)) = piece.unread
                && uploads
                && covers(&range, &piece.range)
                && !reach.allows_use(since, kernels)
            {
                bill.charge(table, Misstep::Overwritten);
            }
            piece.range.end <= range.start || range.end <= piece.range.start
        });
        if self.pieces.len() == MOST_PIECES {
            self.pieces.remove(0);
        }
        self.yielded |= !uploads;
        let (hash, unread) = (evidence.hash, uploads.then_some((bill, kernels)));
        self.pieces.reserve_exact(1);
        self.pieces.push(Piece { range, hash, direction, seen, inherited: false, unread });
    }

    /// The device holds bytes with this hash in `range`.
    pub fn confirm(&mut self, range: Range<usize>, hash: u64, kernels: u64) {
        let identical = |piece: &&mut Piece| piece.range == range && piece.hash == hash;
        self.pieces.iter_mut().filter(identical).for_each(|piece| piece.seen = kernels);
    }

    /// Some of its bytes have been read or written in a way that is not followed.
    pub fn blur(&mut self, direction: Direction) {
        self.pieces.clear();
        self.yielded |= direction == Direction::ToHost;
    }

    /// Charges what was never used. If the device's memory is `readable`, it forgets the bytes
    /// that a kernel may have changed since they were last seen.
    pub fn end(&mut self, kernels: u64, readable: bool, table: &mut Table) {
        let reach = self.reach;
        self.live = false;
        if let Some(bill) = self.allocation
            && !self.yielded
            && !reach.allows_use(self.born, kernels)
        {
            bill.charge(table, Misstep::NeverUsed);
        }
        self.pieces.retain_mut(|piece| {
            if let Some((bill, since)) = piece.unread.take()
                && !reach.allows_use(since, kernels)
            {
                bill.charge(table, Misstep::NeverRead);
            }
            let lost = std::mem::replace(&mut piece.inherited, true);
            !(lost || readable && reach.allows_use(piece.seen, kernels))
        });
    }
}

impl Reach {
    /// Whether the block may have been used between two counts of kernels.
    fn allows_use(self, since: u64, kernels: u64) -> bool {
        self == Self::Anybody || self == Self::Kernels && kernels > since
    }
}

impl Piece {
    /// What is wrong with a copy of all or a part of it, if anything. `untouched`: nothing can
    /// have used the block since it was made.
    fn misstep(
        &self,
        range: &Range<usize>,
        direction: Direction,
        evidence: Evidence,
        untouched: bool,
    ) -> Option<Misstep> {
        use Direction::{ToDevice, ToHost};
        let identical = self.range == *range && self.hash == evidence.hash;
        let wasted = match self.inherited {
            true => direction == ToDevice && identical && untouched,
            false => evidence.same.unwrap_or(identical),
        };
        wasted.then_some(match (self.direction, direction) {
            (ToDevice, ToDevice) if self.inherited => Misstep::Remapped,
            (ToDevice, ToDevice) => Misstep::Resent,
            (ToDevice, ToHost) => Misstep::CameBack,
            (ToHost, ToDevice) => Misstep::WentBack,
            (ToHost, ToHost) => Misstep::Refetched,
        })
    }
}

fn covers(whole: &Range<usize>, part: &Range<usize>) -> bool {
    whole.start <= part.start && part.end <= whole.end
}
