//! `lighter check`

mod cases;
mod code;
mod command;
mod debugger;
mod gate;
mod host;
mod mpi;
mod mutation;
mod names;
mod uses;

use std::path::{Path, PathBuf};
use std::process::Command;

use lighter_tests::{Build, lighter, source};

/// `lighter check OPTIONS -- program`
fn check(options: &[&str], program: &Path) -> Command {
    let mut command = lighter();
    command.arg("check").args(options).arg("--").arg(program);
    command
}

/// Builds a C file of cases that a test has put together. Mistakes in it are meant.
fn build_cases(name: &str, cases: &str, level: &str) -> PathBuf {
    let path = Path::new(env!("CARGO_TARGET_TMPDIR")).join(name);
    std::fs::write(&path, format!("#include \"cases.h\"\n{cases}")).unwrap();
    let build = Build::new(path).flags([level, "-w", "-I"]).flags([source("fixtures/check")]);
    build.depends_on("fixtures/check/cases.h").compile()
}
