//! The host's memory: its heap, its static data and its stacks, and when each part ends.

use super::Ledger;
use super::chunk::{self, Verdict};
use super::pairs::Watch;
use crate::object::{self, Object, Placed};
use crate::report::{End, Label, Step};
use crate::shadow::{self, Span, host};

/// A thread's stack.
pub struct Stack {
    pub span: Span,
    pub is_main: bool,
    /// The return addresses from here up are marked.
    pub watched_from: usize,
}

/// Who asked for a block of the heap.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Allocator {
    /// Code that is checked, or its language's library.
    Program,
    /// Code whose accesses are not seen.
    Library,
    /// The OpenMP runtime, or anyone while a kernel ran. The block may be meant for kernels.
    Runtime,
    /// A device image, as for the temporary array of a Fortran assignment.
    Kernel,
}

impl Allocator {
    pub const ALL: [Self; 4] = [Self::Program, Self::Library, Self::Runtime, Self::Kernel];

    pub fn is_hosts(self) -> bool {
        matches!(self, Self::Program | Self::Library)
    }
}

impl Ledger {
    pub fn host_allocated(&mut self, block: Span, by: Allocator) {
        self.deferred.reallocated(&block, by);
        // A block that is in the way was freed unseen.
        while self.heap.take(&block).is_some() {}
        shadow::prefer_huge_state(&block);
        let is_in_doubt = by.is_hosts() && !self.running.is_empty();
        self.heap.insert(block, if is_in_doubt { Allocator::Runtime } else { by });
    }

    /// Whether a kernel has allocated the block that holds `addr`.
    pub(super) fn is_kernels(&self, addr: usize) -> bool {
        self.heap.at(addr).is_some_and(|(_, &by)| by == Allocator::Kernel)
    }

    /// The block that `free` is given; its first byte if its size is not known.
    pub fn host_block(&mut self, addr: usize) -> Span {
        let recorded = self.heap.at(addr).map(|(block, _)| block).filter(|b| b.start == addr);
        // A record that has become too long would take in its neighbours' mappings.
        recorded
            .filter(|block| self.mappings_in(block).is_empty() || !self.drop_if_outdated(addr))
            .unwrap_or(addr..addr + 1)
    }

    /// The block at `addr` may be resized where no hook sees it.
    pub fn host_block_escapes(&mut self, addr: usize) {
        self.heap.remove(addr);
    }

    /// The program has learnt that it may use so many bytes of the block at `addr`.
    pub fn host_block_widened(&mut self, addr: usize, size: usize) {
        if let Some(by) = self.heap.remove(addr) {
            self.host_allocated(addr..addr + size, by);
        }
    }

    /// What the allocator says of the recorded block that holds `addr`.
    pub(super) fn examine_block(&self, addr: usize) -> Verdict {
        let recorded = self.heap.at(addr).filter(|_| self.has_glibc_heap);
        recorded.map_or(Verdict::Unknown, |(block, _)| chunk::examine(&block))
    }

    fn drop_if_outdated(&mut self, addr: usize) -> bool {
        self.examine_block(addr) == Verdict::Outdated && self.heap.take(&(addr..addr + 1)).is_some()
    }

    /// The code at `pc` frees these bytes. With zero, that is no fault even if they are mapped.
    pub fn host_released(&mut self, span: &Span, pc: usize) {
        if span.is_empty() {
            return;
        }
        if pc != 0 {
            self.deferred.ended(span, End::Freed(pc));
        }
        self.heap.cut(span);
        self.accessible.cut(span);
        self.forget(span);
        for (_, copy) in self.mappings_in(span) {
            let Some(pair) = self.pairs.at_mut(copy).filter(|pair| pair.watch != Watch::Freed)
            else {
                continue;
            };
            // An association is the program's own business.
            if self.arena.is_constructs(copy) && pc != 0 {
                pair.watch = Watch::Freed;
                self.reports.freed_while_mapped(pc, &pair.subject());
            }
        }
    }

    pub fn found_accessible(&mut self, span: Span) {
        let span = span.start..span.end.max(span.start.saturating_add(1));
        self.accessible.cut(&span);
        self.accessible.insert(span, ());
    }

    /// Stops watching host memory.
    pub fn forget(&mut self, span: &Span) {
        self.stop_watching(span, Watch::Off);
    }

    fn stop_watching(&mut self, span: &Span, watch: Watch) {
        let mapped = if span.is_empty() { return } else { self.mappings_in(span) };
        if !mapped.is_empty() {
            self.settle();
        }
        for (_, copy) in mapped {
            let Some(pair) = self.pairs.at_mut(copy) else { continue };
            if pair.watch == Watch::Full {
                shadow::clear(pair.host(), host::ARMED | host::BEHIND);
            }
            if matches!(pair.watch, Watch::Full | Watch::OutOfScope) {
                pair.watch = watch;
            }
        }
        for (lost, _) in self.losses.overlapping(span) {
            shadow::clear(&shadow::common(&lost, span), host::SPOILT);
        }
        self.losses.cut(span);
        self.drop_derived(span, |_| true);
    }

    /// The heap block or the static variable at `addr`, and what to call it.
    pub(super) fn allocation_at(&self, addr: usize) -> Option<(Span, &'static str)> {
        let on_heap = self.heap.at(addr).map(|(block, _)| (block, "host allocation"));
        on_heap.or_else(|| self.variables.at(addr).map(|(variable, _)| (variable, "host variable")))
    }

    /// Reports a section that runs past its allocation. Returns whether it fits.
    pub(super) fn check_extent(&mut self, label: &Label, step: Step) -> bool {
        let on_stack = self.stack_at(label.host.start).is_some();
        let declared = if on_stack { self.reports.array_size(label.name, step) } else { None };
        let local = declared.map(|size| (label.base..label.base + size, "host array"));
        let local = local.filter(|(array, _)| array.contains(&label.host.start));
        let Some((block, kind)) = local.or_else(|| self.allocation_at(label.host.start)) else {
            return true;
        };
        // Neighbouring calls of `mmap` may make one array.
        let joined = block.end % shadow::PAGE == 0 && self.heap.at(block.end).is_some();
        let fits = label.host.end <= block.end || joined || self.drop_if_outdated(label.host.start);
        if !fits {
            self.reports.past_allocation(label, step, &block, kind);
        }
        fits
    }

    pub fn host_object_loaded(&mut self, object: &Object) {
        for (segment, _) in &object.placed.segments {
            self.statics.cut(segment);
            self.statics.insert(segment.clone(), ());
        }
        object::borrowed(object).iter().for_each(|variable| self.statics.cut(variable));
        for (span, name) in object::variables(object) {
            if self.variables.overlapping(&span).next().is_none() {
                self.variables.insert(span, name.into());
            }
        }
    }

    pub fn host_object_closing(&mut self, extent: &Span) {
        self.forget(extent);
        self.statics.cut(extent);
        self.variables.cut(extent);
    }

    pub fn learn_code(&mut self, objects: &[Placed]) {
        self.code = Default::default();
        let segments = objects.iter().flat_map(|object| &object.segments);
        segments
            .filter(|(_, flags)| flags & libc::PF_X != 0)
            .for_each(|(span, _)| self.code.insert(span.clone(), ()));
    }

    pub fn thread_began(&mut self, stack: Stack) {
        self.stacks.retain(|known| shadow::common(&known.span, &stack.span).is_empty());
        self.stacks.push(stack);
    }

    /// `addr` is in its stack.
    pub fn thread_ended(&mut self, addr: usize) {
        let Some(at) =
            self.stacks.iter().position(|stack| stack.span.contains(&addr) && !stack.is_main)
        else {
            return;
        };
        let stack = self.stacks.swap_remove(at);
        self.forget(&stack.span);
        shadow::replace(&(stack.watched_from..stack.span.end), |flags| flags == host::RETURN, 0);
    }

    /// If `variable` is on a stack, arranges to hear when its function returns. Each word above it
    /// that could be a return address is marked; a mark on any other word does no harm.
    pub(super) fn watch_frame(&mut self, variable: &Span) {
        let Some(stack) = self.stacks.iter_mut().find(|stack| stack.span.contains(&variable.start))
        else {
            return;
        };
        let unmarked = variable.start..stack.watched_from;
        stack.watched_from = stack.watched_from.min(variable.start);
        self.mark_returns(&unmarked);
    }

    /// `frames` is a part of a live stack.
    pub(super) fn mark_returns(&self, frames: &Span) {
        for slot in (frames.start.next_multiple_of(8)..frames.end.saturating_sub(7)).step_by(8) {
            // SAFETY: the word lies in a stack.
            let word = unsafe { (slot as *const usize).read_volatile() };
            if (shadow::PAGE..1 << 47).contains(&word) && self.code.at(word).is_some() {
                shadow::replace(&(slot..slot + 1), |flags| flags == 0, host::RETURN);
            }
        }
    }

    pub(super) fn stack_at(&self, addr: usize) -> Option<&Stack> {
        self.stacks.iter().find(|stack| stack.span.contains(&addr))
    }

    /// A function returns or jumps away, with `slot` on top of its stack.
    pub(super) fn frame_may_end(&mut self, slot: usize) {
        if shadow::at(slot) != host::RETURN {
            return;
        }
        let end = slot + size_of::<usize>();
        let stack = self
            .stacks
            .iter_mut()
            .find(|stack| stack.span.contains(&slot) && stack.watched_from < end);
        let from = stack.map_or(slot, |stack| std::mem::replace(&mut stack.watched_from, end));
        self.stop_watching(&(from..slot), Watch::OutOfScope);
        self.deferred.ended(&(from..slot), End::Returned);
        self.may_leave_checked_code(slot);
        shadow::replace(&(from..end), |flags| flags == host::RETURN, 0);
    }
}
