//! `--at`, from DWARF.

use std::fs;

use lighter_tests::scratch;

use super::*;

/// The line at each offset of a kernel; 0 where there is none.
fn lines(file: &Path, kernel: &str, offsets: &[u64]) -> Vec<u64> {
    let queries = offsets.iter().map(|offset| format!("--at={kernel}+{offset}"));
    let answers = json(inspect(file).args(queries));
    list(&answers).iter().map(|answer| answer["source"]["line"].as_u64().unwrap_or(0)).collect()
}

/// Holds the first and last byte of each row of a sequence, whose last row is its end, against it.
#[track_caller]
fn agrees(file: &Path, kernel: &str, rows: &[(u64, u64)]) {
    let spans = rows.windows(2).filter(|pair| pair[0].0 < pair[1].0);
    let ends = spans.flat_map(|pair| [pair[0], (pair[1].0 - 1, pair[0].1)]);
    let (offsets, expected): (Vec<_>, Vec<_>) = ends.unzip();
    assert!(offsets.len() > 2);
    assert_eq!(lines(file, kernel, &offsets), expected, "{kernel}");
    let end = format!("{kernel}+{}", rows.last().unwrap().0);
    inspect(file).args(["--at", &end]).finish().exits(1).prints("past the end of ");
}

#[test]
fn zebins_agree_with_their_decoded_line_tables() {
    for (stem, kernels) in
        [("stack.17537.tgllp", &["fib_each", "fill"][..]), ("subr.12504.tgllp", &["count_steps"])]
    {
        let expected = fs::read_to_string(sample(&format!("{stem}.lines.txt"))).unwrap();
        let sequences: Vec<_> = expected.split("CU: ").skip(1).collect();
        assert_eq!(sequences.len(), kernels.len());
        for (sequence, kernel) in sequences.iter().zip(kernels) {
            let rows = sequence.lines().skip(2).filter_map(|row| {
                let mut words = row.split_whitespace().skip(1);
                let line = words.next()?.parse().unwrap_or(0);
                Some((hex(words.next()?), line))
            });
            agrees(&sample(&format!("{stem}.zebin")), kernel, &rows.collect::<Vec<_>>());
        }
    }
}

#[test]
fn cubins_agree_with_llvm_dwarfdump() {
    let folder = scratch();
    let (image, file) = &extracted(&For::Nvidia.program(), &folder)[0];
    let dump = tool("llvm-dwarfdump-22", &["--debug-line"], file);
    let rows = |sequence: &str| -> Vec<_> {
        let rows =
            sequence.lines().filter(|line| line.starts_with("0x")).map(str::split_whitespace);
        rows.map(|mut row| (hex(row.next().unwrap()), row.next().unwrap().parse().unwrap()))
            .collect()
    };
    let sequences: Vec<_> = dump.split("end_sequence").map(rows).collect();
    for kernel in list(&image["kernels"]) {
        // Every sequence starts at 0, so its end tells whose it is.
        let fits =
            |rows: &&Vec<(u64, u64)>| rows.last().is_some_and(|end| kernel["code_bytes"] == end.0);
        agrees(file, text(&kernel["name"]), sequences.iter().find(fits).unwrap());
    }
}

#[test]
fn host_and_amd_images_agree_with_llvm_addr2line() {
    let compressed = For::Host.build().flags(["-c", "-gz"]).compile();
    for program in [For::Host.program(), For::Amd.program(), compressed] {
        let folder = scratch();
        let (_, file) = &extracted(&program, &folder)[0];
        for Symbol { address, size, name } in symbols(file, "FUNC") {
            let offsets: Vec<_> = (0..size).step_by(4).collect();
            let addresses = offsets.iter().map(|offset| format!("{:#x}", address + offset));
            let mut addr2line = command("llvm-addr2line-22");
            addr2line.args(["--output-style=JSON", "-e"]).arg(file).args(addresses);
            let theirs: Value = serde_json::from_str(&stdout(&mut addr2line)).unwrap();
            let expected = list(&theirs).iter().map(|at| at["Symbol"][0]["Line"].as_u64().unwrap());
            assert_eq!(lines(file, &name, &offsets), expected.collect::<Vec<_>>(), "{name}");
        }
    }
}

#[test]
fn an_offset_can_be_typed_in_several_ways() {
    let zebin = sample("stack.17537.tgllp.zebin");
    for query in ["fib_each+0x510", "fib_each+1296", " fib_each + 0X0510 "] {
        let said = stdout(inspect(&zebin).args(["--at", query]));
        assert_eq!(said, "fib_each+0x510: stack.cl:5 in fib (image 0, Intel zebin)\n");
    }
    inspect(&zebin).arg("--at=fib+0x178").finish().succeeds().prints(": stack.cl:5 in fib ");
    inspect(&zebin).arg("--at=fib_each+0x198").finish().succeeds().prints(": no source line in ");
    for query in ["fill", "fill+", "+4", "fill+1c0", "fill+-1"] {
        inspect(&zebin).args(["--at", query]).finish().exits(2).prints("an offset|the offset");
    }
    let outcome = inspect(For::Amd.program()).arg("--at=ns::sum<double>:18+0").finish().succeeds();
    outcome
        .prints(r"kernels.cpp:18 in .*\(image 0, gfx90a:xnack.\)\n.*\(image 1, gfx90a:xnack.\)$");
}

#[test]
fn an_offset_that_cannot_be_placed_says_why() {
    for (file, query, why) in [
        (sample("stack.17537.tgllp.zebin"), "fi+0", "no kernel or function is named fi$"),
        (
            sample("stack.12504.tgllp.nodwarf.zebin"),
            "fill+0",
            "no DWARF line table; build it with -g",
        ),
        (For::SpirV.program(), "main+0", "SPIR-V is not machine code"),
        ("/bin/true".into(), "main+0", "no device images"),
    ] {
        inspect(file).args(["--at", query]).finish().exits(1).prints(why);
    }
}
