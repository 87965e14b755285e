//! Operations, and lists of them in which each jumps straight to the next.
//!
//! An operation is a closure with the function that runs it. It is no `Box<dyn Fn>`, since there are
//! hundreds of kinds, and the dynamic loader would relocate their vtables for every program.

use std::mem::transmute;
use std::ptr::NonNull;

use crate::machine::{Machine, Step, Stop};
use crate::processor;

/// About how many operations make a chain. They run without a return to [`Ops::run`], so a build
/// that makes no jumps of tail calls nests their calls.
const CHAIN: usize = if cfg!(debug_assertions) { 8 } else { 256 };

/// Runs an operation of a list, given its closure, and then the rest of its chain. Returns the last
/// that it came to, and why that has not been done, if it has not.
type Run<Closure> = unsafe fn(Closure, *const Op, &mut Machine<'_>) -> (*const Op, Step);

/// Does one instruction, or a part of one, for the active lanes of a warp.
#[repr(C, align(32))]
pub struct Op {
    run: Run<NonNull<()>>,
    closure: NonNull<()>,
    free: unsafe fn(NonNull<()>),
    /// Its line of PTX, or the mark of an end.
    number: u32,
    /// How many places further on its targets are.
    targets: [u16; 2],
}

// SAFETY: it owns its closure, which is both.
unsafe impl Send for Op {}
// SAFETY: likewise.
unsafe impl Sync for Op {}

/// Which operation comes next. A target that has not been [aimed](Ops::aim) is the following one.
#[derive(Clone, Copy)]
pub enum Next {
    Following,
    First,
    Second,
}

impl Op {
    /// The closure must be `#[inline(always)]` to be compiled for the processor's widest vectors.
    pub fn new(op: impl Fn(&mut Machine<'_>) -> Step + Send + Sync + 'static) -> Self {
        Self::compile(
            #[inline(always)]
            move |machine| op(machine).map(|()| Next::Following),
        )
    }

    /// The same for one that chooses what comes next.
    pub fn fork(choose: impl Fn(&mut Machine<'_>) -> Next + Send + Sync + 'static) -> Self {
        Self::compile(
            #[inline(always)]
            move |machine| Ok(choose(machine)),
        )
    }

    fn compile<F: Fn(&mut Machine<'_>) -> Step<Next> + Send + Sync + 'static>(op: F) -> Self {
        /// The closure is a parameter so that the compiler knows that no store changes it.
        ///
        /// # Safety
        /// The operation is in a list that has an end.
        #[inline(always)]
        unsafe fn run<F: Fn(&mut Machine<'_>) -> Step<Next>>(
            closure: &F,
            op: *const Op,
            machine: &mut Machine<'_>,
        ) -> (*const Op, Step) {
            // SAFETY: the list has what follows any operation but its end, and each target.
            unsafe {
                match closure(machine) {
                    Ok(Next::Following) => Op::enter(op.add(1), machine),
                    Ok(Next::First) => Op::enter(op.add((*op).targets[0].into()), machine),
                    Ok(Next::Second) => Op::enter(op.add((*op).targets[1].into()), machine),
                    Err(stop) => (op, Err(stop)),
                }
            }
        }

        /// # Safety
        /// As for `run`, and the processor has these features.
        #[target_feature(enable = "avx2,fma,bmi1,bmi2,lzcnt,popcnt")]
        unsafe fn run_with_avx2<F: Fn(&mut Machine<'_>) -> Step<Next>>(
            closure: &F,
            op: *const Op,
            machine: &mut Machine<'_>,
        ) -> (*const Op, Step) {
            // SAFETY: the caller vouches for it.
            unsafe { run(closure, op, machine) }
        }

        /// # Safety
        /// The closure is of this type, and is not used again.
        unsafe fn free<F>(closure: NonNull<()>) {
            // SAFETY: it comes from a box.
            drop(unsafe { Box::from_raw(closure.cast::<F>().as_ptr()) });
        }

        let run: Run<&F> = if processor::has_avx2() { run_with_avx2 } else { run };
        // SAFETY: a reference is passed as a pointer is, and this one is to the closure below.
        let run = unsafe { transmute::<Run<&F>, Run<NonNull<()>>>(run) };
        let closure = NonNull::from(Box::leak(Box::new(op))).cast();
        Self { run, closure, free: free::<F>, number: 0, targets: [1; 2] }
    }

    /// Ends a chain.
    fn end(number: u32) -> Self {
        let (closure, targets) = (NonNull::dangling(), [1; 2]);
        Self { run: |_, op, _| (op, Ok(())), closure, free: drop, number, targets }
    }

    /// # Safety
    /// It is in a list that has an end.
    #[inline(always)]
    unsafe fn enter(op: *const Self, machine: &mut Machine<'_>) -> (*const Self, Step) {
        // SAFETY: the function was chosen for this closure.
        unsafe { ((*op).run)((*op).closure, op, machine) }
    }
}

impl Drop for Op {
    fn drop(&mut self) {
        // SAFETY: the function was chosen for this closure.
        unsafe { (self.free)(self.closure) };
    }
}

/// An operation at which a list has stopped.
pub struct Stopped {
    pub stop: Stop,
    pub position: usize,
    pub line: u32,
}

/// Operations in order. The last is always an end.
pub struct Ops {
    ops: Vec<Op>,
    /// Where each chain starts.
    chains: Vec<usize>,
}

impl Default for Ops {
    fn default() -> Self {
        Self { ops: vec![Op::end(0)], chains: vec![0] }
    }
}

impl Ops {
    /// The mark of an end that only parts two chains.
    const LINK: u32 = u32::MAX;

    /// The position of what is added next.
    pub fn position(&self) -> usize {
        self.ops.len() - 1
    }

    /// Adds an operation from a line of PTX, and returns its position.
    pub fn push(&mut self, mut op: Op, line: u32) -> usize {
        let position = self.position();
        op.number = line;
        self.ops.insert(position, op);
        position
    }

    /// Adds a place at which [`run`](Self::run) returns a mark.
    pub fn end(&mut self, mark: u32) {
        self.push(Op::end(mark), mark);
    }

    /// Starts another chain if this one is long.
    pub fn allow_break(&mut self) {
        if self.chains.last().is_some_and(|start| self.position() - start >= CHAIN) {
            self.end(Self::LINK);
            self.chains.push(self.position());
        }
    }

    /// Gives a fork a target, unless that is not further on in its chain.
    pub fn aim(&mut self, fork: usize, next: Next, target: usize) {
        let chain = |position: usize| self.chains.partition_point(|&start| start <= position);
        if (fork + 1..self.ops.len()).contains(&target)
            && chain(fork) == chain(target)
            && let Ok(places) = u16::try_from(target - fork)
        {
            match next {
                Next::Following => {}
                Next::First => self.ops[fork].targets[0] = places,
                Next::Second => self.ops[fork].targets[1] = places,
            }
        }
    }

    /// Runs them from a position on, and returns the mark of the end that they come to.
    #[inline(always)]
    pub fn run(&self, position: usize, machine: &mut Machine<'_>) -> Result<u32, Stopped> {
        assert!(position < self.ops.len());
        let mut next = self.ops.as_ptr().wrapping_add(position);
        // SAFETY: each operation that is come to is in the list, whose last is no link.
        unsafe {
            loop {
                match Op::enter(next, machine) {
                    (end, Ok(())) if (*end).number != Self::LINK => return Ok((*end).number),
                    (link, Ok(())) => next = link.add(1),
                    (op, Err(stop)) => return Err(self.stopped(op, stop)),
                }
            }
        }
    }

    #[cold]
    fn stopped(&self, op: *const Op, stop: Stop) -> Stopped {
        let position = (op.addr() - self.ops.as_ptr().addr()) / size_of::<Op>();
        Stopped { stop, position, line: self.ops[position].number }
    }
}
