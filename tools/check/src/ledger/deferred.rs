//! Memory that ends while a task that points to it waits to run.
//!
//! That is no fault yet, since the task may never use the pointer. It is one when a construct in
//! the task maps it, whoever has been given the address since.

use std::collections::BTreeSet;

use lighter_core::{Entry, MapType};
use rustc_hash::FxHashMap;

use super::pairs::Watch;
use super::{Allocator, Ledger};
use crate::process::this_thread;
use crate::report::{End, Step};
use crate::shadow::{self, Span};

#[derive(Default)]
pub struct Tasks {
    /// By address.
    waiting: FxHashMap<usize, Waiting>,
    /// Each pointer that a waiting task holds, and that task.
    captured: BTreeSet<(usize, usize)>,
    /// Those of the tasks that have started.
    dangling: Vec<Dangling>,
    /// The locals of each `nowait` construct that is under way.
    at_risk: Vec<Dangling>,
}

struct Waiting {
    routine: usize,
    pointers: Vec<usize>,
    ended: Vec<(Span, End)>,
}

/// Memory that has ended, and the started task that points to it.
struct Dangling {
    memory: Span,
    end: End,
    thread: libc::pthread_t,
    /// Where the task's return address is, and what that is. Once it changes, the task is over.
    frame: (usize, Option<usize>),
    /// Whether a construct has been found to map it, and has not copied anything yet.
    is_reported: bool,
}

impl Dangling {
    /// Whether the calling thread is in its task, and its memory is not that task's own stack.
    fn is_current(&self) -> bool {
        let (slot, return_address) = self.frame;
        let own_frames = &raw const slot as usize..slot;
        self.thread == this_thread()
            && !own_frames.is_empty()
            && shadow::word(slot) == return_address
            && shadow::common(&own_frames, &self.memory).is_empty()
    }
}

impl Tasks {
    pub fn ended(&mut self, memory: &Span, end: End) {
        let pointers = (memory.start, 0)..(memory.end.max(memory.start), 0);
        for (pointer, task) in self.captured.extract_if(pointers, |_| true) {
            // Of a stack, only the variable that the pointer leads to is meant.
            let memory = if end == End::Returned { pointer..pointer + 1 } else { memory.clone() };
            self.waiting.entry(task).and_modify(|task| task.ended.push((memory, end)));
        }
        let is_gone = |it: &mut Dangling| it.end == end && memory.contains(&it.memory.start);
        self.dangling.extend(self.at_risk.extract_if(.., is_gone));
    }

    /// A running task may itself get a new block where an old one was.
    pub fn reallocated(&mut self, block: &Span, by: Allocator) {
        if by.is_hosts() {
            self.dangling.retain(|old| shadow::common(&old.memory, block).is_empty());
        }
    }

    fn take(&mut self, task: usize) -> Option<Waiting> {
        let waiting = self.waiting.remove(&task)?;
        waiting.pointers.iter().for_each(|&pointer| _ = self.captured.remove(&(pointer, task)));
        Some(waiting)
    }
}

impl Ledger {
    /// The code whose stack ends at `sp` defers a task that holds these words.
    /// [`Self::task_starts`] must follow.
    pub fn task_deferred(
        &mut self,
        task: usize,
        routine: usize,
        words: impl Iterator<Item = usize>,
        sp: usize,
    ) {
        // One that was cancelled has never started.
        self.deferred.take(task);
        let frames = self.stack_at(sp).map_or(0..0, |stack| sp..stack.span.end);
        let in_heap = |word: &usize| self.heap.at(*word).is_some_and(|(_, by)| by.is_hosts());
        let pointers: Vec<_> =
            words.filter(|word| frames.contains(word) || in_heap(word)).collect();
        for &pointer in &pointers {
            self.watch_frame(&(pointer..pointer));
            self.deferred.captured.insert((pointer, task));
        }
        self.deferred.waiting.insert(task, Waiting { routine, pointers, ended: Vec::new() });
    }

    /// Its return address is at `slot`. Returns its routine.
    pub fn task_starts(&mut self, task: usize, slot: usize) -> Option<usize> {
        let Waiting { routine, pointers, ended } = self.deferred.take(task)?;
        let (thread, frame) = (this_thread(), (slot, shadow::word(slot)));
        let new = |(memory, end)| Dangling { memory, end, thread, frame, is_reported: false };
        // The runtime wraps the task of a `nowait` construct in a routine of its own.
        let is_construct = self.reports.object_at(routine).is_none();
        let locals = pointers.into_iter().filter(|&at| is_construct && self.stack_at(at).is_some());
        let locals: Vec<_> = locals.map(|pointer| (pointer..pointer + 1, End::Returned)).collect();
        let Tasks { dangling, at_risk, .. } = &mut self.deferred;
        for (list, memory) in [(dangling, ended), (at_risk, locals)] {
            list.retain(|old| old.thread != thread || old.frame.0 > slot);
            list.extend(memory.into_iter().map(new));
        }
        Some(routine)
    }

    /// Reports the entries of a construct that would copy such memory.
    pub fn check_deferred(&mut self, device: usize, step: Step, entries: &[Entry]) {
        for at in 0..self.deferred.dangling.len() {
            let dangling = &self.deferred.dangling[at];
            // What a compiler maps unasked from the stack may be a temporary of its own. That is
            // left to `check_copy_back`.
            let unasked = match dangling.end {
                End::Freed(_) => MapType::empty(),
                End::Returned => MapType::IMPLICIT | MapType::ALWAYS,
            };
            let copies_it = |entry: &&Entry| {
                dangling.memory.contains(&entry.begin.0)
                    && super::scope::copies(entry)
                    && !entry.map.intersects(unasked)
            };
            // If it is mapped, that was reported when it ended.
            if let Some(entry) = entries.iter().find(copies_it).filter(|_| dangling.is_current())
                && self.mappings_in(&dangling.memory).is_empty()
            {
                let end = dangling.end;
                let label = self.label_of_entry(device, entry, entries);
                self.reports.ended_before_deferred(label, step, end);
                self.deferred.dangling[at].is_reported = true;
            }
        }
    }

    /// Reports, and so prevents, a kernel's copy back to a variable whose function has returned.
    pub(super) fn check_copy_back(&mut self, copy: usize, step: Step) {
        let Some(pair) = self.pairs.at_mut(copy).filter(|pair| pair.history.made == step) else {
            return;
        };
        let is_gone = |it: &Dangling| {
            it.end == End::Returned && it.memory.start == pair.host().start && it.is_current()
        };
        let has_returned = match pair.watch {
            Watch::Full => self.deferred.dangling.iter().any(is_gone),
            watch => watch == Watch::OutOfScope,
        };
        if has_returned && self.reports.is_target(step) {
            let label = pair.label.clone();
            self.spare(&label.host);
            self.reports.ended_before_deferred(label, step, End::Returned);
        }
    }

    /// This thread's construct is over, so the functions whose locals it had may return.
    pub fn construct_ended(&mut self) {
        self.deferred.at_risk.retain(|local| local.thread != this_thread());
    }

    /// Keeps the construct that was reported from copying into memory that is not the program's.
    pub fn spare_ended_memory(&mut self) {
        let is_due = |it: &mut Dangling| it.is_reported && it.thread == this_thread();
        let due: Vec<_> = self.deferred.dangling.extract_if(.., is_due).collect();
        due.iter().for_each(|dangling| self.spare(&dangling.memory));
    }

    fn spare(&mut self, memory: &Span) {
        self.forget(memory);
        for (_, copy) in self.mappings_in(memory) {
            self.pairs.at_mut(copy).into_iter().for_each(|pair| pair.watch = Watch::Freed);
        }
    }
}
