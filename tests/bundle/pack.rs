//! Packs programs for NVIDIA GPUs, the benchmark, lighter and LLVM's runtime into one archive,
//! for a machine that has only a driver. The argument lists the architectures: `sm_80,sm_90`.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::Path;
use std::time::Duration;

use lighter_tests::{
    Build, Case, Clang, Finish, Vendor, built, command, gpu_tool, scratch, source,
};

const MOST_BYTES: u64 = 60 << 20;
const RUNTIME: &str = "libomptarget.so.22.1";
/// Programs that only the real driver can judge.
const FIXTURES: [&str; 3] =
    ["fixtures/gpu/contexts.c", "fixtures/gpu/endings.cpp", "fixtures/gpu/structors.cpp"];
/// What every Linux machine has, and must not get from another.
const SYSTEM: [&str; 4] = ["libc.so", "libm.so", "libstdc++.so", "libgcc_s.so"];

fn main() {
    let architectures = std::env::args().nth(1).expect("architectures, such as sm_80,sm_90");
    let work = scratch();
    let root = work.path().join("lighter-gpu");
    let add = |file: &Path, name: &str| {
        fs::create_dir_all(root.join(name).parent().unwrap()).unwrap();
        fs::copy(file, root.join(name)).unwrap();
    };

    // All are built by clang 22, so that one copy of LLVM serves them.
    for path in Vendor::Nvidia.programs().map(|(path, _)| path).chain(FIXTURES.map(String::from)) {
        let case = Case::read(&path);
        let build = Clang::V22.nvidia(&path, &architectures).flags(case.gpu_flags());
        let name = Path::new(&path).file_stem().unwrap().display();
        for (file, folder) in case.compile(&build).iter().zip(["programs", "libraries"]) {
            add(file, &format!("{folder}/{name}"));
        }
        let patterns: String = case.tagged("EXPECT").iter().map(|p| format!("{p}\n")).collect();
        fs::create_dir_all(root.join("expected")).unwrap();
        fs::write(root.join(format!("expected/{name}")), patterns).unwrap();
    }
    add(
        &Clang::V22.nvidia("../examples/heat.c", &architectures).flags(["-lm"]).compile(),
        "programs/heat",
    );
    fs::write(root.join("expected/heat"), "^every cell is within\n").unwrap();
    let overhead = Clang::V22.nvidia("bench/overhead.c", &architectures);
    add(&overhead.flags(["-O2", "-fopenmp-version=52"]).compile(), "bench/overhead");
    let with_driver = |build: Build| {
        let build = build.flags(["-O2", "-fopenmp", "-isystem", &gpu_tool("cuda/include")]);
        build.depends_on("bench/workload.h").flags([Vendor::Nvidia.double()]).compile()
    };
    add(&with_driver(Build::plain("bundle/driver.c")), "bench/driver");
    add(&with_driver(Clang::V22.nvidia("bundle/hardware.c", &architectures)), "bench/hardware");
    add(&source("bundle/goals.tsv"), "bench/goals.tsv");
    add(&source("bundle/run"), "run");

    add(&built("lighter"), "bin/lighter");
    add(&built("liblighter_abi.so"), &format!("lighter/{RUNTIME}"));
    let llvm = command("clang-22").arg(format!("-print-file-name={RUNTIME}")).finish().succeeds();
    let llvm = Path::new(llvm.stdout.trim_end());
    add(llvm, &format!("llvm/{RUNTIME}"));
    for line in command("ldd").arg(llvm).finish().succeeds().stdout.lines() {
        if let [name, "=>", path, _] = line.split_whitespace().collect::<Vec<_>>()[..]
            && !SYSTEM.iter().any(|system| name.starts_with(system))
        {
            add(Path::new(path), &format!("lib/{name}"));
        }
    }
    // LLVM's runtime opens that name, and a second copy of libomp would abort the program.
    symlink("libomp.so.5", root.join("lib/libomp.so")).unwrap();

    let archive = built("lighter-gpu.tar.xz");
    let mut tar = command("tar");
    tar.env("XZ_OPT", "-T0")
        .arg("-C")
        .arg(work.path())
        .arg("-cJf")
        .arg(&archive)
        .arg("lighter-gpu");
    tar.finish_within(Duration::from_secs(900)).succeeds();
    let size = archive.metadata().unwrap().len();
    println!("{}: {:.1} MiB", archive.display(), size as f64 / f64::from(1 << 20));
    assert!(size < MOST_BYTES, "the bundle is too large");
}
