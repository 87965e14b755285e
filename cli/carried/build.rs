//! Builds the libraries for a release build of the command alone, which is what `cargo install` makes.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

/// What the libraries are built from.
const SOURCES: [&str; 8] =
    ["Cargo.lock", "Cargo.toml", "abi", "backends-std", "core", "os", "runtime", "tools"];

fn main() {
    println!("cargo::rustc-check-cfg=cfg(carried)");
    println!("cargo::rerun-if-changed=build.rs");
    if cfg!(feature = "beside") || variable("PROFILE") != "release" {
        return;
    }
    for source in SOURCES {
        println!("cargo::rerun-if-changed=../../{source}");
    }
    let folder = build_libraries();
    let mut hasher = DefaultHasher::new();
    for (name, file) in [("SHARED", "liblighter_abi.so"), ("ARCHIVE", "liblighter_abi.a")] {
        let library = folder.join(file);
        fs::read(&library).expect("a library that was just built").hash(&mut hasher);
        println!("cargo::rustc-env={name}={}", library.display());
    }
    println!("cargo::rustc-env=HASH={:016x}", hasher.finish());
    println!("cargo::rustc-cfg=carried");
}

/// Stable cargo cannot depend on a C library's file, so a second cargo makes them. It needs folders
/// of its own, because the first one holds the lock on its.
fn build_libraries() -> PathBuf {
    let (target, folder) = (variable("TARGET"), Path::new(&variable("OUT_DIR")).join("target"));
    let mut cargo = Command::new(variable("CARGO"));
    cargo.args(["build", "--release", "--locked", "--package", "lighter-abi", "--target", &target]);
    cargo.env("CARGO_TARGET_DIR", &folder).env("CARGO_BUILD_BUILD_DIR", &folder);
    assert!(cargo.status().expect("cargo starts").success(), "the libraries did not build");
    folder.join(target).join("release")
}

fn variable(name: &str) -> String {
    env::var(name).unwrap_or_else(|error| panic!("{name}: {error}"))
}
