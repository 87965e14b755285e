//! Fortran programs that have lighter linked into them.

use lighter_tests::{Build, Case, Finish, built, command, lighter};

fn words(arguments: &[&str]) -> Vec<String> {
    let output = lighter().args(arguments).finish().succeeds().stdout;
    output.split_whitespace().map(String::from).collect()
}

/// The program's teams divide its loops only if its image calls the program's own runtime.
fn runs_on_one_runtime(build: Build) {
    let program = build.flags(["-fuse-ld=lld"]).depends_on(built("liblighter_abi.a")).compile();
    let mut program = command(program);
    let loaded = program.env("OMP_NUM_THREADS", "3").env("LD_DEBUG", "files").finish().succeeds();
    loaded.prints(r"calling init: .*libomp\.so").lacks("calling init: .*libomptarget");
}

#[test]
fn an_image_takes_no_runtime_from_the_archive() {
    let flags = words(&["link-flags", "--static"]);
    runs_on_one_runtime(Build::new("programs/fortran/loops.f90").flags(flags));
}

#[test]
fn a_stripped_program_shares_its_units_with_kernels() {
    let case = Case::read("programs/fortran/output_order.f90");
    case.run(&case.build().flags(["-Wl,-s"]));
}

/// The image's linker gets the folder, and only the host's gets the script.
#[test]
fn an_image_that_names_libomptarget_loads_no_second_runtime() {
    let script = built("liblighter_abi.a").with_extension("ld");
    std::fs::write(&script, format!("INPUT({:?})", built("liblighter_abi.a"))).unwrap();
    let build = Build::new("programs/fortran/loops.f90").flags(words(&["link-flags"]));
    runs_on_one_runtime(build.flags([script]).flags(["-Wl,--as-needed"]));
}
