//! Makes tests of the programs under `programs/`, in modules named after their folders: one for the
//! simulator, and one for the virtual GPU unless the program says why not.

use std::fmt::Write;
use std::path::{Path, PathBuf};
use std::{env, fs};

fn entries(folder: &Path) -> Vec<PathBuf> {
    let mut entries: Vec<_> = fs::read_dir(folder).unwrap().map(|at| at.unwrap().path()).collect();
    entries.sort();
    entries
}

fn identifier(path: &Path) -> String {
    format!("r#{}", path.file_stem().unwrap().to_string_lossy().replace('-', "_"))
}

fn is_program(path: &Path) -> bool {
    path.extension().is_some_and(|kind| ["c", "cpp", "f90"].iter().any(|known| kind == *known))
}

fn suits_a_gpu(program: &Path) -> bool {
    let is_tag = |line: &str| line.trim_start_matches(['/', '!']).starts_with(" SIMULATOR-ONLY: ");
    !fs::read_to_string(program).unwrap().lines().any(is_tag)
}

/// Writes `file`, with a test that calls `judge` for each program that `suits`.
fn write_tests(file: &str, judge: &str, suits: fn(&Path) -> bool) {
    let mut tests = String::new();
    for folder in entries(Path::new("programs")).iter().filter(|entry| entry.is_dir()) {
        writeln!(tests, "mod {} {{", identifier(folder)).unwrap();
        for program in entries(folder).iter().filter(|entry| is_program(entry) && suits(entry)) {
            let name = identifier(program);
            writeln!(tests, "#[test] fn {name}() {{ lighter_tests::{judge}({program:?}) }}")
                .unwrap();
        }
        tests.push_str("}\n");
    }
    fs::write(Path::new(&env::var_os("OUT_DIR").unwrap()).join(file), tests).unwrap();
}

fn main() {
    println!("cargo::rerun-if-changed=programs");
    write_tests("programs.rs", "judge", |_| true);
    write_tests("sm_90.rs", "judge_on_virtual_gpu", suits_a_gpu);
}
