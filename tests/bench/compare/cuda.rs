//! The host's side of the CUDA path: both runtimes on a driver whose calls do nothing.

use std::path::Path;
use std::process::Command;

use lighter_tests::{Finish, lighter, null_driver};

use crate::goals::Peer;
use crate::measure::{Times, both};
use crate::programs::for_sm_90;
use crate::text::{heading, number};

/// At least so many times less host time than LLVM, by geometric mean.
const GOAL_RATIO: f64 = 10.0;

/// Prints the table, and returns what is under its goal.
pub fn table() -> Vec<String> {
    let checked = for_sm_90("overhead.c").compile();
    let unchecked = for_sm_90("overhead.c").flags(["-DNULL_DRIVER"]).compile();
    let (mut short, mut logarithms) = (vec![], vec![]);
    heading("cuda", &["LLVM (ns)", "lighter (ns)", "Ratio", "LLVM's calls", "lighter's calls"]);
    for name in Peer::Llvm.workloads() {
        lighter().args(["run", "--virtual-gpu", "--"]).arg(&checked).arg(name).finish().succeeds();
        let times = Times::of(&mut on_null_driver(&unchecked, name));
        let [theirs, ours] = on_null_driver(&unchecked, name).map(|side| calls(side, name));
        let cells = [0, 1].map(|side| number(times.time(side))).join(" | ");
        println!("| {name} | {cells} | {:.2}x | {theirs} | {ours} |", times.ratio(1));
        short.extend((ours > theirs).then(|| format!("the driver calls of {name}")));
        logarithms.push(times.ratio(1).ln());
    }
    let mean = (logarithms.iter().sum::<f64>() / logarithms.len() as f64).exp();
    println!("| geomean | | | {mean:.2}x (goal {GOAL_RATIO}x) | | |");
    short.extend((mean < GOAL_RATIO).then(|| "the CUDA path's geomean".into()));
    short
}

fn on_null_driver(program: &Path, workload: &str) -> [Command; 2] {
    both(program).map(|mut side| {
        null_driver(side.arg(workload));
        side
    })
}

/// Driver calls for each operation, or for `startup` those of the whole process.
fn calls(mut side: Command, workload: &str) -> f64 {
    let outcome = side.arg("calls").finish().succeeds();
    let printed = if workload == "startup" { outcome.stderr } else { outcome.stdout };
    printed.trim().parse().expect("a number")
}
