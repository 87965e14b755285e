//! `LIBOMPTARGET_INFO`.

use std::path::Path;

use lighter_tests::{Build, Clang, Finish, Vendor, on_lighter, on_llvm};
use regex_lite::Regex;

use super::{masked, run_small, small};

const INFO: &str = "LIBOMPTARGET_INFO";

/// The lines of lighter's that differ from LLVM's in the same place, beside the additions.
fn differences(program: &Path) -> Vec<String> {
    let [ours, theirs] = [on_lighter(program), on_llvm(program)]
        .map(|mut command| masked(&command.env(INFO, "-1").finish().succeeds().stderr));
    let additions = Regex::new(r"(?m)^.* info: Waiting for asynchronous.*\n|, at \S+$").unwrap();
    let ours = additions.replace_all(&ours, "");
    assert_eq!(ours.lines().count(), theirs.lines().count(), "{ours}\nLLVM:\n{theirs}");
    let differing = ours.lines().zip(theirs.lines()).filter(|(ours, theirs)| ours != theirs);
    differing.map(|(ours, _)| ours.replace("omptarget device 0 info: ", "")).collect()
}

#[test]
fn the_lines_are_llvms() {
    let copy = |size, name| {
        format!("Copying data from host to device, HstPtr=P, TgtPtr=P, Size={size}, Name={name}")
    };
    let found = "Mapping exists with HstPtrBegin=P, TgtPtrBegin=P, Size=8, \
                 DynRefCount=1 (update suppressed), HoldRefCount=0";
    // LLVM copies one element of each row of the section.
    let rows = |name| [found.into(), copy(8, name), found.into(), copy(8, name)];
    // It names a copy that belongs to no mapping after a neighbour.
    let [private, closure, routine] = [copy(16, "table"), copy(8, "set"), copy(16, "unknown")];

    let tour = Build::new("fixtures/diagnostics/tour.cpp").flags(["-O0", "-fopenmp-extensions"]);
    let expected = [&[private, closure.clone(), closure][..], &rows("grid"), &[routine]];
    assert_eq!(differences(&tour.compile()), expected.concat());
    assert_eq!(differences(&Build::new("programs/mapping/classes.cpp").compile()), [""; 0]);
}

#[test]
fn without_debug_information_the_lines_are_llvms_too() {
    let program = Build::new(super::SMALL).flags(["-g0", "-DNO_INTEROP"]).compile();
    assert_eq!(differences(&program), [""; 0]);
    (on_lighter(program).env(INFO, "32").finish())
        .prints("Size=16, Name=unknown$")
        .prints("to complete at unknown:0:0$");
}

#[test]
fn each_bit_selects_its_own_lines() {
    let bits = [
        r"Entering OpenMP kernel at small.c:\d+:1 with 3 arguments:$",
        r"Mapping exists \(implicit\) with",
        r"P P 16       1           0            a at small.c:\d+:14$",
        "Creating new map entry with",
        r"Launching kernel \S+ with \[1,1,1\] blocks and \[1,1,1\] threads in Generic mode$",
        r"Copying data from host to device, .* Name=a, at small.c:\d+:1$",
        r"variable absent\[0:0\] does not have a valid device counterpart$",
    ];
    for selected in 0..bits.len() {
        let printed = masked(&run_small(&[(INFO, &(1 << selected).to_string())]).stderr);
        for (bit, pattern) in bits.iter().enumerate() {
            let line = Regex::new(&format!("(?m) device 0 info: {pattern}")).unwrap();
            assert_eq!(line.is_match(&printed), bit == selected, "{pattern} in {printed}");
        }
    }
}

#[test]
fn a_mask_may_be_written_in_any_way() {
    let lines = |mask| masked(&run_small(&[(INFO, mask)]).stderr);
    for (plain, other) in [("127", " -1 "), ("127", "0XFFFFFFFF"), ("48", "0x30"), ("0", "")] {
        assert_eq!(lines(plain), lines(other), "{other:?}");
    }
    assert_eq!(lines("0x1g").lines().count(), 1);
}

#[test]
fn a_failure_shows_the_table_or_the_way_to_it() {
    let fail = |mask| on_lighter(small()).arg("fail").env(INFO, mask).finish().fails();
    fail("0").prints(r"LIBOMPTARGET_INFO=4 to dump.*\n.* fatal error 1").lacks("Host Ptr");
    fail("4").prints(r"(?s)is not mapped.* a at small.c.* fatal error 1").lacks("INFO=4");
}

#[test]
fn threads_write_whole_lines_and_only_blocking_constructs_wait() {
    let program = Build::new("fixtures/diagnostics/threads.c").compile();
    let outcome = on_lighter(program).env(INFO, "-1").finish().succeeds();
    let whole = Regex::new(r#"^(omptarget|"PluginInterface") device \d info: "#).unwrap();
    for line in outcome.stderr.lines() {
        assert!(whole.is_match(line) && line.matches(" info: ").count() == 1, "{line}");
    }
    assert_eq!(outcome.stderr.matches("complete at threads.c:6:1\n").count(), 800);
    (outcome.prints("Name=a, at threads.c:14:1$").lacks("complete at threads.c:14:"))
        .prints(r"Name=a, at threads.c:16:1\n.* to complete at threads.c:16:1$");
}

#[test]
fn the_runtimes_own_transfers_have_names() {
    let source = "fixtures/diagnostics/indirect.c";
    let mut command = on_lighter(Vendor::Nvidia.build(Clang::V22, source).compile());
    Vendor::Nvidia.install(&mut command, &[]);
    (command.env(INFO, "32").finish().succeeds())
        .prints("Size=16, Name=IndirectCallTable\n.* Size=48, Name=DeviceEnvironment$");
}
