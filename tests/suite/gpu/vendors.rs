//! What AMD's and Intel's drivers do in their own way, as their sources show it.

use std::fs;

use lighter_core::DeviceError;
use lighter_core::device::Batch;
use lighter_device_api::Accelerator;
use lighter_image::{Family, Image};
use lighter_tests::{Build, Case, Clang, Vendor, tools};

use super::bench::{Bench, Buffer, job, polled};
use super::on_each;

on_each!([hsa = Amd, level_zero = Intel]: a_long_wait_sleeps, a_poll_finds_a_fault);
on_each!([level_zero = Intel]: a_kernels_output_is_fetched, an_old_driver_serves);

type Run = fn(&dyn Accelerator, &Batch<'_>) -> Result<(), DeviceError>;
const WAITED: Run = |device, batch| device.run(batch);

/// Runs a kernel with a download behind it.
fn add(bench: &Bench, device: &dyn Accelerator, run: Run) -> Result<(), DeviceError> {
    let module = bench.load(device).unwrap();
    let kernel = module.kernel(&bench.kernel_name("add")).unwrap().id;
    let (room, mut data) = (Buffer::new(device, 256)?, [1]);
    job(&room, (kernel, 1), &mut data, |batch| run(device, batch))?;
    assert_eq!(data, [8]);
    Ok(())
}

/// The double adds up the time for which the real driver would have spun.
fn a_long_wait_sleeps(bench: &Bench) {
    let [device, _] = bench.devices();
    bench.set(c"running_us", 300_000);
    let [spun, polls] = bench.count([c"spun_us", c"poll"], || add(bench, device, WAITED).unwrap());
    assert!(spun <= 4000 && polls < 1000, "{spun} us and {polls} polls");
}

fn a_poll_finds_a_fault(bench: &Bench) {
    let [device, _] = bench.devices();
    bench.set(c"fault", 0x5000);
    assert!(matches!(add(bench, device, polled), Err(DeviceError::Fault { .. })));
}

fn a_kernels_output_is_fetched(bench: &Bench) {
    let [device, _] = bench.devices();
    for run in [WAITED, polled] {
        add(bench, device, run).unwrap();
        assert_eq!(bench.get(c"unprinted"), 0);
    }
    assert_eq!(bench.get(c"opencl_2"), 1);
}

/// One of 2022 has another code for a missing global, and notices a hang only in a long wait.
fn an_old_driver_serves(bench: &Bench) {
    bench.set(c"old_driver", 1);
    let [device, _] = bench.devices();
    assert_eq!(bench.load(device).unwrap().global(c"absent").unwrap(), None);
    bench.set(c"running_us", 10_000_000);
    add(bench, device, WAITED).unwrap();
    bench.set(c"fault", 0x5000);
    assert!(matches!(add(bench, device, WAITED), Err(DeviceError::Fault { .. })));
}

#[test]
fn a_bare_kernel_runs_on_level_zero() {
    Vendor::Intel.judge(Clang::V22, "programs/api/bare.c");
}

#[test]
fn kernels_reach_a_peers_memory_on_hsa() {
    Vendor::Amd.judge(Clang::V22, "fixtures/gpu/peers.c");
}

#[test]
fn an_apu_uses_the_hosts_data_in_place() {
    let path = "fixtures/gpu/zero_copy.c";
    for clang in [Clang::V19, Clang::V22] {
        let (build, twins) = (clang.amd(path, "gfx90a,gfx942"), [clang.twin(path).compile()]);
        Case::read(path).run_with(&build, |command| Vendor::Amd.install(command, &twins));
    }
}

#[test]
fn drivers_serve_after_main() {
    for vendor in [Vendor::Amd, Vendor::Intel] {
        vendor.judge(Clang::V22, "fixtures/gpu/after_main.cpp");
    }
}

#[test]
fn threads_that_find_level_zero_shut_down_wait_for_the_end() {
    let (path, intel) = ("programs/process/exit_while_offloading.c", Vendor::Intel);
    let twins = intel.twins(Clang::V22.twin(path));
    Case::read(path).run_with(&intel.build(Clang::V22, path), |command| {
        intel.install(command.env("DOUBLE", "slow_exit=1"), &twins);
    });
}

/// `make test` leaves these out on a machine without micromamba.
mod from_conda_forge {
    use super::*;

    on_each!([level_zero = Intel]: constructors_get_a_sorted_array);

    /// Device code that clang 23 compiles and does not link.
    fn by_clang_23<const N: usize>(path: &str, flags: [&str; N]) -> Vec<u8> {
        let build = Build::plain(path).compiler(tools().join("clang-23/bin/clang-23"));
        fs::read(build.flags(["-O1", "-nogpulib", "-c"]).flags(flags).compile()).unwrap()
    }

    fn constructors_get_a_sorted_array(bench: &Bench) {
        let flags = ["-fopenmp", "-fopenmp-targets=spirv64-intel", "--offload-device-only"];
        let image = by_clang_23("fixtures/gpu/objects.cpp", flags);
        let module = bench.devices()[0].load(&Image::parse(&image).unwrap()).unwrap();
        let counters = [c"init", c"fini", c"structors"];
        assert_eq!(bench.count(counters, || module.construct().unwrap()), [1, 0, 2]);
        assert_eq!(bench.count(counters, || module.destruct().unwrap()), [0, 1, 2]);
    }

    #[test]
    fn amd_targets_of_clang_23_are_known() {
        let (path, triple) = ("fixtures/gpu/objects.cpp", "--target=amdgpu-amd-amdhsa");
        let target = |bytes: Vec<u8>| Image::parse(&bytes).unwrap().target().clone();
        for name in "1154 1170 1171 1172 1310 11-7-generic 12-5-generic 13-generic".split(' ') {
            let code = by_clang_23(path, [triple, &format!("-mcpu=gfx{name}")]);
            assert_eq!(target(code).to_string(), format!("gfx{name}"));
        }
        let bitcode = by_clang_23(path, [triple, "-mcpu=gfx90a", "-emit-llvm"]);
        assert_eq!(target(bitcode).family(), Some(Family::Amd));
    }
}
