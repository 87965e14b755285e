//! Small blocks, as slots in slabs of up to 64 equal ones.
//!
//! A copy keeps its original's alignment, and one small object in 256 happens to start a page.
//! So that this costs no memory, slots are ranked by how well they are aligned, and each request
//! gets the worst slot that will do. Slot `i` has the rank that is `i` with its bits reversed.
//! A slot's *grade* is the number of times that two divides `i`.

use super::{Block, Delivery, Lifetime, PAGE, Pool, SLAB_BYTES, Shortage, Ticket};
use crate::DeviceAddr;
use crate::storage::{Buffer, Storage};

const SLOTS_LOG2: u32 = 6;
/// The largest slab that is a slot of another.
const NESTED_BYTES: usize = 2 * PAGE;
const NO_SLAB: u32 = u32::MAX;

/// The class of a size: 16, 32, 48 and 64, then four to each doubling.
#[inline]
fn class_of(size: usize) -> usize {
    let step_log2 = ((size - 1) | 64).ilog2() - 2;
    ((size - 1) >> step_log2) + 4 * (step_log2 as usize - 4)
}

fn size_of_class(class: usize) -> usize {
    let step_log2 = (class / 4).max(1) + 3;
    (class + 1 - 4 * (step_log2 - 4)) << step_log2
}

#[derive(Clone, Copy)]
pub(super) struct Slot {
    pub addr: DeviceAddr,
    pub slab: u32,
    pub rank: u8,
}

pub(super) struct Class {
    size: usize,
    slots_log2: u32,
    /// For each grade, the slabs whose best free slot has it.
    lists: [u32; SLOTS_LOG2 as usize + 1],
    /// A bit for each list that is not empty.
    grades: u8,
    /// The slot that was freed last, which a loop is about to ask for again. It keeps its slab.
    spare: Option<Slot>,
}

impl Class {
    fn new(class: usize) -> Self {
        let size = size_of_class(class);
        let slots_log2 = (SLAB_BYTES / size).ilog2().min(SLOTS_LOG2);
        Self { size, slots_log2, lists: [NO_SLAB; _], grades: 0, spare: None }
    }

    /// The size and the alignment of a slab.
    fn slab_shape(&self) -> (usize, usize) {
        let size = self.size << self.slots_log2;
        (size, PAGE.min(1 << size.trailing_zeros()))
    }

    /// A bit for each rank whose slot has at least this grade.
    #[inline]
    fn ranks(&self, grade: u32) -> u64 {
        u64::MAX >> (64 - (1 << (self.slots_log2 - grade)))
    }

    /// The grade of the best slot in `free`.
    #[inline]
    fn best(&self, free: u64) -> Option<usize> {
        (free != 0).then(|| (self.slots_log2 - (free.trailing_zeros() * 2 + 1).ilog2()) as usize)
    }
}

pub(super) struct Slab {
    block: Block,
    /// A bit for the rank of each free slot.
    free: u64,
    class: u8,
    previous: u32,
    next: u32,
}

impl<S: Storage> Pool<S> {
    #[inline]
    pub(super) fn take_slot(
        &mut self,
        size: usize,
        align: usize,
        delivery: &mut Delivery,
    ) -> Result<Block, Shortage> {
        // A size that is a multiple of this unit has suitable slots in every slab.
        let unit =
            if size >= align { align } else { size.next_power_of_two().max(align >> SLOTS_LOG2) };
        let class = class_of((size + unit - 1) & !(unit - 1));
        let is_aligned = |spare: &mut Slot| spare.addr.0 & (align - 1) == 0;
        let Slot { addr, slab, rank } =
            match self.classes.get_mut(class).and_then(|c| c.spare.take_if(is_aligned)) {
                Some(spare) => spare,
                None => self.take_from_slab(class, align, delivery)?,
            };
        Ok(Block { addr, size, ticket: Ticket::Slot { slab, rank, class: class as u8 } })
    }

    #[inline(never)]
    fn take_from_slab(
        &mut self,
        index: usize,
        align: usize,
        delivery: &mut Delivery,
    ) -> Result<Slot, Shortage> {
        (self.classes.len()..index + 1)
            .try_for_each(|class| self.classes.add(Class::new(class)))?;
        let grade =
            align.trailing_zeros().saturating_sub(self.classes[index].size.trailing_zeros());
        if self.classes[index].grades >> grade == 0 {
            self.add_slab(index, delivery)?;
        }
        let class = &self.classes[index];
        let slab = class.lists[(grade + (class.grades >> grade).trailing_zeros()) as usize];
        let Slab { block: Block { addr, .. }, free, .. } = self.slabs[slab];
        let rank = (free & class.ranks(grade)).ilog2() as u8;
        let slot = usize::from(rank.reverse_bits()) >> (8 - class.slots_log2);
        let addr = addr.offset(slot * class.size);
        self.set_free(slab, free & !(1 << rank));
        Ok(Slot { addr, slab, rank })
    }

    #[inline]
    pub(super) fn keep_spare(&mut self, class: u8, slot: Slot) {
        if let Some(older) = self.classes[usize::from(class)].spare.replace(slot) {
            self.give_slot(older.slab, older.rank);
        }
    }

    pub(super) fn give_spares(&mut self) {
        for index in 0..self.classes.len() {
            if let Some(spare) = self.classes[index].spare.take() {
                self.give_slot(spare.slab, spare.rank);
            }
        }
    }

    /// Returns a slot to its slab, and the slab to where it came from if that empties it.
    #[inline(never)]
    fn give_slot(&mut self, slab: u32, rank: u8) {
        let (class, free) = (self.slabs[slab].class, self.slabs[slab].free | 1 << rank);
        if free != self.classes[usize::from(class)].ranks(0) {
            return self.set_free(slab, free);
        }
        self.set_free(slab, 0);
        self.slabs.remove(slab);
        self.give_block(self.slabs[slab].block);
    }

    /// Takes back a slot or pages, and keeps no spare.
    pub(super) fn give_block(&mut self, block: Block) {
        match block.ticket {
            Ticket::Slot { slab, rank, .. } => self.give_slot(slab, rank),
            _ => self.reserve.give(block),
        }
    }

    #[cold]
    fn add_slab(&mut self, index: usize, delivery: &mut Delivery) -> Result<(), Shortage> {
        // A small slab is itself a slot, which saves the device many small allocations.
        let (size, align) = self.classes[index].slab_shape();
        let block = match size <= NESTED_BYTES {
            true => self.take_slot(size, align, delivery)?,
            false => self.reserve.take(size, align, Lifetime::Open, delivery)?,
        };
        let slab = Slab { block, free: 0, class: index as u8, previous: NO_SLAB, next: NO_SLAB };
        let id = self.slabs.insert(slab).inspect_err(|_| self.give_block(block))?;
        self.set_free(id, self.classes[index].ranks(0));
        Ok(())
    }

    /// Sets a slab's free slots, and keeps it in the right list.
    #[inline]
    fn set_free(&mut self, id: u32, free: u64) {
        let slab = &mut self.slabs[id];
        let before = core::mem::replace(&mut slab.free, free);
        if before.trailing_zeros() != free.trailing_zeros() {
            self.relink(id, before);
        }
    }

    fn relink(&mut self, id: u32, before: u64) {
        let Slab { free, class, previous, next, .. } = self.slabs[id];
        let class = &mut self.classes[usize::from(class)];
        if let Some(grade) = class.best(before) {
            match previous {
                NO_SLAB => class.lists[grade] = next,
                _ => self.slabs[previous].next = next,
            }
            if next != NO_SLAB {
                self.slabs[next].previous = previous;
            }
            class.grades &= !(u8::from(class.lists[grade] == NO_SLAB) << grade);
        }
        if let Some(grade) = class.best(free) {
            let next = core::mem::replace(&mut class.lists[grade], id);
            (self.slabs[id].previous, self.slabs[id].next) = (NO_SLAB, next);
            if next != NO_SLAB {
                self.slabs[next].previous = id;
            }
            class.grades |= 1 << grade;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_size_gets_the_smallest_class_that_holds_it() {
        for size in 1..=SLAB_BYTES {
            let class = class_of(size);
            assert!(size <= size_of_class(class), "{size}");
            assert!(class == 0 || size > size_of_class(class - 1), "{size}");
        }
        assert_eq!([0, 3, 4, 8, 51].map(size_of_class), [16, 64, 80, 160, SLAB_BYTES]);
    }
}
