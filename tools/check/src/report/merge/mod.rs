//! The findings of `lighter check` in all processes of a job, each listed once.

mod output;

use std::collections::{BTreeMap, BTreeSet};

use lighter_tool_api::rank;
use serde::de::Error;
use serde_json::{Map, Value};

use super::roster::Roster;
use super::schema::{Finding, Place, Run, Unwatched, VERSION};
use super::suppressions::Suppressions;
use super::{paths, summary};

/// The merged reports.
#[derive(Default)]
pub struct Job {
    /// The command line of a job that has one.
    name: Option<String>,
    /// Whether it is only what one rank has run, so that the other ranks are not missed.
    is_one_rank: bool,
    suppressions: Suppressions,
    kernel_runs: u64,
    reports: u32,
    /// The ranks that have a report.
    ranks: BTreeSet<u32>,
    /// The command lines of the processes that are only numbered as if they were ranks.
    commands: BTreeMap<u32, String>,
    roster: Roster,
    /// The ranks whose programs died, so that their checks are incomplete.
    died: BTreeSet<u32>,
    /// The ranks that could not be checked, by the reason.
    unchecked: BTreeMap<String, BTreeSet<u32>>,
    /// How many processes have used a device.
    busy: u32,
    /// How many have ended without, and how many of those went on as another program.
    idle: u32,
    replaced: u32,
    /// Other reasons why the job is incomplete.
    gaps: Vec<String>,
    /// By whether it is suppressed, and by severity, place, class and variable.
    findings: BTreeMap<(bool, [String; 4]), Merged>,
    unwatched: BTreeSet<Unwatched>,
    /// The entries that no process has used, of those that they read themselves.
    unused: Option<Vec<String>>,
}

/// Beside the count and the ranks, it is as the first rank that has it gave it.
struct Merged {
    finding: Finding,
    /// That rank's own fields, which may be those of another version.
    fields: Map<String, Value>,
    ranks: BTreeSet<u32>,
}

impl Job {
    /// A job that accepts these findings, and those that its processes have accepted.
    pub fn new(suppressions: Suppressions) -> Self {
        Self { suppressions, ..Self::default() }
    }

    /// The processes beneath a command line that this process has run.
    pub fn of_command(line: &str) -> Self {
        let name = Some(format!("{line}{}", summary::rank_label(rank::rank())));
        Self { name, is_one_rank: rank::rank().is_some(), ..Self::default() }
    }

    /// Adds the JSON of one process. A run that has no rank is numbered by its place.
    pub fn add(&mut self, report: &[u8]) -> serde_json::Result<()> {
        let verbatim: Run<Vec<Map<String, Value>>> = serde_json::from_slice(report)?;
        if verbatim.version > VERSION {
            return Err(Error::custom(format!(
                "its version is {}, and this lighter reads up to {VERSION}",
                verbatim.version
            )));
        }
        let run: Run<Vec<Finding>> = serde_json::from_slice(report)?;
        let rank = run.rank.unwrap_or(self.reports);
        self.add_process(&run, rank);
        for (found, fields) in run.findings.into_iter().zip(verbatim.findings) {
            self.add_finding(
                Finding { suppressed: self.suppressions.accept(&found), ..found },
                fields,
                rank,
            );
        }
        for (found, fields) in run.suppressed.into_iter().zip(verbatim.suppressed) {
            self.add_finding(Finding { suppressed: true, ..found }, fields, rank);
        }
        Ok(())
    }

    fn add_process(&mut self, run: &Run<Vec<Finding>>, rank: u32) {
        self.reports += 1;
        self.busy += u32::from(!run.idle);
        self.idle += u32::from(run.idle && !run.died);
        self.replaced += u32::from(run.idle && run.process.as_ref().is_some_and(|it| it.replaced));
        self.ranks.insert(rank);
        let serial = run.process.as_ref().filter(|_| run.rank.is_none());
        self.commands.extend(serial.map(|process| (rank, process.command.join(" "))));
        self.roster.add(run.rank.filter(|_| !self.is_one_rank), run.process.as_ref());
        self.kernel_runs = self.kernel_runs.saturating_add(run.kernel_runs);
        match &run.nothing_checked {
            Some(why) => _ = self.unchecked.entry(why.clone()).or_default().insert(rank),
            None => self.died.extend(run.died.then_some(rank)),
        }
        self.unwatched.extend(run.unwatched.iter().cloned());
        let unused = self.unused.get_or_insert_with(|| run.unused_suppressions.clone());
        unused.retain(|entry| run.unused_suppressions.contains(entry));
    }

    fn add_finding(&mut self, found: Finding, fields: Map<String, Value>, rank: u32) {
        let (variable, count) = (found.variable.clone().unwrap_or_default(), found.count);
        let site = [found.severity.clone(), resolved_line(&found), found.class.clone(), variable];
        let all = self.findings.entry((found.suppressed, site)).or_insert_with(|| Merged {
            finding: Finding { count: 0, ..found },
            fields,
            ranks: BTreeSet::new(),
        });
        all.finding.count = all.finding.count.saturating_add(count);
        all.ranks.insert(rank);
    }

    /// Notes why a part of the job has no report.
    pub fn lacks(&mut self, why: String) {
        self.gaps.push(why);
    }

    /// Notes why no process has reported.
    pub fn is_unchecked_because(&mut self, why: &str) {
        self.lacks(summary::nothing_checked(why));
    }

    /// How many processes have reported.
    pub fn reports(&self) -> u32 {
        self.reports
    }

    /// Whether any process has used a device, or has reached its end.
    pub fn has_checked(&self) -> bool {
        self.busy + self.idle > 0
    }

    /// Whether any process could not be checked.
    pub fn has_unchecked(&self) -> bool {
        !self.unchecked.is_empty()
    }

    /// Whether any process went on as another program before it had anything to say.
    pub fn has_replaced(&self) -> bool {
        self.replaced > 0
    }

    /// How many findings are errors that are not suppressed.
    pub fn errors(&self) -> usize {
        self.findings.values().filter(|merged| merged.finding.fails()).count()
    }
}

/// The place of its directive, without the column.
fn line_of(finding: &Finding) -> Place {
    Place { column: None, ..finding.directive.clone().unwrap_or_default() }
}

/// That line, or else the access's, in a form that is the same from every folder.
fn resolved_line(finding: &Finding) -> String {
    let place = finding.directive.clone().or(finding.access.clone()).unwrap_or_default();
    let file = finding.path_of(&place).map(|path| paths::resolved(&path).to_string_lossy().into());
    Place { file, column: None, ..place }.to_string()
}
