//! The report of one process: its JSON, and the lines that end its text.

use std::process::Command;

use lighter_os::log::count;
use lighter_tool_api::rank;

use super::formats::Outcome;
use super::outputs::Outputs;
use super::schema::{Finding, Process, Run, VERSION};
use super::{Reports, render, unwatched};

pub const IDLE: &str = "warning: no construct ran on a device, so this run shows nothing";

pub fn nothing_checked(why: &str) -> String {
    format!("nothing was checked: {why}")
}

pub fn unused_suppression(entry: &String) -> String {
    format!("unused suppression at {entry}")
}

/// ` (rank 3)`, or nothing.
pub fn rank_label(rank: Option<u32>) -> String {
    rank.map(|rank| format!(" (rank {rank})")).unwrap_or_default()
}

impl Reports {
    pub(super) fn run(&self, outputs: &Outputs, died: bool) -> Run<Vec<&Finding>> {
        let all = Vec::from_iter(&self.findings);
        let (suppressed, findings): (Vec<_>, Vec<_>) =
            all.iter().partition(|finding: &&&Finding| finding.suppressed);
        let errors = all.iter().filter(|finding| finding.fails()).count() as u64;
        Run {
            version: VERSION,
            errors,
            warnings: findings.len() as u64 - errors,
            kernel_runs: self.origins.iter().map(|origin| origin.launches).sum(),
            died,
            rank: rank::rank(),
            nothing_checked: self.obstacle().map(Into::into),
            idle: self.is_idle(),
            findings,
            suppressed,
            unused_suppressions: outputs.suppressions.unused(&all),
            unwatched: self.unwatched.clone(),
            process: Some(outputs.process()),
        }
    }
}

impl<'a> Run<Vec<&'a Finding>> {
    pub(super) fn outcome(&self) -> Outcome<'a> {
        let words = self.process.iter().flat_map(|process| process.command.clone());
        let is_complete = !self.died && self.nothing_checked.is_none();
        Outcome {
            name: Vec::from_iter(words).join(" ") + &rank_label(self.rank),
            findings: [&self.findings[..], &self.suppressed].concat(),
            failures: Vec::from_iter((!is_complete).then(|| self.totals())),
            notes: self.notes(),
            json: serde_json::to_string(self).expect("it has no maps") + "\n",
        }
    }

    /// The counts. Those of a program that died must not pass for a clean result.
    fn totals(&self) -> String {
        let (errors, warnings) = (count(self.errors, "error"), count(self.warnings, "warning"));
        let runs = count(self.kernel_runs, "kernel run");
        match (&self.nothing_checked, self.died, self.suppressed.len()) {
            (Some(why), ..) => nothing_checked(why),
            (_, true, _) => {
                format!("incomplete: the program died after {runs} ({errors}, {warnings} so far)")
            }
            (_, _, 0) => format!("{errors} and {warnings} in {runs}"),
            (_, _, suppressed) => {
                format!("{errors} and {warnings} in {runs}; {suppressed} suppressed")
            }
        }
    }

    fn notes(&self) -> Vec<String> {
        let has_ended = !self.died && self.nothing_checked.is_none();
        let unused = self.unused_suppressions.iter().filter(|_| has_ended).map(unused_suppression);
        let idle = (self.idle && has_ended).then(|| IDLE.into());
        idle.into_iter().chain(unwatched::lines(&self.unwatched)).chain(unused).collect()
    }

    pub(super) fn summary(&self) -> String {
        let totals = format!("lighter check{}: {}", rank_label(self.rank), self.totals());
        let counted = |finding: &&Finding| {
            format!("{}, {}", render::label(finding), count(finding.count, "time"))
        };
        let hint = "Compile with -g to see the names of variables and their source lines.";
        let hint = self.findings.iter().copied().any(lacks_lines).then(|| hint.into());
        let details = self.findings.iter().map(counted).chain(hint).chain(self.notes());
        [totals]
            .into_iter()
            .chain(details.map(|line| format!("  {line}")))
            .map(render::line)
            .collect()
    }
}

fn lacks_lines(finding: &Finding) -> bool {
    match &finding.directive {
        Some(place) => place.file.is_none(),
        None => !lighter_symbols::has_lines(0),
    }
}

/// The report, as JSON or as text, of a command in which no process could be checked.
pub fn unchecked_report(command: &Command, why: &str, as_json: bool) -> String {
    let variable = |name: &str| Some(command.get_envs().find(|(key, _)| *key == name)?.1?.into());
    let reports = Reports { no_device: Some(why.into()), ..Reports::default() };
    let run = Run {
        process: Some(Process::described_by(variable)),
        ..reports.run(&reports.outputs, false)
    };
    if as_json { run.outcome().json } else { run.summary() }
}
