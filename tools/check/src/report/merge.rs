//! The findings of `lighter check` in all processes of a job, each listed once.

use std::collections::{BTreeMap, BTreeSet};

use serde::de::Error;
use serde::{Serialize, Serializer};
use serde_json::{Map, Value};

use super::formats::Outcome;
use super::render::{self, Style};
use super::roster::{Roster, runs_of};
use super::schema::{Finding, Place, Run, Unwatched, VERSION};
use super::suppressions::Suppressions;
use super::{summary, unwatched};

/// The merged reports.
#[derive(Default)]
pub struct Job {
    suppressions: Suppressions,
    kernel_runs: u64,
    reports: u32,
    /// The ranks that have a report.
    ranks: BTreeSet<u32>,
    roster: Roster,
    /// The ranks whose programs died, so that their checks are incomplete.
    died: BTreeSet<u32>,
    /// The ranks that could not be checked, by the reason.
    unchecked: BTreeMap<String, BTreeSet<u32>>,
    /// How many processes have used a device.
    busy: u32,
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

#[derive(Serialize)]
struct Json<'a> {
    version: u32,
    errors: usize,
    warnings: usize,
    kernel_runs: u64,
    ranks: &'a BTreeSet<u32>,
    died: &'a BTreeSet<u32>,
    incomplete: Vec<String>,
    findings: Vec<&'a Merged>,
    suppressed: Vec<&'a Merged>,
    unused_suppressions: Vec<String>,
    unwatched: &'a BTreeSet<Unwatched>,
}

impl Job {
    /// A job that accepts these findings, and those that its processes have accepted.
    pub fn new(suppressions: Suppressions) -> Self {
        Self { suppressions, ..Self::default() }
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
        self.ranks.insert(rank);
        self.roster.add(run.rank, run.process.as_ref());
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
        let site =
            [found.severity.clone(), line_of(&found).to_string(), found.class.clone(), variable];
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

    /// Whether any process could be checked.
    pub fn has_checked(&self) -> bool {
        self.busy > 0 || self.reports > 0 && self.unchecked.is_empty()
    }

    /// How many findings are errors that are not suppressed.
    pub fn errors(&self) -> usize {
        self.findings.values().filter(|merged| merged.finding.fails()).count()
    }

    fn listed(&self, suppressed: bool) -> Vec<&Merged> {
        self.findings.values().filter(|merged| merged.finding.suppressed == suppressed).collect()
    }

    fn all(&self) -> Vec<&Finding> {
        self.findings.values().map(|merged| &merged.finding).collect()
    }

    /// Why the job cannot pass, whatever has been found.
    pub fn failures(&self) -> Vec<String> {
        let died = (!self.died.is_empty())
            .then(|| format!("incomplete: the program died in ranks {}", runs_of(&self.died)));
        let unchecked = self.unchecked.iter().map(|(why, ranks)| {
            format!("{} (ranks {})", summary::nothing_checked(why), runs_of(ranks))
        });
        died.into_iter()
            .chain(unchecked)
            .chain(self.roster.absences())
            .chain(self.gaps.clone())
            .collect()
    }

    fn unused(&self) -> Vec<String> {
        let mut unused = self.suppressions.unused(&self.all());
        // The processes may have read the same file under another path.
        unused
            .extend(self.unused.iter().flatten().filter(|_| self.suppressions.is_empty()).cloned());
        unused
    }

    /// The warnings that only the whole job can give.
    pub fn notes(&self) -> Vec<String> {
        let idle = (self.busy == 0 && self.failures().is_empty()).then(|| summary::IDLE.into());
        idle.into_iter().chain(self.unused().iter().map(summary::unused_suppression)).collect()
    }

    /// The counts.
    pub fn totals(&self) -> String {
        let (errors, suppressed) = (self.errors(), self.listed(true).len());
        let (warnings, runs) = (self.listed(false).len() - errors, self.kernel_runs);
        let suppressed =
            if suppressed > 0 { format!(", suppressed {suppressed}") } else { String::new() };
        format!("errors {errors}, warnings {warnings}, kernel runs {runs}{suppressed}")
    }

    /// What the files are written from.
    pub fn outcome(&self) -> Outcome<'_> {
        let json = Json {
            version: VERSION,
            errors: self.errors(),
            warnings: self.listed(false).len() - self.errors(),
            kernel_runs: self.kernel_runs,
            ranks: &self.ranks,
            died: &self.died,
            incomplete: self.failures(),
            findings: self.listed(false),
            suppressed: self.listed(true),
            unused_suppressions: self.unused(),
            unwatched: &self.unwatched,
        };
        Outcome {
            name: "lighter check".into(),
            findings: self.all(),
            failures: self.failures(),
            notes: [unwatched::lines(&self.unwatched), self.notes()].concat(),
            json: serde_json::to_string(&json).expect("its keys are strings") + "\n",
        }
    }

    /// One line of JSON.
    pub fn json(&self) -> String {
        self.outcome().json
    }

    /// The findings and a summary.
    pub fn text(&self, style: Style) -> String {
        let Outcome { failures, notes, .. } = self.outcome();
        let totals = format!("lighter check ({} ranks): {}", self.ranks.len(), self.totals());
        let summary = [totals].into_iter().chain(failures).chain(notes).map(render::line);
        self.listed(false).into_iter().map(|merged| merged.text(style)).chain(summary).collect()
    }
}

/// The place of its directive, without the column.
fn line_of(finding: &Finding) -> Place {
    Place { column: None, ..finding.directive.clone().unwrap_or_default() }
}

impl Merged {
    fn text(&self, style: Style) -> String {
        let Self { finding, ranks, .. } = self;
        let counts = format!("  count {}, in ranks {}\n", finding.count, runs_of(ranks));
        render::heading(finding, Some(&line_of(finding)), "", style)
            + &counts
            + &render::body(finding, style)
    }
}

impl Serialize for Merged {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        const LEADING: [&str; 8] =
            ["class", "severity", "message", "variable", "directive", "help", "count", "ranks"];
        let mut fields = self.fields.clone();
        fields.insert("count".into(), self.finding.count.into());
        fields.insert("ranks".into(), self.ranks.iter().copied().collect());
        let leading =
            LEADING.map(|name| (name.to_owned(), fields.remove(name).unwrap_or_default()));
        out.collect_map(leading.into_iter().chain(fields))
    }
}
