//! Kernels that call a shared library which uses OpenMP.

use std::path::Path;

use lighter_tests::{Build, Case, Finish, command, on_lighter, scratch, source};

fn runs_with(program: Build, library: Build) {
    runs_linked_to(program, &library.flags(["-shared", "-fPIC"]).compile_as("libcalled.so"));
}

fn runs_linked_to(program: Build, library: &Path) {
    let folder = library.parent().unwrap().display();
    let flags = [format!("-L{folder}"), format!("-Wl,-rpath,{folder}"), "-lcalled".into()];
    let program = program.flags(flags).compile();
    on_lighter(program).env("OMP_NUM_THREADS", "6").finish().succeeds().is_quiet();
}

fn program() -> Build {
    Build::new("fixtures/called/program.c")
}

fn library() -> Build {
    Build::plain("fixtures/called/library.c").flags(["-O1", "-fopenmp"])
}

#[test]
fn with_an_image_of_its_own() {
    runs_with(program(), Build::new("fixtures/called/library.c"));
}

#[test]
fn whose_imports_are_read_only() {
    runs_with(program(), library().flags(["-fno-plt", "-Wl,-z,now,-z,relro"]));
}

#[test]
fn that_gcc_has_built() {
    runs_with(program(), library().compiler("gcc"));
}

#[test]
fn from_an_image_that_calls_no_routine_itself() {
    runs_with(program().flags(["-DONLY_PLAIN_KERNELS"]), library());
}

#[test]
fn in_fortran() {
    // flang warns of any `distribute` with no `teams` in its procedure, which `Build` would refuse.
    let folder = scratch();
    let library = folder.path().join("libcalled.so");
    let mut flang = command("flang-22");
    flang.args(["-fopenmp", "-shared", "-fPIC"]).arg(source("fixtures/called/library.f90"));
    flang.arg("-o").arg(&library).finish().succeeds();
    runs_linked_to(Case::read("fixtures/called/program.f90").build(), &library);
}
