//! The findings of `lighter check` in all ranks of a job, each listed once.

use std::collections::{BTreeMap, BTreeSet};

use lighter_core::text::source::Text;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

/// The report of one process.
#[derive(Deserialize)]
pub struct Run {
    rank: Option<u32>,
    kernel_runs: u64,
    findings: Vec<Finding>,
}

#[derive(Serialize)]
pub struct Job {
    pub errors: usize,
    warnings: usize,
    kernel_runs: u64,
    pub ranks: BTreeSet<u32>,
    findings: Vec<Finding>,
}

/// Beside the count and the ranks, it is as the first rank that has it gave it.
#[derive(Deserialize, Serialize)]
struct Finding {
    class: String,
    severity: String,
    message: String,
    variable: Option<String>,
    directive: Value,
    help: String,
    count: u64,
    #[serde(default)]
    ranks: BTreeSet<u32>,
    #[serde(flatten)]
    rest: Map<String, Value>,
}

impl Job {
    /// A run that has no rank is numbered by its place.
    pub fn merged(runs: Vec<Run>) -> Self {
        let (mut kernel_runs, mut ranks, mut by_site) = (0u64, BTreeSet::new(), BTreeMap::new());
        for (place, run) in (0..).zip(runs) {
            let rank = run.rank.unwrap_or(place);
            ranks.insert(rank);
            kernel_runs = kernel_runs.saturating_add(run.kernel_runs);
            for found in run.findings {
                let site = (
                    found.severity.clone(),
                    found.place(),
                    found.class.clone(),
                    found.variable.clone(),
                );
                let count = found.count;
                let all = by_site.entry(site).or_insert(Finding { count: 0, ..found });
                all.count = all.count.saturating_add(count);
                all.ranks.insert(rank);
            }
        }
        let findings: Vec<_> = by_site.into_values().collect();
        let errors = findings.iter().filter(|found| found.severity == "error").count();
        Self { errors, warnings: findings.len() - errors, kernel_runs, ranks, findings }
    }

    pub fn text(&self) -> String {
        let Self { errors, warnings, kernel_runs, .. } = self;
        let summary = format!(
            "lighter check ({} ranks): errors {errors}, warnings {warnings}, kernel runs {kernel_runs}",
            self.ranks.len()
        );
        let lines = self.findings.iter().flat_map(Finding::lines).chain([summary]);
        lines.map(|line| format!("{}\n", Text(line.as_bytes()))).collect()
    }
}

impl Finding {
    fn place(&self) -> String {
        let at = &self.directive;
        match at["file"].as_str() {
            Some(file) => format!("{file}:{}", at["line"]),
            None => at["symbol"].as_str().unwrap_or("an unknown place").into(),
        }
    }

    fn lines(&self) -> [String; 5] {
        let Self { severity, class, message, help, count, .. } = self;
        [
            format!("{severity}[{class}]: {message}"),
            format!("  --> {}", self.place()),
            format!("  count {count}, in ranks {}", runs_of(&self.ranks)),
            format!("  help: {help}"),
            String::new(),
        ]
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
