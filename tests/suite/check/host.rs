//! The host's side: its allocator, its addresses, the lifetimes of its memory and other tools.

use std::path::{Path, PathBuf};

use lighter_tests::{Build, Finish, Outcome, on_lighter, source};

use super::check;

const CASES: &str = "fixtures/check/host.c";
const CLEAN: &str = "^lighter check.*: 0 errors and 0 warnings";

fn program() -> PathBuf {
    Build::new(CASES).compile()
}

fn is_left_alone(program: &Path, case: &str) {
    let checked = check(&[], program).arg(case).finish().succeeds().prints(CLEAN);
    assert_eq!(checked.stdout, on_lighter(program).arg(case).finish().succeeds().stdout);
}

fn one_error(program: &Path, case: &str) -> Outcome {
    check(&[], program).arg(case).finish().exits(1).prints(": 1 error and ")
}

#[test]
fn an_allocator_that_is_linked_in() {
    let allocator = Build::plain("fixtures/check/allocator.c").flags(["-c", "-fno-builtin"]);
    let program = Build::new(CASES).flags([allocator.compile_as("allocator.o")]).compile();
    is_left_alone(&program, "threads_allocate");
    one_error(&program, "lost_result").prints(r"^error\[results-lost-at-unmap\]");
}

#[test]
fn fixed_addresses() {
    is_left_alone(&program(), "fixed_addresses");
    let refused = check(&[], &program()).arg("address_that_is_needed").finish();
    refused.exits(125).prints("maps 4096 bytes at the fixed address 0x80000100000");
}

#[test]
fn valgrind_is_refused() {
    let mut valgrind = check(&[], "valgrind".as_ref());
    valgrind.args(["-q", "--tool=none"]).arg(Build::new(CASES).flags(["-g0"]).compile());
    valgrind.arg("lost_result").finish().exits(125).prints("it runs under Valgrind");
}

#[test]
fn a_sanitizer_is_refused() {
    let folder = "/usr/lib/llvm-22/lib/clang/22/lib/linux";
    let runtime = [format!("{folder}/libclang_rt.asan-x86_64.so"), format!("-Wl,-rpath,{folder}")];
    let build = Build::new(CASES).flags(["-fsanitize=address", "-fno-sanitize-link-runtime"]);
    let refused = check(&[], &build.flags(runtime).compile()).arg("lost_result").finish();
    refused.exits(125).prints("it is built with AddressSanitizer");
}

#[test]
fn strings() {
    one_error(&program(), "old_string").prints(r"\| +puts\(text\);");
    is_left_alone(&program(), "old_bytes_after_the_first_difference");
}

#[test]
fn memory_that_ends_before_its_deferred_construct() {
    one_error(&program(), "freed_before_deferred")
        .prints(r"^error\[host-freed-while-mapped\]: the host frees `buffer.* before the deferred")
        .prints(r"\| +free\(buffer\);");
    for case in ["before_deferred", "before_an_implicit_map", "in_mid_kernel"] {
        one_error(&program(), &format!("returned_{case}"))
            .prints("`local` goes out of scope before");
    }
    is_left_alone(&program(), "freed_but_not_mapped");
    is_left_alone(&program(), "returned_after_its_tasks");
}

#[test]
fn a_local_variable_that_stays_mapped() {
    one_error(&program(), "local_taken_for_another")
        .prints("`scratch` went out of scope while it was mapped, and `(counts|first)`");
    is_left_alone(&program(), "local_ended_by_its_address");
}

#[test]
fn python_as_the_reader() {
    let library = Build::new(source("fixtures/check/python_library.c")).flags(["-shared", "-fPIC"]);
    let script = "import ctypes, sys; a = (ctypes.c_double * 999)()\n\
        ctypes.CDLL(sys.argv[1])[sys.argv[2]](a, 999); print(sum(a))";
    let call = |function: &str| {
        let mut python = check(&[], "/usr/bin/python3".as_ref());
        python.args(["-c", script]).arg(library.compile()).arg(function).finish().succeeds()
    };
    call("loses_results")
        .prints(r"^warning\[possible-results-lost-at-unmap\]: .*`a.*\n +--> .*python_library.c:5");
    call("overwrites_them").prints(CLEAN);
    call("has_scratch_space").prints(CLEAN);
}
