//! Checked programs under gdb.

use std::path::PathBuf;

use lighter_tests::{Build, Finish, Outcome, built, command};

use super::check;

fn program(level: &str) -> PathBuf {
    Build::new("fixtures/check/debugged.c").flags([level]).compile()
}

fn debug(subcommand: &str, level: &str, commands: &[&str]) -> Outcome {
    debug_program(subcommand, program(level), commands)
}

/// Runs a program under `lighter SUBCOMMAND` in gdb, with these commands.
fn debug_program(subcommand: &str, program: PathBuf, commands: &[&str]) -> Outcome {
    let wrapper = format!("set exec-wrapper '{}' {subcommand}", built("lighter").display());
    let setup = [&*wrapper, "set print address off", "set print frame-info source-and-location"];
    let mut gdb = command("gdb");
    gdb.args(["-batch", "-nx"]).arg(program);
    gdb.args(setup.iter().chain(commands).flat_map(|line| ["-ex", line])).finish()
}

/// The frames, lines and values that gdb shows of the program itself.
fn places(outcome: &Outcome) -> Vec<&str> {
    let is_own = |line: &&str| line.contains("debugged.c:") || line.starts_with(['$', 's']);
    let lines = outcome.stdout.lines().filter(is_own);
    // lighter's own frames lie between a kernel and `main`, and are more under `check`.
    lines.map(|line| line.trim_start_matches(|c| matches!(c, '#' | '0'..='9' | ' '))).collect()
}

#[track_caller]
fn is_as_under_run(level: &str, commands: &[&str]) -> Outcome {
    let [run, checked] = ["run", "check"].map(|subcommand| debug(subcommand, level, commands));
    assert_eq!(places(&checked), places(&run), "{checked}");
    checked.prints("^sum 12$").prints("^lighter check: 0 errors").lacks("received signal")
}

#[test]
fn breakpoints_and_backtraces_are_as_under_run() {
    let before = ["break main", "break fill", "break debugged.c:34", "run"];
    let kernel = [
        "continue",
        "bt",
        "continue",
        "bt",
        "break debugged.c:12",
        "continue",
        "continue",
        "print i",
        "delete",
    ];
    let host = ["break total", "continue", "bt", "print count"];
    for level in ["-O0", "-O2"] {
        let commands = [&before[..], &kernel, &host, &["delete", "finish", "continue"]].concat();
        let outcome = is_as_under_run(level, &commands);
        outcome
            .prints(r"^Breakpoint 2.*, fill \(data=.*, count=(count@entry=)?4\)")
            .prints(r"^Value returned is \$\d = 12$");
    }
}

#[test]
fn stepping_is_as_under_run() {
    let kernel = [&["tbreak fill", "run"][..], &["next"; 7], &["step"; 12]].concat();
    let host = [&["tbreak debugged.c:37", "continue"][..], &["step"; 6], &["continue"]].concat();
    is_as_under_run("-O0", &[kernel, host].concat()).prints(r"^twice \(value=2\)");
}

#[test]
fn a_user_can_stop_at_a_finding() {
    let commands =
        ["set breakpoint pending on", "break lighter_check_finding", "run overrun", "bt"];
    let outcome = debug("check", "-O0", &commands).prints(r"error\[out-of-section\]");
    outcome.prints(r"^#\d+ +fill \(data=, count=5\) at .*debugged.c:12$").prints(r"^#\d+ +main \(");
}

#[test]
fn a_user_can_stop_at_the_use_of_a_bad_value() {
    let commands =
        ["set breakpoint pending on", "break lighter_check_finding", "run in_a_branch", "bt"];
    let program = Build::new("fixtures/check/uses.c").flags(["-O0", "-lm"]).compile();
    debug_program("check", program, &commands)
        .prints(r"^#\d+ +in_a_branch \(")
        .prints(r"^#\d+ +main \(");
}

#[test]
fn code_laid_out_for_a_debugger_gives_the_same_findings() {
    for level in ["-O0", "-O2"] {
        let [plain, debugged] = ["0", "1"].map(|expected| {
            let mut command = check(&[], &program(level));
            command.arg("overrun").env("LIGHTER_CHECK_DEBUGGER", expected).finish().exits(1)
        });
        assert_eq!((debugged.stdout, debugged.stderr), (plain.stdout, plain.stderr));
    }
}
