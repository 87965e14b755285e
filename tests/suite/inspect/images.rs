//! Images, kernels and globals of real programs.

use std::collections::BTreeMap;
use std::fs;

use lighter_tests::{gpu_tool, scratch};
use regex_lite::Regex;
use serde_json::json;

use super::*;

/// The named fields of each item, as a JSON array of arrays.
fn table(items: &Value, fields: &[&str]) -> Value {
    let row = |item: &Value| fields.iter().map(|&field| item[field].clone()).collect::<Value>();
    list(items).iter().map(row).collect()
}

/// The first group of `pattern` in the part of `listing` that mentions a kernel, as a number.
#[track_caller]
fn figure(listing: &str, separator: &str, kernel: &Value, pattern: &str) -> Value {
    let part = listing.split(separator).find(|part| part.contains(text(&kernel["name"]))).unwrap();
    let found = Regex::new(pattern).unwrap().captures(part);
    serde_json::from_str(&found.unwrap_or_else(|| panic!("no /{pattern}/ in {part}"))[1]).unwrap()
}

/// What the source says, which every format must agree with.
#[track_caller]
fn holds_the_source(image: &Value, on_gpu: bool) {
    let sum = "double ns::sum<double>(double*, int)";
    assert_eq!(table(&image["kernels"], &["function", "line"]), json!([[sum, 18], ["main", 27]]));
    let globals = table(&image["globals"], &["demangled", "size"]);
    assert_eq!(list(&globals)[..2], [json!(["counter", 4]), json!(["grid::cells", 120])]);
    let launch = table(&image["kernels"], &["mode", "max_threads", "min_teams", "max_teams"]);
    let expected = if on_gpu { json!(["SPMD", 64, 7, 7]) } else { json!([null, null, null, null]) };
    assert_eq!(launch[0], expected);
    assert_eq!(launch[1][0].as_str().is_some_and(|mode| mode.starts_with("generic")), on_gpu);
}

#[test]
fn images_agree_with_llvm_objdump() {
    for (target, kind) in [
        (For::Host, "host ELF"),
        (For::Nvidia, "cubin"),
        (For::Amd, "AMD code object"),
        (For::SpirV, "SPIR-V"),
    ] {
        let (program, folder) = (target.program(), scratch());
        let listing = tool("llvm-objdump-22", &["--offloading"], &program);
        let expected: Vec<_> = listing.split("OFFLOADING IMAGE").skip(1).collect();
        let images = extracted(&program, &folder);
        assert_eq!(images.len(), expected.len(), "{listing}");
        for ((image, file), expected) in images.iter().zip(expected) {
            let field = |name| expected.lines().find_map(|line| line.strip_prefix(name)).unwrap();
            let (triple, arch) = (field("triple").trim(), field("arch").trim());
            assert_eq!([&image["kind"], &image["triple"]], [kind, triple]);
            assert!(arch.is_empty() || image["arch"] == arch, "{image}");
            holds_the_source(image, !matches!(target, For::Host));

            let theirs = folder.path().join("theirs");
            let wanted = format!("--image=file={},triple={triple},arch={arch}", theirs.display());
            tool("llvm-offload-binary-22", &[wanted.trim_end_matches(",arch=")], &program);
            let bytes = fs::read(theirs).unwrap();
            assert!(image["size"] == bytes.len() && fs::read(file).unwrap() == bytes);
            assert_eq!(json(&mut inspect(file))["images"][0]["kernels"], image["kernels"]);
        }
    }
}

#[test]
fn kernels_and_globals_agree_with_llvm_readelf() {
    for target in [For::Host, For::Nvidia, For::Amd] {
        let folder = scratch();
        let (image, file) = &extracted(&target.program(), &folder)[0];
        let listed = |items: &str, size: &str| -> BTreeMap<_, _> {
            let entry = |item: &Value| (text(&item["name"]).into(), item[size].as_u64().unwrap());
            list(&image[items]).iter().map(entry).collect()
        };
        let defined = |kind| symbols(file, kind).into_iter().map(|each| (each.name, each.size));
        assert_eq!(listed("kernels", "code_bytes"), defined("FUNC").collect());
        let bookkeeping =
            |name: &str| name.starts_with('.') || name.starts_with("__omp_offloading");
        let globals = defined("OBJECT").filter(|(name, _)| !bookkeeping(name));
        assert_eq!(listed("globals", "size"), globals.collect());
        let files = list(&image["kernels"]).iter().map(|kernel| Path::new(text(&kernel["file"])));
        assert!(files.eq([source("fixtures/inspect/kernels.cpp").as_path(); 2]));
    }
}

#[test]
fn amd_resources_agree_with_llvm_readelf() {
    let folder = scratch();
    // Unoptimised code has spills to count, and a stack.
    let unoptimised = For::Amd.build().flags(["-O0"]).compile();
    for program in [For::Amd.program(), unoptimised] {
        let (image, file) = &extracted(&program, &folder)[0];
        let notes = tool("llvm-readelf-22", &["--notes"], file);
        for kernel in list(&image["kernels"]) {
            for (ours, theirs) in [
                ("registers", "vgpr_count"),
                ("scalar_registers", "sgpr_count"),
                ("accumulator_registers", "agpr_count"),
                ("register_spills", "vgpr_spill_count"),
                ("scalar_spills", "sgpr_spill_count"),
                ("shared_bytes", "group_segment_fixed_size"),
                ("stack_bytes", "private_segment_fixed_size"),
                ("dynamic_stack", "uses_dynamic_stack"),
                ("argument_bytes", "kernarg_segment_size"),
                ("max_threads", "max_flat_workgroup_size"),
                ("simd_width", "wavefront_size"),
            ] {
                let pattern = format!(r"\.{theirs}: +(\w+)");
                assert_eq!(kernel[ours], figure(&notes, "\n  - ", kernel, &pattern), "{ours}");
            }
        }
        fs::remove_dir_all(&folder).unwrap();
    }
}

#[test]
fn cubin_shared_memory_agrees_with_llvm_readelf() {
    let folder = scratch();
    let (image, file) = &extracted(&For::Nvidia.program(), &folder)[0];
    let sections = tool("llvm-readelf-22", &["--sections"], file);
    for kernel in list(&image["kernels"]) {
        let row = format!(r"\.nv\.shared\.{} +NOBITS +\w+ \w+ (\w+)", text(&kernel["name"]));
        let size = Regex::new(&row).unwrap().captures(&sections).map_or(0, |row| hex(&row[1]));
        assert_eq!(kernel["shared_bytes"], size);
    }
}

#[test]
fn bitcode_its_ptx_and_its_cubins_agree_with_ptxas() {
    let folder = scratch();
    let program = For::Nvidia.build().flags(["-fopenmp-target-jit"]).compile();
    let (bitcode, file) = &extracted(&program, &folder)[0];
    assert_eq!([&bitcode["kind"], &bitcode["arch"]], ["bitcode", "sm_90"]);
    holds_the_source(bitcode, true);

    let (ptx, cubin) = (folder.path().join("a.ptx"), folder.path().join("a.cubin"));
    let code = tool("llc-22", &["-mcpu=sm_90", "-o", "-"], file);
    // Both assemblers read this version, and the kernels need nothing newer.
    let code = Regex::new(r"\.version [\d.]+").unwrap().replace(&code, ".version 8.5");
    fs::write(&ptx, &*code).unwrap();
    let kernels = |file| json(&mut inspect(file))["images"][0]["kernels"].clone();
    assert_eq!(table(&kernels(&ptx), &["name"]), table(&bitcode["kernels"], &["name"]));

    for ptxas in ["cuda/bin/ptxas", "cuda12/ptxas"] {
        let mut ptxas = command(gpu_tool(ptxas));
        ptxas.args(["-v", "-arch=sm_90", "-o"]).args([&cubin, &ptx]);
        let (said, kernels) = (ptxas.finish().succeeds().stderr, kernels(&cubin));
        assert_eq!(table(&kernels, &["name"]), table(&bitcode["kernels"], &["name"]));
        for kernel in list(&kernels) {
            let figure = |pattern| figure(&said, "Compiling entry", kernel, pattern);
            assert_eq!(kernel["registers"], figure(r"Used (\d+) registers"));
            assert_eq!(kernel["stack_bytes"], figure(r"(\d+) bytes stack frame"));
        }
        assert_eq!(
            table(&kernels, &["stack_bytes", "argument_bytes"]),
            json!([[0, 32], [320, 24]])
        );
    }
}

#[test]
fn spirv_kernels_agree_with_spirv_dis() {
    let folder = scratch();
    let (image, _) = &extracted(&For::SpirV.program(), &folder)[0];
    let module = Path::new(text(&image["extracted"][1]));
    let listing = tool("spirv-dis", &[], module);
    let entries = listing.lines().filter(|line| line.contains("OpEntryPoint Kernel"));
    let mut expected: Vec<_> = entries.map(|line| line.split('"').nth(1).unwrap()).collect();
    expected.sort();
    assert!(list(&image["kernels"]).iter().map(|kernel| text(&kernel["name"])).eq(expected));
    assert_eq!(json(&mut inspect(module))["images"][0]["kernels"], image["kernels"]);
}

#[test]
fn zebins_list_what_their_yaml_says() {
    let fields =
        ["name", "line", "registers", "simd_width", "stack_bytes", "spill_bytes", "code_bytes"];
    for (name, expected) in [
        (
            "stack.17537.tgllp.zebin",
            json!([["fib_each", 8, 128, 8, 33328, 131072, 1584], ["fill", 14, 128, 32, 0, 0, 248]]),
        ),
        (
            "stack.12504.tgllp.nodwarf.zebin",
            json!([
                ["fib_each", null, 128, 8, 33280, 131072, 1184],
                ["fill", null, 128, 32, 0, 0, 216]
            ]),
        ),
    ] {
        let image = &json(&mut inspect(sample(name)))["images"][0];
        assert_eq!([&image["kind"], &image["arch"]], ["zebin", "tgllp"]);
        assert_eq!(table(&image["kernels"], &fields), expected);
    }
}

#[test]
fn libraries_objects_and_archives_hold_images_too() {
    let library = For::Host.build().flags(["-shared", "-fPIC"]).compile_as("library.so");
    let object = For::Nvidia.build().flags(["-c"]).compile_as("nvidia.o");
    let lto = For::Amd.build().flags(["-c", "-flto"]).compile_as("lto.o");
    let folder = scratch();
    let [archive, thin] = [("rc", "lib.a"), ("rcT", "thin.a")].map(|(mode, name)| {
        let archive = folder.path().join(name);
        let members = [&object, &sample("src/plain.cl"), &lto];
        stdout(command("llvm-ar-22").arg(mode).arg(&archive).args(members));
        archive
    });
    for (file, kind, images) in [
        (&library, "shared_library", 1),
        (&object, "object", 1),
        (&lto, "object", 2),
        (&archive, "archive", 3),
        (&thin, "archive", 3),
    ] {
        let report = json(&mut inspect(file));
        assert_eq!((text(&report["kind"]), list(&report["images"]).len()), (kind, images));
        for image in list(&report["images"]) {
            holds_the_source(image, file != &library);
            assert_eq!(image["reason"] == "it is not linked yet", file != &library);
        }
    }
    inspect(&archive).finish().succeeds().prints(r"^image 2: bitcode, .* bytes, in lto\.o$");
}

#[test]
fn clang_19_programs_are_listed_alike() {
    let source = "fixtures/inspect/kernels.cpp";
    let jit = Clang::V19
        .nvidia(source, "sm_90")
        .flags(["-fopenmp-target-jit", "-Wno-unused-command-line-argument"]);
    for build in [Clang::V19.nvidia(source, "sm_90"), Clang::V19.amd(source, "gfx90a"), jit] {
        // At -O1, the linker of clang 19 crashes on this program for AMD.
        let program = build.flags(["-O2"]).compile();
        holds_the_source(&json(&mut inspect(program))["images"][0], true);
    }
}

#[test]
fn fortran_kernels_have_their_source_names() {
    let object = Build::new("fixtures/inspect/module.f90").flags(["-c"]).compile();
    inspect(object).finish().succeeds().prints(r"^  kernel heat::step at .*\b5$");
}

#[test]
fn the_listing_reads_well_and_can_be_narrowed() {
    let outcome = inspect(For::Amd.program()).args(["--kernel", "ns::sum<double>"]).finish();
    let expected = [
        r"^image 1: AMD code object, amdgcn-amd-amdhsa, gfx90a:xnack[+-], \d+ bytes",
        r"  .*accepted.*",
        r"  kernel double ns::sum<double>\(double\*, int\) at /.*/kernels.cpp:18",
        r"    symbol    __omp_offloading_\w+_l18",
        r"    launch    SPMD, at most 64 threads, 7 teams",
        r"    registers \d+ vector \(0 spills\), \d+ scalar \(0 spills\), 0 accumulator, SIMD width 64",
        r"    memory    \d+ bytes shared, 0 bytes of stack",
        r"    size      \d+ bytes of code, 288 bytes of arguments$",
    ];
    outcome.succeeds().is_quiet().prints(&expected.join("\n")).lacks(r"^  (kernel main|global) ");
    let unknown = inspect(For::Amd.program()).args(["--kernel", "product"]).finish();
    unknown.exits(1).prints("no kernel is named product$");
}
