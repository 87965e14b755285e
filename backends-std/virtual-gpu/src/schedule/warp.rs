//! The lanes of a warp. Those at one place in one frame form a group, and run together.
//!
//! The group in the newest frame with the lowest label runs first. So it catches up with those
//! ahead of it, and joins them. A group that has looped for long ends the warp's turn. If it does so
//! again it lets the others run, since it may be waiting for a lock that one of them holds.

use lighter_host::accesses::KernelThread;

use super::barriers::{Arrival, BARRIERS, Barriers};
use crate::code::{Barrier, BasicBlock, Call, Code, Exit, Label, Op};
use crate::fault::Cause;
use crate::machine::{Machine, Scalar, Source, Step, Stop, Votes, function_at, lanes_in, mask_of};

/// How many times a group may go round loops in a turn, and how often it may poll in them.
const ITERATIONS: u32 = 4096;
const POLLS: u32 = 16;

#[derive(Clone, Copy)]
struct Group {
    /// Its frame, inverted, above its label. The group with the least runs first.
    place: u64,
    lanes: u32,
}

impl Group {
    fn new(frame: u32, label: Label, lanes: u32) -> Self {
        Self { place: u64::from(!frame) << 32 | u64::from(label), lanes }
    }

    fn frame(self) -> u32 {
        !(self.place >> 32) as u32
    }

    fn label(self) -> Label {
        self.place as Label
    }

    /// Some of its lanes, at another label in its frame.
    fn at(self, label: Label, lanes: u32) -> Self {
        Self::new(self.frame(), label, lanes)
    }
}

/// Why a warp's turn has ended. Of several reasons, the last here counts.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Pause {
    /// All of its lanes wait or have ended.
    #[default]
    Blocked,
    /// Some have more to do.
    Busy,
    /// Some keep reading what another thread could change.
    Polling,
}

#[derive(Default)]
pub struct Lanes {
    /// The next to run is the last.
    ready: Vec<Group>,
    /// They run again in the next turn.
    deferred: Vec<Group>,
    /// The lanes that were ready when a loop ended a turn, and have gone round none since.
    held_up: u32,
    /// Their labels are those of the basic blocks at whose exits they wait. Each has what it
    /// brings to the barrier, or the members that it waits for.
    at_barrier: Vec<(Group, Arrival)>,
    at_collective: Vec<(Group, u32)>,
    iterations: u32,
    pause: Pause,
    /// The operation at which the next group goes on, if a turn was interrupted.
    resume: Option<usize>,
    /// The line of PTX at which it was.
    pub line: u32,
}

/// One turn of a warp.
pub struct Turn<'t, 'a> {
    pub machine: Machine<'a>,
    pub lanes: &'t mut Lanes,
    pub barriers: &'t mut Barriers,
}

impl Lanes {
    fn reset(&mut self) {
        self.ready.clear();
        self.deferred.clear();
        self.held_up = 0;
        self.at_barrier.clear();
        self.at_collective.clear();
        (self.iterations, self.pause, self.resume, self.line) = (0, Pause::Blocked, None, 0);
    }

    /// Makes a group ready, or joins it to the one that is at its place.
    #[inline(always)]
    fn add(&mut self, group: Group) {
        match self.ready.last_mut() {
            Some(next) if next.place == group.place => next.lanes |= group.lanes,
            Some(next) if next.place < group.place => self.add_behind(group),
            _ => self.ready.push(group),
        }
    }

    /// Defers the ready groups along with one that loops, unless it has held them up before. So a
    /// short loop at which a turn happens to end does not split the warp. It would not on a GPU,
    /// and LLVM's RPC client relies on that between filling a port and handing it over.
    #[cold]
    fn hold_up_others(&mut self) {
        let before = self.held_up;
        for group in self.ready.extract_if(.., |group| group.lanes & before == 0) {
            self.held_up |= group.lanes;
            self.deferred.push(group);
        }
    }

    fn add_behind(&mut self, group: Group) {
        match self.ready.binary_search_by(|other| group.place.cmp(&other.place)) {
            Ok(same) => self.ready[same].lanes |= group.lanes,
            Err(at) => self.ready.insert(at, group),
        }
    }
}

impl<'a> Turn<'_, 'a> {
    /// Puts the lanes at the start of the kernel.
    #[inline(always)]
    pub fn start(&mut self, lanes: u32) -> Step {
        self.lanes.reset();
        self.machine.active = lanes;
        self.machine.start().map(|()| self.lanes.ready.push(Group::new(0, 0, lanes)))
    }

    /// Runs until no group is ready.
    #[inline(never)]
    pub fn run(&mut self) -> Step<Pause> {
        if self.lanes.resume.is_none() {
            while let Some(group) = self.lanes.deferred.pop() {
                self.lanes.add(group);
            }
            self.leave_barrier();
        }
        while let Some(group) = self.lanes.ready.pop() {
            self.run_frame(group)?;
        }
        Ok(std::mem::take(&mut self.lanes.pause))
    }

    #[inline(always)]
    fn enter(&mut self, group: Group) -> &'a Code {
        self.machine.active = group.lanes;
        self.machine.enter(group.frame())
    }

    /// Runs a group, and then those that are next for as long as they are in its frame.
    #[inline(always)]
    fn run_frame(&mut self, mut group: Group) -> Step {
        let blocks = &self.enter(group).blocks[..];
        let mut block = &blocks[group.label() as usize];
        let mut ops = &block.ops[self.lanes.resume.take().unwrap_or(0)..];
        loop {
            for op in ops {
                if let Err(stop) = (**op)(&mut self.machine) {
                    return Err(self.interrupt(group, block, Some(op), stop));
                }
            }
            let next =
                self.exit(group, block).map_err(|stop| self.interrupt(group, block, None, stop))?;
            let Some(next) = next else { return Ok(()) };
            group = match self.lanes.ready.last() {
                Some(other) if other.place <= next.place => {
                    self.lanes.add(next);
                    let Some(other) = self.lanes.ready.pop_if(|it| it.frame() == group.frame())
                    else {
                        return Ok(());
                    };
                    other
                }
                _ => next,
            };
            (self.machine.active, block) = (group.lanes, &blocks[group.label() as usize]);
            ops = &block.ops;
        }
    }

    /// Notes where a group has stopped: at an operation, or else at its block's exit.
    #[cold]
    #[inline(never)]
    fn interrupt(&mut self, group: Group, block: &BasicBlock, op: Option<&Op>, stop: Stop) -> Stop {
        let index = op.and_then(|op| block.ops.element_offset(op)).unwrap_or(block.ops.len());
        self.lanes.ready.push(group);
        (self.lanes.resume, self.lanes.line) = (Some(index), block.lines[index]);
        stop
    }

    /// Takes a group through the end of its basic block. Returns lanes that go on in this frame.
    #[inline(always)]
    fn exit(&mut self, group: Group, block: &'a BasicBlock) -> Step<Option<Group>> {
        match &block.exit {
            Exit::Jump => return Ok(self.jump(group, block.next, group.lanes)),
            Exit::Branch(flag, label) => {
                return Ok(self.branch(group, self.machine.flag(*flag), *label, block.next));
            }
            Exit::Barrier(barrier) => return self.arrive(group, barrier, block.next),
            Exit::Collective(members, _) => return self.gather(group, *members, block),
            Exit::Switch(index, labels) => self.switch(group, *index, labels)?,
            Exit::Call(call) => self.call(group, call)?,
            Exit::Return => match self.machine.pop() {
                Some((frame, label)) => self.lanes.add(Group::new(frame, label, group.lanes)),
                None => self.end(group)?,
            },
            Exit::End => self.end(group)?,
            Exit::Yield => self.defer(group.at(block.next, group.lanes), Pause::Busy),
        }
        Ok(None)
    }

    /// Sends lanes of a group to a label, unless they have gone round loops for too long.
    #[inline(always)]
    fn jump(&mut self, from: Group, label: Label, lanes: u32) -> Option<Group> {
        if label <= from.label() {
            self.lanes.iterations += 1;
            self.lanes.held_up &= !lanes;
            let is_polling = self.machine.warp.polls >= POLLS;
            if is_polling || self.lanes.iterations >= ITERATIONS {
                (self.lanes.iterations, self.machine.warp.polls) = (0, 0);
                self.lanes.hold_up_others();
                self.defer(
                    from.at(label, lanes),
                    if is_polling { Pause::Polling } else { Pause::Busy },
                );
                return None;
            }
        }
        Some(from.at(label, lanes))
    }

    /// The same for lanes that do not run at once.
    #[inline(always)]
    fn send(&mut self, from: Group, label: Label, lanes: u32) {
        if let Some(group) = self.jump(from, label, lanes) {
            self.lanes.add(group);
        }
    }

    #[cold]
    fn defer(&mut self, group: Group, pause: Pause) {
        self.lanes.deferred.push(group);
        self.lanes.pause = self.lanes.pause.max(pause);
    }

    #[inline(always)]
    fn branch(&mut self, group: Group, taken: u32, label: Label, next: Label) -> Option<Group> {
        if taken == 0 || taken == group.lanes {
            return self.jump(group, if taken == 0 { next } else { label }, group.lanes);
        }
        let ahead = if label > next { taken } else { group.lanes & !taken };
        self.send(group, label.max(next), ahead);
        self.jump(group, label.min(next), group.lanes & !ahead)
    }

    /// Has `visit` see each value in a row, with the lanes of the group that have it as the active ones.
    fn for_each_value<T: Scalar + Eq>(
        &mut self,
        group: Group,
        values: Source<T>,
        mut visit: impl FnMut(&mut Self, T) -> Step,
    ) -> Step {
        let mut rest = group.lanes;
        while let Some(lane) = lanes_in(rest).next() {
            let value = self.machine.get(values, lane);
            self.machine.active = mask_of(|lane| self.machine.get(values, lane) == value) & rest;
            rest &= !self.machine.active;
            visit(self, value)?;
        }
        Ok(())
    }

    fn fault<T>(&mut self, cause: Cause) -> Step<T> {
        Err(self.machine.fault(self.machine.first_lane(), cause))
    }

    #[inline(never)]
    fn switch(&mut self, group: Group, index: Source<u32>, labels: &[Label]) -> Step {
        self.for_each_value(group, index, |turn, index| {
            let Some(&label) = labels.get(index as usize) else {
                return turn.fault(Cause::BadBranch(index));
            };
            turn.send(group, label, turn.machine.active);
            Ok(())
        })
    }

    #[inline(never)]
    fn call(&mut self, group: Group, call: &Call) -> Step {
        let functions = &self.machine.launch.module.functions;
        let is_callable =
            |&index: &u32| functions.get(index as usize).is_some_and(|it| it.kernel.is_none());
        self.for_each_value(group, call.callee, |turn, address| {
            let Some(function) = function_at(address).filter(is_callable) else {
                return turn.fault(Cause::BadCall(address));
            };
            let frame = turn.machine.push(function, group.label(), call)?;
            turn.lanes.add(Group::new(frame, 0, turn.machine.active));
            Ok(())
        })
    }

    /// Nobody waits for lanes that have ended.
    #[inline(always)]
    fn end(&mut self, group: Group) -> Step {
        self.machine.warp.living &= !group.lanes;
        if self.machine.warp.living == 0 {
            self.barriers.end(self.machine.warp.index);
            return Ok(());
        }
        self.arrive_if_whole();
        self.complete_collectives()
    }

    #[inline(always)]
    fn arrive(&mut self, group: Group, barrier: &Barrier, next: Label) -> Step<Option<Group>> {
        let (machine, lane) = (&self.machine, self.machine.first_lane());
        let number = machine.get(barrier.number, lane) as usize;
        let threads = barrier.threads.map(|threads| machine.get(threads, lane));
        let count = |flag| Votes::new(machine.flag(flag), machine.active);
        let arrival = Arrival {
            number,
            threads,
            votes: barrier.vote.map(count).unwrap_or_default(),
            waits: barrier.waits,
        };
        if number >= BARRIERS {
            return self.fault(Cause::BadBarrier(number as u32));
        }
        if group.lanes != self.machine.warp.living {
            self.lanes.at_barrier.push((group, arrival));
            self.arrive_if_whole();
            return Ok(None);
        }
        self.barriers.arrive(self.machine.warp.index, arrival);
        if self.may_leave_barrier() {
            return Ok(self.jump(group, next, group.lanes));
        }
        self.lanes.at_barrier.push((group, arrival));
        Ok(None)
    }

    /// A warp arrives at a barrier when all of its lanes have.
    #[inline(never)]
    fn arrive_if_whole(&mut self) {
        let Some(&(_, mut whole)) = self.lanes.at_barrier.first() else { return };
        let (mut lanes, number) = (0, whole.number);
        whole.votes = Votes::default();
        for (group, arrival) in self.lanes.at_barrier.iter().filter(|(_, at)| at.number == number) {
            lanes |= group.lanes;
            whole.votes += arrival.votes;
        }
        if lanes == self.machine.warp.living {
            self.barriers.arrive(self.machine.warp.index, whole);
            self.leave_barrier();
        }
    }

    #[inline(always)]
    fn may_leave_barrier(&mut self) -> bool {
        let votes = self.barriers.leave(self.machine.warp.index);
        votes.map(|votes| self.machine.warp.votes = votes).is_some()
    }

    #[inline(always)]
    fn leave_barrier(&mut self) {
        if self.may_leave_barrier() {
            while let Some((group, _)) = self.lanes.at_barrier.pop() {
                let next = self.enter(group).blocks[group.label() as usize].next;
                self.send(group, next, group.lanes);
            }
        }
    }

    #[inline(always)]
    fn gather(
        &mut self,
        group: Group,
        members: Source<u32>,
        block: &BasicBlock,
    ) -> Step<Option<Group>> {
        let awaited = match group.lanes == self.machine.warp.living {
            true => group.lanes,
            false => {
                lanes_in(group.lanes).fold(0, |all, lane| all | self.machine.get(members, lane))
            }
        };
        if awaited & self.machine.warp.living & !group.lanes == 0 {
            return self.collect(group, block);
        }
        self.await_members(group, members).map(|()| None)
    }

    /// Lanes with different masks take part in different collectives, even at one instruction.
    #[inline(never)]
    fn await_members(&mut self, group: Group, members: Source<u32>) -> Step {
        self.for_each_value(group, members, |turn, mask| {
            turn.lanes.at_collective.push((group.at(group.label(), turn.machine.active), mask));
            Ok(())
        })?;
        self.complete_collectives()
    }

    /// Does the operation of a collective whose members have all arrived.
    #[inline(always)]
    fn collect(&mut self, group: Group, block: &BasicBlock) -> Step<Option<Group>> {
        if let Exit::Collective(_, Some(op)) = &block.exit {
            (**op)(&mut self.machine)?;
        }
        Ok(self.jump(group, block.next, group.lanes))
    }

    /// A mask whose living members all wait with that very mask.
    fn complete_mask(&self) -> Option<u32> {
        let waiting = &self.lanes.at_collective;
        waiting.iter().map(|&(_, mask)| mask).find(|&mask| {
            let alike = waiting.iter().filter(|(_, other)| *other == mask);
            alike.fold(mask & self.machine.warp.living, |rest, (group, _)| rest & !group.lanes) == 0
        })
    }

    #[inline(never)]
    fn complete_collectives(&mut self) -> Step {
        while let Some(mask) = self.complete_mask() {
            while let Some(at) = self.lanes.at_collective.iter().position(|(_, it)| *it == mask) {
                let (group, _) = self.lanes.at_collective.swap_remove(at);
                let block = &self.enter(group).blocks[group.label() as usize];
                self.collect(group, block)?.into_iter().for_each(|next| self.lanes.add(next));
            }
        }
        Ok(())
    }

    /// For each group that waits: its first thread, how many it has, and what they wait at.
    pub fn waiting(&mut self) -> Vec<(KernelThread, u32, String)> {
        let at_barrier = self
            .lanes
            .at_barrier
            .iter()
            .map(|(group, at)| (*group, format!("barrier {}", at.number)));
        let at_collective = self.lanes.at_collective.iter().map(|(group, members)| {
            (*group, format!("a warp's barrier for lanes {members:#010x}"))
        });
        let waiting: Vec<_> = at_barrier.chain(at_collective).collect();
        let describe = |(group, what): (Group, String)| {
            let line = self.enter(group).blocks[group.label() as usize].exit_line();
            (self.machine.thread(self.machine.first_lane(), line), group.lanes.count_ones(), what)
        };
        waiting.into_iter().map(describe).collect()
    }
}
