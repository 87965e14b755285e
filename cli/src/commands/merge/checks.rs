//! The findings of `lighter check` in all ranks of a job, each listed once.

use std::collections::{BTreeMap, BTreeSet};

use lighter_core::text::source::Text;
use serde::{Deserialize, Serialize, Serializer};
use serde_json::{Map, Value};

/// The report of one process.
#[derive(Deserialize)]
pub struct Run {
    rank: Option<u32>,
    kernel_runs: u64,
    /// Reports of version 1 lack it.
    #[serde(default)]
    died: bool,
    findings: Vec<Finding>,
}

#[derive(Default, Serialize)]
pub struct Job {
    pub errors: usize,
    warnings: usize,
    kernel_runs: u64,
    pub ranks: BTreeSet<u32>,
    /// The ranks whose programs died, so that their checks are incomplete.
    pub died: BTreeSet<u32>,
    /// By severity, place, class and variable.
    #[serde(serialize_with = "values")]
    findings: BTreeMap<[String; 4], Finding>,
    #[serde(skip)]
    runs: u32,
}

fn values<K, S: Serializer>(map: &BTreeMap<K, Finding>, out: S) -> Result<S::Ok, S::Error> {
    out.collect_seq(map.values())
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
    pub fn add(&mut self, run: Run) {
        let rank = run.rank.unwrap_or(self.runs);
        self.runs += 1;
        self.ranks.insert(rank);
        self.died.extend(run.died.then_some(rank));
        self.kernel_runs = self.kernel_runs.saturating_add(run.kernel_runs);
        for found in run.findings {
            let (variable, count) = (found.variable.clone().unwrap_or_default(), found.count);
            let site = [found.severity.clone(), found.place(), found.class.clone(), variable];
            let all = self.findings.entry(site).or_insert_with(|| {
                *if found.severity == "error" { &mut self.errors } else { &mut self.warnings } += 1;
                Finding { count: 0, ..found }
            });
            all.count = all.count.saturating_add(count);
            all.ranks.insert(rank);
        }
    }

    pub fn text(&self) -> String {
        let Self { errors, warnings, kernel_runs, .. } = self;
        let summary = format!(
            "lighter check ({} ranks): errors {errors}, warnings {warnings}, kernel runs {kernel_runs}",
            self.ranks.len()
        );
        let died = (!self.died.is_empty())
            .then(|| format!("incomplete: the program died in ranks {}", runs_of(&self.died)));
        let lines = self.findings.values().flat_map(Finding::lines).chain([summary]).chain(died);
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
