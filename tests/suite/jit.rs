//! Programs whose images are bitcode.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use lighter_tests::{Build, Case, Clang, Finish, Vendor, lighter, on_lighter, scratch};

use crate::compilers::built_by;

pub const FLAGS: [&str; 2] = ["-fopenmp-target-jit", "-Wno-unused-command-line-argument"];
const ANSWER: &str = "fixtures/jit/answer.c";
const STRUCTORS: &str = "fixtures/gpu/structors.cpp";

fn as_bitcode(major: u32, path: &str) -> Build {
    // From 22 on the image comes out of a linker, and only lld can write bitcode.
    let linker = (major >= 22).then_some("-Wl,--device-compiler=-fuse-ld=lld");
    built_by(major, path).flags(FLAGS).flags(linker)
}

fn program() -> PathBuf {
    as_bitcode(22, ANSWER).compile()
}

fn answer(folder: impl AsRef<Path>) -> Command {
    let mut command = on_lighter(program());
    command.current_dir(folder);
    command
}

#[test]
fn programs_run_on_the_simulator() {
    let programs = [(22, "programs/devices/teams_and_reductions.c"), (19, STRUCTORS)];
    for (major, path) in programs {
        Case::read(path).run(&as_bitcode(major, path));
    }
}

#[test]
fn devices_share_one_compilation_and_every_stage_is_dumped() {
    let folder = scratch();
    let mut command = answer(&folder);
    command.env("LIBOMPTARGET_DEBUG", "BinaryDump:3,Module").env("TMPDIR", folder.path());
    let outcome = command.finish().succeeds().prints("^42 42$");
    assert_eq!(outcome.stderr.matches("The JIT made").count(), 1, "{outcome}");
    let [input, jitted, loaded] = ["input", "jitted", "loaded"]
        .map(|stage| fs::read(folder.path().join(format!("answer_{stage}_image0.bin"))).unwrap());
    assert!(input.starts_with(b"BC") && jitted.starts_with(b"\x7fELF") && jitted == loaded);
    assert_eq!(fs::read_dir(&folder).unwrap().count(), 3);

    let mut command = answer(&folder);
    command.env("LIBOMPTARGET_JIT_REPLACEMENT_OBJECT", "answer_jitted_image0.bin");
    command.env("LIGHTER_JIT_LLVM", "absent.so").finish().succeeds().prints("^42 42$");
}

#[test]
fn the_ir_can_be_saved_edited_and_put_back() {
    let folder = scratch();
    let file = |name: &str| folder.path().join(name);
    let mut command = answer(&folder);
    command.env("LIBOMPTARGET_JIT_PRE_OPT_IR_MODULE", "before.ll");
    command.env("LIBOMPTARGET_JIT_POST_OPT_IR_MODULE", "after.ll");
    command.env("LIBOMPTARGET_JIT_SKIP_OPT", "on").finish().succeeds().is_quiet();
    let ir = fs::read_to_string(file("before.ll")).unwrap();
    assert_eq!(ir, fs::read_to_string(file("after.ll")).unwrap());

    let replaced = |name| answer(&folder).env("LIBOMPTARGET_JIT_REPLACEMENT_MODULE", name).finish();
    fs::write(file("edited.ll"), ir.replace("i32 42", "i32 43")).unwrap();
    replaced("edited.ll").succeeds().prints("^43 43$");
    fs::write(file("broken.ll"), "define nonsense").unwrap();
    replaced("broken.ll").fails().prints("LLVM cannot read the IR: image:1:8");
    replaced("absent.ll").fails().prints(r#"cannot read LIBOMPTARGET_JIT_\w+="absent.ll""#);
}

#[test]
fn without_libllvm_the_error_and_inspect_say_what_to_install() {
    let inspect = || {
        let mut command = lighter();
        command.arg("inspect").arg("--json").arg(program());
        command
    };
    inspect().finish().succeeds().prints(r#""accepted": ?true"#);
    for (library, cause) in [("absent.so", "cannot open"), ("libLLVM.so.19.1", "is LLVM 19")] {
        let advice = format!("takes libLLVM 22 or later .*{cause}.*apt install libllvm22");
        answer(".").env("LIGHTER_JIT_LLVM", library).finish().fails().prints(&advice);
        let report = inspect().env("LIGHTER_JIT_LLVM", library).finish().succeeds();
        report.prints(r#""accepted": ?false"#).prints(&advice);
    }
}

#[test]
fn bitcode_becomes_ptx_that_ptxas_accepts_and_its_constructors_run() {
    let folder = scratch();
    let build = Clang::V22.nvidia(STRUCTORS, "sm_80").flags(FLAGS);
    let mut command = on_lighter(build.compile());
    Vendor::Nvidia.install(&mut command, &[]);
    command.env("LIBOMPTARGET_DEBUG", "BinaryDump:3,Module:2").current_dir(&folder);
    command.finish().succeeds().prints("Listed 2 functions in __init_array");
    let ptx = folder.path().join("structors_jitted_image0.bin");
    assert!(fs::read_to_string(&ptx).unwrap().contains(".target sm_90"));
    let mut ptxas = lighter_tests::command(lighter_tests::gpu_tool("cuda/bin/ptxas"));
    ptxas.args(["-arch=sm_90", "-o", "out.cubin"]).arg(ptx).current_dir(&folder);
    ptxas.finish().succeeds();
}
