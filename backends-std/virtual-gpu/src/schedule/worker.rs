//! One core's part of a launch. It runs one block at a time, and starts another only while those
//! that it has cannot go on. So memory does not grow with the grid.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use super::block::{Block, Progress};
use super::order::Earliest;
use super::waits::Waits;
use super::{Launch, helpers};
use crate::device::MULTIPROCESSORS;
use crate::machine::Regions;
use crate::processor::DefaultFloatModes;

/// The most blocks that a core takes at once if they wait for their turns, and if they do not.
const CHUNK: u64 = 8;
const FREE_CHUNK: u64 = 64;
/// The most that it holds while they wait for their turn.
const WAITING: usize = 2 * CHUNK as usize;
/// The most that it holds while they wait for each other: as many as a GPU would.
const RESIDENT: usize = 16 * MULTIPROCESSORS as usize;
/// Waking helpers costs more than it gains unless so much work is left.
const WORTH_HELP: Duration = Duration::from_micros(200);
/// Helpers that have left are called again once the launch has lasted twice as long, and this more.
const RECALL: Duration = Duration::from_millis(4);
/// The most passes between two looks at the clock.
const PASSES_PER_LOOK: u64 = 32;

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
    /// How many blocks it takes next.
    chunk: u64,
    waits: Waits,
    is_helper: bool,
}

/// Runs a launch on this thread, and on others too once that looks worth while.
pub fn lead(launch: &Launch<'_>) {
    let (start, order) = (Instant::now(), &launch.order);
    let help = |helper| Worker::new(launch, Some(helper)).run(|_| ());
    helpers::scope(&help, |helpers| {
        let mut next_call = Duration::ZERO;
        Worker::new(launch, None).run(|unstarted| {
            let (so_far, taken) = (start.elapsed(), order.taken());
            let left = order.blocks - taken;
            if so_far >= next_call && is_worth_help(so_far, taken - unstarted, left) {
                next_call = 2 * so_far + RECALL;
                helpers.call(order.add_helpers(|| helpers::available().min(left as usize)));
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
            chunk: CHUNK,
            waits: Waits::new(),
            is_helper: helper.is_some(),
        }
    }

    /// Works until no block is left, or one has a fault. Now and then it tells `look_up` how many
    /// of the blocks that it has taken it has not started.
    fn run(mut self, mut look_up: impl FnMut(u64)) {
        let _modes = DefaultFloatModes::enter();
        let mut passes = 0u64;
        while self.launch.fault.get().is_none() && (!self.resident.is_empty() || self.admit()) {
            self.pass();
            passes += 1;
            if passes.is_power_of_two() || passes.is_multiple_of(PASSES_PER_LOOK) {
                look_up(self.taken.end - self.taken.start);
            }
        }
        self.earliest.set(u64::MAX);
        self.resident.iter_mut().for_each(|block| block.end());
        self.equipment.regions.clear();
        self.equipment.idle.truncate(WAITING);
        _ = SPARE.try_lock().map(|mut spare| spare.push(self.equipment));
    }

    /// A helper that waits much for other cores costs more than it gains, so it takes no more blocks.
    fn is_leaving(&self) -> bool {
        self.is_helper && self.waits.are_wasteful() && !self.launch.order.is_waived()
    }

    /// Starts the next block, if there is one.
    fn admit(&mut self) -> bool {
        if self.taken.is_empty() && !self.is_leaving() {
            self.taken = self.launch.order.take(self.chunk);
            self.chunk = (2 * self.chunk).min(FREE_CHUNK);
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
            is_stuck |= progress == Some(Progress::Spinning);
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
            self.waits.end();
        } else if is_stuck || is_waiting {
            self.waits.wait(!is_stuck);
        }
    }

    /// Runs a resident block, unless it waits for its turn.
    fn step(&mut self, at: usize) -> Option<Progress> {
        let (block, order) = (&mut self.resident[at], &self.launch.order);
        if block.progress == Progress::AwaitsTurn && !order.has_turn(block.state.index) {
            return None;
        }
        match block.fault.take() {
            Some(fault) => _ = self.launch.fault.set(*fault),
            None if self.launch.fault.get().is_some() => {}
            None => {
                let progress = block.run(self.launch, &mut self.equipment.regions);
                if block.state.has_turn || progress == Progress::AwaitsTurn {
                    self.chunk = CHUNK;
                }
                return Some(progress);
            }
        }
        None
    }

    fn retire(&mut self, at: usize) {
        let mut block = self.resident.remove(at).expect("it is resident");
        block.end();
        self.equipment.idle.push(block);
        self.publish();
    }
}
