//! Some of the programs on the virtual GPU, built in other ways than the `sm_90` tests build all.

use lighter_tests::{Build, Case, Clang};

use crate::jit;

/// Between them they have each mode of a kernel, reductions, tasks, calls and constructors.
const SAMPLE: [&str; 6] = [
    "programs/devices/teams_and_reductions.c",
    "programs/mapping/kernel_arguments.c",
    "programs/mapping/lambdas.cpp",
    "programs/process/static_lifetime.cpp",
    "programs/regions/first_teams_are_deferred.c",
    "programs/regions/many_captures.c",
];

/// The flags that put PTX in a cubin's place, with the device runtime in it.
pub const AS_PTX: [&str; 4] =
    ["-foffload-lto", "-Xoffload-linker", "--lto-emit-asm", "-Wno-unused-command-line-argument"];

fn runs_the_sample(build: impl Fn(&str) -> Build) {
    for path in SAMPLE {
        let case = Case::read(path);
        case.run_on_virtual_gpu(&build(path).flags(case.gpu_flags()));
    }
}

#[test]
fn clang_19() {
    runs_the_sample(|path| Clang::V19.nvidia(path, "sm_90"));
}

#[test]
fn without_optimization() {
    runs_the_sample(|path| Clang::V22.nvidia(path, "sm_90").flags(["-O0", "-g"]));
}

#[test]
fn sm_80_at_o3() {
    runs_the_sample(|path| Clang::V22.nvidia(path, "sm_80").flags(["-O3"]));
}

/// CUDA 13's tools no longer know sm_70, so the image is the PTX itself.
#[test]
fn sm_70_as_ptx() {
    runs_the_sample(|path| Clang::V22.nvidia(path, "sm_70").flags(AS_PTX));
}

#[test]
fn bitcode() {
    runs_the_sample(|path| Clang::V22.nvidia(path, "sm_90").flags(jit::FLAGS));
}
