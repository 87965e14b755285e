//! The routines whose answers depend on a driver, on the doubles.

use lighter_tests::{Case, Clang, Finish, Outcome, Vendor, lighter, on_lighter};

fn on_double(vendor: Vendor, path: &str) -> Outcome {
    let mut command = on_lighter(vendor.build(Clang::V22, path).compile());
    vendor.install(&mut command, &vendor.twins(Clang::V22.twin(path)));
    command.finish().succeeds().is_quiet()
}

#[test]
fn interop_objects_hold_the_drivers_handles() {
    for (vendor, names) in [
        (Vendor::Nvidia, "^2 cuda_driver, 11 nvidia$"),
        (Vendor::Amd, "^7 hsa, 1 amd$"),
        (Vendor::Intel, "^6 level_zero, 8 intel$"),
    ] {
        on_double(vendor, "fixtures/api/gpu.c").prints(names);
    }
}

#[test]
fn llvms_allocators_work_on_a_gpu() {
    on_double(Vendor::Nvidia, "programs/api/allocators.c");
}

#[test]
fn the_checker_lets_both_sides_use_pinned_and_managed_memory() {
    let program = Case::read("programs/api/allocators.c").build().compile();
    lighter().arg("check").arg(program).finish().succeeds().prints("0 errors and 0 warnings");
}
