//! The virtual GPU as a user meets it: how it is chosen, and what it reports.

use std::path::PathBuf;
use std::process::Command;

use lighter_tests::{Build, Case, Clang, Finish, Outcome, lighter, on_lighter, source};

const FAULTS: &str = "fixtures/virtual_gpu/faults.c";
const OVERRUN: &str = "fixtures/virtual_gpu/overrun.c";

fn for_gpu(path: &str) -> Build {
    Clang::V22.nvidia(path, "sm_90").flags(["-g"])
}

fn under(words: &[&str], program: PathBuf) -> Command {
    let mut command = lighter();
    command.args(words).arg(program);
    command
}

fn run(build: &Build) -> Command {
    under(&["run", "--virtual-gpu"], build.compile())
}

/// Runs one case of [`FAULTS`], which must fail and name the case's line, if it has one.
fn fault(build: &Build, case: &str) -> Outcome {
    let (text, mark) = (std::fs::read_to_string(source(FAULTS)).unwrap(), format!("// {case}"));
    let line = text.lines().position(|line| line.ends_with(&mark));
    let outcome = run(&build.clone().flags(["-fopenmp-extensions"])).arg(case).finish().fails();
    line.into_iter()
        .fold(outcome, |outcome, at| outcome.prints(&format!(r" at \S*faults\.c:{}\b", at + 1)))
}

fn faults_are_reported(build: &Build) {
    for (case, report) in [
        ("host_pointer", r"of team 2 writes 4 bytes at 0x\w+, which is a host pointer"),
        ("null", "writes 4 bytes at 0x4, through a null pointer"),
        ("misaligned", r"reads 4 bytes at the misaligned address 0x\w+1\."),
        ("global", "writes 4 bytes at .*, 0 bytes after `table`"),
        (
            "shared",
            "thread 8 of team 0 overflows shared memory: .* offset 32 of `tile`, which has 32",
        ),
        ("dynamic", "offset 32 of dynamic shared memory, which has 32 bytes"),
        ("too_much_shared", "a launch overflows shared memory: it asks for 232448 bytes"),
        ("recursion", "has a stack overflow: it has 1024 bytes(?s:.*)LIBOMPTARGET_STACK_SIZE"),
        ("local_array", "overflows its stack: it writes 4 bytes"),
        ("trap", "executes `trap`"),
        ("assertion", "Assertion .*n == 1.* failed"),
        ("call", r"calls 0x\w+, which is not a device function"),
        ("deadlock", "team 0 is in a deadlock(?s:.*)32 threads from thread 0 at barrier 3"),
        ("instruction", r"line \d+ of the PTX: the instruction `pmevent` is not supported"),
    ] {
        fault(build, case).prints(report);
    }
}

#[test]
fn faults_in_an_optimised_cubin_name_their_lines() {
    faults_are_reported(&for_gpu(FAULTS));
}

#[test]
fn faults_in_an_unoptimised_cubin_name_their_lines() {
    faults_are_reported(&for_gpu(FAULTS).flags(["-O0"]));
}

#[test]
fn a_fault_in_bitcode_names_its_line() {
    fault(&for_gpu(FAULTS).flags(crate::jit::FLAGS), "null").prints("null pointer");
}

#[test]
fn a_larger_stack_allows_deeper_recursion() {
    let mut command = run(&for_gpu(FAULTS).flags(["-fopenmp-extensions"]));
    command.arg("recursion").env("LIBOMPTARGET_STACK_SIZE", "64K").finish().succeeds().is_quiet();
}

#[test]
fn runs_are_alike_and_output_is_in_order() {
    let mut command = run(&for_gpu("fixtures/virtual_gpu/output.c"));
    let first = command.finish().succeeds().is_quiet().stdout;
    let teams: String = (0..64).map(|team| format!("{team} ")).collect();
    let formats = "-3| 3.14|ab  |z|0x10000000000|-56|  7|xy|1.000000e-03|%|4";
    assert_eq!(first.lines().take(3).collect::<Vec<_>>(), ["before", formats, &teams]);
    (0..5).for_each(|_| assert_eq!(command.finish().stdout, first));
}

#[test]
fn idle_lanes_do_not_fault_under_unified_shared_memory() {
    let build = for_gpu("fixtures/virtual_gpu/partial_warps.c").flags(["-O2"]);
    for size_and_stride in [["100", "1"], ["1024", "2"]] {
        run(&build).args(size_and_stride).finish().succeeds().is_quiet();
    }
}

#[test]
fn the_less_common_types_compute_as_on_the_host() {
    for level in ["-O0", "-O3"] {
        let build = for_gpu("fixtures/virtual_gpu/numbers.c").flags([level, "-lm"]);
        run(&build).finish().succeeds().is_quiet();
        under(&["check"], build.compile()).finish().succeeds().prints("0 errors and 0 warnings");
    }
}

#[test]
fn the_heap_and_the_memory_are_as_set() {
    let path = "fixtures/virtual_gpu/heap.c";
    Case::read(path).run(&for_gpu(path));
}

#[test]
fn the_child_of_a_fork_finds_its_locks_free() {
    let path = "fixtures/virtual_gpu/fork.c";
    Case::read(path).run(&for_gpu(path));
}

#[test]
fn a_dynamic_schedule_ends_although_the_first_warp_is_slow() {
    run(&for_gpu("fixtures/virtual_gpu/slow_first_warp.c")).finish().succeeds().is_quiet();
}

/// nvlink puts the PTX of such files in one section.
#[test]
fn files_without_device_code_may_be_linked_in() {
    let empty = source("fixtures/virtual_gpu/empty.c");
    let build = for_gpu("fixtures/virtual_gpu/output.c").flags([&empty, &empty]);
    run(&build).finish().succeeds().is_quiet();
}

#[test]
fn a_plain_run_only_mentions_it() {
    let mut command = on_lighter(for_gpu(OVERRUN).compile());
    command
        .env_remove("OMP_TARGET_OFFLOAD")
        .finish()
        .succeeds()
        .prints("lighter run --virtual-gpu")
        .prints("Target regions run on the host");
}

#[test]
fn a_cubin_without_ptx_gets_the_flag_to_add() {
    run(&for_gpu(OVERRUN).flags(["-g0"]))
        .finish()
        .fails()
        .prints("holds no PTX.* with -g or -gline-tables-only. With flang, use -g");
}

#[test]
fn inspect_says_whether_it_can_run_an_image() {
    let inspect = |flag| under(&["inspect"], for_gpu(OVERRUN).flags([flag]).compile()).finish();
    inspect("-g").succeeds().prints("^  virtual GPU: can run it, with .*--virtual-gpu");
    inspect("-g0").succeeds().prints("^  virtual GPU: the cubin holds no PTX.* with -g or");
}

#[test]
fn the_check_of_a_program_that_dies_is_not_clean() {
    let program = for_gpu(OVERRUN).flags(["-g0"]).compile();
    under(&["check"], program.clone())
        .finish()
        .fails()
        .prints("^lighter check: incomplete: the program died after 0 kernel runs")
        .lacks("0 errors and 0 warnings");
    under(&["check", "--json"], program).finish().fails().prints(r#""died":true"#);
}

#[test]
fn a_program_without_an_nvidia_image_is_told() {
    run(&Build::new(OVERRUN))
        .finish()
        .prints("The virtual GPU is not used: the program has no image");
}

#[test]
fn nvidias_libraries_are_said_not_to_be_served() {
    run(&for_gpu(OVERRUN).flags(["-DCUBLAS"])).finish().prints("calls cuBLAS, which is not served");
}

#[test]
fn check_picks_it_where_there_is_no_host_image() {
    under(&["check"], for_gpu(OVERRUN).compile())
        .finish()
        .exits(1)
        .prints(r"error\[out-of-section\]: a kernel writes element 100 of `cells\[:n\]`")
        .prints(r"the access is at \S*overrun.c:11, in thread 4 of team 3$");
    under(&["check", "--json"], for_gpu(OVERRUN).compile())
        .finish()
        .prints(r#""team":3,"thread":4"#);
}

#[test]
fn check_picks_it_on_request_where_there_is_one() {
    let both = Clang::V22.twin_and_nvidia(OVERRUN).compile();
    under(&["check"], both.clone()).finish().exits(1).lacks("of team");
    under(&["check", "--virtual-gpu"], both).finish().exits(1).prints("in thread 4 of team 3");
}

#[test]
fn profile_times_its_kernels() {
    let program = for_gpu("fixtures/virtual_gpu/output.c").compile();
    under(&["profile", "--virtual-gpu"], program).finish().succeeds().prints(r"output\.c:12");
}

#[test]
fn it_has_a_row_among_the_devices() {
    lighter()
        .arg("devices")
        .env("LIGHTER_SIM_DEVICES", "2")
        .finish()
        .succeeds()
        .prints("^virtual-gpu: 2 devices$")
        .prints("^A program needs `lighter run --virtual-gpu`")
        .prints("lighter virtual GPU");
}
