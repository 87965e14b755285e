//! The same programs, built by the other versions of clang that lighter serves.

use std::ffi::OsStr;

use lighter_tests::{
    Build, Case, Clang, Finish, HOST_OFFLOAD, Outcome, Vendor, gpu_tool, lighter, on_lighter, tools,
};

/// Between them they reach every layout and call that differs between the compilers.
const PROGRAMS: [&str; 11] = [
    "programs/api/interop_dependences.c",
    "programs/mappers/nested_mappers.c",
    "programs/mapping/declare_target.c",
    "programs/mapping/indirect_functions.c",
    "programs/mapping/kernel_arguments.c",
    "programs/mapping/struct_members.c",
    "programs/mapping/unified_shared_memory.c",
    "programs/api/requires_mixed.c",
    "programs/regions/deferred_regions_overlap.c",
    "programs/threads/nowait_chains.c",
    "fixtures/compilers/matrices.c",
];

/// A program for the simulator, built by this version of clang and linked to its own libomp.
pub fn built_by(major: u32, path: &str) -> Build {
    let build = match major {
        19 => Clang::V19.twin(path),
        22 => Clang::V22.twin(path),
        _ => from_conda(major, path, ["-L/usr/lib/llvm-22/lib"]),
    };
    build.flags(Case::read(path).tagged("FLAGS").into_iter().flat_map(str::split_whitespace))
}

fn from_conda(major: u32, path: &str, runtime: impl IntoIterator<Item: AsRef<OsStr>>) -> Build {
    conda_openmp(major, path, runtime).flags([HOST_OFFLOAD])
}

/// With no offload target yet. conda-forge has no libomptarget, so `runtime` says where one is.
/// The tools that a compiler lacks are Debian's.
fn conda_openmp(major: u32, path: &str, runtime: impl IntoIterator<Item: AsRef<OsStr>>) -> Build {
    let prefix = tools().join(format!("clang-{major}"));
    assert!(prefix.exists(), "{prefix:?} is missing: run scripts/setup-compilers");
    let (prefix, plus) = (prefix.display(), if path.ends_with(".cpp") { "++" } else { "" });
    let build = Build::plain(path).compiler(format!("{prefix}/bin/clang{plus}-{major}"));
    let build = build.flags(["--target=x86_64-pc-linux-gnu", "-O1", "-fopenmp"]);
    let own = [format!("-idirafter{prefix}/include"), format!("-L{prefix}/lib")];
    let build = build.flags(own).flags([format!("-Wl,-rpath,{prefix}/lib")]);
    build.flags(runtime).flags((major > 22).then_some("-B/usr/lib/llvm-22/bin"))
}

fn run(major: u32, fixture: &str) -> Outcome {
    on_lighter(built_by(major, &format!("fixtures/compilers/{fixture}")).compile()).finish()
}

fn runs_the_programs(major: u32) {
    for path in PROGRAMS {
        Case::read(path).run(&built_by(major, path));
    }
}

#[test]
fn clang_19() {
    runs_the_programs(19);
}

#[test]
fn ambiguous_descriptors_of_clang_22_are_read_rightly() {
    run(22, "matrices.c").succeeds().is_quiet();
}

#[test]
fn a_malformed_descriptor_stops_the_program() {
    check_strided_members(19, 22);
}

#[test]
fn use_device_ptr_of_an_unmapped_pointer_gives_what_the_compilers_own_runtime_does() {
    check_unmapped_pointers(19, 22);
}

fn check_strided_members(older: u32, newer: u32) {
    run(older, "member.c").fails().prints("clang before 22 emits a malformed descriptor");
    run(newer, "member.c").succeeds().is_quiet();
}

fn check_unmapped_pointers(older: u32, newer: u32) {
    run(older, "unmapped_pointer.c").succeeds().prints("^null$");
    run(newer, "unmapped_pointer.c").succeeds().prints("^unchanged$");
}

/// `make test` leaves these out on a machine without micromamba.
mod from_conda_forge {
    use super::*;

    #[test]
    fn clang_21() {
        runs_the_programs(21);
    }

    #[test]
    fn clang_23() {
        runs_the_programs(23);
        run(23, "steps.c").succeeds().is_quiet();
    }

    #[test]
    fn virtual_calls_of_clang_23_stay_on_their_device() {
        let flags = lighter().arg("link-flags").finish().succeeds().stdout;
        let build = from_conda(23, "fixtures/compilers/indirect.cpp", flags.split_whitespace());
        let program = build.flags(["-Wno-openmp-mapping"]).compile();
        on_lighter(program).finish().succeeds().is_quiet();
    }

    #[test]
    fn dyn_groupprivate_of_clang_23_takes_its_fallback() {
        let link = lighter().arg("link-flags").finish().succeeds().stdout;
        let build = conda_openmp(23, "fixtures/compilers/groupprivate.c", link.split_whitespace())
            .flags(["-fopenmp-version=61", "-gline-tables-only", "--offload-arch=sm_90"])
            .flags(["-nogpulib", "-Wno-unknown-cuda-version"])
            .flags([format!("--cuda-path={}", gpu_tool("cuda"))]);
        let mut run = on_lighter(build.compile());
        Vendor::Nvidia.install(&mut run, &[]);
        run.finish().fails().prints("^fell back$").prints("overflows shared memory");
    }

    #[test]
    fn clang_21_is_read_as_19_is_and_23_as_22() {
        check_strided_members(21, 23);
        check_unmapped_pointers(21, 23);
    }

    #[test]
    fn a_later_libomp_reaches_the_uids_and_the_memory_spaces() {
        run(21, "memory_spaces.c").succeeds().is_quiet();
        run(23, "memory_spaces.c").succeeds().is_quiet();
        let path = "programs/api/uids.c";
        Case::read(path).run(&built_by(23, path));
    }
}
