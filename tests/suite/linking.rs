//! Static links, the installed package files, and the vendor's example.

use std::path::Path;

use lighter_tests::{
    Build, Clang, Finish, Outcome, Vendor, built, command, lighter, scratch, source,
};

const LOADED: &str = "calling init: .*libomptarget";
const PROGRAM: &str = "fixtures/linking/through_libomp.c";

fn statically(build: Build) -> Build {
    let flags = lighter().args(["link-flags", "--static"]).finish().succeeds().stdout;
    build.flags(flags.split_whitespace()).depends_on(built("liblighter_abi.a"))
}

/// Runs a program on three devices, which LLVM's runtime never has, and shows what it loads.
fn run(program: impl AsRef<Path>) -> Outcome {
    let mut command = command(program.as_ref());
    command.env("LIGHTER_SIM_DEVICES", "3").env("LD_DEBUG", "files");
    command.finish().succeeds().lacks("omptarget (error|warning)")
}

fn runs_alone(program: impl AsRef<Path>) -> Outcome {
    run(program).lacks(LOADED)
}

#[test]
fn libomp_finds_a_static_runtime() {
    runs_alone(statically(Build::new(PROGRAM)).compile());
}

#[test]
fn a_library_that_a_static_program_opens_uses_its_runtime() {
    let build = Build::new("fixtures/linking/opens_a_library.c");
    let library = build.clone().flags(["-DLIBRARY", "-shared", "-fPIC"]).compile_as("library.so");
    command(statically(build).compile()).arg(library).finish().succeeds().is_quiet();
}

#[test]
fn fortran_links_statically() {
    let program = statically(Build::new("fixtures/linking/count.f90")).compile();
    runs_alone(&program);
    // The image has no copy of the runtime, which would take megabytes.
    let report = lighter().arg("inspect").arg(program).finish().succeeds();
    report.prints(r"^image 0: .*, \d{1,5} bytes$");
}

#[test]
fn nowait_on_a_gpu_works_in_a_static_program() {
    let path = "programs/threads/nowait_chains.c";
    let mut command = command(statically(Vendor::Amd.build(Clang::V22, path)).compile());
    Vendor::Amd.install(&mut command, &[Clang::V22.twin(path).compile()]);
    command.finish().succeeds().is_quiet();
}

#[test]
fn an_installation_serves_pkg_config_cmake_and_a_vendor_after_a_move() {
    let folder = scratch();
    let at = |name: &str| folder.path().join(name);
    let define = |name: &str, value: &Path| format!("{name}={}", value.display());
    let mut make = command("make");
    make.current_dir(source("..")).args(["install", "PREFIX=/staged"]);
    make.args([define("DESTDIR", folder.path()), define("RELEASE", &built(""))]);
    make.finish().succeeds();
    std::fs::rename(at("staged"), at("moved")).unwrap();

    for (package, loads_the_library) in [("lighter", true), ("lighter-static", false)] {
        let mut query = command("pkg-config");
        query
            .args(["--cflags", "--libs", package])
            .env("PKG_CONFIG_PATH", at("moved/lib/pkgconfig"));
        let flags = query.finish().succeeds().stdout;
        let mut clang = command("clang-22");
        clang
            .args(["-fopenmp", lighter_tests::HOST_OFFLOAD, "-o"])
            .args([at(package), source(PROGRAM)]);
        clang.args(flags.split_whitespace()).finish().succeeds();
        assert_eq!(
            run(at(package)).stderr.contains("file=libomptarget.so.22.1 [0];  generating"),
            loads_the_library
        );
    }

    let mut cmake = command("cmake");
    cmake.arg("-S").arg(source("fixtures/linking")).arg("-B").arg(at("build"));
    cmake.args(["-DCMAKE_C_COMPILER=clang-22", &define("-DCMAKE_PREFIX_PATH", &at("moved"))]);
    cmake.finish().succeeds();
    command("cmake").arg("--build").arg(at("build")).finish().succeeds();
    run(at("build/lighter"));
    runs_alone(at("build/static"));
    let app = runs_alone(at("build/vendor/app"));
    app.prints("file=libacmeomp.so.1").prints("^3 devices; 9 squared is 81$");
}
