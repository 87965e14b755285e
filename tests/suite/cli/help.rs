//! `--help`, `--version` and `lighter completions`.

use lighter_tests::{Finish, built, command, lighter};

fn help(words: &[&str]) -> String {
    lighter().args(words).arg("--help").finish().succeeds().is_quiet().stdout
}

fn commands() -> Vec<String> {
    let help = help(&[]);
    let rows = help.lines().skip_while(|line| *line != "Commands:").skip(1);
    let names = rows.map_while(|row| row.split_whitespace().next());
    let names: Vec<_> = names.filter(|name| *name != "help").map(str::to_owned).collect();
    assert!(names.len() >= 9, "{help}");
    names
}

#[test]
fn the_version_is_the_workspaces() {
    let version = lighter().arg("--version").finish().succeeds().stdout;
    assert_eq!(version, concat!("lighter ", env!("CARGO_PKG_VERSION"), "\n"));
}

#[test]
fn each_command_has_examples_that_use_only_its_options() {
    assert!(help(&[]).contains("Examples:\n"));
    for name in commands() {
        let help = help(&[&name]);
        let (options, examples) = help.split_once("Examples:\n").expect(&name);
        for example in examples.lines() {
            let (_, rest) = example.split_once(&format!("lighter {name}")).expect(example);
            let words = rest.split([' ', '=', ')']).take_while(|word| *word != "#");
            for option in words.filter(|word| word.starts_with('-')) {
                assert!(options.contains(option), "{example}");
            }
        }
    }
}

#[test]
fn each_shells_script_names_every_command() {
    for shell in ["bash", "zsh", "Fish"] {
        let script = lighter().args(["completions", shell]).finish().succeeds().is_quiet().stdout;
        assert!(commands().iter().all(|name| script.contains(name)), "{script}");
    }
}

#[test]
fn bash_completes_a_command_and_an_option() {
    let script = r#"source <("$0" completions bash)
        COMP_WORDS=(lighter "$@") COMP_CWORD=$#
        _lighter lighter "${COMP_WORDS[-1]}" "${COMP_WORDS[-2]}"
        echo "${COMPREPLY[@]}""#;
    for (typed, completed) in [("pro", "^profile$"), ("link-flags --s", "^--static$")] {
        let mut bash = command("bash");
        bash.args(["-c", script]).arg(built("lighter")).args(typed.split(' '));
        bash.finish().succeeds().prints(completed);
    }
}
