//! No report of `check`, `profile` or `merge` costs the user a file.

use std::fs::{self, File};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::Command;

use lighter_tests::{Build, Finish, built, command, lighter, on_lighter, scratch};
use tempfile::TempDir;

/// The subcommand and the option of each output, and its variable.
const OUTPUTS: [([&str; 2], &str); 4] = [
    (["check", "-o"], "LIGHTER_CHECK_OUTPUT"),
    (["profile", "-o"], "LIGHTER_PROFILE_OUTPUT"),
    (["profile", "--trace"], "LIGHTER_PROFILE_TRACE"),
    (["profile", "--html"], "LIGHTER_PROFILE_HTML"),
];

/// A folder with `solver`, a library that is not executable, and `input` under two names.
fn project() -> TempDir {
    let (folder, program) = (scratch(), Build::new("fixtures/cli/descriptors.c").compile());
    let file = |name| folder.path().join(name);
    // A descriptor of this process that other tests' children inherit would make the copy busy.
    command("cp").arg(&program).arg(file("solver")).finish().succeeds();
    fs::copy(&program, file("library.so")).unwrap();
    fs::set_permissions(file("library.so"), fs::Permissions::from_mode(0o644)).unwrap();
    fs::write(file("input"), "mesh").unwrap();
    fs::hard_link(file("input"), file("link")).unwrap();
    folder
}

#[track_caller]
fn refuses(command: &mut Command, status: i32, kept: &Path, why: &str) {
    let before = fs::read(kept).ok();
    command.current_dir(kept.parent().unwrap()).finish().exits(status).prints(why);
    assert!(fs::read(kept).ok() == before, "{command:?} has changed {kept:?}");
}

#[test]
fn the_program_and_its_files_are_refused() {
    let folder = project();
    let slips = [
        ("solver", "input", "it is a program"),
        ("library.so", "input", "it is a program or a library"),
        ("link", "input", r#"the argument "input" names it too"#),
        ("input", "--mesh=./input", "names it too"),
        ("results", "results", "names it too"),
    ];
    for (option, variable) in OUTPUTS {
        for (output, argument, why) in slips {
            let kept = folder.path().join(output);
            refuses(lighter().args(option).args([output, "./solver", argument]), 125, &kept, why);
            let mut linked = on_lighter("./solver");
            linked.envs((option[0] == "check").then_some(("LIGHTER_CHECK", "1")));
            refuses(linked.env(variable, output).arg(argument), 125, &kept, why);
        }
        let input = folder.path().join("input");
        let mut fed = lighter();
        fed.args(option).args(["input", "./solver"]).stdin(File::open(&input).unwrap());
        refuses(&mut fed, 125, &input, "it is the standard input");
    }
}

#[test]
fn two_variables_may_not_name_one_file() {
    let folder = project();
    let mut linked = on_lighter("./solver");
    linked.env("LIGHTER_PROFILE_TRACE", "input").env("LIGHTER_PROFILE_HTML", "link");
    refuses(&mut linked, 125, &folder.path().join("input"), "it is named for two outputs");
}

#[test]
fn a_merged_page_replaces_no_report_and_no_program() {
    let folder = project();
    let file = |name| folder.path().join(name);
    lighter().current_dir(&folder).args(["profile", "--json=p.0", "./solver"]).finish().succeeds();
    fs::hard_link(file("p.0"), file("p.link")).unwrap();
    fs::copy(file("p.0"), file("p.1")).unwrap();
    for (page, why) in [("p.link", "names it too"), ("p.1", "a report"), ("solver", "a program")] {
        refuses(lighter().args(["merge", "--html", page, "p.0"]), 1, &file(page), why);
    }
}

#[test]
fn a_report_to_stdout_follows_what_is_there() {
    let folder = project();
    for subcommand in ["check", "profile"] {
        let script =
            format!("{{ echo first; \"$0\" {subcommand} -o /dev/stdout ./solver; }} > log");
        let mut shell = command("sh");
        shell.current_dir(&folder).args(["-c", &script]).arg(built("lighter")).finish().succeeds();
        let log = fs::read_to_string(folder.path().join("log")).unwrap();
        assert!(log.starts_with(&format!("first\nbefore\nlighter {subcommand}")), "{log}");
    }
}

#[test]
fn a_program_that_takes_our_descriptors_keeps_its_files_and_gets_its_reports() {
    let ends = [" in 2 kernel runs\n", "\n", "}\n]\n", "</html>\n"];
    for how in ["closefrom", "dup2"] {
        for ((option, _), end) in OUTPUTS.into_iter().zip(ends) {
            let folder = project();
            let read = |name| fs::read_to_string(folder.path().join(name)).unwrap();
            let mut run = lighter();
            run.current_dir(&folder)
                .args(option)
                .args(["out", "./solver", how])
                .finish()
                .succeeds();
            assert_eq!(read("own.dat"), "data", "{run:?}");
            assert!(read("out").ends_with(end), "{run:?}");
        }
    }
}

#[test]
fn a_report_goes_to_the_stderr_that_the_program_started_with() {
    for subcommand in ["check", "profile"] {
        for arguments in [&["./solver", "stderr"][..], &["./solver", "stderr", "early"]] {
            let folder = project();
            let read = |name| fs::read_to_string(folder.path().join(name)).unwrap();
            let script = format!("\"$0\" {subcommand} \"$@\" 2> log");
            let mut shell = command("sh");
            shell.current_dir(&folder).args(["-c", &script]).arg(built("lighter"));
            shell.args(arguments).finish().succeeds();
            assert_eq!(read("own.dat"), "data", "{shell:?}");
            assert!(read("log").starts_with(&format!("lighter {subcommand}")), "{shell:?}");
        }
    }
}

#[test]
fn a_path_that_has_come_to_mean_the_programs_file_is_not_written() {
    for (subcommand, when) in [("check", ""), ("profile", ""), ("profile", "early")] {
        let folder = project();
        let script =
            format!("\"$0\" {subcommand} -o /dev/fd/7 ./solver closefrom {when} 7> report");
        let mut shell = command("sh");
        shell.current_dir(&folder).args(["-c", &script]).arg(built("lighter"));
        shell.finish().succeeds().prints("cannot write .*: the program has closed it");
        assert_eq!(fs::read_to_string(folder.path().join("own.dat")).unwrap(), "data");
    }
}
