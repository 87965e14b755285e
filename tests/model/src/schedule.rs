//! Threads under shuttle, which may switch between them at each lock and each copy.

use lighter_core::HostRange;
use lighter_core::lock::Locking;
use shuttle::scheduler::{Schedule, Scheduler, Task, TaskId};
use shuttle::sync::Mutex;
use shuttle::{Config, Runner, thread};

use crate::crowd::{self, Member};
use crate::{Dice, Mode, Rig};

const THREADS: usize = 3;
/// The bytes of a program that choose one thread's steps.
const SCRIPT_BYTES: usize = 64;

/// Shuttle's locks.
pub struct Shuttle;

impl Locking for Shuttle {
    type Mutex<T> = Mutex<T>;

    fn mutex<T>(value: T) -> Mutex<T> {
        Mutex::new(value)
    }

    fn with<T, R>(mutex: &Mutex<T>, work: impl FnOnce(&mut T) -> R) -> R {
        work(&mut mutex.lock().unwrap())
    }

    fn pause(_rounds: u32) -> bool {
        thread::yield_now();
        true
    }
}

/// Runs a scenario under each of the scheduler's schedules. It must leave nothing mapped.
pub fn explore(
    scheduler: impl Scheduler + 'static,
    (mode, variables): (Mode, Vec<HostRange>),
    scenario: impl Fn(&Rig<Shuttle>) + Send + Sync + 'static,
) {
    let mut config = Config::new();
    config.stack_size = 1 << 20;
    Runner::new(scheduler, config).run(move || {
        let rig = Rig::new(mode, &variables, || thread::sleep(Default::default()));
        scenario(&rig);
        rig.assert_empty();
    });
}

/// Reads any bytes as the steps of a [`crowd`], and then the turns that its threads take.
pub fn in_turns(program: &[u8]) {
    let mut dice = Dice::new(program);
    let mode = dice.pick(&Mode::ALL);
    let (scripts, turns) = dice.rest().split_at(dice.rest().len().min(THREADS * SCRIPT_BYTES));
    let (scripts, turns) = (scripts.to_vec(), Vec::from(turns).into_iter());
    let scheduler = Turns { turns, left: 0, started: false };
    explore(scheduler, (mode, crowd::variables(THREADS)), move |rig| {
        thread::scope(|scope| {
            for (number, script) in scripts.chunks(SCRIPT_BYTES).enumerate() {
                let mut member = Member { rig, number, dice: Dice::new(script) };
                scope.spawn(move || {
                    while !member.dice.rest().is_empty() {
                        member.step();
                    }
                });
            }
        });
    });
}

/// One schedule. Each byte says which thread goes next, and for how many chances to switch.
struct Turns {
    turns: std::vec::IntoIter<u8>,
    left: usize,
    started: bool,
}

impl Scheduler for Turns {
    fn new_execution(&mut self) -> Option<Schedule> {
        (!std::mem::replace(&mut self.started, true)).then(|| Schedule::new(0))
    }

    fn next_task(&mut self, ready: &[&Task], last: Option<TaskId>, waits: bool) -> Option<TaskId> {
        let ids = || ready.iter().map(|task| task.id());
        self.left = self.left.saturating_sub(1);
        if self.left > 0 && !waits && ids().any(|id| Some(id) == last) {
            return last;
        }
        let Some(turn) = self.turns.next().map(usize::from) else {
            // In rotation, so that a thread that others wait for gets its turn.
            self.left = usize::MAX;
            return ids().filter(|&id| Some(id) > last).min().or(ids().min());
        };
        self.left = 1 + turn / 8;
        ids().nth(turn % ready.len())
    }

    fn next_u64(&mut self) -> u64 {
        unreachable!("the threads' choices are in their scripts")
    }
}
