//! A job's report: as text, as JSON, and as the outcome that its files are written from.

use std::collections::BTreeSet;

use serde::{Serialize, Serializer};

use super::{Job, Merged, line_of};
use crate::report::formats::Outcome;
use crate::report::render::{self, Style};
use crate::report::roster::runs_of;
use crate::report::schema::{Finding, Unwatched, VERSION};
use crate::report::{summary, unwatched};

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
    fn listed(&self, suppressed: bool) -> Vec<&Merged> {
        self.findings.values().filter(|merged| merged.finding.suppressed == suppressed).collect()
    }

    fn all(&self) -> Vec<&Finding> {
        self.findings.values().map(|merged| &merged.finding).collect()
    }

    /// `ranks 0-2`, or the command lines of processes that have no rank.
    fn names(&self, ranks: &BTreeSet<u32>) -> String {
        let commands: Option<Vec<_>> =
            ranks.iter().map(|rank| Some(format!("`{}`", self.commands.get(rank)?))).collect();
        commands.map_or_else(|| format!("ranks {}", runs_of(ranks)), |commands| commands.join(", "))
    }

    /// Why the job cannot pass, whatever has been found.
    pub fn failures(&self) -> Vec<String> {
        let died = (!self.died.is_empty())
            .then(|| format!("incomplete: the program died in {}", self.names(&self.died)));
        let unchecked = self.unchecked.iter().map(|(why, ranks)| {
            format!("{} (in {})", summary::nothing_checked(why), self.names(ranks))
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
            name: self.name.clone().unwrap_or("lighter check".into()),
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
