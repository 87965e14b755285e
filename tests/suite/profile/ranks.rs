//! An MPI job.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use lighter_tests::{Build, Finish, built, command, lighter, scratch};
use serde_json::{Value, json};

use super::{browse, items, read_json, total};

/// `mpirun -n 4 lighter ARGUMENTS ranks`, in `folder`.
fn job(folder: &Path, arguments: &[&str]) -> Command {
    let flags = ["-I/usr/include/x86_64-linux-gnu/mpich", "-lmpich"];
    let program = Build::new("fixtures/profile/ranks.c").flags(flags).compile();
    let mut job = command("mpirun.mpich");
    job.current_dir(folder).env("UCX_TLS", "self,sm");
    job.args(["-launcher", "fork", "-hosts", "localhost", "-n", "4"]);
    job.arg(built("lighter")).args(arguments).arg(program);
    job
}

#[test]
fn the_checks_of_four_ranks_merge_into_one_report() {
    let folder = scratch();
    job(folder.path(), &["check", "--json", "-o", "c.json"]).arg("leak").finish().succeeds();
    let files = [0, 1, 2, 3].map(|rank| folder.path().join(format!("c.rank{rank}.json")));
    let merged = lighter().arg("merge").args(files).finish().succeeds().is_quiet();
    merged
        .prints(r"^warning\[mapping-leaked\]: .*\n  --> .*ranks.c:14\n  count 3, in ranks 0-1, 3$")
        .prints(r"^lighter check \(4 ranks\): errors 0, warnings 1, kernel runs 53$");
}

/// Rank 0's report is of version 1, which has no `died`.
#[test]
fn a_merged_check_names_the_ranks_that_died() {
    let folder = scratch();
    let write = |(rank, more): (u32, &str)| {
        let counts = r#""errors":0,"warnings":0,"kernel_runs":2,"findings":[]"#;
        let file = folder.path().join(format!("c.rank{rank}.json"));
        fs::write(&file, format!(r#"{{{counts},"rank":{rank}{more}}}"#)).unwrap();
        file
    };
    let files = [(0, ""), (1, r#","died":true"#)].map(write);
    let merged = lighter().arg("merge").args(files).finish().exits(1);
    merged.prints("kernel runs 4$").prints("^incomplete: the program died in ranks 1$");
}

#[test]
fn four_ranks_write_their_own_files_and_merge_into_one_report() {
    let folder = scratch();
    job(folder.path(), &["profile", "--json=p.json", "--trace", "t.json"]).finish().succeeds();
    assert_eq!(fs::read_dir(&folder).unwrap().count(), 8);
    let files = [0, 1, 2, 3].map(|rank| folder.path().join(format!("p.rank{rank}.json")));
    assert_eq!(
        files.each_ref().map(|file| total(&read_json(file), "/kernels/count")),
        [1, 1, 50, 1]
    );

    // With these times the imbalance is known: rank 2 takes 5 ms of the 8 ms in all.
    for (file, milliseconds) in files.iter().zip([1, 1, 5, 1]) {
        let mut report = read_json(file);
        for row in report["rows"].as_array_mut().unwrap() {
            ["to_device", "from_device", "allocations"]
                .iter()
                .for_each(|kind| row[kind]["ns"] = 0.into());
            row["kernels"]["ns"] =
                if row["variable"].is_null() { milliseconds * 1_000_000 } else { 0 }.into();
        }
        fs::write(file, report.to_string()).unwrap();
    }
    let merge = |options: &[&str], files: &[PathBuf]| {
        lighter().current_dir(&folder).arg("merge").args(options).args(files).finish()
    };
    merge(&["--html", "job.html"], &files)
        .succeeds()
        .is_quiet()
        .prints("^Imbalance 2.50x: rank 2 offloads for 5.00 ms, the quickest rank for 1.00 ms$")
        .prints(r"^  ranks.c:9 +\(kernel\) +8.00 ms +53 .* 2.50x +2$")
        .prints("repeated-allocation: data: 49 of 53 allocations");
    assert_eq!(browse(&folder.path().join("job.html"))["ranks"], 4);
    let merged: Value =
        serde_json::from_str(&merge(&["--json"], &files).succeeds().stdout).unwrap();
    let bytes: Vec<_> = items(&merged["ranks"]).map(|rank| &rank["to_device"]["bytes"]).collect();
    assert_eq!(json!(bytes), json!([4096, 4096, 50 * 4096, 4096]));

    merge(&[], &files[1..]).succeeds().prints("there is no report from rank 0");
    merge(&[], &[files[1].clone(), files[1].clone()]).exits(1).prints("are both from rank 1");
    merge(&[], &[folder.path().join("t.rank0.json")])
        .exits(1)
        .prints("t.rank0.json.*is not from `--json`");
}
