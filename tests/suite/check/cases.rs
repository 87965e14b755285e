//! Wrong and right programs, as compilers of every temper build them.

use std::fs::read_to_string;

use lighter_tests::{Build, Case, Clang, Finish, lighter, on_lighter, source};

use super::{build_cases, check};

const BUGS: &str = "fixtures/check/bugs.cpp";
const CORRECT: &str = "fixtures/check/clean.cpp";
/// The summary, with nothing after it that could not be watched.
const CLEAN: &str = r"^lighter check: 0 errors and 0 warnings.*\n(  warning: no construct .*\n)?\z";

/// Each case's name, the line above it, and the number of its line that is marked `HERE`.
fn cases(file: &str) -> Vec<(String, String, Option<usize>)> {
    let text = read_to_string(source(file)).unwrap();
    let lines: Vec<_> = text.lines().collect();
    let case = |at: usize| {
        let name = lines[at].strip_prefix("CASE(")?.strip_suffix(") {")?;
        let here = lines[at..].iter().position(|line| line.ends_with("// HERE"));
        Some((name.into(), lines[at - 1].into(), here.map(|after| at + after + 1)))
    };
    let cases: Vec<_> = (0..lines.len()).filter_map(case).collect();
    assert!(cases.len() > 10);
    cases
}

fn finds_each_bug(build: Build) {
    let program = build.compile();
    for (name, comment, here) in cases(BUGS) {
        let (class, message) = comment["// ".len()..].split_once(": ").unwrap();
        let report =
            format!(r"^error\[{class}\]: .*{message}.*\n  --> .*bugs.cpp:{}\b", here.unwrap());
        check(&[], &program)
            .arg(name)
            .finish()
            .exits(1)
            .prints(&report)
            .prints("^lighter check: 1 error and 0 warnings");
    }
}

/// Each case prints what it prints under `lighter run` with these options.
fn leaves_each_alone(build: Build, options: &[&str]) {
    let program = build.compile();
    for (name, ..) in cases(CORRECT) {
        let checked = check(&[], &program).arg(&name).finish().succeeds().prints(CLEAN);
        let plain = lighter().arg("run").args(options).arg(&program).arg(&name).finish();
        assert_eq!(checked.stdout, plain.succeeds().stdout, "{name}");
    }
}

#[test]
fn bugs_without_optimization() {
    finds_each_bug(Build::new(BUGS).flags(["-O0"]));
}

#[test]
fn bugs_in_vector_code() {
    finds_each_bug(Build::new(BUGS).flags(["-O3", "-march=native"]));
}

#[test]
fn clean_without_optimization_at_a_fixed_address() {
    leaves_each_alone(Build::new(CORRECT).flags(["-O0", "-no-pie", "-fno-pie"]), &[]);
}

#[test]
fn clean_in_vector_code() {
    leaves_each_alone(Build::new(CORRECT).flags(["-O3", "-march=native"]), &[]);
}

fn for_a_gpu(path: &str, level: &str) -> Build {
    Clang::V22.nvidia(path, "sm_90").flags(["-g", level])
}

#[test]
fn bugs_in_gpu_code_without_optimization() {
    finds_each_bug(for_a_gpu(BUGS, "-O0"));
}

#[test]
fn bugs_in_optimized_gpu_code() {
    finds_each_bug(for_a_gpu(BUGS, "-O3"));
}

#[test]
fn clean_in_gpu_code_without_optimization() {
    leaves_each_alone(for_a_gpu(CORRECT, "-O0"), &["--virtual-gpu"]);
}

#[test]
fn clean_in_optimized_gpu_code() {
    leaves_each_alone(for_a_gpu(CORRECT, "-O3"), &["--virtual-gpu"]);
}

/// Under each class's heading, the manual has a `diff` from a wrong program to a right one.
#[test]
fn the_manuals_examples() {
    let manual = read_to_string(source("../docs/check.md")).unwrap();
    let examples: Vec<_> = manual
        .split("\n### ")
        .filter_map(|section| {
            let diff = section.split("```diff\n").nth(1)?.split("```").next()?;
            Some((section.lines().next()?, diff))
        })
        .collect();
    assert_eq!(examples.len(), 13);
    let mut text = String::new();
    for (at, (_, diff)) in examples.iter().enumerate() {
        for (name, other) in [("wrong", '+'), ("right", '-')] {
            let body: Vec<_> = diff
                .lines()
                .filter(|line| !line.starts_with(other))
                .map(|line| &line[1..])
                .collect();
            let given = "int n = 100, dev = 0, sum = 0, *a = calloc(n, sizeof *a);";
            text += &format!("CASE({name}{at}) {{\n{given}\n{}\n}}\n", body.join("\n"));
        }
    }
    let program = build_cases("manual.c", &text, "-O1");
    for (at, (class, _)) in examples.iter().enumerate() {
        let status = i32::from(!class.ends_with("-leaked"));
        check(&[], &program)
            .arg(format!("wrong{at}"))
            .finish()
            .exits(status)
            .prints(&format!(r"^\w+\[{class}\]"));
        check(&[], &program).arg(format!("right{at}")).finish().succeeds().prints(CLEAN);
    }
}

#[test]
fn fortran() {
    let program = Case::read("fixtures/check/cases.f90").build().compile();
    let checked = check(&[], &program).arg("right").finish().succeeds().prints(CLEAN);
    assert_eq!(checked.stdout, on_lighter(&program).arg("right").finish().succeeds().stdout);
    for (name, report) in [
        (
            "stale-host-read",
            r"^error\[stale-host-read\]: the host reads .*`u.*(\n .*)+\| +print \*, u$",
        ),
        ("implicit", r"^error\[out-of-section\]: a kernel reads `v\(1001\)`"),
        ("out-of-section", r"^error\[out-of-section\]: a kernel writes `u\(1000\)`"),
        ("uninitialized", r"^error\[uninitialized-device-read\]: a kernel reads `small\(5\)`"),
    ] {
        check(&[], &program).arg(name).finish().exits(1).prints(report).prints(" 1 error and 0 ");
    }
}

#[test]
fn an_access_in_a_template_is_shown_at_the_users_call() {
    let text = "#include <numeric>\n#include <vector>\nCASE(sum) {\nstd::vector<int> v(9);\nint *p = &v[0];\n\
        #pragma omp target map(to: p[:9])\np[3] = 1;\n\
        USE(std::accumulate(v.begin(), v.end(), 0));\n}\n\
        CASE(copy) {\nstd::vector<int> v(9);\nint *p = &v[0];\n\
        #pragma omp target map(to: p[:9])\np[3] = 1;\nauto w = v;\nUSE(w[3]);\n}\n";
    let program = build_cases("templates.cpp", text, "-O0");
    check(&[], &program).arg("sum").finish().exits(1).prints(r"access is at .*templates.cpp:9:");
    check(&[], &program).arg("copy").finish().exits(1).prints(r"access is at .*templates.cpp:16:");
}

#[test]
fn a_finding_names_its_own_kernel_while_another_runs() {
    check(&[], &Build::new("fixtures/check/overlapping.c").compile())
        .finish()
        .exits(1)
        .prints(r"^error\[unmapped-host-pointer\].*\n  --> .*overlapping.c:18:")
        .prints("^lighter check: 1 error and 0 warnings in 2 kernel runs");
}

#[test]
fn a_finding_does_not_shorten_a_copy_of_the_programs_own_memory() {
    let program = Build::new("fixtures/check/neighbours.c").compile();
    check(&[], &program).finish().exits(1).prints("out-of-section").prints("^sum 72$");
}

#[test]
fn fortran_with_its_whole_library_in_the_image() {
    let program = Case::read("fixtures/check/temporary.f90").build().flags(["-O0"]).compile();
    check(&[], &program).finish().succeeds().prints(CLEAN);
}
