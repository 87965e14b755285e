//! SARIF, JUnit, and colours.

use lighter_tests::{Finish, built, command};
use serde_json::json;

use super::Project;

#[test]
fn the_processes_of_a_script_share_each_file() {
    let project = Project::new();
    for _ in 0..2 {
        let script = "./gate one & ./gate two & ./gate clean '<&\">' & wait";
        project.script("--sarif r.sarif --junit r.xml --write-suppressions known", script).exits(1);
    }
    let run = &project.json("r.sarif")["runs"][0];
    let lengths = ["results", "invocations"].map(|list| run[list].as_array().unwrap().len());
    assert_eq!(lengths, [2, 1], "{run}");
    let (result, place) =
        (&run["results"][0], &run["results"][0]["locations"][0]["physicalLocation"]);
    assert_eq!(
        json!([result["ruleId"], result["level"], place["region"]["startLine"]]),
        json!(["results-lost-at-unmap", "error", 11])
    );
    assert!(
        place["artifactLocation"]["uri"].as_str().unwrap().ends_with("tests/fixtures/check/gate.c")
    );
    let xml = project.read("r.xml");
    assert_eq!(
        ["<testsuite ", "<failure ", "<error "].map(|tag| xml.matches(tag).count()),
        [1, 2, 0],
        "{xml}"
    );
    assert!(
        xml.contains("./gate clean '&lt;&amp;&quot;&gt;'") && xml.ends_with("</testsuites>\n"),
        "{xml}"
    );
    assert_eq!(project.read("known").lines().count(), 3);
}

#[test]
fn no_output_replaces_an_input_or_another_output() {
    let project = Project::new();
    project.write("known", "variable=known\n");
    for option in ["-o", "--sarif", "--junit", "--write-suppressions"] {
        project
            .run(&format!("check {option} gate ./gate one"))
            .exits(125)
            .prints("it is a program");
        project
            .run(&format!("check --suppressions known {option} ./known ./gate one"))
            .exits(125)
            .prints("names it too");
    }
    project.run("check --sarif known --junit ./known ./gate one").exits(125).prints("two outputs");
    for variable in ["LIGHTER_CHECK_SARIF", "LIGHTER_CHECK_JUNIT"] {
        project
            .command("check ./gate one")
            .env(variable, "known")
            .finish()
            .exits(125)
            .prints("holds something other");
    }
    assert_eq!(project.read("known"), "variable=known\n");
}

#[test]
fn no_output_replaces_a_file_of_another_kind() {
    let project = Project::new();
    project.write("main.c", "#include <stdio.h>\nint main;\n");
    project.run("check --json -o c.json ./gate clean").succeeds();
    for option in ["--sarif", "--junit", "--write-suppressions"] {
        for words in
            [format!("check {option} main.c ./gate one"), format!("merge {option} main.c c.json")]
        {
            project.run(&words).exits(125).prints("holds something other");
        }
    }
    assert!(project.read("main.c").ends_with("int main;\n"));
}

#[test]
fn a_program_that_is_not_found_empties_nothing() {
    let project = Project::new();
    project.write("known", "variable=known\n");
    project.run("check --write-suppressions known ./none").exits(127);
    assert_eq!(project.read("known"), "variable=known\n");
}

#[test]
fn a_full_disk_fails() {
    let project = Project::new();
    project.run("check --sarif /dev/full ./gate clean").exits(125).prints("cannot write");
    project
        .shell("LIGHTER_CHECK=1 LIGHTER_CHECK_JUNIT=/dev/full lighter run ./gate clean")
        .exits(125);
}

#[test]
fn a_pipe_gets_one_whole_document() {
    let outcome = Project::new().run("check --sarif /dev/stdout ./gate clean").succeeds();
    let log: serde_json::Value = serde_json::from_str(&outcome.stdout).unwrap();
    assert_eq!(log["runs"][0]["invocations"][0]["executionSuccessful"], true);
}

#[test]
fn only_a_terminal_gets_colours() {
    let project = Project::new();
    let on_terminal = |no_color| {
        let mut terminal = command("script");
        terminal.current_dir(&project.0).args([
            "-qec",
            "\"$COMMAND\" check ./gate one",
            "/dev/null",
        ]);
        terminal
            .env("COMMAND", built("lighter"))
            .env("TERM", "xterm")
            .env("NO_COLOR", no_color)
            .finish()
            .exits(1)
    };
    on_terminal("").prints(r"\x1b\[.*error\[results-lost-at-unmap\]");
    on_terminal("1").lacks(r"\x1b");
    project
        .run("check ./gate one")
        .lacks(r"\x1b")
        .prints(r"^   11 \| #pragma .*\n      \| {28}\^{14}$");
}
