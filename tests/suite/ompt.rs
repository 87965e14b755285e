//! A tool sees on lighter what it sees on LLVM's runtime.

use lighter_tests::{Build, Finish, on_lighter, on_llvm};

fn compare(flag: &str, lines: usize) {
    let program = Build::new("fixtures/ompt/sequence.c").flags([flag]).compile();
    let ours = on_lighter(&program).finish().succeeds().stdout;
    let theirs = on_llvm(&program).finish().succeeds().stdout;
    assert_eq!(ours, theirs);
    assert_eq!(ours.lines().count(), lines, "{ours}");
}

#[test]
fn plain_callbacks_come_as_on_llvm() {
    compare("-DPLAIN", 64);
}

#[test]
fn emi_callbacks_come_as_on_llvm() {
    compare("-DEMI", 107);
}

#[test]
fn a_tool_in_a_library_is_called_as_often_as_on_llvm() {
    let tool = Build::plain("fixtures/ompt/counting.c").flags(["-shared", "-fPIC"]).compile();
    let program = Build::new("../examples/waste.c").compile();
    let [ours, theirs] = [on_lighter(&program), on_llvm(&program)].map(|mut command| {
        command.env("OMP_TOOL_LIBRARIES", &tool).finish().succeeds().prints(r"^\d{3} callbacks$")
    });
    assert_eq!(ours.stderr, theirs.stderr);
}
