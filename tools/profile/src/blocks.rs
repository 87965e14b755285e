//! The blocks of one device, by address.

use std::collections::BTreeMap;

use crate::advice::Misstep;
use crate::block::{Block, Reach};
use crate::table::Table;

/// So many more unmapped blocks than live ones are remembered; then all of them are forgotten.
const MOST_DEAD: usize = 1 << 15;
/// How far past a pointer its section is looked for.
const NEIGHBOURS: usize = 8;

/// No two overlap.
#[derive(Default)]
pub struct Blocks {
    by_start: BTreeMap<usize, Block>,
    live: usize,
    /// How many live blocks nobody can reach.
    hidden: usize,
}

impl Blocks {
    pub fn add(&mut self, start: usize, mut block: Block, table: &mut Table) {
        self.live += 1;
        self.hidden += usize::from(block.reach == Reach::Nobody);
        if let Some(bill) = block.allocation {
            let row = &mut table[bill.row];
            row.live += bill.cost.bytes;
            row.costs.peak_bytes = row.costs.peak_bytes.max(row.live);
        }
        if let Some(earlier) =
            self.by_start.get_mut(&start).filter(|b| !b.live && b.end == block.end)
        {
            block.allocation.inspect(|bill| bill.charge(table, Misstep::MappedAgain));
            block.inherit(earlier);
            *earlier = block;
            return;
        }
        while let Some((&other, _)) =
            self.by_start.range(..block.end).next_back().filter(|(_, other)| other.end > start)
        {
            // A live one was unmapped by a construct that another thread has yet to finish.
            self.retire(other, table);
            self.by_start.remove(&other);
        }
        if self.by_start.len() > 2 * self.live + MOST_DEAD {
            self.by_start.retain(|_, block| block.live);
        }
        self.by_start.insert(start, block);
    }

    /// Takes a live block out of the counts. The caller ends it.
    pub fn retire(&mut self, start: usize, table: &mut Table) -> Option<&mut Block> {
        let block = self.by_start.get_mut(&start).filter(|block| block.live)?;
        self.live -= 1;
        self.hidden -= usize::from(block.reach == Reach::Nobody);
        block.allocation.inspect(|bill| table[bill.row].live -= bill.cost.bytes);
        Some(block)
    }

    pub fn forget(&mut self, start: usize) {
        self.by_start.remove(&start);
    }

    /// The live block in which `addr` has its copy at `device`.
    pub fn holding(&mut self, addr: usize, device: usize) -> Option<&mut Block> {
        let (&start, block) = self.by_start.range_mut(..=addr).next_back()?;
        (block.live && addr < block.end && block.device + (addr - start) == device).then_some(block)
    }

    /// The last block, live or not, that starts no later than `addr`.
    pub fn nearest(&self, addr: usize) -> Option<&Block> {
        self.by_start.range(..=addr).next_back().map(|(_, block)| block)
    }

    /// Widens the reach of each block that a pointer with the value `addr` may stand for: the one
    /// that it points into or just past, and sections of the array that starts there.
    pub fn expose(&mut self, addr: usize, reach: Reach) {
        if self.hidden == 0 && reach == Reach::Kernels {
            return;
        }
        let mut widen = |block: &mut Block| {
            self.hidden -= usize::from(block.live && block.reach == Reach::Nobody);
            block.reach = block.reach.max(reach);
        };
        if let Some((&start, block)) = self.by_start.range_mut(..=addr).next_back()
            && block.live
            && addr <= block.end
        {
            widen(block);
            if start == addr {
                return;
            }
        }
        let later = self.by_start.range_mut(addr..).take(NEIGHBOURS).map(|(_, block)| block);
        later.filter(|block| block.base <= addr).for_each(widen);
    }

    pub fn each_live(&mut self, visit: impl FnMut(&mut Block)) {
        self.by_start.values_mut().filter(|block| block.live).for_each(visit);
    }
}
