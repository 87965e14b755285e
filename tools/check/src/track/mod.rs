//! Follows a bad value from its load until it is used, stored or dropped.
//!
//! Compilers load more than a program reads: both arms of a `?:`, whole vectors, the neighbours of
//! a bit-field, padding. So a load of bad bytes is no finding yet. The thread goes on one
//! instruction at a time for as long as it holds bad bits, and a [`trial`] shows where each
//! instruction takes them. A branch on them, an address and an argument of a library are uses.

mod instruction;
mod registers;
mod stubs;
mod taint;
mod trial;

use std::cell::RefCell;

use rustc_hash::FxHashMap;

use self::instruction::{Control, Memory, Stepped};
pub use self::registers::{Machine, Registers, XSAVE_BYTES};
use self::taint::{Holder, Taint, Taints};
use crate::access::{Access, Frame, Side, Use};
use crate::code::copies;
use crate::ledger::{self, Bad, Origin};
use crate::shadow::{self, Span};

/// After so many instructions that touch no bad bits, those that have been read are taken for dead.
const IDLE: u64 = 200;
/// How many instructions are followed after the last load of bad bytes.
const LONGEST: u64 = 5000;
/// A value that yields so many stores until then would go on yielding them.
const MANY_STORES: u64 = 16;
/// How many instructions of a branch's other arm are searched for a use of a value.
const LOOKAHEAD: usize = 32;
/// How far above the stack pointer a function's own variables may lie.
const FRAME_BYTES: usize = 1 << 20;

thread_local! {
    static TRACKER: RefCell<Box<Tracker>> = RefCell::default();
}

#[derive(Default)]
struct Tracker {
    taints: Taints,
    /// The instructions that this thread has met, and the generation of code that they are from.
    known: FxHashMap<usize, Option<&'static Stepped>>,
    generation: usize,
    /// How many instructions it has followed since the last load of bad bytes, and since the last
    /// that touched any.
    since_load: u64,
    idle: u64,
    /// How often it has stored what is likely to be used, since that load; and the last such value.
    stores: (u64, Option<Origin>),
    /// Whether the last instruction set the count of vector arguments for a variadic call.
    is_variadic: bool,
}

fn with<R>(work: impl FnOnce(&mut Tracker) -> R) -> Option<R> {
    TRACKER.try_with(|tracker| Some(work(&mut *tracker.try_borrow_mut().ok()?))).ok()?
}

/// Whether a value that the instruction at `pc` loads can be followed. A branch's is used at once.
pub fn can_start(pc: usize) -> bool {
    with(|tracker| tracker.instruction(pc))
        .flatten()
        .is_some_and(|first| matches!(first.control, Control::Next(_)))
}

/// Starts at such an instruction, and returns where the thread goes on.
pub fn start(machine: &mut Machine<'_>, pc: usize) -> usize {
    let started = with(|tracker| {
        tracker.taints.clear();
        let first = tracker.instruction(pc)?;
        Some(tracker.step(machine, first))
    });
    started.flatten().expect("it can start there")
}

/// Goes on at the instruction at `pc`, and returns where the thread does.
pub fn resume(machine: &mut Machine<'_>, pc: usize) -> usize {
    let followed = with(|tracker| {
        let next = tracker.instruction(pc)?;
        Some(if tracker.taints.is_empty() { next.copy } else { tracker.step(machine, next) })
    });
    followed.flatten().unwrap_or_else(|| copies::at(pc).map_or(pc, |copied| copied.copy))
}

impl Tracker {
    fn instruction(&mut self, pc: usize) -> Option<&'static Stepped> {
        if std::mem::replace(&mut self.generation, copies::generation()) != self.generation {
            self.known.clear();
        }
        *self.known.entry(pc).or_insert_with(|| stubs::prepared(pc))
    }

    /// Returns the address of code that runs the instruction and comes back, or else of its copy.
    fn step(&mut self, machine: &mut Machine<'_>, mut at: &'static Stepped) -> usize {
        loop {
            (self.since_load, self.idle) = (self.since_load + 1, self.idle + 1);
            if !self.taints.is_empty() && self.is_spent() {
                return self.give_up(at);
            }
            let target = match at.control {
                Control::Next(stub) => {
                    return if self.execute(machine, at) { stub } else { at.copy };
                }
                Control::Unknown => return self.give_up(at),
                _ => self.branch(machine, at),
            };
            let Some(next) = target.and_then(|target| self.instruction(target)) else {
                return self.leave(machine, at);
            };
            self.transfer(machine, at);
            at = next;
            if machine.has_moved_stack() {
                return at.entry;
            }
        }
    }

    fn is_spent(&self) -> bool {
        self.since_load > LONGEST || self.idle > IDLE && !self.taints.has_unread()
    }

    /// Where a jump, a call or a return leads. `None` if that is not known.
    fn branch(&mut self, machine: &Machine<'_>, at: &Stepped) -> Option<usize> {
        if let Some(origin) =
            at.deciders().find_map(|(holder, bits)| self.taints.origin_within(holder, bits))
        {
            used(&origin, machine, at);
            self.taints.forget(&origin);
        }
        let target = at.target(machine);
        if at.original.is_jcc_short_or_near() {
            let arms = [at.original.next_ip(), at.original.near_branch_target()];
            let other = arms[usize::from(target == Some(arms[0] as usize))] as usize;
            for holder in self.taints.awaiting() {
                if !self.drops(other, holder) {
                    self.taints
                        .get(holder)
                        .into_iter()
                        .for_each(|taint| taint.is_speculated = true);
                }
            }
        }
        target
    }

    /// Whether the code at `pc` is sure not to read what a register holds.
    fn drops(&mut self, mut pc: usize, holder: Holder) -> bool {
        for _ in 0..LOOKAHEAD {
            let Some(at) = self.instruction(pc).filter(|at| !at.may_read(holder)) else { break };
            pc = match at.control {
                Control::Next(_) if at.writes(holder) => return true,
                Control::Next(_) => at.original.next_ip() as usize,
                Control::Jump if at.original.is_jmp_short_or_near() => {
                    at.original.near_branch_target() as usize
                }
                Control::Return => return !holder.holds_results(),
                _ => break,
            };
        }
        false
    }

    /// Does to the stack what a call or a return does.
    fn transfer(&mut self, machine: &mut Machine<'_>, at: &Stepped) {
        let sp = machine.sp();
        match at.control {
            Control::Call => {
                self.taints.set_frame(&(sp - 8..sp), None);
                // SAFETY: the call would write this word.
                unsafe { machine.push(at.original.next_ip() as usize) };
            }
            Control::Return => {
                if at.side == Side::Host {
                    admit(&access(machine, at, Use::Return, sp..sp + 1));
                }
                machine.set_sp(sp + 8);
                self.taints.end_frame(sp + 8);
            }
            _ => {}
        }
    }

    /// Notes what an instruction that is about to run does to the bad bits. Returns false if its
    /// copy must run it.
    fn execute(&mut self, machine: &Machine<'_>, at: &Stepped) -> bool {
        self.is_variadic = at.counts_vector_arguments;
        let mut operand = None;
        if let Some(memory) = &at.memory {
            if let Some(origin) =
                memory.registers().find_map(|holder| self.taints.origin_within(holder, u64::MAX))
            {
                used(&origin, machine, at);
                self.taints.forget(&origin);
            }
            let span = memory.span(machine);
            if !shadow::covers(&span) {
                return false;
            }
            operand = Some((self.load(machine, at, memory, &span), span));
        }
        let outcome = trial::propagate(machine, at, &mut self.taints, operand.as_ref());
        self.idle *= u64::from(!outcome.touched);
        outcome.lost.inspect(lose);
        if let (Some(memory), Some((_, span))) =
            (at.memory.as_ref().filter(|memory| memory.writes), operand)
        {
            self.store(machine, at, memory, &span, outcome.stored);
        }
        true
    }

    fn load(
        &mut self,
        machine: &Machine<'_>,
        at: &Stepped,
        memory: &Memory,
        span: &Span,
    ) -> Option<Taint> {
        let what = memory.reading?;
        if memory.is_checked(at.side, machine, span) && !shadow::allows(at.side, span) {
            let access = access(machine, at, what, span.clone());
            let loaded = ledger::with(|ledger| {
                ledger.admit(&access);
                ledger.load(&access, span, self.since_load)
            });
            if let Some(bad) = loaded.flatten() {
                (self.since_load, self.stores) = (0, (0, None));
                return Some(Taint::new(bad, span.len()));
            }
        }
        self.taints.read_frame(span)
    }

    fn store(
        &mut self,
        machine: &Machine<'_>,
        at: &Stepped,
        memory: &Memory,
        span: &Span,
        stored: Option<(Taint, trial::Value)>,
    ) {
        if memory.is_checked(at.side, machine, span) {
            admit(&access(machine, at, Use::Write, span.clone()));
        }
        let Some((taint, value)) = stored else {
            self.taints.set_frame(span, None);
            return;
        };
        let Bad { origin, .. } = taint.bad;
        let is_variable = memory.is_in_frame(machine, span) && !memory.is_indexed();
        let mark = |ledger: &mut ledger::Ledger| {
            ledger.store(at.side, span.start, &value[..span.len()], &taint.bad)
        };
        if !is_variable && ledger::with(mark) == Some(true) {
            self.taints.set_frame(span, None);
            if origin.is_likely_used() {
                self.stores = (self.stores.0 + 1, Some(origin));
            }
        } else if !self.taints.set_frame(span, Some(&taint)) {
            lose(&origin);
        }
    }

    /// The instruction leads out of the checked code.
    fn leave(&mut self, machine: &Machine<'_>, at: &Stepped) -> usize {
        let vectors = self.is_variadic.then(|| machine.general(iced_x86::Register::AL) as usize);
        let handed = match at.control {
            Control::Return => self.taints.returned(),
            _ => self.taints.arguments(vectors),
        };
        handed.inspect(|origin| used(origin, machine, at));
        self.end(at, Holder::survives_calls)
    }

    fn give_up(&mut self, at: &Stepped) -> usize {
        if let (MANY_STORES.., Some(origin)) = self.stores {
            ledger::with(|ledger| ledger.confirm(&origin, None));
        }
        self.end(at, |_| true)
    }

    /// Lets the thread go on at full speed. What it has yet to read, in its frames and in the
    /// registers that are `live`, can be followed no further.
    fn end(&mut self, at: &Stepped, live: fn(Holder) -> bool) -> usize {
        self.taints.unread(live).inspect(lose);
        // The host's code checks its own frames, so it finds what is marked there.
        for (span, bad) in self.taints.frame().filter(|_| at.side == Side::Host) {
            // SAFETY: it is a variable of a function that has not returned.
            let value = unsafe { shadow::memory(&span) };
            ledger::with(|ledger| ledger.store(Side::Host, span.start, value, &bad));
        }
        self.taints.clear();
        (self.since_load, self.idle, self.stores) = (0, 0, (0, None));
        at.copy
    }
}

fn access(machine: &Machine<'_>, at: &Stepped, what: Use, span: Span) -> Access {
    let frame = Frame { sp: machine.sp(), bp: machine.general(iced_x86::Register::RBP) as usize };
    Access { frame: Some(frame), ..Access::new(at.side, what, span, at.original.ip() as usize) }
}

fn admit(access: &Access) {
    if !shadow::allows(access.side, &access.span) {
        ledger::with(|ledger| ledger.admit(access));
    }
}

fn used(origin: &Origin, machine: &Machine<'_>, at: &Stepped) {
    let user = access(machine, at, Use::Value, 0..0);
    ledger::with(|ledger| ledger.confirm(origin, Some(&user)));
}

/// A bad value goes where it cannot be followed.
fn lose(origin: &Origin) {
    if origin.is_likely_used() {
        ledger::with(|ledger| ledger.confirm(origin, None));
    }
}
