//! What is particular to a driver: its headers, its images and its logs.

use std::fmt::Write;
use std::fs;

use lighter_core::geometry::Mode;
use lighter_image::{Image, Target};
use lighter_tests::{Clang, Finish, Vendor, command, gpu_tool, scratch, source};

use super::bench::{Bench, Buffer, KERNELS, image_of, job};
use super::builds::AS_PTX;
use super::on_each;

on_each!(no_device_is_an_error_with_a_reason);
on_each!([cuda = Nvidia, hsa = Amd]: without_destructors_the_end_needs_no_driver);
on_each!([cuda = Nvidia, level_zero = Intel]: a_failed_build_shows_its_log);
on_each!([cuda = Nvidia]: ptx_and_cubins_of_cuda_12_run, constructors_get_a_sorted_array);
on_each!([level_zero = Intel]: missing_symbols_are_named, native_code_goes_to_the_driver_as_such);

fn holds_in_c(header: &str, layout: &[(&str, usize)]) {
    let mut text = format!("#include <stddef.h>\n#include <{header}>\n");
    for (expression, value) in layout {
        writeln!(text, "_Static_assert({} == {value}, \"\");", expression.replace("r#", ""))
            .unwrap();
    }
    let folder = scratch();
    let file = folder.path().join("layout.c");
    fs::write(&file, text).unwrap();
    let headers = gpu_tool("debian/usr/include");
    command("clang-22").args(["-fsyntax-only", "-isystem", &headers]).arg(file).finish().succeeds();
}

#[test]
fn hsa_layouts_are_the_vendors() {
    holds_in_c("hsa/hsa_ext_amd.h", lighter_hsa::LAYOUT);
}

#[test]
fn level_zero_layouts_are_the_vendors() {
    holds_in_c("level_zero/ze_api.h", lighter_level_zero::LAYOUT);
}

fn no_device_is_an_error_with_a_reason(bench: &Bench) {
    bench.set(c"devices", 0);
    let error = bench.discover().err().unwrap().to_string();
    assert!(
        ["cuInit failed: no CUDA", "hsa_init failed", "zeInit failed: no driver"]
            .iter()
            .any(|start| error.starts_with(start)),
        "{error}"
    );
}

fn load_error(bench: &Bench, image: &[u8]) -> String {
    let error = bench.devices()[0].load(&Image::parse(image).unwrap()).err().unwrap();
    assert_eq!(bench.get(c"live"), 0);
    error.to_string()
}

fn a_failed_build_shows_its_log(bench: &Bench) {
    bench.set(c"unbuildable", 1);
    assert!(load_error(bench, &bench.image).ends_with("): the double's build log"));
}

fn missing_symbols_are_named(bench: &Bench) {
    bench.set(c"unlinkable", 1);
    assert!(load_error(bench, &bench.image).ends_with("): unresolved: __kmpc_target_init"));
}

fn native_code_goes_to_the_driver_as_such(bench: &Bench) {
    let zebin = fs::read(source("fixtures/inspect/visa/stack.17537.tgllp.zebin")).unwrap();
    assert!(load_error(bench, &zebin).contains("the code is for another device"));
}

fn ptx_and_cubins_of_cuda_12_run(bench: &Bench) {
    let ([device, _], folder) = (bench.devices(), scratch());
    let program = Vendor::Nvidia.build(Clang::V22, KERNELS).flags(AS_PTX).flags(["-g0"]).compile();
    let (text, ptx) = (String::from_utf8(image_of(&program)).unwrap(), folder.path().join("a.ptx"));
    // CUDA 12.6 knows no later version, and these kernels need none.
    fs::write(&ptx, text.replace(".version 8.8", ".version 8.5")).unwrap();
    let cubin = folder.path().join("cubin");
    command(gpu_tool("cuda12/ptxas"))
        .args(["-arch=sm_90", "-lineinfo", "-c", "-o"])
        .args([&cubin, &ptx])
        .finish()
        .succeeds();
    for (file, target) in [(ptx, Target::Ptx(90)), (cubin, Target::Cubin(90))] {
        let bytes = fs::read(file).unwrap();
        let image = Image::parse(&bytes).unwrap();
        assert!(*image.target() == target && device.suitability(&target).is_some());
        let module = device.load(&image).unwrap();
        let sum = module.kernel(&bench.kernel_name("sum")).unwrap();
        let room = Buffer::new(device, 256).unwrap();
        assert_eq!((sum.bounds.mode, sum.bounds.max_threads), (Mode::Spmd, Some(128)));
        assert_eq!(job(&room, (sum.id, 2), &mut [3, 4], |batch| device.run(batch)), Ok(7));
    }
}

fn constructors_get_a_sorted_array(bench: &Bench) {
    let [device, _] = bench.devices();
    for clang in [Clang::V19, Clang::V22] {
        let image = image_of(&bench.vendor.build(clang, "fixtures/gpu/structors.cpp").compile());
        let module = device.load(&Image::parse(&image).unwrap()).unwrap();
        assert_eq!(bench.count([c"init", c"fini"], || module.construct().unwrap()), [1, 0]);
        assert_eq!(bench.count([c"init", c"fini"], || module.destruct().unwrap()), [0, 1]);
    }
}

fn without_destructors_the_end_needs_no_driver(bench: &Bench) {
    let module = bench.load(bench.devices()[0]).unwrap();
    assert_eq!(bench.count([c"calls"], || module.destruct().unwrap()), [0]);
}
