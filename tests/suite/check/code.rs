//! Which code is checked, and what the program sees of its rewriting.

use lighter_tests::{Build, Finish};

use super::check;

#[test]
fn code_is_checked_however_it_is_built() {
    let no_tables = "-fno-asynchronous-unwind-tables";
    let builds: [&[&str]; 4] = [
        &["-mcmodel=large"],
        &["-DSECTION"],
        &["-g0", no_tables],
        &["-g0", "-Os", no_tables, "-s", "-Xoffload-linker", "-s"],
    ];
    for flags in builds {
        let program = Build::new("fixtures/check/anywhere.c").flags(flags).compile();
        let outcome = check(&[], &program).finish().exits(1).lacks("not checked");
        outcome.prints(r"error\[out-of-section\]").prints(r"error\[results-lost-at-unmap\]");
    }
}

#[test]
fn a_kernel_shorter_than_a_jump_is_checked() {
    let program = Build::new("fixtures/check/tiny.c").compile();
    check(&[], &program).finish().exits(1).prints("unmapped-host-pointer").lacks("not checked");
}

#[test]
fn what_cannot_be_rewritten_is_named_and_left_alone() {
    let program = Build::new("fixtures/check/assembly.c").compile();
    let outcome = check(&[], &program).finish().succeeds().prints("^3 22$");
    outcome.prints("count_down.*cannot be moved").prints("may be data");
}

#[test]
fn a_closed_library_leaves_no_copies() {
    let source = "fixtures/check/reopened.c";
    let library =
        Build::new(source).flags(["-DLIBRARY", "-shared", "-fPIC"]).compile_as("reopened.so");
    let outcome = check(&[], &Build::plain(source).compile()).arg(library).finish().exits(1);
    outcome.prints("^0 more mappings$").prints("results-lost-at-unmap");
}

#[test]
fn signal_handlers_unwind_through_the_checks() {
    let program = Build::new("fixtures/check/unwinding.cpp").flags(["-rdynamic"]).compile();
    let run = |how| check(&[], &program).arg(how).finish().succeeds();
    run("fault").prints(r"\(store\+0x.*\n.*\(main\+0x");
    run("throw").prints("^unwound\ncaught 7$");
    run("sample").prints("^0 cut$");
}
