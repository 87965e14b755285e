//! The table and the findings.

use std::collections::BTreeSet;
use std::fs;

use lighter_tests::{Build, Case, Clang, Finish, command, scratch, source};
use serde_json::{Value, json};

use super::{EXAMPLE, items, profile, report_of, total};

const ARRAY: u64 = 8 << 20;

/// Each finding as `line variable: class count bytes`, without the variable's section.
pub fn findings(report: &Value) -> BTreeSet<String> {
    let finding = |waste: &Value| {
        let [variable, class] = ["variable", "class"].map(|key| waste[key].as_str().unwrap());
        let name = variable.split(['[', '(']).next().unwrap();
        format!("{} {name}: {class} {} {}", waste["line"], waste["count"], waste["bytes"])
    };
    items(&report["waste"]).map(finding).collect()
}

/// What the comments after `opening` in a file promise.
pub fn promised(path: &str, opening: &str) -> BTreeSet<String> {
    let text = fs::read_to_string(source(path)).unwrap();
    let comments =
        (1..).zip(text.lines()).filter_map(|(at, line)| Some((at, line.split_once(opening)?.1)));
    comments
        .flat_map(|(at, list)| list.split("; ").map(move |item| format!("{at} {item}")))
        .collect()
}

fn line_of(class: &str) -> usize {
    let text = fs::read_to_string(source(EXAMPLE)).unwrap();
    1 + text.lines().position(|line| line.contains(&format!("// {class}"))).unwrap()
}

pub fn waste_of_the_example() -> BTreeSet<String> {
    let finding = |(variable, class, count): (_, _, u64)| {
        format!("{} {variable}: {class} {count} {}", line_of(class), count * ARRAY)
    };
    let all = [
        ("weights", "duplicate-transfer", 10),
        ("sources", "round-trip", 1),
        ("scratch", "repeated-allocation", 9),
        ("forces", "unused-transfer", 1),
        ("spare", "unused-allocation", 1),
    ];
    all.map(finding).into()
}

#[test]
fn the_example_wastes_in_five_ways_until_it_is_fixed() {
    let (report, result) = report_of(&Build::new(EXAMPLE).compile());
    assert_eq!(findings(&report), waste_of_the_example());
    let fields = ["/kernels/count", "/to_device/bytes", "/from_device/bytes", "/allocations/count"];
    assert_eq!(fields.map(|field| total(&report, field)), [22, 15 * ARRAY, 2 * ARRAY, 15]);
    assert_eq!(
        report["devices"],
        json!([{"number": 0, "backend": "sim", "peak_bytes": 2 * ARRAY}])
    );
    let time = |row: &Value| {
        ["kernels", "to_device", "from_device", "allocations"]
            .map(|kind| row[kind]["ns"].as_u64().unwrap())
            .iter()
            .sum::<u64>()
    };
    assert!(items(&report["rows"]).map(time).is_sorted_by(|a, b| a >= b && *b > 0));

    let fixed = Build::new(EXAMPLE).flags(["-DFIXED"]).compile();
    let outcome = profile(".".as_ref(), &[], &fixed).finish().succeeds().prints("^No waste found$");
    assert_eq!(outcome.prints(r"^  waste.c:\d+ +\(kernel\) .* 12 ").stdout, result);
}

#[test]
fn only_what_is_wasted_is_reported() {
    let path = "fixtures/profile/patterns.c";
    let (report, _) = report_of(&Build::new(path).compile());
    assert_eq!(findings(&report), promised(path, " // "));
}

#[test]
fn fortran_has_lines_and_names_too() {
    let path = "fixtures/profile/waste.f90";
    let (report, _) = report_of(&Case::read(path).build().compile());
    assert_eq!(findings(&report), promised(path, " ! "));
    assert!(items(&report["rows"]).all(|row| row["file"].as_str().unwrap().ends_with("waste.f90")));
}

#[test]
fn a_pointer_in_a_struct_is_no_descriptor() {
    let program = Clang::V19.twin("fixtures/profile/member.c").compile();
    profile(".".as_ref(), &[], &program)
        .finish()
        .succeeds()
        .prints(r"s.p\[:4\]")
        .lacks("descriptor");
}

#[test]
fn lines_are_found_in_compressed_and_in_linked_debug_data() {
    let (path, folder) = ("fixtures/profile/patterns.c", scratch());
    let program = Build::new(path).compile();
    let (stripped, debug) = (folder.path().join("stripped"), folder.path().join("debug"));
    let keep = ["--only-keep-debug", "--compress-debug-sections=zlib"];
    command("llvm-objcopy-22").args(keep).args([&program, &debug]).finish().succeeds();
    let strip = ["--strip-debug", "--add-gnu-debuglink"];
    command("llvm-objcopy-22").args(strip).args([&debug, &program, &stripped]).finish().succeeds();
    let mut run = profile(folder.path(), &["--json"], &stripped);
    let report = serde_json::from_str(&run.env("PATH", "").finish().succeeds().stderr).unwrap();
    assert_eq!(findings(&report), promised(path, " // "));
}

#[test]
fn without_debug_data_calls_are_told_apart() {
    let program = Build::new("fixtures/profile/patterns.c").flags(["-g0", "-O0"]).compile();
    let run = |options| profile(".".as_ref(), options, &program).finish().succeeds();
    run(&[])
        .prints(
            r"^  fetched_twice\+0x\w+: duplicate-transfer: \(unnamed\): 1 of 1 transfer, 1.00 KiB",
        )
        .prints("^Compile with -g");
    run(&["--no-waste"]).prints("^  Kernels: ").lacks("(?i)waste|duplicate");
}
