//! Which reports belong to a job: none that an earlier run left, and one from every rank.

use std::collections::{BTreeMap, BTreeSet};

use serde::Deserialize;

use super::schema::Process;

/// Whose a report is.
#[derive(Deserialize)]
pub struct Author {
    rank: Option<u32>,
    /// Reports of version 1 lack it.
    process: Option<Process>,
}

impl Author {
    /// Whether a later run has reported under the same file name. `all` are the authors in that
    /// file and in those of the other ranks.
    pub fn is_superseded(&self, all: &[&Self]) -> bool {
        let dated = || all.iter().filter_map(|other| Some((other.rank, other.process.as_ref()?)));
        let Some((last_rank, last)) = dated().max_by_key(|(_, other)| other.started) else {
            return false;
        };
        let Some(own) = &self.process else {
            return self.rank.is_some() && dated().any(|(rank, _)| rank == self.rank);
        };
        let is_other_job = (self.rank.is_some(), &own.job, own.job_size)
            != (last_rank.is_some(), &last.job, last.job_size);
        // The tests of a suite may share a file, and each has a command of its own.
        let repeats = |(rank, other): (Option<u32>, &Process)| {
            let is_later = other.run != own.run && other.started > own.written;
            is_later && rank == self.rank && (rank.is_some() || other.command == own.command)
        };
        own.run != last.run && (is_other_job || dated().any(repeats))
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
