//! The calls that led to an access or to a directive.

use std::cell::RefCell;
use std::sync::Arc;

use lighter_core::text::source::Text;
use lighter_symbols::unwind::{Registers, Rule};
use lighter_symbols::{Frame, Line, names};
use rustc_hash::FxHashMap;

use super::schema::Call;
use super::{Place, Reports, Step};
use crate::access::{Access, Side};
use crate::process::this_thread;
use crate::shadow::{self, Span};

/// The most frames that are looked at, with those of lighter and of other libraries.
const DEEPEST: usize = 96;

/// The calls that once led to a step. The default is none.
#[derive(Clone, Copy, Default)]
pub struct StackId(u32);

#[derive(Default)]
pub struct Stacks {
    rules: RefCell<FxHashMap<usize, Option<Rule>>>,
    /// An address within each call, innermost first.
    all: Vec<Arc<[usize]>>,
    ids: FxHashMap<Arc<[usize]>, StackId>,
    latest: FxHashMap<Step, StackId>,
    /// The calls that deferred each task that waits, by the task's address.
    waiting: FxHashMap<usize, Vec<usize>>,
    /// The tasks that each thread has started, outermost first. Some may have ended.
    started: FxHashMap<libc::pthread_t, Vec<Task>>,
}

struct Task {
    /// Where its return address is, and what that is.
    slot: usize,
    returns_to: usize,
    /// The calls that deferred it.
    calls: Vec<usize>,
}

impl Stacks {
    /// Other code may come to lie at the same addresses.
    pub fn forget(&mut self) {
        self.rules.get_mut().clear();
    }

    /// `readable` saves asking the system about each word in it.
    fn walk(&self, first: Registers, readable: &Span) -> Vec<Registers> {
        let word = |addr: usize| match readable.contains(&addr) && addr.is_multiple_of(8) {
            // SAFETY: it lies in this thread's stack.
            true => Some(unsafe { (addr as *const usize).read() }),
            false => shadow::word(addr),
        };
        let mut rules = self.rules.borrow_mut();
        let outer = |&now: &Registers| {
            // SAFETY: code that this thread will return to is not unloaded.
            (*rules.entry(now.pc).or_insert_with(|| unsafe { Rule::at(now.pc) }))?.apply(now, word)
        };
        std::iter::successors(Some(first), outer).take(DEEPEST).collect()
    }

    /// This thread's calls, from the one at `pc` outwards. In a deferred task, they go on with those
    /// that deferred it.
    #[inline(never)]
    fn walk_from_call(&self, pc: usize, readable: &Span) -> Vec<usize> {
        let mut frames = self.walk(Registers::here(), readable);
        match frames.iter().position(|frame| frame.pc.abs_diff(pc) <= 1) {
            Some(first) => self.through_task(&frames.split_off(first)),
            None => vec![pc],
        }
    }

    fn through_task(&self, frames: &[Registers]) -> Vec<usize> {
        let started = self.started.get(&this_thread()).map_or(&[][..], Vec::as_slice);
        let task_called_by = |frame: &Registers| {
            started.iter().rfind(|task| {
                frame.sp == task.slot + size_of::<usize>()
                    && frame.pc.abs_diff(task.returns_to) <= 1
            })
        };
        let own = frames.iter().take_while(|frame| task_called_by(frame).is_none());
        let earlier = frames.iter().find_map(task_called_by).map_or(&[][..], |task| &task.calls);
        own.map(|frame| frame.pc).chain(earlier.iter().copied()).take(DEEPEST).collect()
    }
}

/// A call, and whether its function is one that the compiler has cut out of that of this name.
type Named = (Call, bool);

fn named(symbol: Option<&str>, place: Place) -> Named {
    let function = symbol.and_then(names::function);
    let is_outlined = symbol.is_some_and(|symbol| function != Some(names::short(symbol)));
    let function = function.map(|name| Text(name.as_bytes()).to_string());
    (Call { function, place }, is_outlined)
}

/// Whether `outer` stands for the same directive as `inner`, which the compiler has made a task of.
fn defers(outer: &Call, inner: &Call) -> bool {
    let names = outer.function.as_ref().zip(inner.function.as_ref());
    let is_same_line =
        (&outer.place.file, outer.place.line) == (&inner.place.file, inner.place.line);
    names.is_none_or(|(outer, inner)| outer == inner)
        && (outer.place.line.is_none() || is_same_line)
}

/// Leaves out the layers that a compiler wraps a region in, and what lies beyond `main`.
fn as_written(mut calls: Vec<Named>) -> Vec<Call> {
    calls.dedup_by(|(outer, is_wrapper), (inner, is_region)| {
        let is_layer = *is_wrapper && *is_region && outer.function == inner.function;
        if is_layer && inner.place.line.is_none() {
            std::mem::swap(inner, outer);
        }
        is_layer
    });
    calls.dedup_by(|(outer, is_wrapper), (inner, is_region)| {
        let is_repeated = *is_region && defers(outer, inner);
        if is_repeated {
            (inner.function, *is_region) =
                (inner.function.take().or(outer.function.take()), *is_wrapper);
        }
        is_repeated
    });
    let is_main =
        |(call, is_outlined): &Named| !is_outlined && call.function.as_deref() == Some("main");
    calls.truncate(calls.iter().position(is_main).map_or(calls.len(), |main| main + 1));
    let is_hidden = |call: &Call| {
        let name = call.function.as_deref();
        call.place.line.is_none() && name.is_none_or(|name| name.contains("Fortran::runtime::"))
    };
    let shown: Vec<_> =
        calls.iter().map(|(call, _)| call).filter(|call| !is_hidden(call)).cloned().collect();
    if shown.is_empty() { calls.into_iter().map(|(call, _)| call).collect() } else { shown }
}

impl Reports {
    /// Notes the calls by which this thread has reached a step. `stack` is the thread's.
    pub fn reached(&mut self, step: Step, caller: usize, stack: &Span) {
        let calls = self.stacks.walk_from_call(caller.saturating_sub(1), stack);
        let Stacks { all, ids, latest, .. } = &mut self.stacks;
        let id = ids.get(&calls[..]).copied().unwrap_or_else(|| {
            all.push(calls.into());
            *ids.entry(all[all.len() - 1].clone()).or_insert(StackId(all.len() as u32))
        });
        latest.insert(step, id);
    }

    /// This thread defers a task, by the call that returns to `caller`. `stack` is the thread's.
    pub fn task_deferred(&mut self, task: usize, caller: usize, stack: &Span) {
        let calls = self.stacks.walk_from_call(caller.saturating_sub(1), stack);
        self.stacks.waiting.insert(task, calls);
    }

    /// This thread starts that task, whose return address is at `slot`.
    pub fn task_starts(&mut self, task: usize, slot: usize, returns_to: usize) {
        let calls = self.stacks.waiting.remove(&task).unwrap_or_default();
        let started = self.stacks.started.entry(this_thread()).or_default();
        started.truncate(started.partition_point(|outer| outer.slot > slot));
        started.push(Task { slot, returns_to, calls });
    }

    /// The calls by which a step was last reached.
    pub fn stack_of(&self, step: Step) -> StackId {
        self.stacks.latest.get(&step).copied().unwrap_or_default()
    }

    /// An address within the instruction, and within each call that led there.
    pub(super) fn callers(&self, access: &Access) -> Vec<usize> {
        match (access.pc, access.registers()) {
            (0, _) => Vec::new(),
            (_, Some(first)) => self.stacks.through_task(&self.stacks.walk(first, &(0..0))),
            (pc, None) => self.stacks.walk_from_call(pc, &(0..0)),
        }
    }

    /// The calls that led to an access. Those of a kernel go on with the ones that led to `step`.
    pub(super) fn calls_to_access(&self, access: &Access, step: Step) -> Vec<Call> {
        let mut callers = self.callers(access);
        callers.iter_mut().take(1).for_each(|first| *first = self.pc_with_line(access));
        if access.side == Side::Host {
            return as_written(self.calls_at(&callers));
        }
        let image =
            self.object_at(access.pc).map(|image| image.placed.extent()).unwrap_or_default();
        callers.retain(|pc| image.contains(pc));
        let mut calls = self.calls_at(&callers);
        if let Some(thread) = &access.thread {
            // The function is that of the last line, unless the others are calls that were made.
            let is_known = |index| match names::Region::of(&thread.function) {
                Some(_) => index + 1 == thread.lines.len(),
                None => index == 0,
            };
            calls.extend(thread.lines.iter().enumerate().map(|(index, line)| {
                let symbol = is_known(index).then_some(thread.function.as_str());
                named(symbol, Place::bare(super::source::line_of_thread(line)))
            }));
        }
        [as_written(calls), self.calls_to_step(step, self.stack_of(step))].concat()
    }

    /// The first is the directive, which may have been run as a task and have no line in the code.
    pub(super) fn calls_to_step(&self, step: Step, StackId(id): StackId) -> Vec<Call> {
        let callers = self.stacks.all.get((id as usize).wrapping_sub(1));
        let mut calls = callers.map(|callers| self.calls_at(callers)).unwrap_or_default();
        if let (Some((first, _)), Some(place)) = (calls.first_mut(), self.place_of(step)) {
            first.place = Place { source: None, ..place };
            first.function =
                first.function.take().or_else(|| names::function(self.kernel_symbol(step)?));
        }
        as_written(calls)
    }

    /// With the calls that were inlined. Code that is not checked is left out.
    fn calls_at(&self, callers: &[usize]) -> Vec<Named> {
        let checked = callers.iter().filter_map(|&pc| Some((pc, self.object_at(pc)?)));
        let calls = checked.flat_map(|(pc, object)| {
            let mut frames = object.frames(pc);
            if frames.iter().all(|frame| frame.function.is_none()) {
                let function = object.function(pc).map(|(symbol, _)| symbol);
                frames = vec![Frame { function, line: frames.pop().and_then(|frame| frame.line) }];
            }
            let place = move |line: Option<Line>| {
                line.map_or_else(
                    || Place { symbol: Some(object.symbol(pc)), ..Place::default() },
                    Place::bare,
                )
            };
            frames.into_iter().map(move |frame| named(frame.function.as_deref(), place(frame.line)))
        });
        calls.collect()
    }
}
