//! Valgrind, the sanitizers and `perf` see kernels as they see the host's code.

use std::path::PathBuf;

use lighter_tests::{Build, Finish, built, command, on_lighter, scratch};

const RUNTIMES: &str = "/usr/lib/llvm-22/lib/clang/22/lib/linux";

/// The driver would put a sanitizer's start-up code into the image too, and fail.
fn sanitized(fixture: &str, sanitizer: &str, runtime: &str) -> PathBuf {
    let flags = [format!("-fsanitize={sanitizer}"), format!("-lclang_rt.{runtime}-x86_64")];
    let build = Build::new(format!("fixtures/tools/{fixture}")).flags(flags);
    let folder = [format!("-L{RUNTIMES}"), format!("-Wl,-rpath,{RUNTIMES}")];
    build.flags(folder).flags(["-fno-sanitize-link-runtime"]).compile()
}

#[test]
fn valgrind_names_the_line_that_writes_outside_a_section() {
    let program = Build::new("fixtures/tools/overrun.c").flags(["-gdwarf-4"]).compile();
    let folder = scratch();
    for arguments in [&[][..], &["before"]] {
        let mut valgrind = on_lighter("valgrind");
        valgrind.arg("-q").arg(&program).args(arguments).env("TMPDIR", folder.path());
        valgrind
            .finish()
            .succeeds()
            .prints(r"Invalid write of size 8\n.*overrun\.c:10\)")
            .lacks("uninitialised");
    }
    assert_eq!(folder.path().read_dir().unwrap().count(), 0);
}

#[test]
fn address_sanitizer_names_the_line_that_writes_outside_a_section() {
    let program = sanitized("overrun.c", "address", "asan");
    for arguments in [&[][..], &["before"]] {
        let outcome = on_lighter(&program).args(arguments).finish().fails();
        outcome.prints(r"WRITE of size 8 .*\n.*overrun\.c:10:");
    }
}

#[test]
fn thread_sanitizer_sees_teams_as_threads_even_on_one_processor() {
    let program = sanitized("teams.c", "thread", "tsan");
    let run = |arguments: &[&str]| {
        let mut command = on_lighter(&program);
        // Archer tells the sanitizer of libomp's own synchronization.
        command.env("OMP_TOOL_LIBRARIES", "/usr/lib/llvm-22/lib/libarcher.so");
        command.env("TSAN_OPTIONS", "ignore_noninstrumented_modules=1");
        command.env("OMP_NUM_THREADS", "1").args(arguments).finish()
    };
    run(&[]).succeeds().is_quiet();
    run(&["race"]).fails().prints(r"ThreadSanitizer: data race .*teams\.c:8:");
}

#[test]
fn thread_sanitizer_knows_that_mapping_orders_threads() {
    on_lighter(sanitized("threads.c", "thread", "tsan")).finish().succeeds().is_quiet();
}

#[test]
fn perf_names_a_kernel_and_its_line() {
    let (program, folder) = (Build::new("fixtures/tools/busy.c").compile(), scratch());
    let perf = || {
        let mut perf = command("perf");
        perf.current_dir(&folder).env("HOME", folder.path()).env("TMPDIR", folder.path());
        perf
    };
    let record = ["record", "--event=cpu-clock:u", "--output=samples", "--"];
    perf().args(record).arg(built("lighter")).arg("run").arg(program).finish().succeeds();
    let report = ["report", "--input=samples", "--stdio", "--sort=symbol,srcline"];
    perf().args(report).finish().succeeds().prints(r"__omp_offloading_\w+_main_l3\S* +busy\.c:4");
}
