//! `lighter run`

use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::ExitStatusExt;
use std::path::PathBuf;

use lighter_tests::{Build, Finish, built, command, lighter, on_lighter, scratch, source};

use super::{chmod, counter, counts_on_lighter, install};

/// Where the compiler finds a library of its own.
fn of_llvm(library: &str) -> PathBuf {
    let found = command("clang-22").arg(format!("-print-file-name={library}")).finish();
    PathBuf::from(found.succeeds().stdout.trim_end()).canonicalize().unwrap()
}

fn llvm_folder() -> String {
    of_llvm("libomptarget.so").parent().unwrap().display().to_string()
}

fn with_its_own_runtime() -> Build {
    counter().flags([source("fixtures/cli/other_runtime.c")])
}

#[test]
fn a_built_program_moves_to_lighter() {
    counts_on_lighter(&mut on_lighter(counter().compile())).is_quiet();
}

#[test]
fn the_example_finds_the_exact_solution() {
    let heat = Build::new("../examples/heat.c").flags(["-lm"]).compile();
    on_lighter(heat)
        .finish()
        .succeeds()
        .is_quiet()
        .prints("on device 0 of 4$")
        .prints("exact solution$");
}

#[test]
fn the_status_or_the_signal_is_the_programs() {
    on_lighter("sh").args(["-c", "exit 7"]).finish().exits(7).is_quiet();
    assert_eq!(on_lighter("sh").args(["-c", "kill $$"]).finish().status.signal(), Some(15));
}

#[test]
fn the_process_and_its_ignored_signals_are_the_callers() {
    let show = r"grep -E '^(Pid|SigIgn):' /proc/$$/status";
    for trap in ["", "trap '' PIPE HUP;"] {
        let script = format!(r#"{trap} {show}; exec "$0" run sh -c "$1""#);
        let mut shell = command("sh");
        shell.args(["-c", &script]).arg(built("lighter")).arg(show);
        let stdout = shell.finish().succeeds().stdout;
        let (before, after) = stdout.split_at(stdout.len() / 2);
        assert!(before.contains("SigIgn") && before == after, "{stdout}");
    }
}

#[test]
fn arguments_arrive_as_they_are() {
    let mut run = lighter();
    run.args(["run", "printf", "[%s]", "--help", "--", "", "a b"]).arg(OsStr::from_bytes(b"\xff"));
    assert_eq!(run.finish().succeeds().stdout, "[--help][--][][a b][\u{fffd}]");
}

#[test]
fn what_cannot_run_has_a_shells_status() {
    on_lighter("no-such-program")
        .finish()
        .exits(127)
        .prints("cannot run .no-such-program.: No such");
    on_lighter(source("Cargo.toml")).finish().exits(126).prints("Permission denied");
    on_lighter(source("fixtures")).finish().exits(126);
    lighter().arg("run").finish().exits(2).prints("PROGRAM");
}

#[test]
fn an_rpath_to_llvm_does_not_win() {
    let rpath = format!("-Wl,--disable-new-dtags,-rpath,{}", llvm_folder());
    counts_on_lighter(&mut on_lighter(counter().flags([rpath]).compile())).is_quiet();
}

#[test]
fn the_callers_variables_do_not_win() {
    let mut run = on_lighter(counter().compile());
    run.env("LD_LIBRARY_PATH", llvm_folder()).env("LD_PRELOAD", of_llvm("libomptarget.so"));
    counts_on_lighter(&mut run).is_quiet();
}

#[test]
fn the_callers_variables_stay_and_gain_no_empty_item() {
    let mut run = on_lighter("env");
    run.env("LD_PRELOAD", "libm.so.6").env("LD_LIBRARY_PATH", "");
    run.finish()
        .succeeds()
        .prints("^LD_PRELOAD=[^:]+:libm.so.6$")
        .prints("^LD_LIBRARY_PATH=[^:]+$");
}

#[test]
fn a_script_with_its_own_search_path_does_not_win() {
    let script = format!(r#"LD_LIBRARY_PATH={} "$0""#, llvm_folder());
    counts_on_lighter(on_lighter("sh").args(["-c", &script]).arg(counter().compile())).is_quiet();
}

#[test]
fn lighter_runs_under_itself() {
    counts_on_lighter(on_lighter(built("lighter")).arg("run").arg(counter().compile())).is_quiet();
}

#[test]
fn a_shared_address_sanitizer_need_not_come_first() {
    let shared = of_llvm("libclang_rt.asan-x86_64.so");
    let rpath = format!("-Wl,-rpath,{}", shared.parent().unwrap().display());
    // The driver would put the sanitizer's start-up code into the device image too, and fail.
    let flags = ["-Xarch_host", "-fsanitize=address", "-fno-sanitize-link-runtime", &rpath];
    counts_on_lighter(&mut on_lighter(counter().flags(flags).flags([shared]).compile())).is_quiet();
}

#[test]
fn a_soname_that_is_not_served_is_refused() {
    let old = Build::plain("fixtures/cli/other_runtime.c")
        .flags(["-shared", "-fPIC", "-Wl,-soname,libomptarget.so.18.1"])
        .compile_as("libomptarget.so");
    let program = counter().flags(["-L".as_ref(), old.parent().unwrap()]).compile();
    on_lighter(program)
        .finish()
        .exits(125)
        .prints("needs libomptarget.so.18.1, .*libomptarget.so.22.1");
}

#[test]
fn another_runtime_linked_in_is_refused() {
    let hidden = with_its_own_runtime().flags(["-s", "-fvisibility=hidden"]);
    for build in [with_its_own_runtime(), hidden] {
        on_lighter(build.compile())
            .finish()
            .exits(125)
            .prints("another offload runtime.*link-flags");
    }
}

#[test]
fn set_user_id_is_refused_if_it_changes_the_user() {
    let folder = scratch();
    chmod(folder.path(), 0o700);
    let program = folder.path().join("program");
    install(&counter().compile(), &program);
    chmod(&program, 0o4755);
    counts_on_lighter(&mut on_lighter(&program)).is_quiet();

    // Only root can give a file away, and a mount may turn the bit off.
    let mount = rustix::fs::statvfs(&program).unwrap().f_flag;
    let honoured = !mount.contains(rustix::fs::StatVfsMountFlags::NOSUID);
    if std::os::unix::fs::chown(&program, Some(65534), None).is_ok() && honoured {
        chmod(&program, 0o4755);
        on_lighter(&program).finish().exits(125).prints("is set-user-ID");
    }
}

#[test]
fn a_wrapper_that_may_lose_lighter_gets_a_warning() {
    let warning = "^lighter: warning: ";
    on_lighter("env")
        .args(["-i", "true"])
        .finish()
        .succeeds()
        .prints(&format!("{warning}`env -i`"));
    let wrapped = on_lighter("echo").arg(with_its_own_runtime().compile()).finish();
    wrapped.succeeds().prints(&format!("{warning}.*another offload runtime"));

    let folder = scratch();
    let [text, script] = ["text", "job"].map(|name| folder.path().join(name));
    for (line, cause) in [
        ("true || /usr/bin/mpirun.openmpi -n 2 a.out", Some("mpirun")),
        ("unset LD_PRELOAD", Some("LD_PRELOAD")),
        ("# mpirun a.out", None),
    ] {
        fs::write(&text, format!("#!/bin/sh\n{line}\n")).unwrap();
        install(&text, &script);
        let outcome = on_lighter(&script).finish().succeeds();
        match cause {
            Some(cause) => {
                outcome.prints(&format!("{warning}`{cause}`.*directly before the program"))
            }
            None => outcome.is_quiet(),
        };
    }
}
