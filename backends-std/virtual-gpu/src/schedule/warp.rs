//! The lanes of a warp. Those at one place in one frame form a group, and run together.
//!
//! The group in the newest frame with the lowest label runs first. So it catches up with those
//! ahead of it, and joins them. A group that has looped for long ends the warp's turn. It lets the
//! others go ahead only if it seems to wait for one of them, as for a lock.

use std::mem::take;

use lighter_device_api::accesses::KernelThread;

use super::barriers::{Arrival, BARRIERS, Barriers};
use crate::code::{Barrier, BasicBlock, Call, Code, Exit, Label};
use crate::fault::Cause;
use crate::machine::{Machine, Scalar, Source, Step, Stop, Votes, function_at, lanes_in, mask_of};
use crate::ops::Stopped;

/// How many times a group may go round loops in a turn, and how often it may poll in them.
const ITERATIONS: u32 = 4096;
const POLLS: u32 = 16;
/// A loop of plain loads waits only by a data race. It holds up other lanes for so many turns.
const PATIENCE: u32 = 1024;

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
    /// The lanes that have not run since a loop ended a turn, and how many turns in a row have
    /// ended with such lanes ready.
    held_up: u32,
    turns_held_up: u32,
    /// Their labels are those of the basic blocks at whose exits they wait. Each has what it
    /// brings to the barrier, or the members that it waits for.
    at_barrier: Vec<(Group, Arrival)>,
    at_collective: Vec<(Group, u32)>,
    /// The same for the whole warp at [`Exit::Synchronise`], with the label at which it goes on.
    synchronising: Option<(Group, Label)>,
    iterations: u32,
    pause: Pause,
    /// The group that a turn was interrupted in, and the operation at which it goes on.
    interrupted: Option<(Group, usize)>,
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
        (self.held_up, self.turns_held_up) = (0, 0);
        self.at_barrier.clear();
        self.at_collective.clear();
        self.synchronising = None;
        (self.iterations, self.pause, self.interrupted, self.line) = (0, Pause::Blocked, None, 0);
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

    /// Defers the ready groups along with lanes whose loop ends the turn, so that the warp converges
    /// after the loop as on a GPU. LLVM's RPC client relies on that: each lane measures its string and
    /// fills its slot, and the port is handed over with no barrier.
    ///
    /// Groups that have been held up for a whole turn stay ready if the loop may wait for them.
    fn hold_up_others(&mut self, looping: u32, may_wait: bool) {
        let ready = self.ready.iter().fold(0, |all, group| all | group.lanes);
        let overdue = ready & self.held_up;
        self.turns_held_up = if overdue == 0 { 0 } else { self.turns_held_up.saturating_add(1) };
        let released = if may_wait || self.turns_held_up >= PATIENCE { overdue } else { 0 };
        self.deferred.extend(self.ready.extract_if(.., |group| group.lanes & released == 0));
        self.held_up |= ready | looping;
    }

    fn add_behind(&mut self, group: Group) {
        match self.ready.binary_search_by(|other| group.place.cmp(&other.place)) {
            Ok(same) => self.ready[same].lanes |= group.lanes,
            Err(at) => self.ready.insert(at, group),
        }
    }

    /// The least label of a frame at which a group would no longer be the first to run.
    #[inline(always)]
    fn horizon(&self, frame: u32) -> Label {
        match self.ready.last() {
            Some(other) if other.frame() == frame => other.label(),
            Some(other) if other.frame() > frame => 0,
            _ => Label::MAX,
        }
    }
}

impl<'a> Turn<'_, 'a> {
    /// Runs until no group is ready. A warp that has yet to start is given its lanes.
    #[inline(always)]
    pub fn run(&mut self, new_lanes: Option<u32>) -> Step<Pause> {
        let mut next = if let Some(lanes) = new_lanes {
            self.lanes.reset();
            self.machine.active = lanes;
            self.machine.start()?;
            Some(Group::new(0, 0, lanes))
        } else if let Some((group, next)) = self.lanes.synchronising
            && self.barriers.leave(self.machine.warp.index)
        {
            self.lanes.synchronising = None;
            self.jump(group, next, group.lanes)
        } else {
            self.wake()?
        };
        while let Some(group) = next {
            if let Some(rest) = self.run_group(group, None)? {
                self.lanes.add(rest);
            }
            next = self.lanes.ready.pop();
        }
        Ok(take(&mut self.lanes.pause))
    }

    /// Goes on where the last turn was interrupted, or else with the groups that can. Returns the
    /// group that runs next.
    #[inline(never)]
    fn wake(&mut self) -> Step<Option<Group>> {
        if let Some((group, position)) = self.lanes.interrupted.take() {
            self.run_group(group, Some(position))?.into_iter().for_each(|it| self.lanes.add(it));
        } else {
            while let Some(group) = self.lanes.deferred.pop() {
                self.lanes.add(group);
            }
            self.leave_barrier();
        }
        Ok(self.lanes.ready.pop())
    }

    #[inline(always)]
    fn enter(&mut self, group: Group) -> &'a Code {
        self.machine.active = group.lanes;
        self.machine.enter(group.frame())
    }

    /// Runs a group, from its label or else from an operation, for as long as it stays together
    /// and is the first to run. Returns lanes that go on.
    #[inline(always)]
    fn run_group(&mut self, mut group: Group, resume: Option<usize>) -> Step<Option<Group>> {
        let code = self.enter(group);
        self.machine.horizon = self.lanes.horizon(group.frame());
        self.lanes.held_up &= !group.lanes;
        if resume.is_some() {
            self.machine.active &= !self.machine.warp.sidelined;
        }
        let mut position = resume.unwrap_or_else(|| code.blocks[group.label() as usize].start);
        loop {
            let reached = code.ops.run(position, &mut self.machine);
            let label = reached.map_err(|stopped| self.interrupt(group, stopped))?;
            group = group.at(label, group.lanes);
            let block = &code.blocks[group.label() as usize];
            match self.exit(group, block).inspect_err(|_| self.lanes.line = block.line)? {
                Some(next) if next.lanes == group.lanes && next.label() < self.machine.horizon => {
                    position = code.blocks[next.label() as usize].start;
                }
                next => return Ok(next),
            }
        }
    }

    #[cold]
    #[inline(never)]
    fn interrupt(&mut self, group: Group, Stopped { stop, position, line }: Stopped) -> Stop {
        (self.lanes.interrupted, self.lanes.line) = (Some((group, position)), line);
        stop
    }

    /// Takes a group through the end of its basic block. Returns lanes that go on in this frame.
    #[inline(always)]
    fn exit(&mut self, group: Group, block: &'a BasicBlock) -> Step<Option<Group>> {
        match block.exit {
            Exit::Synchronise if group.lanes == self.machine.warp.living => {
                Ok(self.synchronise(group, block.next))
            }
            Exit::Branch(flag, label) => {
                Ok(self.branch(group, self.machine.flag(flag), label, block.next))
            }
            Exit::Jump => Ok(self.jump(group, block.next, group.lanes)),
            _ => self.leave(group, block).map(|()| None),
        }
    }

    /// The same for an exit after which the next group is looked for.
    #[inline(never)]
    fn leave(&mut self, group: Group, block: &'a BasicBlock) -> Step {
        match &block.exit {
            Exit::Jump | Exit::Branch(..) => unreachable!("`exit` has them"),
            Exit::Collective(members) => self.gather(group, *members)?,
            Exit::Synchronise => self.arrive(group, Arrival::PLAIN),
            Exit::Barrier(barrier) => {
                self.arrival(barrier).map(|arrival| self.arrive(group, arrival))?
            }
            Exit::Switch(index, labels) => self.switch(group, *index, labels)?,
            Exit::Call(call) => self.call(group, call)?,
            Exit::Return => match self.machine.pop() {
                Some((frame, label)) => self.lanes.add(Group::new(frame, label, group.lanes)),
                None => self.end(group)?,
            },
            Exit::End => self.end(group)?,
            Exit::Yield => self.defer(group.at(block.next, group.lanes), Pause::Busy),
        }
        Ok(())
    }

    /// Sends lanes of a group to a label, unless they have gone round loops for too long.
    #[inline(always)]
    fn jump(&mut self, from: Group, label: Label, lanes: u32) -> Option<Group> {
        if label <= from.label() {
            self.lanes.iterations += 1;
            if self.machine.warp.polls >= POLLS || self.lanes.iterations >= ITERATIONS {
                self.end_turn_in_loop(from.at(label, lanes));
                return None;
            }
        }
        Some(from.at(label, lanes))
    }

    #[cold]
    fn end_turn_in_loop(&mut self, group: Group) {
        let polls = take(&mut self.machine.warp.polls);
        let may_wait = take(&mut self.machine.warp.has_synchronised) || polls > 0;
        self.lanes.iterations = 0;
        self.lanes.hold_up_others(group.lanes, may_wait);
        self.defer(group, if polls >= POLLS { Pause::Polling } else { Pause::Busy });
    }

    /// Like [`jump`](Self::jump), for lanes that do not run at once.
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

    /// The whole warp arrives at `bar.sync 0`. It goes on at once if it is the last.
    #[inline(always)]
    fn synchronise(&mut self, group: Group, next: Label) -> Option<Group> {
        let warp = self.machine.warp.index;
        self.barriers.arrive(warp, Arrival::PLAIN);
        if self.barriers.leave(warp) {
            return self.jump(group, next, group.lanes);
        }
        self.lanes.synchronising = Some((group, next));
        None
    }

    /// What the active lanes bring to a barrier.
    fn arrival(&mut self, barrier: &Barrier) -> Step<Arrival> {
        let (machine, lane) = (&self.machine, self.machine.first_lane());
        let number = machine.get(barrier.number, lane) as usize;
        let threads = barrier.threads.map(|threads| machine.get(threads, lane));
        let count = |flag| Votes::new(machine.flag(flag), machine.active);
        let votes = barrier.vote.map(count).unwrap_or_default();
        if number >= BARRIERS {
            return self.fault(Cause::BadBarrier(number as u32));
        }
        Ok(Arrival { number, threads, votes, waits: barrier.waits })
    }

    fn arrive(&mut self, group: Group, arrival: Arrival) {
        self.lanes.at_barrier.push((group, arrival));
        self.arrive_if_whole();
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

    fn leave_barrier(&mut self) {
        let warp = self.machine.warp.index;
        if self.barriers.leave(warp) {
            self.machine.warp.votes = self.barriers.votes(warp);
            while let Some((group, _)) = self.lanes.at_barrier.pop() {
                let next = self.enter(group).blocks[group.label() as usize].next;
                self.send(group, next, group.lanes);
            }
        }
    }

    fn gather(&mut self, group: Group, members: Source<u32>) -> Step {
        let awaited =
            lanes_in(group.lanes).fold(0, |all, lane| all | self.machine.get(members, lane));
        if awaited & self.machine.warp.living & !group.lanes == 0 {
            return self.collect(group);
        }
        self.await_members(group, members)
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

    /// Takes a group through the basic block that follows its collective, which is complete.
    fn collect(&mut self, group: Group) -> Step {
        let code = self.enter(group);
        let label = code.blocks[group.label() as usize].next;
        let block = &code.blocks[label as usize];
        self.machine.horizon = 0;
        code.ops.run(block.start, &mut self.machine).map_err(|stopped| stopped.stop)?;
        self.send(group.at(label, group.lanes), block.next, group.lanes);
        Ok(())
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
                self.collect(group)?;
            }
        }
        Ok(())
    }

    /// For each group that waits: its first thread, how many it has, and what they wait at.
    pub fn waiting(&mut self) -> Vec<(KernelThread, u32, String)> {
        let whole = self.lanes.synchronising.map(|(group, _)| (group, Arrival::PLAIN));
        let at_barrier = self.lanes.at_barrier.iter().chain(&whole);
        let at_barrier = at_barrier.map(|(group, at)| (*group, format!("barrier {}", at.number)));
        let at_collective = self.lanes.at_collective.iter().map(|(group, members)| {
            (*group, format!("a warp's barrier for lanes {members:#010x}"))
        });
        let waiting: Vec<_> = at_barrier.chain(at_collective).collect();
        let describe = |(group, what): (Group, String)| {
            let line = self.enter(group).blocks[group.label() as usize].line;
            (self.machine.thread(self.machine.first_lane(), line), group.lanes.count_ones(), what)
        };
        waiting.into_iter().map(describe).collect()
    }
}
