//! The command waits for its program, and judges every process beneath it.

use std::os::unix::process::ExitStatusExt;

use lighter_tests::Finish;

use super::Project;

#[test]
fn an_error_in_any_descendant_fails() {
    let project = Project::new();
    for case in ["forks", "runs_another", "detached"] {
        project.run(&format!("check --error-exitcode 9 --sarif r.sarif ./gate {case}")).exits(9);
        assert_eq!(project.sarif("r.sarif"), (1, true), "{case}");
    }
    project.run("check ./gate detached_while_clean").succeeds().lacks("died");
    project.run("check ./gate replaced_while_idle").succeeds().prints("no construct ran");
}

#[test]
fn a_signal_reaches_the_program_once() {
    Project::new().run("check ./gate counts_signals").succeeds().prints("^2$");
}

#[test]
fn the_program_has_its_input_and_needs_no_tmpdir() {
    let outcome = Project::new().shell("echo x | TMPDIR=/none lighter check ./gate echoes");
    assert_eq!(outcome.succeeds().stdout, "x");
}

#[test]
fn findings_outlive_the_command() {
    let project = Project::new();
    let killed = project.shell("exec lighter check --sarif r.sarif ./gate kills_its_group");
    assert_eq!(killed.status.signal(), Some(libc::SIGKILL), "{killed}");
    assert_eq!(project.sarif("r.sarif"), (1, false));
    let script = "setsid -w lighter check ./gate kills_its_group; true";
    project.shell(&format!("lighter check sh -c '{script}'")).exits(1).prints("errors 1,");
}

#[test]
fn the_ranks_beneath_the_command_are_in_its_files() {
    let project = Project::new();
    let check = "lighter check --sarif r.sarif --junit r.xml --write-suppressions known";
    for inner in ["", "lighter check"] {
        project.shell(&format!("{check} ranks 2 {inner} ./gate by_rank")).exits(1);
        assert_eq!(project.sarif("r.sarif").0, 1);
        assert!(project.read("r.xml").contains("<failure "));
        assert!(project.read("known").contains("variable=known"));
    }
    project.shell(&format!("{check} ranks 2 ./gate clean")).succeeds();
    assert_eq!(project.sarif("r.sarif"), (0, true));
    project.shell("ls").lacks("rank|lighter-check");
}

#[test]
fn one_rank_does_not_miss_the_others() {
    let project = Project::new();
    let script = "ranks 2 lighter check --sarif r.sarif sh -c './gate clean; true'";
    project.shell(script).succeeds().lacks("no report");
    assert_eq!(project.sarif("r.rank1.sarif"), (0, true));
}

#[test]
fn an_inner_command_keeps_to_the_form_of_the_outer_file() {
    let project = Project::new();
    project.shell("lighter check --json -o c.json sh -c 'lighter check ./gate one'").exits(1);
    assert_eq!(project.json("c.json")["errors"], 1);
}

#[test]
fn a_debugger_finds_the_program_in_the_commands_place() {
    let project = Project::new();
    let run =
        |expected| project.command("check true").env("LIGHTER_CHECK_DEBUGGER", expected).finish();
    run("1").succeeds().prints("warning: .* has no device image");
    run("0").exits(125);
}
