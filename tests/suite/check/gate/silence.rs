//! A run that has checked nothing does not pass for a clean one.

use lighter_tests::{Build, Finish};

use super::Project;

#[test]
fn a_program_without_an_image_fails() {
    let (project, program) =
        (Project::new(), Build::plain("fixtures/check/repeated.c").flags(["-fopenmp"]).compile());
    let outcome = project.command("check --json -o c.json --junit r.xml").arg(program).finish();
    outcome.exits(125).prints("nothing was checked: .* has no device image");
    assert!(project.read("r.xml").contains("<error message=\"nothing was checked"));
    project.run("merge c.json").exits(1).prints("^nothing was checked");
}

#[test]
fn a_program_without_a_device_fails() {
    let project = Project::new();
    for (policy, devices, case, why) in [
        ("DISABLED", "1", "idle", "OMP_TARGET_OFFLOAD=disabled"),
        ("disabled", "1", "clean", "OMP_TARGET_OFFLOAD=disabled"),
        ("default", "0", "clean", "No images found"),
        ("mandatory", "0", "clean", "No images found"),
    ] {
        let mut command = project.command(&format!("check ./gate {case}"));
        command.env("OMP_TARGET_OFFLOAD", policy).env("LIGHTER_SIM_DEVICES", devices);
        command.finish().exits(125).prints(&format!("^lighter check: nothing was checked: {why}"));
    }
}

#[test]
fn a_program_that_runs_no_construct_is_warned() {
    Project::new().run("check ./gate idle").succeeds().prints("warning: no construct ran");
}

#[test]
fn a_script_is_judged_by_all_its_processes() {
    let project = Project::new();
    project.script("--", "/bin/true").exits(125).prints("nothing was checked");
    project.script("--", "OMP_TARGET_OFFLOAD=disabled ./gate clean; true").exits(125);
    project
        .script("--", "./gate idle; /bin/true; ./gate clean; exit 7")
        .exits(7)
        .lacks("warning:|nothing");
    project.script("--error-exitcode 9", "./gate one; true").exits(9);
    project
        .script("--", "./gate killed_while_clean; true")
        .prints("died in `./gate killed_while_clean`$");
    let idle = project.script("--", "./gate idle; ./gate idle").succeeds();
    assert_eq!(idle.stderr.matches("no construct ran").count(), 1, "{idle}");
    project.run("check ./none").exits(127);
}

#[test]
fn a_process_that_is_refused_fails_its_script() {
    let project = Project::new();
    project.write("other", "int main;");
    for refused in
        ["LIGHTER_CHECK_SUPPRESSIONS=none", "LIGHTER_CHECK_SARIF=other", "ulimit -v 4000000;"]
    {
        for rest in ["true", "./gate clean"] {
            let script = format!("({refused} ./gate one) 2>/dev/null; {rest}");
            let outcome = project.script("--junit r.xml", &script).exits(125);
            outcome.prints("nothing was checked: .*in `./gate one`").lacks("died");
            assert!(project.read("r.xml").contains("<error message=\"nothing was checked"));
        }
    }
    project.script("--", "LIGHTER_CHECK_SARIF=other ./gate clean; ./gate one").exits(1);
    project.script("--", "./gate killed_while_idle; true").exits(125);
}
