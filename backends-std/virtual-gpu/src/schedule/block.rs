//! A block. Its warps take turns on one core, in rounds.

use std::hash::Hasher;

use rustc_hash::FxHasher;

use super::Launch;
use super::barriers::Barriers;
use super::spin::SpinDetector;
use super::warp::{Lanes, Pause, Turn};
use crate::fault::{Cause, Fault};
use crate::machine::{BlockState, LANES, Machine, Regions, Stop, WarpState, lanes_in};

/// How far a block has come.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Progress {
    #[default]
    Busy,
    /// It loops until another block does something.
    Spinning,
    /// It cannot go on before all earlier blocks have ended.
    AwaitsTurn,
    Ended,
}

/// It is used for block after block, so that starting one allocates nothing.
#[derive(Default)]
pub struct Block {
    pub state: BlockState,
    warps: Vec<(WarpState, Lanes)>,
    barriers: Barriers,
    /// A bit for each warp that has not run yet, for each that has more to do, and for each whose
    /// turn is yet to come in this round.
    unstarted: u32,
    unfinished: u32,
    due: u32,
    /// Why the turns of this round have ended.
    round: Pause,
    pub progress: Progress,
    spin: SpinDetector,
    /// It is reported in the block's turn, so that each run reports the same one.
    pub fault: Option<Box<Fault>>,
}

impl Block {
    pub fn begin_launch(&mut self, launch: &Launch<'_>) {
        self.state.shared.begin_launch();
        self.warps.resize_with(self.warps.len().max(launch.threads.len()), Default::default);
        self.warps.iter_mut().for_each(|(warp, _)| warp.is_prepared = false);
    }

    pub fn begin(&mut self, launch: &Launch<'_>, index: u64) {
        let (width, height) = (u64::from(launch.grid.blocks[0]), u64::from(launch.grid.blocks[1]));
        let (row, state) = (index / width, &mut self.state);
        state.coordinates = [(index % width) as u32, (row % height) as u32, (row / height) as u32];
        (state.index, state.has_turn, state.has_progressed, state.clock) = (index, false, false, 0);
        state.shared.begin_block();
        let all = u32::MAX >> (LANES - launch.threads.len());
        self.barriers.reset(all);
        (self.unstarted, self.unfinished, self.due, self.round) = (all, 0, all, Pause::Blocked);
        (self.progress, self.fault) = (Progress::Busy, None);
        self.spin.reset();
    }

    /// Gives back what its threads have freed.
    pub fn end(&mut self) {
        while let Some(freed) = self.state.freed.pop_front() {
            freed.unlist();
        }
    }

    /// Runs until it ends or has to wait, or for about one turn of each warp.
    pub fn run(&mut self, launch: &Launch<'_>, regions: &mut Regions) -> Progress {
        self.progress = self.run_rounds(launch, regions).unwrap_or(Progress::AwaitsTurn);
        self.progress
    }

    #[inline(never)]
    fn run_rounds(&mut self, launch: &Launch<'_>, regions: &mut Regions) -> Result<Progress, Stop> {
        loop {
            while let Some(warp) = lanes_in(self.due).next() {
                let pause = self.run_warp(launch, regions, warp)?;
                self.unfinished |= u32::from(pause != Pause::Blocked) << warp;
                // Later warps that it has released from a barrier run before it does again.
                self.due = (self.due | self.barriers.released) & (!1 << warp);
                self.round = self.round.max(pause);
            }
            self.due = std::mem::take(&mut self.unfinished) | self.barriers.released;
            match std::mem::take(&mut self.round) {
                Pause::Blocked if self.barriers.living == 0 => return Ok(Progress::Ended),
                Pause::Blocked if self.due == 0 => return Err(self.deadlock(launch, regions)),
                Pause::Blocked => {}
                pause => return Ok(self.pause(launch, pause == Pause::Polling)),
            }
        }
    }

    #[cold]
    fn pause(&mut self, launch: &Launch<'_>, has_polled: bool) -> Progress {
        if std::mem::take(&mut self.state.has_progressed) {
            self.spin.note_progress();
        }
        let has_turn = launch.order.has_turn(self.state.index);
        let hash_state = || {
            let mut hasher = FxHasher::default();
            self.state.shared.hash_contents(&mut hasher);
            lanes_in(self.barriers.living).for_each(|at| self.warps[at].0.hash_frames(&mut hasher));
            hasher.finish()
        };
        self.spin.note_round(has_polled, has_turn, hash_state);
        let is_spinning = self.spin.is_spinning(launch.order.is_waived());
        // If the earliest block waits for a later one, that must not wait for it in turn.
        if is_spinning && self.spin.has_turn() {
            launch.order.waive();
        }
        if is_spinning { Progress::Spinning } else { Progress::Busy }
    }

    #[inline(always)]
    fn turn<'t, 'a>(
        &'t mut self,
        launch: &'a Launch<'a>,
        regions: &'a mut Regions,
        warp: usize,
    ) -> Turn<'t, 'a>
    where
        't: 'a,
    {
        let (state, lanes) = &mut self.warps[warp];
        state.index = warp;
        let machine = Machine::new(launch, &mut self.state, state, regions);
        Turn { machine, lanes, barriers: &mut self.barriers }
    }

    #[inline(always)]
    fn run_warp(
        &mut self,
        launch: &Launch<'_>,
        regions: &mut Regions,
        warp: usize,
    ) -> Result<Pause, Stop> {
        let is_new = self.unstarted >> warp & 1 != 0;
        self.unstarted &= !(1 << warp);
        let mut turn = self.turn(launch, regions, warp);
        let threads = || (launch.threads_per_block() - warp * LANES).min(LANES);
        let outcome = turn.run(is_new.then(|| u32::MAX >> (LANES - threads())));
        if outcome.is_err()
            && let Some((lane, cause)) = turn.machine.block.fault.take()
        {
            let thread = turn.machine.thread(lane, turn.lanes.line);
            self.fault = Some(Box::new(Fault { thread, cause }));
        }
        outcome
    }

    /// Threads that wait at the same thing in the same place are told as one.
    #[cold]
    fn deadlock(&mut self, launch: &Launch<'_>, regions: &mut Regions) -> Stop {
        let mut places = Vec::<(lighter_device_api::accesses::KernelThread, _, _)>::new();
        for warp in lanes_in(self.barriers.living) {
            for (thread, count, what) in self.turn(launch, regions, warp).waiting() {
                match places
                    .iter_mut()
                    .find(|(other, _, at)| other.lines == thread.lines && *at == what)
                {
                    Some((_, total, _)) => *total += count,
                    None => places.push((thread, count, what)),
                }
            }
        }
        let thread = places[0].0.clone();
        self.fault = Some(Box::new(Fault { thread, cause: Cause::Deadlock(places) }));
        Stop::Fault
    }
}
