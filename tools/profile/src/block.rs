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
    /// A kernel may have changed them before that.
    doubtful: bool,
    /// The same bytes were carried before these.
    repeated: bool,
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
        let repeated = covering.as_ref().is_some_and(|piece| piece.is(&range, evidence.hash));
        if let Some(piece) = covering
            && let intact = !reach.allows_use(piece.seen, kernels)
            && let Some(misstep) = piece.misstep(direction, evidence, [repeated, untouched, intact])
        {
            bill.charge(table, misstep);
            if piece.range == range {
                (piece.hash, piece.seen, piece.inherited) = (evidence.hash, seen, false);
                piece.repeated = true;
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
        let (inherited, doubtful) = (false, false);
        self.pieces.push(Piece {
            range,
            hash,
            direction,
            seen,
            inherited,
            doubtful,
            repeated,
            unread,
        });
    }

    /// Whether it has carried bytes with this `hash`, or with `None` the same bytes twice, that one
    /// of so many `kernels` may have changed since.
    pub fn doubts(&self, range: Range<usize>, hash: Option<u64>, kernels: u64) -> bool {
        self.pieces.iter().any(|piece| {
            hash.map_or(piece.range == range && piece.repeated, |hash| piece.is(&range, hash))
                && self.reach.allows_use(piece.seen, kernels)
        })
    }

    /// The device holds bytes with this hash in `range`.
    pub fn confirm(&mut self, range: Range<usize>, hash: u64, kernels: u64) {
        let identical = self.pieces.iter_mut().filter(|piece| piece.is(&range, hash));
        identical.for_each(|piece| piece.seen = kernels);
    }

    /// Some of its bytes have been read or written in a way that is not followed.
    pub fn blur(&mut self, direction: Direction) {
        self.pieces.clear();
        self.yielded |= direction == Direction::ToHost;
    }

    /// Charges what was never used.
    pub fn end(&mut self, kernels: u64, table: &mut Table) {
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
            piece.doubtful = reach.allows_use(piece.seen, kernels);
            !std::mem::replace(&mut piece.inherited, true)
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
    fn is(&self, range: &Range<usize>, hash: u64) -> bool {
        self.range == *range && self.hash == hash
    }

    /// What is wrong with a copy of all or a part of it, if anything. The copy may be `identical`;
    /// the block `untouched` since it was made; and the piece `intact` since it was last seen.
    fn misstep(
        &self,
        direction: Direction,
        evidence: Evidence,
        [identical, untouched, intact]: [bool; 3],
    ) -> Option<Misstep> {
        use Direction::{ToDevice, ToHost};
        let wasted = match self.inherited {
            true => direction == ToDevice && identical && untouched && !self.doubtful,
            false => evidence.same.unwrap_or(identical && (intact || direction == ToHost)),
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
