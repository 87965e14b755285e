//! liboffload's API, from programs that are linked to LLVM's own `libLLVMOffload`.

use std::collections::BTreeSet;
use std::fs;

use lighter_image::Image;
use lighter_tests::{Build, Clang, Finish, Vendor, built, command, on_lighter, scratch};

use crate::gpu::bench::{KERNELS, image_of};

const FLAGS: [&str; 3] =
    ["-isystem/usr/lib/llvm-22/include/offload", "-L/usr/lib/llvm-22/lib", "-lLLVMOffload"];

#[test]
fn every_function_of_llvms_library_is_there_with_its_version() {
    let exports = |library: &std::path::Path| -> BTreeSet<String> {
        let listed = command("nm").args(["-D", "--defined-only", "-j"]).arg(library).finish();
        listed
            .succeeds()
            .stdout
            .lines()
            .filter(|name| name.starts_with("ol"))
            .map(Into::into)
            .collect()
    };
    let expected = exports("/usr/lib/llvm-22/lib/libLLVMOffload.so".as_ref());
    assert!(expected.contains("olInit@@VERS1.0"));
    assert_eq!(exports(&built("liblighter_abi.so")), expected);
}

#[test]
fn llvms_tool_lists_the_devices() {
    (on_lighter("llvm-offload-device-info-22").env("LIGHTER_SIM_MEMORY", "1M").finish())
        .succeeds()
        .is_quiet()
        .prints("^Platform Name: lighter simulator$")
        .prints(
            "(?s)^UID: x86_64-3\nType: CPU$.*^Global Mem Size: 1048576 B$.*^UID: HOST\nType: HOST$",
        );
}

#[test]
fn each_function_works_and_refuses_misuse() {
    let image = Build::plain("fixtures/offload/kernels.c").flags(["-shared", "-fPIC"]).compile();
    let mut program = on_lighter(Build::plain("fixtures/offload/api.c").flags(FLAGS).compile());
    program.arg(image).finish().succeeds().is_quiet();
    (program.env("LIBOFFLOAD_DEBUG", "Error").finish().succeeds()).prints(
        "^omptarget --> olSyncQueue at api.c:12:34 failed with InvalidNullHandle: the queue",
    );
}

#[test]
fn openmp_shares_the_devices_and_their_pools() {
    let program = Build::new("fixtures/offload/with_openmp.c").flags(FLAGS).compile();
    let limits = [("LIGHTER_SIM_MEMORY", "1M"), ("LIGHTER_POOL_LIMIT", "1M")];
    on_lighter(program).envs(limits).finish().succeeds();
}

#[test]
fn a_kernel_runs_on_each_driver_double() {
    let program = Build::plain("fixtures/offload/gpu.c").flags(FLAGS).compile();
    let twin = Clang::V22.twin(KERNELS).compile();
    let twin_image = image_of(&twin);
    let mut names =
        Image::parse(&twin_image).unwrap().symbols().map(|s| s.name).collect::<Vec<_>>();
    names.retain(|name| name.starts_with("__omp_offloading") && name.ends_with("_add_l10"));
    for vendor in [Vendor::Nvidia, Vendor::Amd] {
        let folder = scratch();
        let image = folder.path().join("image");
        fs::write(&image, image_of(&vendor.build(Clang::V22, KERNELS).compile())).unwrap();
        let mut command = on_lighter(&program);
        vendor.install(command.arg(&image).arg(names[0]), &vendor.twins(Clang::V22.twin(KERNELS)));
        command.finish().succeeds().is_quiet();
    }
}

/// A driver that does not list a kernel's parameters gets the size that the program gave.
#[test]
fn cuda_gets_the_exact_size_of_the_arguments() {
    let program = Build::plain("fixtures/offload/tail_padding.c").flags(FLAGS).compile();
    for (double, size) in [("old_driver=0", "16"), ("old_driver=0", "12"), ("old_driver=1", "12")] {
        let mut command = on_lighter(&program);
        Vendor::Nvidia.install(command.arg(size).env("DOUBLE", double), &[]);
        command.finish().succeeds().is_quiet();
    }
}
