//! The tables that have columns of their own.

use lighter_tests::{Finish, built, command, lighter, on_lighter};

use crate::measure::{Times, both, figure};
use crate::programs::{self, build};
use crate::text::{heading, number};

/// When a run of the scaling table gives up.
const PATIENCE_SECONDS: u32 = 10;

/// The same workloads, built and started in other ways.
pub fn variants() {
    const WORKLOADS: [&str; 4] = ["startup", "launch_empty", "launch_copy8", "launch_attach"];
    let with = |flags: &[&str]| build("overhead.c").flags(flags).compile();
    let (plain, named, unified) = (with(&[]), with(&["-g"]), with(&["-fopenmp-force-usm"]));
    let flags = lighter().args(["link-flags", "--static"]).finish().succeeds().stdout;
    let linked = build("overhead.c").flags(flags.split_whitespace());
    let linked = linked.depends_on(built("liblighter_abi.a")).compile();
    let against = |ours| [both(&plain).into_iter().next().unwrap(), ours];
    let row = |label: &str, setting: Option<(&str, &str)>, sides: &dyn Fn() -> [_; 2]| {
        let ratios = WORKLOADS.map(|name| {
            let mut sides: [std::process::Command; 2] = sides();
            sides.iter_mut().for_each(|side| _ = side.arg(name).envs(setting));
            format!("{:.1}x", Times::of(&mut sides).ratio(1))
        });
        println!("| {label} | {} |", ratios.join(" | "));
    };
    heading("variants", &WORKLOADS);
    row("`lighter run`", None, &|| against(on_lighter(&plain)));
    row("Linked statically", None, &|| against(command(&linked)));
    row("`-g`", None, &|| both(&named));
    row("`-g`, `LIBOMPTARGET_INFO=-1`", Some(("LIBOMPTARGET_INFO", "-1")), &|| both(&named));
    row("Unified shared memory", None, &|| both(&unified));
}

/// LLVM's liboffload has no device that runs without a GPU, so these times stand alone.
pub fn liboffload() {
    let [program, image] = programs::liboffload();
    heading("liboffload", &["lighter (ns)"]);
    for name in on_lighter(&program).finish().succeeds().stdout.split_whitespace() {
        let mut run = on_lighter(&program);
        run.arg(name).env("IMAGE", &image);
        println!("| {name} | {} |", number(Times::of(&mut [run]).time(0)));
    }
}

pub fn memory() {
    let program = build("scale.c").compile();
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

pub fn scaling() {
    const COUNTS: [u32; 4] = [1_000, 10_000, 100_000, 1_000_000];
    let program = build("scale.c").compile();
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

pub fn profile() {
    heading("profile", &["LLVM (ns)", "lighter (ns)", "Profiled (ns)", "LLVM over profiled"]);
    let launches =
        ["launch_empty", "launch_present8", "launch_copy8"].map(|name| ("overhead.c", name));
    for (file, name) in launches.into_iter().chain([("compute.c", "compute_bound")]) {
        let program = build(file).compile();
        let ([theirs, ours], [_, mut profiled]) = (both(&program), both(&program));
        profiled.env("LIGHTER_PROFILE", "text");
        let mut sides = [theirs, ours, profiled];
        sides.iter_mut().for_each(|side| _ = side.arg(name));
        let times = Times::of(&mut sides);
        let cells = [0, 1, 2].map(|side| number(times.time(side)));
        println!("| {name} | {} | {:.2}x |", cells.join(" | "), times.ratio(2));
    }
}
