//! The buffers of MPI calls.

use std::collections::BTreeSet;
use std::fs;

use lighter_tests::{Build, Case, Finish, built, command, scratch, source};
use serde_json::Value;

const MPICH: [&str; 2] = ["-I/usr/include/x86_64-linux-gnu/mpich", "-lmpich"];

/// The classes that end lines of the file, each with the number of its line.
fn marked(file: &str) -> BTreeSet<(u64, String)> {
    let text = fs::read_to_string(source(file)).unwrap();
    let class =
        |line: &str| line.rsplit(' ').next().filter(|it| it.ends_with("-read")).map(String::from);
    (1..).zip(text.lines()).filter_map(|(number, line)| Some((number, class(line)?))).collect()
}

/// Two ranks report those, and nothing else.
fn reports_what_is_marked(file: &str, build: Build) {
    let folder = scratch();
    let mut job = command("mpirun.mpich");
    job.current_dir(&folder).env("UCX_TLS", "self,sm");
    job.args(["-launcher", "fork", "-hosts", "localhost", "-disable-auto-cleanup", "-n", "2"]);
    job.arg(built("lighter")).args(["check", "--json", "-o", "c.json"]).arg(build.compile());
    job.finish().exits(1);
    let mut found = BTreeSet::new();
    for rank in 0..2 {
        let report = fs::read(folder.path().join(format!("c.rank{rank}.json"))).unwrap();
        let report: Value = serde_json::from_slice(&report).unwrap();
        for finding in report["findings"].as_array().unwrap() {
            let line = ["access", "directive"].iter().find_map(|at| finding[at]["line"].as_u64());
            found.insert((line.unwrap(), finding["class"].as_str().unwrap().into()));
        }
    }
    assert_eq!(found, marked(file));
}

#[test]
fn in_c() {
    let file = "fixtures/check/messages.c";
    reports_what_is_marked(file, Build::new(file).flags(MPICH));
}

#[test]
fn in_fortran() {
    let file = "fixtures/check/messages.f90";
    reports_what_is_marked(file, Case::read(file).build().flags(["-lmpichfort"]).flags(MPICH));
}
