//! Reports say what the source says, and their help mends the program.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;

use lighter_tests::{Build, Case, Finish, judge_on_virtual_gpu, scratch, source};
use regex_lite::Regex;
use serde_json::Value;

use super::check;
use crate::compilers::built_by;

const C: &str = "fixtures/check/names/wrong.c";
const FORTRAN: &str = "fixtures/check/names/wrong.f90";
const SECTIONS: &str = "fixtures/check/names/sections.c";
const CLEAN: &str = "^lighter check: 0 errors and 0 warnings in \\d+ kernel runs?\n\\z";

fn build(path: impl AsRef<Path>) -> Build {
    Case::read(path).build()
}

/// What a run prints, and its findings.
fn run(program: &Path, case: &str) -> (String, Vec<Value>) {
    let folder = scratch();
    let mut command = check(&["--json", "-o", "report.json"], program);
    let outcome = command.arg(case).current_dir(&folder).finish();
    let report = fs::read(folder.path().join("report.json")).unwrap();
    let report: Value = serde_json::from_slice(&report).unwrap();
    (outcome.stdout, report["findings"].as_array().unwrap().clone())
}

#[track_caller]
fn only_finding(program: &Path, case: &str) -> Value {
    let (_, mut findings) = run(program, case);
    assert_eq!(findings.len(), 1, "{case}: {findings:#?}");
    findings.remove(0)
}

fn text<'a>(finding: &'a Value, field: &str) -> &'a str {
    finding[field].as_str().unwrap()
}

/// The numbers of a fixture's lines that hold `words`.
fn lines_with(file: &str, words: &str) -> BTreeSet<u64> {
    let text = fs::read_to_string(source(file)).unwrap();
    (1..).zip(text.lines()).filter(|(_, line)| line.contains(words)).map(|(at, _)| at).collect()
}

/// Each call as its function and the text of its line.
fn calls(finding: &Value) -> Vec<String> {
    let call = |call: &Value| {
        let file = Path::new(text(finding, "directory")).join(text(&call["place"], "file"));
        let number = call["place"]["line"].as_u64().unwrap() as usize;
        let file = fs::read_to_string(file).unwrap();
        format!("{}: {}", text(call, "function"), file.lines().nth(number - 1).unwrap().trim())
    };
    finding["stack"].as_array().unwrap().iter().map(call).collect()
}

/// Puts the first directive or clause that a help offers in place of its case's `CURE` comment,
/// of the line with its `REPLACE` comment, or of the clause before its `WITH` comment.
fn cured(program: &str, case: &str, help: &str) -> String {
    let offer = Regex::new(r"`((?:#pragma omp|!\$omp|map\()[^`]*)`").unwrap();
    let comment =
        Regex::new(&format!(r"(?m)((//|!) CURE|^.* REPLACE|map\([^()]*\) ! WITH) {case}$"))
            .unwrap();
    comment.replace(program, regex_lite::NoExpand(&offer.captures(help).unwrap()[1])).into()
}

/// Each case has one report that starts so, and none once the help is followed.
fn names_and_cures(file: &str, cases: &[(&str, &str)]) {
    let (wrong, mut mended) = (build(file).compile(), fs::read_to_string(source(file)).unwrap());
    for (case, start) in cases {
        let finding = only_finding(&wrong, case);
        assert!(text(&finding, "message").starts_with(start), "{case}: {finding:#}");
        mended = cured(&mended, case, text(&finding, "help"));
    }
    let path = Path::new(env!("CARGO_TARGET_TMPDIR")).join(Path::new(file).file_name().unwrap());
    fs::write(&path, mended).unwrap();
    let mended = build(path).compile();
    for (case, _) in cases {
        assert_eq!(run(&mended, case), ("right\n".into(), vec![]), "{case}");
    }
}

/// flang warns that these versions of OpenMP are incomplete.
fn fortran(path: &str, version: u32) -> Build {
    build(path).flags([&format!("-fopenmp-version={version}"), "-w"])
}

#[test]
fn help_cures_c() {
    let cases = [
        ("rows", "a kernel reads `m[1][2]`,"),
        ("member", "a kernel reads `q->cells[2][3]`,"),
        ("left_out", "a kernel reads `m.w`,"),
        ("shallow", "a kernel reads element 1 of `m.w` "),
        ("renamed", "a kernel reads element 5 of `field[0:length]`,"),
        ("indirect", "a kernel reads element 2 of `m.w[0:9]`,"),
        ("helper", "the host reads element 8 of `a[0:9]`,"),
    ];
    names_and_cures(C, &cases);
}

#[test]
fn help_cures_fortran() {
    let cases = [
        ("renamed", "a kernel reads `a(2,3)`,"),
        ("component", "a kernel reads `g%w(3,2)`,"),
        ("unlisted", "a kernel reads `g%w(0,2)`,"),
        ("second", "a kernel reads `f%second(3)`,"),
        ("dummy", "a kernel reads `f%first(1)`,"),
        ("buffer", "a kernel reads `a(0,2)`, which has no value"),
        ("module", "a kernel reads `table(-1,2)`,"),
        ("pointer", "a kernel reads `v%p(2)` "),
        ("reversed", "a kernel reads `a(1,1)`, which has no value"),
        ("dropped", "a kernel reads `a(4,3)`, which has no value"),
        ("writer", "the host reads `a(1,1)`,"),
        ("halo", "the host reads `a(1,1)`,"),
        ("region", "the host reads `a(1,1)`,"),
        ("exit", "the host reads `a(1,1)`,"),
        ("kernel", "the host reads `a(1,1)`,"),
    ];
    names_and_cures(FORTRAN, &cases);
}

#[test]
fn a_stack_has_inlined_calls() {
    let expected = [
        "at: return a[i];",
        "last: return at(a, n - 1);",
        "helper: got = last(a, 9);",
        r#"main: if (IS("helper")) helper(zeros);"#,
    ];
    assert_eq!(calls(&only_finding(&build(C).compile(), "helper")), expected);
}

#[test]
fn a_deferred_kernel_has_its_line_and_its_callers() {
    let expected = [
        "weigh: got = other->w[2];",
        "weigh: #pragma omp target map(from: got) nowait",
        "indirect: weigh(&m);",
        r#"main: if (IS("indirect")) indirect(m);"#,
    ];
    assert_eq!(calls(&only_finding(&build(C).compile(), "indirect")), expected);
    let finding = only_finding(&build(FORTRAN).compile(), "renamed");
    let expected = [
        "data::peek: got = field(2, 3)",
        "data::peek: !$omp target map(from: got) nowait",
        "main: call peek(a, got)",
    ];
    assert_eq!(calls(&finding), expected);
    assert!(text(&finding["directive"], "source").ends_with("nowait"));
    assert_eq!(text(&finding, "function"), "data::peek");
}

#[test]
fn an_old_value_is_not_blamed_on_a_kernel_that_only_reads() {
    let finding = only_finding(&build(FORTRAN).compile(), "writer");
    assert!(text(&finding["directive"], "source").ends_with("! WRITER"), "{finding:#}");
}

#[test]
fn help_names_no_kernel_where_several_may_have_written() {
    let finding = only_finding(&build(FORTRAN).compile(), "halo");
    assert_eq!(text(&finding, "help"), "add `!$omp target update from(a)` before the read");
}

#[test]
fn the_end_of_a_region_has_a_line_after_a_taskwait() {
    let finding = only_finding(&build(FORTRAN).compile(), "region");
    assert!(text(&finding["directive"], "source").ends_with("! WITH region"), "{finding:#}");
}

#[test]
fn a_buffer_that_is_flushed_at_the_end_is_used_at_no_line() {
    let finding = only_finding(&build(FORTRAN).compile(), "written");
    assert!(finding["used"]["line"].is_null(), "{finding:#}");
}

#[test]
fn an_overrun_blames_the_array_that_it_left() {
    let finding = only_finding(&build(C).compile(), "far");
    assert!(text(&finding, "message").starts_with("a kernel reads element 30720 of `mat[0:n]`"));
    let finding = only_finding(&build(FORTRAN).compile(), "implicit");
    assert_eq!(text(&finding, "variable"), "x");
    assert!(text(&finding, "help").starts_with("all of `x` is mapped: correct the index"));
}

#[test]
fn one_short_section_is_one_report() {
    assert_eq!(only_finding(&build(C).compile(), "twice")["count"], 2);
}

#[test]
fn an_array_that_two_procedures_declare_is_one_report() {
    assert_eq!(only_finding(&build(FORTRAN).compile(), "twice")["count"], 2);
}

#[test]
fn a_leaked_allocation_is_a_warning_at_its_call() {
    let program = build(C).compile();
    check(&[], &program).arg("leak").finish().succeeds().prints(r"^warning\[allocation-leaked\]");
    assert!(calls(&only_finding(&program, "leak"))[1].ends_with("// LEAK"));
}

/// The lines of the directives that are said to be compiled wrongly.
fn miscompiled(findings: &[Value]) -> BTreeSet<u64> {
    let warnings = findings.iter().filter(|finding| finding["class"] == "miscompiled-clause");
    warnings.map(|finding| finding["directive"]["line"].as_u64().unwrap()).collect()
}

/// The program itself says which of its updates have moved other elements than they name.
fn warns_of_the_wrong_sections(clang: u32) {
    let (printed, findings) = run(&built_by(clang, SECTIONS).flags(["-g"]).compile(), "");
    let wrong = printed.lines().filter_map(|line| line.strip_suffix(" wrong")?.parse().ok());
    let wrong: BTreeSet<u64> = wrong.collect();
    assert!(!wrong.is_empty());
    assert_eq!(miscompiled(&findings), wrong, "clang {clang}");
}

#[test]
fn sections_that_clang_describes_wrongly() {
    [19, 22].into_iter().for_each(warns_of_the_wrong_sections);
}

#[test]
fn sections_that_clang_from_conda_forge_describes_wrongly() {
    [21, 23].into_iter().for_each(warns_of_the_wrong_sections);
}

#[test]
fn forms_that_flang_compiles_wrongly() {
    let file = "fixtures/check/names/miscompiled.f90";
    let marked = lines_with(file, "! HERE");
    for (version, wrong) in [(50, marked.clone()), (52, &marked - &lines_with(file, "until 5.1"))] {
        let (_, findings) = run(&fortran(file, version).compile(), "");
        assert_eq!(miscompiled(&findings), wrong);
        assert_eq!(findings.len(), wrong.len(), "{findings:#?}");
    }
}

#[test]
fn a_nested_loop_that_flang_leaves_out_of_gpu_code() {
    judge_on_virtual_gpu("fixtures/check/names/nested.f90");
}

#[test]
fn code_that_flang_generates_is_left_alone() {
    let cases =
        ["sections", "assumed_shape", "allocatable", "helpers", "components", "derived", "module"];
    for level in ["-O0", "-O3"] {
        let program = fortran("fixtures/check/names/generated.f90", 52).flags([level]).compile();
        for case in cases {
            check(&[], &program).arg(case).finish().succeeds().prints(CLEAN);
        }
    }
}
