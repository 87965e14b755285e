//! The tables with a row for each workload: a peer's time, lighter's, and what bounds that.

use std::ffi::OsStr;
use std::path::Path;
use std::process::Command;

use lighter_tests::{Build, Finish, command, on_llvm};

use crate::goals::{MEAN, Peer};
use crate::measure::{Times, both};
use crate::programs::{build, for_libgomp, libraries};
use crate::text::{heading, number};

pub struct Row {
    pub name: String,
    /// The peer's, lighter's, and that of the floor if there is one.
    commands: Vec<Command>,
    /// What the floor measures.
    bound: String,
}

impl Row {
    fn new(name: &str, program: &Path, arguments: &[impl AsRef<OsStr>]) -> Self {
        let mut commands = Vec::from(both(program));
        commands.iter_mut().for_each(|command| _ = command.args(arguments));
        Self { name: name.into(), commands, bound: String::new() }
    }

    /// Adds a floor: lighter's command, once `change` has taken the runtime's work out of it.
    fn floor(mut self, bound: &str, change: impl FnOnce(&mut Command) -> &mut Command) -> Self {
        let [_, mut floor] = both(self.commands[1].get_program().as_ref());
        change(floor.args(self.commands[1].get_args()));
        self.commands.push(floor);
        Self { bound: bound.into(), ..self }
    }
}

/// The workloads that a program lists, as `workload.h` describes.
pub fn listed(file: &str) -> Vec<Row> {
    let program = build(file).compile();
    let row = |line: &str| match line.trim_end().split_once('\t') {
        Some((name, bound)) => {
            Row::new(name, &program, &[name]).floor(bound, |run| run.arg("floor"))
        }
        None => Row::new(line.trim_end(), &program, &[line.trim_end()]),
    };
    on_llvm(&program).finish().succeeds().stdout.lines().map(row).collect()
}

/// Whole processes. The floor of each is the same run with offload disabled.
pub fn programs() -> Vec<Row> {
    let whole = |name, build: Build, arguments: &[&str]| {
        let row = Row::new(name, &build.compile(), arguments);
        row.floor("no offload", |run| run.env("OMP_TARGET_OFFLOAD", "disabled"))
    };
    let paths = libraries(200);
    let paths: Vec<_> = paths.iter().map(|path| path.to_str().unwrap()).collect();
    let opening =
        |name, how, count| whole(name, build("libraries.c"), &[&[how], &paths[..count]].concat());
    vec![
        whole("cg_small", build("apps/cg.c"), &["30", "100"]),
        whole("cg_large", build("apps/cg.c"), &["400", "1"]),
        whole("particles_sparse", build("apps/particles.cpp"), &["5000", "6", "30"]),
        whole("particles_dense", build("apps/particles.cpp"), &["64", "500", "20"]),
        whole("stencil_small", build("apps/stencil.f90"), &["40", "20000"]),
        whole("stencil_large", build("apps/stencil.f90"), &["1000", "1000"]),
        // Optimising so many kernels takes clang minutes.
        whole("kernels_2000", build("kernels.c").flags(["-O0"]), &[]),
        opening("libraries_10", "keep", 10),
        opening("libraries_200", "keep", 200),
        opening("libraries_200_closed", "close", 200),
    ]
}

/// The workloads of `overhead.c` that have a goal beside libgomp, with GCC's build in LLVM's place.
pub fn beside_libgomp() -> Vec<Row> {
    let (program, [by_gcc, plugin]) = (build("overhead.c").compile(), for_libgomp());
    let row = |name| {
        let mut row = Row::new(name, &program, &[name]);
        row.commands[0] = command(&by_gcc);
        row.commands[0].arg(name).env("LD_LIBRARY_PATH", plugin.parent().unwrap());
        row
    };
    Peer::Libgomp.workloads().map(row).collect()
}

/// Prints a table, with its mean if it is `whole`. Returns the rows that are under their goals.
pub fn print(table: &str, rows: Vec<Row>, whole: bool) -> Vec<String> {
    let (mut short, mut logarithms, count) = (vec![], 0.0, rows.len());
    let peer = if table == "libgomp" { Peer::Libgomp } else { Peer::Llvm };
    let has_goals = matches!(table, "overhead" | "libgomp");
    let mut judge = |name: &str, ratio: f64| match peer.goal(name).filter(|_| has_goals) {
        Some(goal) => {
            short.extend((ratio < goal).then(|| format!("{name} beside {}", peer.name())));
            format!("{ratio:.2}x (goal {goal}x)")
        }
        None => format!("{ratio:.2}x"),
    };
    heading(table, &[&format!("{} (ns)", peer.name()), "lighter (ns)", "Ratio", "Floor (ns)"]);
    for Row { name, mut commands, bound } in rows {
        let times = Times::of(&mut commands);
        let [theirs, ours] = [0, 1].map(|side| number(times.time(side)));
        let floor = commands.get(2).map(|_| format!("{} ({bound})", number(times.time(2))));
        let ratio = judge(&name, times.ratio(1));
        println!("| {name} | {theirs} | {ours} | {ratio} | {} |", floor.unwrap_or_default());
        logarithms += times.ratio(1).ln();
    }
    if whole {
        println!("| geomean | | | {} | |", judge(MEAN, (logarithms / count as f64).exp()));
    }
    short
}
