//! Findings as text and as JSON.

use std::fmt::{self, Display, Formatter};

use lighter_os::log::count;
use lighter_tool_api::rank;

use super::schema::{Finding, Place, Run};

impl Display for Place {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        match (&self.file, self.line, self.column) {
            (Some(file), Some(line), Some(column)) => write!(f, "{file}:{line}:{column}"),
            (Some(file), Some(line), None) => write!(f, "{file}:{line}"),
            _ => f.write_str(self.symbol.as_deref().unwrap_or("an unknown place")),
        }
    }
}

/// The source lines of a place, with a caret under its column if `point`.
fn excerpt(place: &Place, point: bool) -> String {
    let lines =
        place.source.iter().flat_map(|source| source.lines()).zip(place.line.unwrap_or(0)..);
    let mut text: String = lines.map(|(line, number)| format!("{number:5} | {line}\n")).collect();
    if let (true, Some(source), Some(column)) = (point, &place.source, place.column) {
        let before = source.bytes().take(column as usize - 1).filter(|byte| byte & 0xc0 != 0x80);
        let blank: String = before.map(|byte| if byte == b'\t' { '\t' } else { ' ' }).collect();
        text += &format!("      | {blank}^\n");
    }
    text
}

fn process() -> String {
    rank::rank().map(|rank| format!(" (rank {rank})")).unwrap_or_default()
}

/// The first and the last line of a finding.
pub fn frame(finding: &Finding, process: &str) -> [String; 2] {
    let Finding { severity, class, message, help, .. } = finding;
    [format!("{severity}[{class}]{process}: {message}"), format!("  help: {help}")]
}

pub fn finding(finding: &Finding) -> String {
    let [heading, help] = frame(finding, &process());
    let mut text = heading + "\n";
    if let Some(place) = &finding.directive {
        text += &format!("  --> {place}\n{}", excerpt(place, false));
    }
    if let Some(place) = &finding.access {
        let who = finding.thread.zip(finding.team);
        let who = who.map(|(thread, team)| format!(", in thread {thread} of team {team}"));
        text += &format!(
            "  the access is at {place}{}\n{}",
            who.unwrap_or_default(),
            excerpt(place, true)
        );
    }
    for note in &finding.history {
        let shown = finding.directive.as_ref() == Some(&note.place);
        let source = if shown { String::new() } else { excerpt(&note.place, false) };
        text += &format!("  {} at {}\n{source}", note.event, note.place);
    }
    text + &help + "\n\n"
}

fn errors_and_warnings(findings: &[Finding]) -> (u64, u64) {
    let errors = findings.iter().filter(|finding| finding.is_error()).count();
    (errors as u64, (findings.len() - errors) as u64)
}

/// The counts. Those of a program that died must not pass for a clean result.
fn totals(findings: &[Finding], kernels: u64, died: bool) -> String {
    let (errors, warnings) = errors_and_warnings(findings);
    let (errors, warnings) = (count(errors, "error"), count(warnings, "warning"));
    let runs = count(kernels, "kernel run");
    match died {
        true => format!("incomplete: the program died after {runs} ({errors}, {warnings} so far)"),
        false => format!("{errors} and {warnings} in {runs}"),
    }
}

pub fn summary(findings: &[Finding], kernels: u64, died: bool) -> String {
    let mut text = format!("lighter check{}: {}\n", process(), totals(findings, kernels, died));
    for finding in findings {
        let variable =
            finding.variable.as_ref().map(|name| format!(" of `{name}`")).unwrap_or_default();
        let place =
            finding.directive.as_ref().map(|place| format!(" at {place}")).unwrap_or_default();
        text +=
            &format!("  {}{variable}{place}, {}\n", finding.class, count(finding.count, "time"));
    }
    let lacks_lines = |finding: &Finding| match &finding.directive {
        Some(place) => place.file.is_none(),
        None => !lighter_symbols::has_lines(0),
    };
    if findings.iter().any(lacks_lines) {
        text += "  Compile with -g to see the names of variables and their source lines.\n";
    }
    text
}

/// One line.
pub fn json(findings: &[Finding], kernel_runs: u64, died: bool) -> String {
    let (errors, warnings) = errors_and_warnings(findings);
    let run = Run { errors, warnings, kernel_runs, died, rank: rank::rank(), findings };
    serde_json::to_string(&run).expect("it has no maps") + "\n"
}
