//! `lighter check` on GPU code, whose loads and stores are not those that the source has.

use lighter_tests::{Clang, Finish, Outcome, lighter, source};

const CHECKED: &str = "fixtures/virtual_gpu/checked.c";
const LEVELS: [&str; 2] = ["-O0", "-O2"];

fn outcome(command: &str, level: &str, case: &str) -> Outcome {
    let build = Clang::V22.nvidia(CHECKED, "sm_90").flags(["-g", "-fopenmp-extensions", level]);
    lighter().args([command, "--virtual-gpu"]).arg(build.compile()).arg(case).finish()
}

/// At each level, the case must fail with `report` and name its line.
fn is_reported(command: &str, case: &str, report: &str) {
    let (text, mark) = (std::fs::read_to_string(source(CHECKED)).unwrap(), format!("// {case}"));
    let line = text.lines().position(|line| line.ends_with(&mark)).unwrap() + 1;
    for level in LEVELS {
        let failure = outcome(command, level, case).fails().prints(report);
        failure.prints(&format!(r" at \S*checked\.c:{line}\b")).lacks("unmapped-host-pointer");
    }
}

#[test]
fn an_overrun_of_the_devices_own_memory_is_stopped_and_named() {
    for command in ["run", "check"] {
        is_reported(command, "variable", " 0 bytes after `second`");
        is_reported(command, "heap", " 0 bytes after a block from its malloc");
        is_reported(command, "far", "far from any device memory");
    }
}

#[test]
fn an_atomic_char_past_its_section_is_found() {
    is_reported("check", "atomic_char", r"out-of-section\]: .* element 5 of `bytes");
}

#[test]
fn reads_of_unset_memory_are_found_in_any_form() {
    let cases = [
        "set_bit",
        "test_bit",
        "low_byte",
        "last_element",
        "third_member",
        "fourth_member",
        "unset_structure",
    ];
    cases.iter().for_each(|case| is_reported("check", case, "uninitialized-device-read"));
}

#[test]
fn bit_fields_padding_and_unused_elements_are_no_findings() {
    for level in LEVELS {
        outcome("check", level, "clean").succeeds().prints("0 errors and 0 warnings");
    }
}

#[test]
fn the_result_of_a_counting_barrier_stays_in_its_team() {
    for level in LEVELS {
        outcome("run", level, "clean").succeeds().prints("counts 32 0");
    }
}
