//! Idle allocations of one device, and the rule that bounds them.

use core::alloc::Layout;

use super::{Allocation, Block, Delivery, Lifetime, PAGE, PoolLimits, Shortage, Ticket};
use super::{layout, take_delivery};
use crate::storage::{Buffer, List, Storage};

/// The list is searched from end to end, so it stays short.
const MOST_BLOCKS: usize = 128;
/// What may be idle however little the program has used.
const ALLOWANCE: usize = 16 << 20;

pub(super) struct Reserve<S: Storage> {
    limits: PoolLimits,
    /// Oldest first. It has room for the blocks in use too, so giving one back cannot fail.
    idle: List<S::Pool, Allocation>,
    idle_bytes: usize,
    used_blocks: usize,
    used_bytes: usize,
    /// What may be idle: within the limit, and within twice the most that was ever in use.
    allowed_bytes: usize,
}

impl<S: Storage> Reserve<S> {
    pub fn new(limits: PoolLimits) -> Self {
        let (idle, allowed_bytes) = (Default::default(), limits.idle.min(ALLOWANCE));
        Self { limits, idle, idle_bytes: 0, used_blocks: 0, used_bytes: 0, allowed_bytes }
    }

    /// Whole pages: an idle block that fits well, or else a new one.
    pub fn take(
        &mut self,
        size: usize,
        align: usize,
        life: Lifetime,
        delivery: &mut Delivery,
    ) -> Result<Block, Shortage> {
        let wanted = layout(size.next_multiple_of(PAGE), align.max(PAGE))?;
        let slack = if life == Lifetime::Kernel { self.limits.waste() } else { 0 };
        let Allocation { addr, layout } = match self.best_fit(wanted, slack) {
            Some(at) => self.remove(at),
            None => {
                self.idle.make_room(self.used_blocks + 1)?;
                take_delivery(delivery, wanted)?
            }
        };
        self.used_blocks += 1;
        self.used_bytes += layout.size();
        let earned = self.used_bytes.saturating_mul(2).min(self.limits.idle);
        self.allowed_bytes = self.allowed_bytes.max(earned);
        let (pages, align_log2) = ((layout.size() / PAGE) as u32, layout.align().ilog2() as u8);
        Ok(Block { addr, size, ticket: Ticket::Pages { pages, align_log2 } })
    }

    /// The smallest idle block that `wanted` fills more than half of, with at most `slack` bytes
    /// left over.
    fn best_fit(&self, wanted: Layout, slack: usize) -> Option<usize> {
        let (mut best, mut bound) = (None, wanted.size() + wanted.size().min(slack + 1));
        for (at, Allocation { addr, layout }) in
            self.idle.iter().enumerate().rev().take(MOST_BLOCKS)
        {
            if (wanted.size()..bound).contains(&layout.size()) && addr.0 & (wanted.align() - 1) == 0
            {
                (best, bound) = (Some(at), layout.size());
                if bound == wanted.size() {
                    break;
                }
            }
        }
        best
    }

    /// Takes back what [`take`](Self::take) returned.
    pub fn give(&mut self, Block { addr, ticket, .. }: Block) {
        let Ticket::Pages { pages, align_log2 } = ticket else { return };
        let layout = layout(pages as usize * PAGE, 1 << align_log2).expect("it was allocated");
        self.idle.add(Allocation { addr, layout }).expect("room was made for it");
        self.used_blocks -= 1;
        self.used_bytes -= layout.size();
        self.idle_bytes += layout.size();
    }

    #[inline]
    pub fn keeps_too_much(&self) -> bool {
        self.idle_bytes > self.allowed_bytes || self.idle.len() > MOST_BLOCKS
    }

    /// The oldest block. If a construct has just returned very many, it is the newest, which is
    /// the one that can be removed without moving the others.
    pub fn take_idle(&mut self) -> Option<Allocation> {
        let last = self.idle.len().checked_sub(1)?;
        Some(self.remove(if last > MOST_BLOCKS { last } else { 0 }))
    }

    fn remove(&mut self, at: usize) -> Allocation {
        let (block, last) = (self.idle[at], self.idle.len() - 1);
        self.idle.copy_within(at + 1.., at);
        self.idle.keep(last);
        self.idle_bytes -= block.layout.size();
        block
    }
}
