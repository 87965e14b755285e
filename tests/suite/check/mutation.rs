//! Breaks correct programs one clause at a time. Each mutant whose result changes must be caught,
//! unless it is a program that someone could mean.

use std::fs;

use lighter_tests::{Finish, on_lighter, source};
use regex_lite::Regex;

use super::{build_cases, check};

/// What a part of a directive may be mistyped as.
const MISTAKES: [(&str, &[&str]); 8] = [
    (r"map\(tofrom:", &["map(to:", "map(from:", "map(alloc:"]),
    (r"map\(to:", &["map(alloc:", "map(from:"]),
    (r"map\(from:", &["map(alloc:", "map(to:", "map(release:"]),
    (r"always, ", &[""]),
    (r" (to|from)\(", &[" to(", " from("]),
    (r" (map|to|from)\([^)]*\)", &[""]),
    (r"\[(\d+):(n|\d\d+|[2-9])\]", &["[$1:$2 - 1]", "[$1 + 1:$2 - 1]"]),
    (r"^.*target (update|exit).*$", &[""]),
];

/// Whether OpenMP lets a directive have these clauses.
fn is_legal(directive: &str) -> bool {
    let has = |words: &[&str]| words.iter().any(|word| directive.contains(word));
    match directive.split(' ').nth(3) {
        Some("enter") => !has(&["from:", "release:"]),
        Some("exit") => !has(&["(to:", "alloc:"]),
        Some("update") => has(&["("]),
        _ => !has(&["release:"]),
    }
}

/// An update in the other direction resets one copy from the other, and a scalar without its
/// clause is private. Correct programs do both, so the manual lists them as limits.
fn could_be_meant(mistake: &str) -> bool {
    let reversed = ["update to(", "update from("].iter().all(|form| mistake.contains(form));
    reversed || mistake.matches("sum)").count() == 1
}

/// Each mutant of a program, with the directive that it has in place of the right one.
fn mutants(program: &str) -> Vec<(String, String)> {
    let (lines, mut mutants) = (program.lines().collect::<Vec<_>>(), Vec::new());
    for (pattern, replacements) in MISTAKES {
        let pattern = Regex::new(pattern).unwrap();
        for (at, line) in
            lines.iter().enumerate().filter(|(_, line)| line.starts_with("#pragma omp target"))
        {
            for (found, replacement) in pattern.captures_iter(line).flat_map(|found| {
                let expand = |replacement| {
                    let mut text = String::new();
                    found.expand(replacement, &mut text);
                    (found.get(0).unwrap().range(), text)
                };
                replacements.iter().copied().map(expand).collect::<Vec<_>>()
            }) {
                let wrong = format!("{}{replacement}{}", &line[..found.start], &line[found.end..]);
                if wrong != *line && is_legal(&wrong) {
                    let text = [&lines[..at], &[&*wrong], &lines[at + 1..]].concat().join("\n");
                    mutants.push((format!("`{wrong}` for `{line}`"), text));
                }
            }
        }
    }
    mutants
}

#[test]
fn mutants_with_another_result_are_caught() {
    let (mut all, mut changed, mut missed) = (0, 0, Vec::new());
    for file in fs::read_dir(source("fixtures/check/correct")).unwrap().map(Result::unwrap) {
        let original = fs::read_to_string(file.path()).unwrap();
        let mutants = mutants(&original);
        let bodies = mutants
            .iter()
            .map(|(_, text)| text)
            .zip(0..)
            .map(|(text, at)| format!("CASE(mutant{at}) {{\n{text}\n}}\n"));
        let cases = format!("CASE(original) {{\n{original}}}\n{}", bodies.collect::<String>());
        let program = build_cases(file.file_name().to_str().unwrap(), &cases, "-O2");
        let right = check(&[], &program)
            .arg("original")
            .finish()
            .succeeds()
            .prints(" 0 errors and 0 warnings")
            .stdout;
        for (at, (mistake, _)) in mutants.iter().enumerate() {
            let plain = on_lighter(&program).arg(format!("mutant{at}")).finish();
            all += 1;
            // The runtime itself refuses a few, such as a section that outgrows its mapping.
            if plain.stdout != right && !plain.stderr.contains("omptarget") {
                changed += 1;
                let report = check(&[], &program).arg(format!("mutant{at}")).finish();
                if report.status.success() || !report.stderr.contains("error[") {
                    missed.push(mistake.clone());
                }
            }
        }
    }
    println!(
        "{all} mutants, {changed} with another result, {} of those caught",
        changed - missed.len()
    );
    missed.retain(|mistake| !could_be_meant(mistake));
    assert!(
        missed.is_empty() && changed > all / 2,
        "{changed} of {all} changed; missed: {missed:#?}"
    );
}
