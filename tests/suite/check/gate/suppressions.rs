//! Accepting known findings.

use lighter_tests::{Finish, source};

use super::Project;

#[test]
fn a_written_file_accepts_what_was_found_and_nothing_new() {
    let project = Project::new();
    project.run("check --write-suppressions known ./gate one").exits(1);
    let entry = "\nclass=results-lost-at-unmap variable=known directive=compute file=";
    let written = project.read("known");
    assert!(written.contains(entry) && written.ends_with("gate.c\n"), "{written}");
    project.run("check --suppressions known ./gate elsewhere").exits(1);
    project
        .run("check --suppressions known ./gate one")
        .succeeds()
        .prints("; 1 suppressed$")
        .lacks(r"error\[");
    project
        .run("check --suppressions known --error-exitcode 42 ./gate two")
        .exits(42)
        .prints("`fresh")
        .lacks("`known");
    let mut linked = project.command("run ./gate two");
    linked.env("LIGHTER_CHECK", "1").env("LIGHTER_CHECK_SUPPRESSIONS", " known ");
    linked
        .env("LIGHTER_CHECK_ERROR_EXITCODE", "0")
        .finish()
        .succeeds()
        .prints("1 error .* 1 suppressed$");
}

#[test]
fn each_field_matches_with_globs() {
    let project = Project::new();
    for (entry, status) in [
        ("class=RESULTS-*", 0),
        ("Variable = kn?wn  # why", 0),
        ("variable='known[0:2 + 2]'", 0),
        ("function=comp*", 0),
        ("function=lose", 0),
        ("function=main", 1),
        ("caller=main", 0),
        ("directive=lose", 1),
        ("file=cases.h", 1),
        ("class=*\u{a0}variable=known", 0),
        ("# Ours.\rvariable=known\r", 0),
        ("file=check/*.c", 0),
        ("file=ate.c", 1),
        ("variable=known function=other", 1),
        ("variable=know", 1),
    ] {
        project.write("known", entry);
        let outcome = project.run("check --suppressions known ./gate one").exits(status);
        assert_eq!(
            outcome.stderr.contains(&format!("known:1: {entry}\n")),
            status == 1,
            "{outcome}"
        );
    }
}

#[test]
fn a_file_reads_the_same_however_it_was_saved() {
    let (project, text) =
        (Project::new(), "\u{feff}# Ours.\r\n\r\n\tvariable=known \r\nvariable=gone");
    for bytes in [text.into(), Vec::from_iter(text.encode_utf16().flat_map(u16::to_le_bytes))] {
        project.write("known", bytes);
        project
            .run("check --suppressions known ./gate one")
            .succeeds()
            .prints("unused suppression at .*known:4: variable=gone$");
    }
}

#[test]
fn a_bad_line_is_refused_by_its_number_and_nothing_is_lost() {
    let project = Project::new();
    project.write("out", "earlier");
    for (line, why) in [
        ("line=3", "does not start with"),
        ("file=", "has no value"),
        ("file='a", "not closed"),
        ("file=./", "has no value"),
        ("class=stale", "matches no class"),
        ("variable=a, file=b", "ends in a comma"),
    ] {
        project.write("known", format!("# Ours.\n\n{line}\n"));
        project
            .run("check --suppressions known -o out ./gate one")
            .exits(125)
            .prints(&format!("known:3: .*{why}"));
    }
    project
        .run("check --suppressions none -o out ./gate one")
        .exits(125)
        .prints("cannot read none");
    assert_eq!(project.read("out"), "earlier");
}

#[test]
fn a_script_lists_only_the_entries_that_none_of_its_processes_used() {
    let project = Project::new();
    project.write("known", "variable=known\nvariable=gone\n");
    let outcome =
        project.script("--suppressions known --junit r.xml", "./gate clean; ./gate one").succeeds();
    assert_eq!(project.read("r.xml").matches("unused").count(), 1);
    assert_eq!(outcome.prints("known:2: variable=gone$").stderr.matches("unused").count(), 1);
}

#[test]
fn a_pipe_serves_every_process() {
    let script =
        "lighter check --suppressions <(echo variable=known) sh -c './gate one; ./gate one'";
    Project::new().shell(script).succeeds().lacks(r"error\[");
}

#[test]
fn every_class_of_the_manual_can_be_named() {
    let (project, manual) =
        (Project::new(), std::fs::read_to_string(source("../docs/check.md")).unwrap());
    let classes = manual.lines().filter_map(|line| line.strip_prefix("### "));
    let classes = classes.filter(|heading| heading.contains('-') && !heading.contains(' '));
    project.write("known", String::from_iter(classes.map(|class| format!("class={class}\n"))));
    project.run("check --suppressions known ./gate one").succeeds();
}

#[test]
fn a_written_entry_tells_files_of_one_name_apart() {
    let project = Project::new();
    project.run("check --json -o c.json ./gate one").exits(1);
    for folder in ["t1", "t2"] {
        let mut report = project.json("c.json");
        for place in ["directive", "access"] {
            report["findings"][0][place]["file"] = format!("{folder}/main.c").into();
        }
        project.write(folder, report.to_string());
    }
    project.run("merge --write-suppressions known t1").exits(1);
    project.run("merge --suppressions known t1").succeeds();
    project.run("merge --suppressions known t2").exits(1);
}
