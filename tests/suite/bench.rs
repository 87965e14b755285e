//! The benchmark's programs: that they build and are right, not how fast they are.

use lighter_tests::{Build, Case, Clang, Finish, null_driver, on_lighter, on_llvm};

#[test]
fn the_mini_applications_check_their_own_results() {
    let runs: [(_, &[_]); 3] = [
        ("cg.c", &["20", "2"]),
        ("particles.cpp", &["50", "3", "40"]),
        ("stencil.f90", &["12", "40"]),
    ];
    for (file, arguments) in runs {
        let program = Case::read(format!("bench/apps/{file}")).build().flags(["-lm"]).compile();
        on_lighter(program).args(arguments).finish().succeeds().is_quiet();
    }
}

#[test]
fn the_workloads_compile_without_warnings() {
    let flags = ["-c", "-fopenmp", "-fopenmp-version=52", "-fopenmp-extensions"];
    for name in "clauses compute further grid libraries overhead routines scale sweeps".split(' ') {
        assert!(Build::plain(format!("bench/{name}.c")).flags(flags).compile().exists());
    }
    assert!(Build::plain("bench/objects.cpp").flags(flags).compile().exists());
    let by_gcc = |file| Build::plain(file).compiler("gcc").flags(["-c", "-fopenmp"]).compile();
    assert!(["bench/overhead.c", "bench/gomp_device.c"].map(by_gcc).iter().all(|it| it.exists()));
    let headers = ["-c", "-isystem/usr/lib/llvm-22/include/offload"];
    assert!(Build::plain("bench/liboffload.c").flags(headers).compile().exists());
}

#[test]
fn both_runtimes_run_on_the_null_driver_and_lighter_makes_no_more_calls() {
    let program = Clang::V22.nvidia("bench/overhead.c", "sm_90").flags(["-DNULL_DRIVER"]).compile();
    for workload in
        ["launch_empty", "launch_present8", "launch_copy8", "launch_attach", "launch_reduce"]
    {
        let [ours, theirs] = [on_lighter(&program), on_llvm(&program)].map(|mut run| {
            null_driver(run.args([workload, "calls"]));
            run.finish().succeeds().stdout.trim().parse::<f64>().unwrap()
        });
        // A launch and a wait, at the least.
        assert!((2.0..=theirs).contains(&ours), "{workload}: {ours} and {theirs}");
    }
}
