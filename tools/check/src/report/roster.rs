//! Which reports belong to a job: none that an earlier run left, and one from every rank.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::time::{SystemTime, UNIX_EPOCH};

use lighter_tool_api::rank;
use serde::Deserialize;

use super::schema::{Emptied, Process};
use crate::options;

/// The value of [`options::EMPTIED`] for a file that has just been emptied.
pub fn emptied_now(path: &Path) -> String {
    format!("{} {}", now(), path.display())
}

/// In microseconds, which a JSON reader's doubles hold exactly.
pub(super) fn now() -> u64 {
    SystemTime::now().duration_since(UNIX_EPOCH).map_or(0, |time| time.as_micros() as u64)
}

impl Process {
    /// The one whose environment `variable` reads.
    pub(super) fn described_by(variable: impl Fn(&str) -> Option<PathBuf>) -> Self {
        let emptied = || {
            let (output, note) = (variable(options::OUTPUT)?, variable(options::EMPTIED)?);
            let note = note.to_string_lossy();
            let (at, path) = note.split_once(' ')?;
            let for_all_ranks = output.to_string_lossy() == path;
            // A script may have named another file since.
            (for_all_ranks || rank::own_path(&output).to_string_lossy() == path)
                .then_some(Emptied { at: at.parse().ok()?, for_all_ranks })
        };
        Self {
            command: std::env::args_os().map(|word| word.to_string_lossy().into()).collect(),
            emptied: emptied(),
            replaced: false,
            job: rank::job(),
            job_size: rank::job_size(),
            written: now(),
        }
    }
}

/// Whose a report is.
#[derive(Deserialize)]
pub struct Author {
    rank: Option<u32>,
    /// Reports of version 1 lack it.
    process: Option<Process>,
}

impl Author {
    /// Whether it is a rank's, and a later job has started afresh under the same `-o` without
    /// emptying that rank's file. `all` are the authors in the files of that name.
    pub fn is_superseded(&self, all: &[&Self]) -> bool {
        let processes = all.iter().filter_map(|other| other.process.as_ref());
        let fresh = processes.filter_map(|other| Some((other.emptied?, other)));
        let latest = fresh.max_by_key(|(emptied, _)| emptied.at);
        let (Some(_), Some(own), Some((emptied, last))) = (self.rank, &self.process, latest) else {
            return false;
        };
        // One rank of a job may end before another starts.
        let is_other_job = match emptied.for_all_ranks {
            true => own.emptied != Some(emptied),
            false => (&own.job, own.job_size) != (&last.job, last.job_size),
        };
        is_other_job && own.written < emptied.at
    }
}

/// The ranks that have reported, for each job and its size as far as they are known.
#[derive(Default)]
pub struct Roster(BTreeMap<(Option<u32>, Option<String>), BTreeSet<u32>>);

impl Roster {
    pub fn add(&mut self, rank: Option<u32>, process: Option<&Process>) {
        let size = process.and_then(|process| process.job_size);
        let job = process.and_then(|process| process.job.clone());
        self.0.entry((size, job)).or_default().extend(rank);
    }

    /// A line for each job that lacks ranks.
    pub fn absences(&self) -> impl Iterator<Item = String> {
        // A report that names no job may be from any.
        let unnamed = self.0.get(&(None, None));
        let jobs = self.0.iter().filter(|(job, _)| self.0.len() == 1 || **job != (None, None));
        jobs.filter_map(move |((size, _), ranks)| {
            let ranks: BTreeSet<_> =
                ranks.iter().chain(unnamed.into_iter().flatten()).copied().collect();
            let end = size.unwrap_or(0).max(*ranks.last()?);
            let starts = [0].into_iter().chain(ranks.iter().map(|rank| rank.saturating_add(1)));
            let gaps =
                starts.zip(ranks.iter().copied().chain([end])).filter(|(start, end)| start < end);
            let gaps: Vec<_> = gaps.map(|(start, end)| range(start, end - 1)).collect();
            (!gaps.is_empty())
                .then(|| format!("incomplete: there is no report from rank {}", gaps.join(", ")))
        })
    }
}

/// `0-2, 7`
pub fn runs_of(ranks: &BTreeSet<u32>) -> String {
    let ranks = Vec::from_iter(ranks.iter().copied());
    let runs = ranks.chunk_by(|a, b| a + 1 == *b).map(|run| range(run[0], run[run.len() - 1]));
    Vec::from_iter(runs).join(", ")
}

fn range(first: u32, last: u32) -> String {
    if first == last { first.to_string() } else { format!("{first}-{last}") }
}
