//! `lighter merge` of checks.

use lighter_tests::{Finish, lighter, source};
use serde_json::{Value, json};

use super::Project;

/// Runs a case in each rank, as a launcher would. The variable adds to each rank's file.
fn job(project: &Project, size: u32, case: &str) {
    for rank in 0..size {
        let mut command = project.command(&format!("run ./gate {case}"));
        command.env("LIGHTER_CHECK", "json").env("LIGHTER_CHECK_OUTPUT", "c.json");
        command.env("PMI_RANK", rank.to_string()).env("PMI_SIZE", size.to_string()).finish();
    }
}

#[test]
fn it_takes_the_options_of_check() {
    let project = Project::new();
    job(&project, 2, "two");
    let merge = |options| project.run(&format!("merge {options} c.rank0.json c.rank1.json"));
    merge("--write-suppressions all --error-exitcode 9").exits(9);
    merge("--suppressions all").succeeds().prints("suppressed 2$");
    project.write("known", "variable=known\nvariable=gone\n");
    merge("--suppressions known --sarif r.sarif --junit r.xml")
        .exits(1)
        .prints("known:2: variable=gone$");
    assert_eq!(project.json("r.sarif")["runs"][0]["results"].as_array().unwrap().len(), 1);
    assert!(project.read("r.xml").contains(r#"failures="1" errors="0" skipped="1""#));
    merge("--suppressions known --junit known").exits(125).prints("names it too");
    project.run("merge --sarif c.rank0.json c.rank1.json").exits(125).prints("it holds a report");
    merge("--suppressions none").exits(125).prints("cannot read none");
}

#[test]
fn an_empty_or_missing_report_fails() {
    let project = Project::new();
    job(&project, 3, "clean");
    project.run("merge c.rank0.json c.rank1.json c.rank2.json").succeeds();
    project.run("merge c.rank1.json").exits(1).prints("no report from rank 0, 2$");
    project.write("other.json", "");
    project
        .run("merge c.rank0.json c.rank1.json c.rank2.json other.json")
        .exits(1)
        .prints("is empty");
}

#[test]
fn an_earlier_runs_findings_are_left_out() {
    let project = Project::new();
    let check = "lighter check --error-exitcode 0 --json -o c.json";
    for job in [format!("ranks N {check}"), format!("{check} ranks N")] {
        project.shell(&format!("{} ./gate one", job.replace('N', "2"))).succeeds();
        project.run("merge c.rank0.json c.rank1.json").exits(1).prints("in ranks 0-1$");
        project.shell(&format!("{} ./gate clean", job.replace('N', "1"))).succeeds();
        let merged = project.run("merge c.rank0.json c.rank1.json").succeeds();
        merged.prints("of earlier runs").prints(r"\(1 ranks\): errors 0");
    }
}

#[test]
fn nothing_that_the_variable_has_added_is_left_out() {
    for tests in [
        "ranks 2 ./gate by_rank; ranks 2 ./gate clean",
        "ranks 2 ./gate by_rank; ranks 1 ./gate clean",
        "./gate one; ranks 2 ./gate clean",
        "./gate one; LIGHTER_CHECK_SUPPRESSIONS=known ./gate one",
    ] {
        let project = Project::new();
        project.write("known", "class=*");
        let tests = tests.replace("./gate", "lighter check --error-exitcode 0 --json ./gate");
        let script = format!("export LIGHTER_CHECK_OUTPUT=c.json; {tests}; lighter merge c*.json");
        project.shell(&script).exits(1).prints("errors 1,").lacks("earlier");
    }
}

#[test]
fn a_merge_that_fails_says_so_in_its_files() {
    let project = Project::new();
    project.run("check --json -o c.json ./gate clean").succeeds();
    project.write("empty.json", "");
    project.write("later.json", r#"{"version":99,"kernel_runs":0,"findings":[]}"#);
    for input in ["empty.json", "none.json", "later.json"] {
        project.run("merge --sarif r.sarif --junit r.xml c.json").succeeds();
        project.run(&format!("merge --sarif r.sarif --junit r.xml {input}")).exits(1);
        assert_eq!(project.sarif("r.sarif"), (0, false));
        assert!(project.read("r.xml").contains("<error "));
    }
}

#[test]
fn findings_are_joined_by_the_whole_path_of_their_file() {
    let project = Project::new();
    project.run("check --json -o c.json ./gate one").exits(1);
    let report = |directory: &str, file: &str| {
        let mut report = project.json("c.json");
        report["findings"][0]["directory"] = directory.into();
        report["findings"][0]["directive"]["file"] = file.into();
        format!("{report}\n")
    };
    for (directory, file, errors) in
        [("/t2", "main.c", 2), ("/t2", "../t1/main.c", 1), ("/", "t1/main.c", 1)]
    {
        project.write("both.json", report("/t1", "main.c") + &report(directory, file));
        project.run("merge both.json").exits(1).prints(&format!("errors {errors},"));
    }
}

#[test]
fn tests_that_share_a_file_all_count() {
    let project = Project::new();
    for case in ["one", "clean"] {
        project
            .command(&format!("check --json ./gate {case}"))
            .env("LIGHTER_CHECK_OUTPUT", "c.json")
            .finish();
    }
    project.run("merge c.json").exits(1).prints("errors 1, warnings 0, kernel runs 2$");
}

#[test]
fn a_report_of_version_1_merges_whole() {
    let path = source("fixtures/check/version1.json");
    let mut stored: Value = serde_json::from_slice(&std::fs::read(&path).unwrap()).unwrap();
    let merged = lighter().args(["merge", "--json"]).arg(&path).finish().exits(1);
    stored["findings"]
        .as_array_mut()
        .unwrap()
        .iter_mut()
        .for_each(|found| found["ranks"] = json!([0]));
    assert_eq!(
        serde_json::from_str::<Value>(&merged.stdout).unwrap()["findings"],
        stored["findings"]
    );
}

#[test]
fn a_later_version_is_refused() {
    let project = Project::new();
    project.write("c.json", r#"{"version":99,"kernel_runs":0,"findings":[]}"#);
    project.run("merge c.json").exits(1).prints("its version is 99");
}

#[test]
fn what_was_not_watched_is_counted_and_named() {
    let project = Project::new();
    let parts =
        Value::from_iter((10..22).map(|at| json!({"what": format!("f{at}"), "why": "it is odd"})));
    project.write(
        "c.json",
        json!({"version": 2, "kernel_runs": 1, "findings": [], "unwatched": parts}).to_string(),
    );
    project
        .run("merge c.json")
        .succeeds()
        .prints("^12 parts .*\n  f10 is not checked: it is odd$")
        .prints("and 2 more");
    let merged: Value = serde_json::from_str(&project.run("merge --json c.json").stdout).unwrap();
    assert_eq!(merged["unwatched"], parts);
}
