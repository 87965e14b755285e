//! Follows a bad value from its load until it is used, stored or dropped.
//!
//! Compilers load more than a program reads: both arms of a `?:`, whole vectors, the neighbours of
//! a bit-field, padding. So a load of bad bytes is no finding yet. The thread goes on one
//! instruction at a time for as long as it holds bad bits, and a [`trial`] shows where each
//! instruction takes them. A branch on them, an address, an argument of a library and a store to a
//! `volatile` variable are uses.

mod instruction;
mod registers;
mod stubs;
mod taint;
mod trial;

use std::cell::RefCell;

use rustc_hash::{FxHashMap, FxHashSet};

use self::instruction::{Control, Memory, Stepped};
pub use self::registers::{Machine, Registers, XSAVE_BYTES};
use self::taint::{Holder, Taint, Taints};
use crate::access::{Access, Frame, Side, Use, WIDEST};
use crate::code::copies;
use crate::ledger::{self, Bad, Origin};
use crate::shadow::{self, Span};
use crate::stack;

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
    /// It has no destructor, since the program's exit handlers run after those of its main thread.
    static TRACKER: RefCell<Option<&'static mut Tracker>> = const { RefCell::new(None) };
    static KEEPER: Keeper = const { Keeper };
}

/// Frees the tracker of a thread that ends, unless that is the main one.
struct Keeper;

impl Drop for Keeper {
    fn drop(&mut self) {
        // SAFETY: neither call has preconditions.
        if unsafe { libc::gettid() != libc::getpid() } {
            // SAFETY: it came from a box, and is no longer anywhere else.
            drop(TRACKER.take().map(|tracker| unsafe { Box::from_raw(tracker) }));
        }
    }
}

#[derive(Default)]
struct Tracker {
    taints: Taints,
    /// The instructions that this thread has met, and the generation of code that they are from.
    known: FxHashMap<usize, Option<&'static Stepped>>,
    generation: usize,
    /// Those that it has seen store to a variable that is not `volatile`.
    plain_stores: FxHashSet<usize>,
    /// How many instructions it has followed since the last load of bad bytes, and since the last
    /// that touched any.
    since_load: u64,
    idle: u64,
    /// How many no load has yet been charged for.
    unpaid: u64,
    /// How often it has stored what is likely to be used, since that load; and the last such value.
    stores: (u64, Option<Origin>),
    /// Whether the last instruction set the count of vector arguments for a variadic call.
    is_variadic: bool,
}

/// `None` in a signal handler that has interrupted the tracker.
fn with<R>(work: impl FnOnce(&mut Tracker) -> R) -> Option<R> {
    let new = || {
        _ = KEEPER.try_with(|_| ());
        Box::leak(Box::default())
    };
    stack::with_room(|| {
        TRACKER.with(|tracker| Some(work(tracker.try_borrow_mut().ok()?.get_or_insert_with(new))))
    })
}

/// Whether a value that the instruction at `pc` loads can be followed. A branch's is used at once.
/// `None` if the tracker is busy.
pub fn can_start(pc: usize) -> Option<bool> {
    with(|tracker| tracker.instruction(pc).is_some_and(|it| matches!(it.control, Control::Next(_))))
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
            self.plain_stores.clear();
        }
        *self.known.entry(pc).or_insert_with(|| stubs::prepared(pc))
    }

    /// Returns the address of code that runs the instruction and comes back, or else of its copy.
    fn step(&mut self, machine: &mut Machine<'_>, mut at: &'static Stepped) -> usize {
        loop {
            (self.since_load, self.idle) = (self.since_load + 1, self.idle + 1);
            self.unpaid += 1;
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
            self.use_up(&origin, machine, at);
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
                self.taints.begin_frame();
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
        if at.writes(Holder::of(iced_x86::Register::RDI)) {
            self.taints.ignore_results();
        }
        let mut operand = None;
        if let Some(memory) = &at.memory {
            if let Some(origin) =
                memory.registers().find_map(|holder| self.taints.origin_within(holder, u64::MAX))
            {
                self.use_up(&origin, machine, at);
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
            let mut loaded: Option<Bad> = None;
            for part in memory.parts(machine, span).filter(|part| !shadow::allows(at.side, part)) {
                let access = access(machine, at, what, part.clone());
                let Some(Some(bad)) = ledger::with(|ledger| {
                    ledger.admit(&access);
                    ledger.load(&access, &part, std::mem::take(&mut self.unpaid))
                }) else {
                    continue;
                };
                let bits = &mut loaded.get_or_insert(Bad { bits: [0; WIDEST], ..bad }).bits;
                bits[part.start - span.start..][..part.len()]
                    .copy_from_slice(&bad.bits[..part.len()]);
                (self.since_load, self.stores) = (0, (0, None));
            }
            if let Some(bad) = loaded {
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
            memory
                .parts(machine, span)
                .for_each(|part| admit(&access(machine, at, Use::Write, part)));
        }
        let Some((taint, value)) = stored else {
            self.taints.set_frame(span, None);
            return;
        };
        let Bad { origin, .. } = taint.bad;
        let is_scalar = Taint { width: span.len(), ..taint }.is_bad_scalar();
        if is_scalar && self.is_volatile(&access(machine, at, Use::Write, span.clone())) {
            self.use_up(&origin, machine, at);
            self.taints.set_frame(span, None);
            return;
        }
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

    /// Reports a use, and stops following what has the same cause.
    fn use_up(&mut self, origin: &Origin, machine: &Machine<'_>, at: &Stepped) {
        used(origin, machine, at);
        self.taints.forget(origin);
    }

    fn is_volatile(&mut self, store: &Access) -> bool {
        let is_volatile = !self.plain_stores.contains(&store.pc)
            && ledger::with(|ledger| ledger.reports.is_volatile(store)) == Some(true);
        self.plain_stores.extend((!is_volatile).then_some(store.pc));
        is_volatile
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
            lose(&origin);
        }
        self.end(at, |_| true)
    }

    /// Lets the thread go on at full speed. What it has yet to read, in its frames and in the
    /// registers that are `live`, can be followed no further.
    fn end(&mut self, at: &Stepped, live: fn(Holder) -> bool) -> usize {
        // The host's code checks its own frames, so it finds what is marked there.
        self.taints.unread(live, at.side == Side::Device).for_each(|origin| lose(&origin));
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
    ledger::with(|ledger| ledger.presume(origin));
}
