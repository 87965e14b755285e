//! Profiles of GPU programs, on the driver doubles.

use std::collections::BTreeSet;

use lighter_tests::{Clang, Finish, Vendor, on_lighter};
use serde_json::Value;

use super::waste::{findings, promised, waste_of_the_example};
use super::{items, total};

const CALLS: &str = "fixtures/gpu/calls.c";

/// The double's kernels take 2 us each by its own clock, which the host's clock knows nothing of.
fn kernels_are_timed_by_the_device_with_no_more_waits(vendor: Vendor) {
    let run = |form| {
        let mut command = on_lighter(vendor.build(Clang::V22, CALLS).flags(["-lm"]).compile());
        vendor.install(&mut command, &vendor.twins(Clang::V22.twin(CALLS).flags(["-lm"])));
        command.env("DOUBLE", "kernel_us=2").env("LIGHTER_PROFILE", form).finish().succeeds()
    };
    let (plain, profiled) = (run("off").is_quiet(), run(" JSON "));
    // How many copies a mapper's objects take depends on their addresses.
    let waits = |output: &str| {
        output
            .lines()
            .map(|line| line.split_once("launch").unwrap().1.to_owned())
            .collect::<Vec<_>>()
    };
    assert_eq!(waits(&profiled.stdout), waits(&plain.prints("launch 1 wait 1").stdout));
    let report: Value = serde_json::from_str(&profiled.stderr).unwrap();
    let launches = total(&report, "/kernels/count");
    // CUDA gives milliseconds in single precision.
    assert!(
        launches > 0 && total(&report, "/kernels/ns").abs_diff(2000 * launches) <= launches,
        "{report}"
    );
    let timed = |row: &Value| row["from_device"]["count"] == 0 || row["from_device"]["ns"] != 0;
    assert!(items(&report["rows"]).all(timed), "{report}");
}

#[test]
fn cuda() {
    kernels_are_timed_by_the_device_with_no_more_waits(Vendor::Nvidia);
}

#[test]
fn hsa() {
    kernels_are_timed_by_the_device_with_no_more_waits(Vendor::Amd);
}

#[test]
fn level_zero() {
    kernels_are_timed_by_the_device_with_no_more_waits(Vendor::Intel);
}

fn findings_on_cuda(path: &str) -> BTreeSet<String> {
    let mut command = on_lighter(Vendor::Nvidia.build(Clang::V22, path).compile());
    Vendor::Nvidia.install(&mut command, &[]);
    let report = command.env("LIGHTER_PROFILE", "json").finish().succeeds().stderr;
    findings(&serde_json::from_str(&report).unwrap())
}

#[test]
fn the_example_wastes_as_much_on_a_gpu() {
    assert_eq!(findings_on_cuda(super::EXAMPLE), waste_of_the_example());
}

#[test]
fn an_upload_that_undoes_a_kernel_is_no_duplicate() {
    let path = "fixtures/profile/undone.c";
    let mut found = findings_on_cuda(path);
    found.retain(|finding| !finding.contains("repeated-allocation"));
    assert_eq!(found, promised(path, " // "));
}
