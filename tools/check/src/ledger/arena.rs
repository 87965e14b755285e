//! Device memory. Each block lies in the middle of a slot that is far larger, so that an index
//! outside it finds no other block, and a freed slot waits long before it is used again.

use std::alloc::Layout;
use std::collections::VecDeque;

use rustc_hash::FxHashMap;

use super::History;
use crate::report::{Label, StackId, Step};
use crate::shadow::{self, Span, device};

const SIZE: usize = 2 << 40;
/// How far below the libraries it starts, to leave room near them.
const DISTANCE: usize = 5 << 40;
/// The least slot while few blocks are live, and when many are.
const ROOMY: usize = 256 << 10;
const TIGHT: usize = 64;
const FEW: usize = 2048;
/// The most room that is left for the rest of an array that a section is cut from.
const FARTHEST: usize = 256 << 20;
/// Freed slots of one size wait while they are fewer than this, and hold fewer bytes than that.
const WAITING: usize = 256;
const WAITING_BYTES: usize = 16 << 20;
/// A larger block's memory goes back to the system when it is freed.
const KEPT_BYTES: usize = 16 << 20;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Owner {
    /// A mapping, or a kernel's private copy.
    Construct,
    /// The program, through `omp_target_alloc`.
    Program,
}

pub struct Block {
    pub span: Span,
    pub owner: Owner,
    pub made: Step,
    /// The calls that led there.
    pub stack: StackId,
    pub freed: Option<Step>,
    /// The mapping that it served, once that has ended.
    pub served: Option<Box<(Label, History)>>,
}

#[derive(Default)]
pub struct Arena {
    span: Span,
    /// The start and the last block of each slot, in order.
    slots: Vec<(usize, Block)>,
    end: usize,
    /// The freed slots of each size, oldest first.
    waiting: FxHashMap<usize, VecDeque<usize>>,
    live: usize,
}

impl Arena {
    pub fn holds(&self, addr: usize) -> bool {
        self.span.contains(&addr)
    }

    fn slot_of(&self, addr: usize) -> Option<usize> {
        let after = self.slots.partition_point(|(start, _)| *start <= addr);
        after.checked_sub(1).filter(|_| addr < self.end)
    }

    /// The block, live or freed, whose slot holds `addr`.
    pub fn near(&self, addr: usize) -> Option<&Block> {
        Some(&self.slots[self.slot_of(addr)?].1)
    }

    pub fn near_mut(&mut self, addr: usize) -> Option<&mut Block> {
        self.slot_of(addr).map(|slot| &mut self.slots[slot].1)
    }

    /// The bytes of the live block whose slot holds `addr`.
    pub fn live_near(&self, addr: usize) -> Option<Span> {
        self.near(addr).filter(|block| block.freed.is_none()).map(|block| block.span.clone())
    }

    pub fn is_constructs(&self, addr: usize) -> bool {
        self.near(addr).is_some_and(|block| block.owner == Owner::Construct)
    }

    /// The blocks that the program has allocated and not freed.
    pub fn programs(&self) -> impl Iterator<Item = &Block> {
        let blocks = self.slots.iter().map(|(_, block)| block);
        blocks.filter(|block| block.owner == Owner::Program && block.freed.is_none())
    }

    /// `reach`: how far outside the block the program's array may go on.
    pub fn allocate(
        &mut self,
        layout: Layout,
        reach: usize,
        owner: Owner,
        (made, stack): (Step, StackId),
    ) -> Option<usize> {
        if self.span.is_empty() {
            let near =
                (libc::malloc as *const () as usize).saturating_sub(DISTANCE) & !(shadow::PAGE - 1);
            self.end = shadow::map(near, SIZE, false)?;
            self.span = self.end..self.end + SIZE;
        }
        let farthest = if self.end - self.span.start < SIZE / 4 { FARTHEST } else { FARTHEST / 16 };
        let least = if self.live < FEW { ROOMY.max(4 * reach.min(farthest)) } else { TIGHT };
        let size = layout.size().checked_add(layout.align())?.checked_mul(4)?;
        let size = size.max(least).checked_next_power_of_two()?;
        let place = |slot: usize| (slot + (size - layout.size()) / 2) & !(layout.align() - 1);
        let block = |start| Block {
            span: start..start + layout.size(),
            owner,
            made,
            stack,
            freed: None,
            served: None,
        };
        let waiting = self.waiting.entry(size).or_default();
        let slot = if waiting.len() > (WAITING_BYTES / layout.size()).clamp(1, WAITING) {
            let slot = waiting.pop_front()?;
            self.slots[slot].1 = block(place(self.slots[slot].0));
            slot
        } else {
            let start = self.end;
            self.end = start.checked_add(size).filter(|&end| end <= self.span.end)?;
            self.slots.push((start, block(place(start))));
            self.slots.len() - 1
        };
        self.live += 1;
        let span = &self.slots[slot].1.span;
        shadow::prefer_huge_pages(span);
        shadow::prefer_huge_state(span);
        // SAFETY: the block lies in the arena, and nobody has it yet.
        unsafe { shadow::memory_mut(span) }.fill(device::POISON);
        shadow::fill(span, device::UNSET);
        Some(span.start)
    }

    pub fn free(&mut self, addr: usize, step: Step) {
        let Some(slot) = self.slot_of(addr) else { return };
        let end = self.slots.get(slot + 1).map_or(self.end, |(next, _)| *next);
        let (start, block) = &mut self.slots[slot];
        block.freed = Some(step);
        if block.span.len() > KEPT_BYTES {
            // SAFETY: the block is freed, and one so large shares no page with another.
            unsafe { shadow::discard(&block.span) };
        } else {
            shadow::fill(&block.span, 0);
        }
        self.waiting.entry(end - *start).or_default().push_back(slot);
        self.live -= 1;
    }
}
