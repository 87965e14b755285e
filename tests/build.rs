//! Makes a test of each program under `programs/`, in a module named after its folder.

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

fn main() {
    println!("cargo::rerun-if-changed=programs");
    let mut tests = String::new();
    for folder in entries(Path::new("programs")).iter().filter(|entry| entry.is_dir()) {
        writeln!(tests, "mod {} {{", identifier(folder)).unwrap();
        for program in entries(folder).iter().filter(|entry| is_program(entry)) {
            let name = identifier(program);
            writeln!(tests, "#[test] fn {name}() {{ lighter_tests::judge({program:?}) }}").unwrap();
        }
        tests.push_str("}\n");
    }
    fs::write(Path::new(&env::var_os("OUT_DIR").unwrap()).join("programs.rs"), tests).unwrap();
}
