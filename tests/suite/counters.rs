//! The profile counters of device code.

use std::fs;

use lighter_tests::{Clang, Finish, Vendor, command, on_lighter, scratch};

use crate::compilers::built_by;

const SOURCE: &str = "fixtures/gpu/counters.c";

#[test]
fn those_of_an_amd_image_are_written_at_exit() {
    let twins = Vendor::Amd.twins(Clang::V22.twin(SOURCE).flags(["-DTWIN"]));
    for (flag, level) in [("-fprofile-generate", "IR"), ("-fprofile-instr-generate", "Front-end")] {
        let build = Vendor::Amd.build(Clang::V22, SOURCE);
        let program = build.flags(["-fcreate-profile", "-Xarch_device", flag]).compile();
        let (folder, mut run) = (scratch(), on_lighter(program));
        Vendor::Amd.install(run.current_dir(&folder), &twins);
        run.finish().succeeds().is_quiet();
        let mut show = command("llvm-profdata-22");
        show.current_dir(&folder).args(["show", "--all-functions", "--counts"]);
        (show.arg("amdgcn-amd-amdhsa.default.profraw").finish().succeeds())
            .prints(r"^  half:\n.*\n.*\n +(Block counts: \[10\]|Function count: 10)$")
            .prints(r"^  .*__omp_offloading_.*_main_l\d+:$")
            .prints(&format!("^Instrumentation level: {level}"));
    }
}

/// LLVM 22's `llvm-profdata` does not read this version of the format, so the test does.
#[test]
fn those_that_the_table_of_llvm_23_lists_are_written_from_conda_forge() {
    let instrumented = ["-Xarch_device", "-fprofile-instr-generate", "-Xarch_device", "-DDEVICE"];
    let build = built_by(23, "fixtures/compilers/counters.c").flags(instrumented);
    let folder = scratch();
    let mut run = on_lighter(build.flags(["-fcreate-profile"]).compile());
    run.current_dir(&folder).finish().succeeds().is_quiet();
    let file = fs::read(folder.path().join("x86_64-unknown-linux-gnu.default.profraw")).unwrap();
    let words: Vec<_> = file.as_chunks().0.iter().copied().map(u64::from_le_bytes).collect();
    // The header has 19 words, and a record 9. The second record is that of `half`.
    let (records, counters) = words[19..].split_at(9 * words[3] as usize);
    let (distance_to_counters, half) = (words[13], &records[9..]);
    let first = (half[2] + 72 - distance_to_counters) as usize / 8;
    assert_eq!((words[1], counters[first]), (11, 10), "{words:x?}");
}
