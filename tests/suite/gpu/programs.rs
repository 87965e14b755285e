//! Whole programs for GPUs, on lighter and the doubles.

use std::process::Command;

use lighter_tests::{Build, Clang, Finish, Vendor, on_lighter};

const HEAT: &str = "../examples/heat.c";
const SOLVED: &str = "^every cell is within";
const TINY: &str = "fixtures/gpu/structors.cpp";

/// Makes a module of tests for each function, with one test for each vendor.
macro_rules! for_each_vendor {
    ($($test:ident),+ $(,)?) => {$(
        mod $test {
            use lighter_tests::Vendor;
            #[test] fn cuda() { super::$test(Vendor::Nvidia) }
            #[test] fn hsa() { super::$test(Vendor::Amd) }
            #[test] fn level_zero() { super::$test(Vendor::Intel) }
        }
    )+};
}

for_each_vendor!(
    the_shared_programs_pass,
    the_example_runs,
    constructs_make_few_driver_calls,
    a_fault_names_the_kernel,
    nowait_constructs_overlap,
    idle_memory_makes_room_for_a_batch,
);

/// `build` of `path` on lighter and the vendor's double.
fn on_double(vendor: Vendor, clang: Clang, path: &str, build: Build) -> Command {
    let mut command = on_lighter(build.flags(["-lm"]).compile());
    vendor.install(&mut command, &vendor.twins(clang.twin(path).flags(["-lm"])));
    command
}

fn usual(vendor: Vendor, path: &str) -> Command {
    on_double(vendor, Clang::V22, path, vendor.build(Clang::V22, path))
}

fn the_shared_programs_pass(vendor: Vendor) {
    vendor.programs().for_each(|(path, clang)| vendor.judge(clang, &path));
}

fn the_example_runs(vendor: Vendor) {
    usual(vendor, HEAT).finish().succeeds().is_quiet().prints("on device 0 of 2$").prints(SOLVED);
}

fn constructs_make_few_driver_calls(vendor: Vendor) {
    let outcome = usual(vendor, "fixtures/gpu/calls.c").finish().succeeds();
    let steady = |outcome: lighter_tests::Outcome, calls: &str| {
        outcome.prints(&format!("^{calls} allocate 0 release 0$"))
    };
    [
        "eight tofrom arrays: copy 2 launch 1 wait 1",
        "eight present arrays: copy 0 launch 1 wait 1",
        "reduction: copy 2 launch 1 wait 1",
        "column: copy 1 launch 0 wait 1",
        r"mapper: copy [1-4]?\d launch 1 wait \d",
        r"mapper update: copy [1-4]?\d launch 0 wait \d",
    ]
    .into_iter()
    .fold(outcome, steady);
}

fn a_fault_names_the_kernel(vendor: Vendor) {
    vendor.judge(Clang::V22, "fixtures/gpu/fault.c");
}

fn nowait_constructs_overlap(vendor: Vendor) {
    vendor.judge(Clang::V22, "fixtures/gpu/nowait.c");
}

fn idle_memory_makes_room_for_a_batch(vendor: Vendor) {
    vendor.judge(Clang::V22, "fixtures/gpu/full.c");
}

#[test]
fn the_stack_and_the_heap_are_set() {
    for vendor in [Vendor::Nvidia, Vendor::Amd] {
        vendor.judge(Clang::V19, "fixtures/gpu/limits.c");
    }
}

#[test]
fn the_program_may_change_its_cuda_context() {
    Vendor::Nvidia.judge(Clang::V22, "fixtures/gpu/contexts.c");
}

#[test]
fn kernels_print_on_cuda() {
    for clang in [Clang::V19, Clang::V22] {
        Vendor::Nvidia.judge(clang, "fixtures/gpu/printf.c");
    }
}

#[test]
fn both_sides_destructors_find_cuda_alive() {
    Vendor::Nvidia.judge(Clang::V22, "fixtures/gpu/endings.cpp");
}

#[test]
fn virtual_tables_reach_the_device_runtime() {
    for vendor in [Vendor::Nvidia, Vendor::Amd] {
        vendor.judge(Clang::V22, "fixtures/gpu/vtable.c");
    }
}

#[test]
fn the_image_for_the_device_is_chosen() {
    // The doubles abort if they are given another.
    let cubins = Clang::V19.nvidia(TINY, "sm_80,sm_90");
    on_double(Vendor::Nvidia, Clang::V19, TINY, cubins).finish().succeeds();
    let objects = Clang::V22.amd(HEAT, "gfx942,gfx90a:xnack+,gfx90a:xnack-");
    on_double(Vendor::Amd, Clang::V22, HEAT, objects).finish().succeeds().prints(SOLVED);
}

#[test]
fn an_image_for_another_gpu_is_explained() {
    let mut command = on_double(Vendor::Nvidia, Clang::V19, TINY, Clang::V19.nvidia(TINY, "sm_80"));
    command.finish().fails().prints("sm_80").prints("sm_90");
}

#[test]
fn a_driver_that_lacks_a_function_is_explained() {
    let hollow =
        Build::plain("fixtures/gpu/kernels.c").flags(["-Wno-unknown-pragmas", "-shared", "-fPIC"]);
    let folder = hollow.compile_as("libcuda.so.1").with_file_name("");
    let mut command = on_lighter(Vendor::Nvidia.build(Clang::V19, TINY).compile());
    command.env("LD_LIBRARY_PATH", folder).finish().fails().prints("undefined symbol: cuInit");
}

#[test]
fn cuda_prints_its_limits_and_its_launches() {
    let mut command = usual(Vendor::Nvidia, HEAT);
    command.env("LIBOMPTARGET_INFO", "16").finish().succeeds()
        .prints("CUDA device 0 info: Device supports up to 2147483647 CUDA blocks and 1024 threads with a warp size of 32$")
        .prints(r"Launching kernel \w+_step_l\d+ with \[497,1,1\] blocks and \[32,1,1\] threads in SPMD mode$");
}
