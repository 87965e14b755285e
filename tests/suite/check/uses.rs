//! A bad value is a finding when it is used, wherever the compiler has taken it.

use lighter_tests::{Build, Finish, on_lighter, source};

use super::check;

const USES: &str = "fixtures/check/uses.c";

fn judges_each(flags: &[&str]) {
    let program = Build::new(USES).flags(flags).flags(["-lm"]).compile();
    let text = std::fs::read_to_string(source(USES)).unwrap();
    let names =
        text.lines().filter_map(|line| Some(line.strip_prefix("CASE(")?.split_once(')')?.0));
    for name in names {
        let checked = check(&[], &program).arg(name).finish();
        if name.starts_with("idle") {
            let checked = checked.succeeds().prints("0 errors and 0 warnings");
            let is_given_up = checked.stderr.contains("the rest of `p[0:n]` is not checked");
            assert!(
                name == "idle_step_after_step" && is_given_up
                    || !checked.stderr.contains("not checked")
            );
            assert_eq!(checked.stdout, on_lighter(&program).arg(name).finish().stdout, "{name}");
            continue;
        }
        let mark = format!("// {name}: ");
        let marked =
            |(number, line): (u32, &str)| Some((number, line.split_once(&mark)?.1.to_owned()));
        let (line, class) = (1..).zip(text.lines()).find_map(marked).unwrap();
        let checked =
            checked.exits(1).prints(&format!(r"^error\[{class}\]")).prints(": 1 error and");
        checked.prints(&format!(r"the access is at \S*uses.c:{line}\b"));
    }
}

#[test]
fn without_optimization() {
    judges_each(&["-O0"]);
}

#[test]
fn in_scalar_code() {
    judges_each(&["-O1"]);
}

#[test]
fn in_baseline_vector_code() {
    judges_each(&["-O2"]);
}

#[test]
fn in_this_processors_vector_code() {
    judges_each(&["-O3", "-march=native", "-ffast-math"]);
}
