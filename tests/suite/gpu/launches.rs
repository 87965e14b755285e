//! lighter launches each kernel as LLVM's runtime does. Both run the same program with the virtual
//! GPU as their CUDA driver, which logs the grid, the block, the shared bytes, the arguments and the
//! device environment of each launch.

use std::fs;
use std::process::Command;

use lighter_tests::{Case, Finish, on_lighter, on_llvm, scratch};

/// The line of each launch, in order.
fn launches(case: &Case, mut command: Command, settings: &[(&str, &str)]) -> Vec<String> {
    let folder = scratch();
    let log = folder.path().join("launches");
    case.use_libcuda(&mut command);
    command.env("LIBCUDA_LAUNCHES", &log).envs(settings.iter().copied()).finish().succeeds();
    fs::read_to_string(log).unwrap().lines().map(String::from).collect()
}

/// Those of LLVM's runtime, and lighter's.
fn both(path: &str, settings: &[(&str, &str)]) -> [Vec<String>; 2] {
    let case = Case::read(path);
    let program = case.build_for_nvidia().compile();
    [on_llvm(&program), on_lighter(&program)].map(|command| launches(&case, command, settings))
}

fn agree(path: &str, settings: &[(&str, &str)]) {
    let [theirs, ours] = both(path, settings);
    for (number, (theirs, ours)) in theirs.iter().zip(&ours).enumerate() {
        assert_eq!(ours, theirs, "launch {number} of {path}, with {settings:?}");
    }
    assert!(ours.len() == theirs.len() && !ours.is_empty(), "{path}: {ours:#?} {theirs:#?}");
}

const GEOMETRY: &str = "fixtures/gpu/geometry.c";

#[test]
fn each_clause_and_trip_count_gives_the_same_grid() {
    agree(GEOMETRY, &[]);
}

#[test]
fn the_settings_change_the_grids_alike() {
    for setting in [
        ("OMP_NUM_TEAMS", "5"),
        ("OMP_TEAMS_THREAD_LIMIT", "96"),
        ("LIBOMPTARGET_MIN_THREADS_FOR_LOW_TRIP_COUNT", "8"),
        ("LIBOMPTARGET_SHARED_MEMORY_SIZE", "512"),
        ("LIBOMPTARGET_DEVICE_RTL_DEBUG", "1"),
    ] {
        agree(GEOMETRY, &[setting]);
    }
}

/// These are among the programs that LLVM's runtime passes.
#[test]
fn the_programs_get_the_same_arguments() {
    for path in [
        "api/bare.c",
        "devices/teams_and_reductions.c",
        "fortran/data.f90",
        "fortran/loops.f90",
        "mapping/classes.cpp",
        "mapping/device_pointers.c",
        "mapping/firstprivate.c",
        "mapping/globals_per_device.c",
        "mapping/implicit.c",
        "mapping/kernel_arguments.c",
        "mapping/struct_members.c",
        "regions/leagues.c",
        "regions/many_captures.c",
        "regions/thread_limits.c",
    ] {
        agree(&format!("programs/{path}"), &[]);
    }
}

/// The one difference that is meant: lighter's constructors can already ask which device they are on.
#[test]
fn only_lighter_sets_the_device_environment_before_constructors() {
    let [theirs, ours] = both("fixtures/gpu/structors.cpp", &[]);
    let parts = |line: &String| {
        let (launch, environment) = line.split_once(" environment ").unwrap();
        (launch.to_owned(), environment.to_owned())
    };
    let [(their_launch, unset), (our_launch, set)] = [&theirs[0], &ours[0]].map(parts);
    assert!(our_launch.starts_with("nvptx$device$init") && our_launch == their_launch);
    assert!(set != unset && set == parts(&ours[1]).1, "{set} {unset}");
    assert_eq!(ours[1..], theirs[1..]);
}
