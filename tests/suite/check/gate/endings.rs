//! Findings outlive the program, however it ends.

use std::os::unix::process::ExitStatusExt;

use lighter_tests::{Build, Finish, built, command};
use serde_json::{Value, json};

use super::Project;

fn facts(report: &Value) -> Value {
    json!([report["errors"], report["died"]])
}

#[test]
fn signals() {
    let project = Project::new();
    for (case, signal) in [
        ("terminated", libc::SIGTERM),
        ("overflow", libc::SIGSEGV),
        ("thread_overflow", libc::SIGSEGV),
        ("crashes_together", libc::SIGSEGV),
    ] {
        let outcome = project.run(&format!("check --json ./gate {case}"));
        assert_eq!(outcome.status.signal(), Some(signal), "{outcome}");
        assert_eq!(facts(&serde_json::from_str(&outcome.stderr).unwrap()), json!([1, true]));
    }
}

#[test]
fn other_signals_that_kill() {
    let project = Project::new();
    for signal in [libc::SIGALRM, libc::SIGPIPE, libc::SIGQUIT, libc::SIGUSR1] {
        let outcome = project
            .shell(&format!("ulimit -c 0; SIGNAL={signal} exec lighter check ./gate signalled"));
        assert_eq!(outcome.prints("the program died .*1 error").status.signal(), Some(signal));
    }
}

#[test]
fn a_null_pointer_ends_with_the_status_of_an_error() {
    for status in [0, 9] {
        let outcome = Project::new().run(&format!("check --error-exitcode {status} ./gate null"));
        outcome.exits(status).prints("null-pointer");
    }
}

#[test]
fn files_are_up_to_date_when_the_process_is_killed() {
    let project = Project::new();
    for (case, errors) in [("killed", 1), ("killed_while_clean", 0)] {
        project.run(&format!("check --json -o c.json --sarif r.sarif ./gate {case}"));
        assert_eq!(facts(&project.json("c.json")), json!([errors, true]));
        let run = &project.json("r.sarif")["runs"][0];
        assert_eq!(run["results"].as_array().unwrap().len(), errors);
        assert_eq!(run["invocations"][0]["executionSuccessful"], false);
    }
}

#[test]
fn a_signal_for_the_command_reaches_its_script() {
    let outcome = Project::new().script("--", "./gate clean; kill -TERM $PPID; exec sleep 60");
    assert_eq!(outcome.status.signal(), Some(libc::SIGTERM), "{outcome}");
}

#[test]
fn exits_that_skip_the_handlers() {
    let project = Project::new();
    for (case, errors) in
        [("quick", 1), ("at_once", 1), ("replaced", 1), ("replaced_while_clean", 0)]
    {
        let outcome =
            project.run(&format!("check --json -o c.json --error-exitcode 9 ./gate {case}"));
        assert_eq!(
            outcome.exits(9 * errors).stdout.ends_with("said 1 2 3 4\n"),
            case.starts_with("replaced")
        );
        assert_eq!(facts(&project.json("c.json")), json!([errors, false]), "{case}");
    }
}

#[test]
fn a_thread_can_still_exit() {
    Project::new().run("check ./gate thread_exit").succeeds().prints("^left$");
}

#[test]
fn mpi_abort() {
    let flags = ["-I/usr/include/x86_64-linux-gnu/mpich", "-lmpich"];
    let (project, program) =
        (Project::new(), Build::new("fixtures/check/aborting.c").flags(flags).compile());
    let mut job = command("mpirun.mpich");
    job.current_dir(&project.0).env("UCX_TLS", "self,sm");
    job.args(["-launcher", "fork", "-hosts", "localhost", "-n", "2"]).arg(built("lighter"));
    job.args(["check", "--json", "-o", "c.json"]).arg(program).finish().fails();
    let merged = project.run("merge c.rank0.json c.rank1.json").exits(1);
    merged.prints("count 1, in ranks 1$").prints("died in ranks 0-1$");
}

#[test]
fn the_runtimes_own_errors_are_findings() {
    let project = Project::new();
    for (case, report) in [
        (
            "freed_twice",
            r"device-use-after-free\]: the host frees .* a second time\n  --> .*gate.c:\d+",
        ),
        (
            "wrong_device",
            r"runtime-error\]: omp_target_free fails: .*allocated on device 0.*\n  --> .*gate.c:\d+",
        ),
        ("absent", r"runtime-error\]: .*'grid'.* is not mapped\n  --> .*gate.c:\d+"),
    ] {
        project.run(&format!("check --error-exitcode 9 ./gate {case}")).exits(9).prints(report);
    }
}
