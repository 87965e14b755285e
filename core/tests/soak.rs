//! Real threads with real locks: random constructs and injected faults on eight devices.
//!
//! `LIGHTER_SOAK_SECONDS` sets how long each test runs.

use std::time::{Duration, Instant};

use lighter_core::lock::{Locking, Spin};
use lighter_model::crowd::{self, Member};
use lighter_model::{Dice, Mode, Rig};
use lighter_os::lock::HostLock;

const ROUNDS: u32 = 8;
/// What the process may gain after the first two rounds, for the allocator's own reasons.
const SLACK_KB: usize = 4096;

fn resident_kb() -> usize {
    let status = std::fs::read_to_string("/proc/self/status").unwrap();
    let line = status.lines().find_map(|line| line.strip_prefix("RssAnon:")).unwrap();
    line.trim_end_matches("kB").trim().parse().unwrap()
}

/// Returns the steps that the thread took, and the faults that it met.
fn work<L: Locking>(rigs: &[Rig<L>], number: usize, seed: u64, end: Instant) -> [usize; 2] {
    let (mut random, mut choices) = (fastrand::Rng::with_seed(seed), [0; 16]);
    let [mut steps, mut faults] = [0; 2];
    while steps < 50 || Instant::now() < end {
        random.fill(&mut choices);
        let rig = &rigs[random.usize(..rigs.len())];
        faults += Member { rig, number, dice: Dice::new(&choices) }.step();
        steps += 1;
    }
    [steps, faults]
}

/// Returns the resident size after each round.
fn soak<L: Locking>(threads: usize, time: Duration, pause: fn()) -> Vec<usize>
where
    Rig<L>: Sync,
{
    let rigs = &Mode::ALL.map(|mode| Rig::<L>::new(mode, &crowd::variables(threads), pause));
    let round = |round: u32| {
        let end = Instant::now() + time / ROUNDS;
        let [steps, faults] = std::thread::scope(|scope| {
            let seed = |number| u64::from(round) << 32 | number as u64;
            let spawn = |number| scope.spawn(move || work(rigs, number, seed(number), end));
            let threads: Vec<_> = (0..threads).map(spawn).collect();
            let counts = threads.into_iter().map(|thread| thread.join().unwrap());
            counts.fold([0; 2], |sum, count| [sum[0] + count[0], sum[1] + count[1]])
        });
        rigs.iter().for_each(Rig::assert_empty);
        let resident = resident_kb();
        println!("{threads} threads: {steps} steps, {faults} faults, {resident} kB resident");
        assert!(faults > 0);
        resident
    };
    (0..ROUNDS).map(round).collect()
}

// One test, since the resident size is that of the whole process.
#[test]
fn threads_get_right_values_and_leave_nothing_behind() {
    let seconds = std::env::var("LIGHTER_SOAK_SECONDS").map_or(2, |text| text.parse().unwrap());
    let time = Duration::from_secs(seconds);
    let sometimes_yield = || {
        if fastrand::u8(..32) == 0 {
            std::thread::yield_now();
        }
    };
    let resident = soak::<HostLock>(16, time, sometimes_yield);
    let is_flat = resident[2..].iter().all(|&kb| kb < resident[1] + SLACK_KB);
    // A sanitizer keeps freed memory and the history of ended threads, so its process grows.
    assert!(is_flat || option_env!("LIGHTER_SANITIZER").is_some(), "{resident:?}");
    // Spinning suits no more threads than cores.
    soak::<Spin>(2, time / 10, || {});
}
