//! `lighter inspect`, against the tools of LLVM, NVIDIA and Intel.

mod devices;
mod files;
mod images;
mod lines;
mod visa;

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::process::Command;

use lighter_tests::{Build, Clang, Finish, Vendor, command, lighter, source};
use serde_json::Value;

/// What `kernels.cpp` is built for.
#[derive(Clone, Copy, Debug)]
enum For {
    Host,
    Nvidia,
    Amd,
    SpirV,
}

impl For {
    fn build(self) -> Build {
        let (clang, source) = (Clang::V22, "fixtures/inspect/kernels.cpp");
        let build = match self {
            Self::Host => clang.twin(source),
            Self::Nvidia => clang.nvidia(source, "sm_90"),
            Self::Amd => clang.amd(source, "gfx90a:xnack+,gfx90a:xnack-"),
            Self::SpirV => Vendor::Intel.build(clang, source),
        };
        // Flags for the linker go unused with `-c`.
        build.flags(["-O2", "-Wno-unused-command-line-argument"])
    }

    fn program(self) -> PathBuf {
        self.build().compile()
    }
}

fn sample(name: &str) -> PathBuf {
    source("fixtures/inspect/visa").join(name)
}

fn inspect(file: impl AsRef<OsStr>) -> Command {
    let mut command = lighter();
    command.arg("inspect").arg(file);
    command
}

/// What a successful command prints.
#[track_caller]
fn stdout(command: &mut Command) -> String {
    command.finish().succeeds().stdout
}

#[track_caller]
fn tool(name: &str, options: &[&str], file: &Path) -> String {
    stdout(command(name).args(options).arg(file))
}

#[track_caller]
fn json(command: &mut Command) -> Value {
    serde_json::from_str(&stdout(command.arg("--json"))).unwrap()
}

#[track_caller]
fn list(value: &Value) -> &[Value] {
    value.as_array().unwrap()
}

#[track_caller]
fn text(value: &Value) -> &str {
    value.as_str().unwrap()
}

/// The report on each image, and the file in `folder` that it was written to.
#[track_caller]
fn extracted(file: &Path, folder: impl AsRef<Path>) -> Vec<(Value, PathBuf)> {
    let report = json(inspect(file).arg("--extract").arg(folder.as_ref()));
    let images = list(&report["images"]).iter();
    images.map(|image| (image.clone(), text(&image["extracted"][0]).into())).collect()
}

/// A row of `llvm-readelf --symbols` for a symbol that the file defines.
struct Symbol {
    address: u64,
    size: u64,
    name: String,
}

fn symbols(file: &Path, kind: &str) -> Vec<Symbol> {
    let listing = tool("llvm-readelf-22", &["--symbols"], file);
    let rows = listing.split_once("'.symtab'").unwrap().1.lines().filter_map(|line| {
        match line.split_whitespace().collect::<Vec<_>>()[..] {
            [_, _, _, _, "LOCAL", ..] | [.., "UND", _] => None,
            [_, address, size, of, .., name] if of == kind => Some(Symbol {
                address: hex(address),
                size: size.parse().unwrap(),
                name: name.into(),
            }),
            _ => None,
        }
    });
    rows.collect()
}

#[track_caller]
fn hex(digits: &str) -> u64 {
    u64::from_str_radix(digits.trim_start_matches("0x"), 16).unwrap()
}
