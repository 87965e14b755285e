//! What the virtual GPU costs.

use std::process::Command;

use lighter_tests::{lighter, on_lighter};

use crate::measure::{Times, figure};
use crate::programs::{build, for_sm_90};
use crate::text::{heading, number};

/// At most so many times the processor time of the simulator.
const GOAL_RATIO: u32 = 12;
const GOAL_START_MS: u32 = 20;

/// Names, files, arguments, and whether the goal is for them.
const PROGRAMS: [(&str, &str, &[&str], bool); 5] = [
    ("heat", "../../examples/heat.c", &[], true),
    ("cg_small", "apps/cg.c", &["30", "100"], true),
    ("cg_large", "apps/cg.c", &["400", "1"], true),
    ("particles_sparse", "apps/particles.cpp", &["5000", "6", "30"], false),
    ("particles_dense", "apps/particles.cpp", &["64", "500", "20"], false),
];

pub fn tables() {
    processor_time();
    start_and_memory();
}

fn on_virtual_gpu(file: &str, arguments: &[&str]) -> Command {
    let mut command = lighter();
    command.args(["run", "--virtual-gpu", "--"]).arg(for_sm_90(file).compile()).args(arguments);
    command
}

fn processor_time() {
    let columns = ["Simulator, one thread (ms)", "Virtual GPU (ms)", "Ratio"];
    heading("virtual-gpu: processor time", &columns);
    for (name, file, arguments, has_goal) in PROGRAMS {
        let mut simulated = on_lighter(build(file).compile());
        simulated.args(arguments).env("OMP_NUM_THREADS", "1");
        let times = Times::of_processor(&mut [on_virtual_gpu(file, arguments), simulated]);
        let cells = [1, 0].map(|side| number(times.time(side) / 1e6)).join(" | ");
        let goal = if has_goal { format!(" (goal {GOAL_RATIO}x)") } else { String::new() };
        println!("| {name} | {cells} | {:.1}x{goal} |", times.ratio(1));
    }
}

fn start_and_memory() {
    heading("virtual-gpu: a small program", &["Virtual GPU"]);
    let start = Times::of_process(&mut [on_virtual_gpu("grid.c", &["1"])]).time(0);
    println!("| From start to exit (ms) | {} (goal {GOAL_START_MS}) |", number(start / 1e6));
    for blocks in [100, 1_000_000] {
        let bytes = figure(&mut on_virtual_gpu("grid.c", &[&blocks.to_string()])).expect("a size");
        println!("| Peak resident bytes, {} blocks | {} |", number(blocks.into()), number(bytes));
    }
}
