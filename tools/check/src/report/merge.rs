//! The findings of `lighter check` in all ranks of a job, each listed once.

use std::collections::{BTreeMap, BTreeSet};

use lighter_core::text::source::Text;
use serde::{Serialize, Serializer};
use serde_json::{Map, Value};

use super::render;
use super::schema::{Finding, Place, Run};

/// The merged reports.
#[derive(Default, Serialize)]
pub struct Job {
    /// How many of the findings are errors.
    pub errors: usize,
    warnings: usize,
    kernel_runs: u64,
    /// The ranks that have a report.
    pub ranks: BTreeSet<u32>,
    /// The ranks whose programs died, so that their checks are incomplete.
    pub died: BTreeSet<u32>,
    /// By severity, place, class and variable.
    #[serde(serialize_with = "values")]
    findings: BTreeMap<[String; 4], Merged>,
    #[serde(skip)]
    runs: u32,
}

fn values<K, S: Serializer>(map: &BTreeMap<K, Merged>, out: S) -> Result<S::Ok, S::Error> {
    out.collect_seq(map.values())
}

/// Beside the count and the ranks, it is as the first rank that has it gave it.
struct Merged {
    finding: Finding,
    /// That rank's own fields, which may be those of another version.
    fields: Map<String, Value>,
    ranks: BTreeSet<u32>,
}

impl Job {
    /// Adds the JSON of one process. A run that has no rank is numbered by its place.
    pub fn add(&mut self, report: &[u8]) -> serde_json::Result<()> {
        let run: Run<Vec<Finding>> = serde_json::from_slice(report)?;
        let verbatim: Run<Vec<Map<String, Value>>> = serde_json::from_slice(report)?;
        let rank = run.rank.unwrap_or(self.runs);
        self.runs += 1;
        self.ranks.insert(rank);
        self.died.extend(run.died.then_some(rank));
        self.kernel_runs = self.kernel_runs.saturating_add(run.kernel_runs);
        for (found, fields) in run.findings.into_iter().zip(verbatim.findings) {
            let (variable, count) = (found.variable.clone().unwrap_or_default(), found.count);
            let site = [found.severity.clone(), line_of(&found), found.class.clone(), variable];
            let all = self.findings.entry(site).or_insert_with(|| {
                *if found.is_error() { &mut self.errors } else { &mut self.warnings } += 1;
                Merged { finding: Finding { count: 0, ..found }, fields, ranks: BTreeSet::new() }
            });
            all.finding.count = all.finding.count.saturating_add(count);
            all.ranks.insert(rank);
        }
        Ok(())
    }

    /// The findings and a summary.
    pub fn text(&self) -> String {
        let Self { errors, warnings, kernel_runs, .. } = self;
        let summary = format!(
            "lighter check ({} ranks): errors {errors}, warnings {warnings}, kernel runs {kernel_runs}",
            self.ranks.len()
        );
        let died = (!self.died.is_empty())
            .then(|| format!("incomplete: the program died in ranks {}", runs_of(&self.died)));
        let lines = self.findings.values().flat_map(Merged::lines).chain([summary]).chain(died);
        lines.map(|line| format!("{}\n", Text(line.as_bytes()))).collect()
    }
}

/// The place of its directive, without the column.
fn line_of(finding: &Finding) -> String {
    Place { column: None, ..finding.directive.clone().unwrap_or_default() }.to_string()
}

impl Merged {
    fn lines(&self) -> [String; 5] {
        let [heading, help] = render::frame(&self.finding, "");
        let counts = format!("  count {}, in ranks {}", self.finding.count, runs_of(&self.ranks));
        [heading, format!("  --> {}", line_of(&self.finding)), counts, help, String::new()]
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

/// `0-2, 7`
fn runs_of(ranks: &BTreeSet<u32>) -> String {
    let ranks: Vec<_> = ranks.iter().collect();
    let run = |run: &[&u32]| match run {
        [first, .., last] => format!("{first}-{last}"),
        _ => run[0].to_string(),
    };
    ranks.chunk_by(|a, b| **a + 1 == **b).map(run).collect::<Vec<_>>().join(", ")
}
