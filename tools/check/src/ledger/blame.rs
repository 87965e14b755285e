//! Which variable a kernel's stray access has come from.

use super::{Launch, Ledger, Pointer};
use crate::access::Access;
use crate::shadow::{self, Span};

/// An access this close to a block is taken to have left that block.
const CLOSE: usize = 4 << 10;
/// The bytes of each mapping that are searched for a pointer.
const SEARCHED: usize = 4 << 10;

fn distance(block: &Span, addr: usize) -> usize {
    block.start.saturating_sub(addr).max(addr.saturating_sub(block.end))
}

impl Ledger {
    /// The copies of the mappings that a kernel names.
    fn copies_of(&self, launch: &Launch) -> impl Iterator<Item = usize> {
        let copies = self.copies.get(launch.device);
        launch.named.iter().filter_map(move |&addr| Some(*copies?.at(addr)?.1))
    }

    /// An address in the block that an access at `addr` has strayed from. A far one may have passed
    /// other blocks, so the slot that it ends in is the last thing to go by.
    pub(super) fn origin_of(&mut self, access: &Access, addr: usize) -> usize {
        let slot = self.arena.near(addr).map(|block| block.span.clone());
        let far = slot.as_ref().is_none_or(|block| distance(block, addr) > CLOSE);
        let Some(launch) =
            self.culprit(addr, access.pc).filter(|_| access.pc != 0 || access.thread.is_some())
        else {
            return addr;
        };
        // On the host, the same index would have stayed within the array.
        let fits_host = |&copy: &usize| {
            let pair = self.pairs.at(copy).map(|(_, pair)| pair);
            pair.is_some_and(|pair| {
                let whole = self.allocation_at(pair.host().start);
                whole.is_some_and(|(whole, _)| whole.contains(&pair.on_host(addr)))
            })
        };
        let fitting =
            self.copies_of(launch).filter(fits_host).min_by_key(|copy| copy.abs_diff(addr));
        let earlier = launch.strays.iter().find(|&&(pc, _)| pc == access.pc).map(|&(_, from)| from);
        let nearest = || {
            let blocks = self.copies_of(launch).chain(launch.pointers.iter().map(|it| it.value));
            blocks.filter(|&at| self.arena.holds(at)).min_by_key(|at| at.abs_diff(addr))
        };
        let is_in_freed = slot.as_ref().is_some_and(|block| block.contains(&addr));
        let earlier = earlier.filter(|_| {
            far || is_in_freed || access.pc != 0 && self.arena.live_near(addr).is_none()
        });
        let origin =
            fitting.or(earlier).or(slot.map(|block| block.start)).or_else(nearest).unwrap_or(addr);
        let frame = launch.frame;
        if let Some(launch) = self.running.iter_mut().find(|launch| launch.frame == frame) {
            launch.strays.retain(|&(pc, _)| pc != access.pc);
            launch.strays.push((access.pc, origin));
        }
        origin
    }

    /// The member or element of the kernel's mappings that holds a host pointer into `object`,
    /// and its address on the host.
    pub(super) fn holder_of(&mut self, access: &Access, object: &Span) -> Option<(Pointer, usize)> {
        let (addr, launch) = (access.span.start, self.culprit(access.span.start, access.pc)?);
        let words = self.copies_of(launch).filter_map(|copy| self.pairs.at(copy)).flat_map(
            |(copy, pair)| {
                let start = copy.start.next_multiple_of(8).min(copy.end);
                // SAFETY: a copy stays readable while its mapping lasts.
                let bytes = unsafe { shadow::memory(&(start..copy.end.min(start + SEARCHED))) };
                let values = bytes.as_chunks().0.iter().map(|&word| usize::from_le_bytes(word));
                values.zip((start..).step_by(8)).map(move |(value, at)| (value, pair, at))
            },
        );
        let into = words.filter(|(value, ..)| object.contains(value));
        let (value, pair, at) = into.min_by_key(|(value, ..)| addr.wrapping_sub(*value))?;
        let (label, at, made) = (pair.label.clone(), pair.on_host(at), pair.history.made);
        Some((Pointer { value, name: self.reports.pointer_in(&label, at, made)? }, at))
    }

    /// The bytes from where the host's pointer at `addr` leads to the end of that allocation.
    pub(super) fn reach_of_pointer(&self, addr: usize) -> Option<usize> {
        let value = shadow::word(addr & !7)?;
        Some(self.allocation_at(value)?.0.end - value)
    }

    /// How far the host's array goes on beyond a section, on either side.
    pub fn surplus(&self, section: &Span) -> usize {
        self.allocation_at(section.start).map_or(0, |(whole, _)| {
            (section.start - whole.start).max(whole.end.saturating_sub(section.end))
        })
    }

    /// The calling thread's stack, as far as it is in use.
    pub fn own_stack(&self) -> Span {
        let here = &raw const self as usize;
        let stack = self.stacks.iter().find(|stack| stack.span.contains(&here));
        stack.map_or(0..0, |stack| shadow::page_of(here).start..stack.span.end)
    }
}
