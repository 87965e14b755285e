//! The `lighter` command.

mod devices;
mod help;
mod library;
mod outputs;
mod run;

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::Command;

use lighter_tests::{Build, Finish, Outcome, command};

/// A program that prints the number of devices.
fn counter() -> Build {
    Build::new("fixtures/cli/count_devices.c")
}

/// Only lighter can have seven devices.
#[track_caller]
fn counts_on_lighter(command: &mut Command) -> Outcome {
    command.env("LIGHTER_SIM_DEVICES", "7").finish().succeeds().prints("^7 devices$")
}

/// By another process: a file that this one had open for writing could not run while a child,
/// forked by another test, still held it.
fn install(file: &Path, to: &Path) {
    command("install").args(["-D", "-m", "755"]).args([file, to]).finish().succeeds();
}

fn chmod(path: &Path, mode: u32) {
    fs::set_permissions(path, Permissions::from_mode(mode)).unwrap();
}
