//! One core's part of a launch. It runs one block at a time, and starts another only while those
//! that it has cannot go on. So memory does not grow with the grid.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use super::block::{Block, Progress};
use super::order::{CHUNK, Earliest};
use super::{Launch, helpers};
use crate::device::MULTIPROCESSORS;
use crate::machine::Regions;
use crate::processor::DefaultFloatModes;

/// The most blocks that a core holds while they wait for their turn.
const WAITING: usize = 2 * CHUNK as usize;
/// The most that it holds while they wait for each other: as many as a GPU would.
const RESIDENT: usize = 16 * MULTIPROCESSORS as usize;
/// Waking helpers costs more than it gains unless so much work is left.
const WORTH_HELP: Duration = Duration::from_micros(200);
/// How many blocks end between two looks at the clock.
const BLOCKS_PER_LOOK: u64 = 32;
/// A core with nothing to do spins, then yields, and then sleeps unless it has a block to run.
const SPINS: u32 = 200;
const YIELDS: u32 = 2000;
const NAP: Duration = Duration::from_micros(100);

/// What a core keeps from launch to launch.
#[derive(Default)]
struct Equipment {
    regions: Regions,
    #[allow(clippy::vec_box, reason = "they move between lists, and are large")]
    idle: Vec<Box<Block>>,
}

/// It is only ever tried, so the child of a `fork` cannot hang on it.
#[allow(clippy::vec_box, reason = "they move between threads, and are large")]
static SPARE: Mutex<Vec<Box<Equipment>>> = Mutex::new(Vec::new());

struct Worker<'a> {
    launch: &'a Launch<'a>,
    earliest: &'a Earliest,
    equipment: Box<Equipment>,
    /// The blocks that it has started, the earliest first, and those that it has yet to.
    resident: VecDeque<Box<Block>>,
    taken: Range<u64>,
    /// Those of its idle blocks that have not been used in this launch. They come first.
    stale: usize,
    idle_passes: u32,
}

/// Runs a launch on this thread, and on others too once that looks worth while.
pub fn lead(launch: &Launch<'_>) {
    let (start, order) = (Instant::now(), &launch.order);
    let help = |helper| Worker::new(launch, Some(helper)).run(|_| ());
    helpers::scope(&help, |helpers| {
        let mut has_asked = false;
        Worker::new(launch, None).run(|unstarted| {
            let left = order.blocks - order.taken();
            let begun = order.taken() - unstarted;
            if !has_asked && left > 0 && is_worth_help(start.elapsed(), begun, left) {
                has_asked = true;
                let count = helpers::available().min(left as usize);
                order.add_helpers(count);
                helpers.call(count);
            }
        });
    });
}

/// The first blocks are often the only ones with work, so a short start says little of the rest.
fn is_worth_help(so_far: Duration, begun: u64, left: u64) -> bool {
    so_far > WORTH_HELP / 2
        && so_far.as_nanos() * u128::from(left) > WORTH_HELP.as_nanos() * u128::from(begun)
}

impl<'a> Worker<'a> {
    fn new(launch: &'a Launch<'a>, helper: Option<usize>) -> Self {
        let equipment = SPARE.try_lock().ok().and_then(|mut spare| spare.pop()).unwrap_or_default();
        let (earliest, stale) = (launch.order.join(helper), equipment.idle.len());
        Self {
            launch,
            earliest,
            equipment,
            resident: VecDeque::new(),
            taken: 0..0,
            stale,
            idle_passes: 0,
        }
    }

    /// Works until no block is left, or one has a fault. Now and then it tells `look_up` how many
    /// of the blocks that it has taken it has not started.
    fn run(mut self, mut look_up: impl FnMut(u64)) {
        let _modes = DefaultFloatModes::enter();
        while self.launch.fault.get().is_none() && (!self.resident.is_empty() || self.admit()) {
            let index = self.resident[0].state.index;
            self.pass();
            if !self.resident.is_empty() || index.is_multiple_of(BLOCKS_PER_LOOK) {
                look_up(self.taken.end - self.taken.start);
            }
        }
        self.earliest.set(u64::MAX);
        self.resident.iter_mut().for_each(|block| block.end());
        self.equipment.regions.clear();
        self.equipment.idle.truncate(WAITING);
        _ = SPARE.try_lock().map(|mut spare| spare.push(self.equipment));
    }

    /// Starts the next block, if there is one.
    fn admit(&mut self) -> bool {
        if self.taken.is_empty() {
            self.taken = self.launch.order.take();
        }
        let Some(index) = self.taken.next() else { return false };
        let is_used = self.equipment.idle.len() > self.stale;
        let mut block = self.equipment.idle.pop().unwrap_or_default();
        if !is_used {
            self.stale = self.equipment.idle.len();
            block.begin_launch(self.launch);
        }
        block.begin(self.launch, index);
        self.resident.push_back(block);
        self.publish();
        true
    }

    fn publish(&self) {
        self.earliest
            .set(self.resident.front().map_or(self.taken.start, |block| block.state.index));
    }

    /// Runs each block that can for a while, and starts another if none could do anything.
    fn pass(&mut self) {
        let (mut at, mut has_worked, mut is_stuck) = (0, false, false);
        while at < self.resident.len() {
            let progress = self.step(at);
            has_worked |= matches!(progress, Some(Progress::Busy | Progress::Ended));
            if progress == Some(Progress::Spinning) {
                is_stuck = true;
                self.waive_order_for(at);
            }
            if progress == Some(Progress::Ended) { self.retire(at) } else { at += 1 }
        }
        let is_waiting =
            self.resident.back().is_some_and(|last| last.progress == Progress::AwaitsTurn);
        let room = if is_stuck {
            RESIDENT
        } else if is_waiting {
            WAITING
        } else {
            0
        };
        if has_worked || self.resident.len() < room && self.admit() {
            self.idle_passes = 0;
        } else if is_stuck || is_waiting {
            self.idle(!is_stuck);
        }
    }

    /// Runs a resident block, unless it waits for its turn.
    fn step(&mut self, at: usize) -> Option<Progress> {
        let (block, order) = (&mut self.resident[at], &self.launch.order);
        if block.progress == Progress::AwaitsTurn && !order.has_turn(block.state.index) {
            return None;
        }
        match block.fault.take() {
            Some(fault) => _ = self.launch.fault.set(fault),
            None if self.launch.fault.get().is_some() => {}
            None => return Some(block.run(self.launch, &mut self.equipment.regions)),
        }
        None
    }

    fn retire(&mut self, at: usize) {
        let mut block = self.resident.remove(at).expect("it is resident");
        block.end();
        self.equipment.idle.push(block);
        self.publish();
    }

    /// If the earliest block waits for a later one, that must not wait for it in turn.
    fn waive_order_for(&self, at: usize) {
        if self.launch.order.has_turn(self.resident[at].state.index) {
            self.launch.order.waive();
        }
    }

    fn idle(&mut self, may_sleep: bool) {
        self.idle_passes = self.idle_passes.saturating_add(1);
        match self.idle_passes {
            ..SPINS => std::hint::spin_loop(),
            YIELDS.. if may_sleep => std::thread::sleep(NAP),
            _ => std::thread::yield_now(),
        }
    }
}
