//! The forms of the report, and the ways to ask for it.

use std::path::PathBuf;

use lighter_tests::{Build, Finish, HOST_OFFLOAD, lighter, on_lighter, scratch};
use serde_json::{Value, json};

use super::check;

const SOURCE: &str = "fixtures/check/repeated.c";

fn program() -> PathBuf {
    Build::new(SOURCE).compile()
}

#[test]
fn a_site_is_reported_once_with_its_count() {
    let outcome = check(&[], &program()).finish().exits(1).prints("^sum 0$");
    assert_eq!(outcome.stderr.matches("error[stale-device-read]").count(), 1);
    outcome
        .prints(r"^   11 \| #pragma omp target map\(to: input\) \\\n      \| +\^{5}\n   12 \|     map\(tofrom: sum\)$")
        .prints(r"^  the access is at .*repeated.c:13:")
        .prints(r"^  mapped and last copied in at .*repeated.c:8:1$")
        .prints(r"help: .*`#pragma omp target update to\(input\)`")
        .prints(r"^lighter check: 1 error and 1 warning in 3 kernel runs\n  stale-device-read of `input` at .*:11:1, 3 times$");
}

#[test]
fn json_says_the_same() {
    let report: Value =
        serde_json::from_str(&check(&["--json"], &program()).finish().exits(1).stderr).unwrap();
    let finding = &report["findings"][0];
    let facts = ["class", "variable", "element", "offset", "count"].map(|key| &finding[key]);
    assert_eq!(json!(facts), json!(["stale-device-read", "input", 2, 8, 3]));
    assert_eq!(json!([finding["directive"]["line"], finding["access"]["line"]]), json!([11, 13]));
    assert_eq!(json!([report["errors"], report["warnings"]]), json!([1, 1]));
}

#[test]
fn each_rank_writes_a_file_of_its_own() {
    let folder = scratch();
    for _ in 0..2 {
        let mut command = check(&["--json", "--output", "found.json"], &program());
        command
            .current_dir(&folder)
            .env("PMI_RANK", "3")
            .finish()
            .exits(1)
            .prints(r"^lighter check \(rank 3\): 1 error");
    }
    let report: Value =
        serde_json::from_slice(&std::fs::read(folder.path().join("found.rank3.json")).unwrap())
            .unwrap();
    assert_eq!(report["rank"], 3);
    check(&["--output", "/no/such/file"], &program())
        .finish()
        .exits(125)
        .prints("cannot write /no/such/file");
}

#[test]
fn the_variable_turns_it_on_and_off() {
    on_lighter(program())
        .env("LIGHTER_CHECK", " On ")
        .finish()
        .exits(1)
        .prints("stale-device-read");
    on_lighter(program()).env("LIGHTER_CHECK", "0").finish().succeeds().is_quiet();
    let mut script = lighter();
    script
        .args(["check", "sh", "-c", "\"$0\"; exit $?"])
        .arg(program())
        .finish()
        .exits(1)
        .prints("stale-device-read");
}

#[test]
fn without_debug_data_it_says_how_to_get_names() {
    let program = Build::plain(SOURCE).flags(["-O2", "-fopenmp", HOST_OFFLOAD]).compile();
    check(&[], &program)
        .finish()
        .exits(1)
        .prints(r"^error\[stale-device-read\].*\n  --> main\+0x")
        .prints("Compile with -g");
}
