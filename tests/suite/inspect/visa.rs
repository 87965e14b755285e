//! vISA debug data. The tests of `lighter-visa` compare every decoded field.

use std::fs;

use serde_json::json;

use super::*;

#[test]
fn tables_equal_intels_byte_for_byte() {
    for stem in ["vc_stack.12504", "vc_stack.17537", "vc_subr.12504", "vc_subr.17537"] {
        let expected = fs::read_to_string(sample(&format!("{stem}.tgllp.lut.txt"))).unwrap();
        let start = expected.find("--- [DBG] VISADebugInfo LUTS [DBG] ---").unwrap();
        let tables = stdout(inspect(sample(&format!("{stem}.tgllp.dbg"))).arg("--tables"));
        assert_eq!(tables, expected[start..], "{stem}");
    }
}

#[test]
fn the_listing_shows_frames_variables_and_instructions() {
    let mut outcome = inspect(sample("stack-fib_each.17537.pvc.dbg")).finish().succeeds();
    for line in [
        r"vISA debug data, layout A, 2 objects$",
        r"^kernel fib_each, code 0x0 to 0x378$",
        r"^function fib, code 0x378 to 0x\w+\n  frame of 384 bytes$",
        r"^    caller's frame pointer: \[fp\+12\] for 0x3c0 to 0x610$",
        r"^    caller saves from 0x238: 64 bytes at GRF byte 256 in \[fp\+0\]$",
        r"^    V36: r26.0 for vISA 0 to 18, r26.0 for vISA 19 to 20$",
        r"^    P1: f0.0 for vISA 10 to 11$",
    ] {
        outcome = outcome.prints(line);
    }
    let outcome = inspect(sample("subr.12504.tgllp.dbg")).finish().succeeds();
    outcome.prints("^  subroutine collatz, vISA 29 to 59$").prints("^    0x0020  vISA 7, 8 bytes$");
}

#[test]
fn an_object_is_chosen_by_its_name_or_a_subroutines() {
    let objects =
        |file, name| json(inspect(sample(file)).args(["--kernel", name]))["objects"].clone();
    assert_eq!(objects("subr.12504.tgllp.dbg", "collatz")[0]["name"], "count_steps");
    assert_eq!(list(&objects("vc_stack.12504.tgllp.dbg", "fib_direct")).len(), 1);
    let unknown =
        inspect(sample("subr.12504.tgllp.dbg")).args(["--tables", "--kernel=fib"]).finish();
    unknown.exits(1).prints(r"is named fib \(names: collatz, count_steps\)$").lacks("LUT");
}

#[test]
fn an_offset_gives_its_index_and_subroutine() {
    let blob = sample("subr.12504.tgllp.dbg");
    let queries = ["--at=count_steps+0x21", "--at=count_steps+0x104", "--at=collatz+0x34"];
    assert_eq!(
        stdout(inspect(&blob).args(queries)),
        "count_steps+0x21: vISA index 7 in count_steps\n\
         count_steps+0x104: vISA index 32 in count_steps, subroutine collatz\n\
         collatz+0x34: vISA index 32 in count_steps, subroutine collatz (kernel offset 0x104)\n"
    );
    let expected = json!([{
        "kernel": "count_steps", "offset": 260, "kernel_offset": 260,
        "object": "count_steps", "subroutine": "collatz", "visa_index": 32,
    }]);
    assert_eq!(json(inspect(&blob).arg(queries[1])), expected);
    inspect(&blob)
        .arg("--at=count_steps+0x200")
        .finish()
        .exits(1)
        .prints("past the end of the code");
    inspect(&blob).arg("--at=steps+0").finish().exits(1).prints("is named steps");
}

#[test]
fn other_files_have_no_tables() {
    let zebin = inspect(sample("subr.12504.tgllp.zebin")).arg("--tables").finish();
    zebin.exits(1).prints("not vISA debug data.*IGC_ShaderDumpEnable=1");
    let ctni = inspect(sample("stack.12504.tgllp.ctni")).arg("--tables").finish();
    ctni.exits(1).prints(r"seems to be Intel patch-token \(CTNI\) data");
}
