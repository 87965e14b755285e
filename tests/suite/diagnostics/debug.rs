//! `LIBOMPTARGET_DEBUG`.

use lighter_core::text::filter::Topic;
use lighter_tests::{Finish, on_lighter, scratch};

use super::{masked, run_small, small};

const DEBUG: &str = "LIBOMPTARGET_DEBUG";

/// Without the pool's own allocations: which it makes depends on where the stack happens to lie.
fn log(filter: &str) -> String {
    let all = masked(&run_small(&[(DEBUG, filter)]).stderr);
    all.split_inclusive('\n').filter(|line| !line.starts_with("sim --> Allocated")).collect()
}

#[test]
fn zero_and_nothing_select_nothing() {
    for filter in ["", "0", " , "] {
        assert_eq!(run_small(&[(DEBUG, filter)]).stderr, "");
    }
}

#[test]
fn each_level_adds_messages() {
    let logs = ["1", "2", "3", "4"].map(log);
    for pair in logs.windows(2) {
        let mut more = pair[1].lines();
        assert!(pair[0].lines().all(|line| more.any(|other| other == line)), "{}", pair[1]);
        assert!(pair[0].len() < pair[1].len());
    }
    assert!(
        logs[3]
            .lines()
            .all(|line| line.starts_with("omptarget --> ") || line.starts_with("sim --> "))
    );
    assert_eq!([log("Init, ALL:3"), log("all"), log("-1")], [2, 0, 3].map(|at| logs[at].clone()));
}

#[test]
fn a_name_selects_its_type_or_component() {
    run_small(&[(DEBUG, "kernel")]).prints("^omptarget --> Launching").lacks("Argument|Mapped");
    run_small(&[(DEBUG, " KERNEL:4 ,, mapping:x")]).prints("Argument 1 is").prints("Mapped a,");
    run_small(&[(DEBUG, "sim:2")]).prints("^sim --> Allocated").lacks("^omptarget");
}

#[test]
fn each_type_has_messages() {
    for topic in Topic::NAMES {
        let folder = scratch();
        let mut command = on_lighter(small());
        command.args((topic == "Error").then_some("fail")).current_dir(&folder);
        command.env(DEBUG, topic).finish().prints("^omptarget --> ");
    }
}

#[test]
fn the_second_variable_serves_when_the_first_is_not_set() {
    run_small(&[("LIBOFFLOAD_DEBUG", "Init")]).prints("Registering");
    run_small(&[("LIBOFFLOAD_DEBUG", "Init"), (DEBUG, "0")]).is_quiet();
}

#[test]
fn an_unknown_name_gets_one_warning() {
    let outcome = run_small(&[(DEBUG, "kernal,kernal:2")]);
    assert_eq!(
        outcome.prints(r#"DEBUG names "kernal", .* Kernel, .* sim,"#).stderr.lines().count(),
        1
    );
}

#[test]
fn info_lines_join_the_debug_stream_once() {
    for filter in ["Init", "MappingChanged"] {
        let outcome = run_small(&[(DEBUG, filter), ("LIBOMPTARGET_INFO", "8")]);
        let outcome = outcome.prints("^omptarget --> Creating new map entry");
        assert_eq!(outcome.stderr.matches("Creating").count(), 1);
    }
}
