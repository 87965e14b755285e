//! Runs the same binaries on LLVM's runtime and on lighter, in turn, and prints Markdown tables.
//! Arguments select tables (`overhead`, `further`, `memory`, `scaling`, `profile`) or single workloads.

use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode};
use std::sync::LazyLock;
use std::time::Instant;

use lighter_tests::{Build, Finish, HOST_OFFLOAD, command, lighter, on_llvm};
use rustix::process::Signal;

/// Pairs of runs behind each row of times.
const ROUNDS: usize = 5;
/// When a run of the scaling table gives up.
const PATIENCE_SECONDS: u32 = 10;

fn main() -> ExitCode {
    let names: Vec<_> = std::env::args().skip(1).filter(|word| word != "--bench").collect();
    let wanted = |name: &str| names.is_empty() || names.iter().any(|given| given == name);
    let timed = ["overhead", "further"].map(|table| (table, workloads(&compile(table))));
    let mut known = vec!["memory", "scaling", "profile"];
    for (table, workloads) in &timed {
        known.extend([*table].into_iter().chain(workloads.iter().map(String::as_str)));
    }
    if let Some(name) = names.iter().find(|name| !known.contains(&name.as_str())) {
        eprintln!("{name:?} is none of: {}", known.join(", "));
        return ExitCode::FAILURE;
    }

    let mut short = vec![];
    for (table, workloads) in &timed {
        let chosen: Vec<_> =
            workloads.iter().filter(|name| wanted(table) || wanted(name)).collect();
        if !chosen.is_empty() {
            short.extend(times(table, &chosen, wanted(table)));
        }
    }
    if wanted("memory") {
        memory();
    }
    if wanted("scaling") {
        scaling();
    }
    if wanted("profile") {
        profile();
    }
    if short.is_empty() {
        return ExitCode::SUCCESS;
    }
    eprintln!("under goal: {}", short.join(", "));
    ExitCode::FAILURE
}

/// Without `-g`, because LLVM's runtime is fastest when variables have no names.
fn compile(name: &str) -> PathBuf {
    let flags = ["-O2", "-fopenmp", "-fopenmp-version=52", HOST_OFFLOAD];
    Build::plain(format!("bench/{name}.c")).flags(flags).compile()
}

fn workloads(program: &Path) -> Vec<String> {
    on_llvm(program).finish().succeeds().stdout.lines().map(str::to_owned).collect()
}

/// The program on LLVM's runtime, and on lighter. The loader alone makes the difference.
fn both(program: &Path) -> [Command; 2] {
    static FOLDER: LazyLock<String> =
        LazyLock::new(|| lighter().arg("lib-dir").finish().succeeds().stdout);
    let mut ours = command(program);
    ours.env("LD_LIBRARY_PATH", FOLDER.trim_end());
    [on_llvm(program), ours]
}

/// The number that a run prints, or `None` if it gave up.
fn figure(command: &mut Command) -> Option<f64> {
    let outcome = command.finish();
    let gave_up = outcome.status.signal() == Some(Signal::ALARM.as_raw());
    (!gave_up).then(|| outcome.succeeds().stdout.trim().parse().expect("a number"))
}

fn nanoseconds(mut command: Command, workload: &str) -> f64 {
    let start = Instant::now();
    let printed = figure(command.arg(workload)).expect("a time");
    if workload == "startup" { start.elapsed().as_nanos() as f64 } else { printed }
}

/// Prints a table of times, and returns the rows that are under their goals.
fn times(table: &str, workloads: &[&String], whole: bool) -> Vec<String> {
    let program = compile(table);
    let (mut short, mut logarithms) = (vec![], 0.0);
    let mut row = |name: &str, [theirs, ours]: [String; 2], ratio: f64| {
        let goal = goal(name).filter(|_| table == "overhead");
        let shown = goal.map(|goal| format!("{goal}x")).unwrap_or_default();
        println!("| {name} | {theirs} | {ours} | {ratio:.2}x | {shown} |");
        short.extend(goal.filter(|&goal| ratio < goal).map(|_| name.to_owned()));
    };
    heading(table, &["LLVM (ns)", "lighter (ns)", "Ratio", "Goal"]);
    for name in workloads {
        let pairs = [(); ROUNDS].map(|()| both(&program).map(|side| nanoseconds(side, name)));
        let ratio = median(pairs.map(|[theirs, ours]| theirs / ours));
        logarithms += ratio.ln();
        row(name, [0, 1].map(|side| number(median(pairs.map(|pair| pair[side])))), ratio);
    }
    if whole {
        row("geomean", Default::default(), (logarithms / workloads.len() as f64).exp());
    }
    short
}

fn goal(workload: &str) -> Option<f64> {
    let mut rows = include_str!("goals.tsv").lines().filter_map(|row| row.split_once('\t'));
    rows.find(|(name, _)| *name == workload).map(|(_, goal)| goal.parse().expect("a number"))
}

fn memory() {
    let program = compile("scale");
    heading("memory", &["LLVM (bytes)", "lighter (bytes)"]);
    for (measure, label) in [
        ("resident", "Resident after one launch"),
        ("bookkeeping", "Per live mapping, of a million"),
        ("growth", "Growth over a million map and unmap cycles"),
    ] {
        let bytes = both(&program).map(|mut side| figure(side.arg(measure)).expect("a size"));
        println!("| {label} | {} |", bytes.map(number).join(" | "));
    }
}

fn scaling() {
    const COUNTS: [u32; 4] = [1_000, 10_000, 100_000, 1_000_000];
    let program = compile("scale");
    heading("scaling: ns per item, lighter (LLVM)", &COUNTS.map(|count| number(count.into())));
    for items in ["mappings", "components"] {
        for order in ["ascending", "descending", "random"] {
            // A side that gave up is not given more.
            let mut figures = [Some(0.0); 2];
            let cells = COUNTS.map(|count| {
                let arguments = [items, order, &count.to_string(), &PATIENCE_SECONDS.to_string()];
                for (mut side, last) in both(&program).into_iter().zip(&mut figures) {
                    *last = last.and_then(|_| figure(side.args(arguments)));
                }
                let late = format!("over {PATIENCE_SECONDS} s in all");
                let [theirs, ours] = figures.map(|figure| figure.map_or(late.clone(), number));
                format!("{ours} ({theirs})")
            });
            println!("| {items}, {order} | {} |", cells.join(" | "));
        }
    }
}

fn profile() {
    heading("profile", &["LLVM (ns)", "lighter (ns)", "Profiled (ns)", "LLVM over profiled"]);
    let launches =
        ["launch_empty", "launch_present8", "launch_copy8"].map(|name| ("overhead", name));
    for (table, name) in launches.into_iter().chain([("compute", "compute_bound")]) {
        let program = compile(table);
        let rounds = [(); ROUNDS].map(|()| {
            let ([theirs, ours], [_, mut profiled]) = (both(&program), both(&program));
            profiled.env("LIGHTER_PROFILE", "text");
            [theirs, ours, profiled].map(|side| nanoseconds(side, name))
        });
        let times = [0, 1, 2].map(|side| number(median(rounds.map(|round| round[side]))));
        let ratio = median(rounds.map(|[theirs, _, profiled]| theirs / profiled));
        println!("| {name} | {} | {ratio:.2}x |", times.join(" | "));
    }
}

fn heading(title: &str, columns: &[impl AsRef<str>]) {
    let columns: Vec<_> = columns.iter().map(AsRef::as_ref).collect();
    println!("\n| {title} | {} |\n|---|{}", columns.join(" | "), "--:|".repeat(columns.len()));
}

fn median(mut values: [f64; ROUNDS]) -> f64 {
    values.sort_by(f64::total_cmp);
    values[ROUNDS / 2]
}

/// With a decimal under 100, and with commas from 1,000.
fn number(value: f64) -> String {
    match value.round() as i64 {
        ..100 => format!("{value:.1}"),
        whole => with_commas(whole),
    }
}

fn with_commas(number: i64) -> String {
    match number {
        ..1000 => number.to_string(),
        _ => format!("{},{:03}", with_commas(number / 1000), number % 1000),
    }
}
