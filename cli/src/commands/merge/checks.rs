//! `lighter merge` of the reports of `lighter check`.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::{fs, io};

use anyhow::{Context, Error, Result, ensure};
use lighter_check::{Author, Format, Job, Style};
use lighter_os::log::count;
use lighter_tool_api::rank;

use super::{Args, Inputs, Kind, is_empty, print};
use crate::launch::NotStarted;
use crate::{outputs, verdict, warn};

/// The report of one checked process.
pub struct Check<'a> {
    pub path: &'a Path,
    pub author: Author,
    pub text: Vec<u8>,
}

/// It holds the status to exit with.
#[derive(Debug, thiserror::Error)]
#[error("the checks found errors")]
pub struct FoundErrors(pub u8);

pub(super) fn merge(args: &Args, inputs: &Inputs<'_>) -> Result<()> {
    let job = gather(args, inputs).inspect_err(|error| save_failure(args, error))?;
    print(&if args.json { job.json() } else { job.text(Style::of(&io::stdout())) })?;
    let status = args.verdict.error_status();
    ensure!(job.errors() == 0 || status == 0, FoundErrors(status));
    ensure!(job.failures().is_empty(), "the checks are incomplete");
    Ok(())
}

/// Makes a job of the reports, and writes its files.
fn gather(args: &Args, inputs: &Inputs<'_>) -> Result<Job> {
    ensure!(args.html.is_none(), "--html is for profiles");
    let mut job = Job::new(args.verdict.suppressions().map_err(NotStarted::Refused)?);
    for Check { path, text, .. } in latest(&inputs.checks) {
        job.add(text).with_context(|| format!("cannot read {path:?}"))?;
    }
    // A launcher's own `lighter check -o` makes the file that its ranks only take their names from.
    let names_ranks =
        |path: &Path| inputs.checks.iter().any(|check| rank::shared_path(check.path) == path);
    for path in inputs.empty.iter().filter(|path| !names_ranks(path)) {
        job.lacks(format!("incomplete: {}", is_empty(path)));
    }
    save_files(args, &job, &args.verdict.files()).map_err(NotStarted::Refused)?;
    Ok(job)
}

/// Keeps an earlier run's files from passing for those of a merge that has failed.
pub(super) fn save_failure(args: &Args, error: &Error) {
    let mut job = Job::default();
    job.lacks(format!("incomplete: {error:#}"));
    for file in args.verdict.files().into_iter().filter(|file| file.0 != Format::Suppressions) {
        _ = save_files(args, &job, &[file]);
    }
}

/// The reports, but for those that an earlier run has left in the same files.
fn latest<'a>(checks: &'a [Check<'a>]) -> Vec<&'a Check<'a>> {
    let mut authors = BTreeMap::<_, Vec<_>>::new();
    for check in checks {
        authors.entry(rank::shared_path(check.path)).or_default().push(&check.author);
    }
    let is_old =
        |check: &&Check<'_>| check.author.is_superseded(&authors[&rank::shared_path(check.path)]);
    let (old, new): (Vec<_>, Vec<_>) = checks.iter().partition(is_old);
    if let Some(Check { path, .. }) = old.first() {
        warn(format!(
            "leaving out {} of earlier runs, the first in {path:?}",
            count(old.len() as u64, "report")
        ));
    }
    new
}

fn save_files(args: &Args, job: &Job, files: &[(Format, PathBuf)]) -> Result<()> {
    // `--sarif c.*` takes the first report for the output.
    for (_, path) in files {
        ensure!(!holds_report(path), "cannot write {path:?}: it holds a report");
    }
    let inputs = args.files.iter().cloned().chain(args.verdict.suppressions_file());
    let inputs = Vec::from_iter(inputs.map(Into::into));
    let paths = files.iter().map(|(format, path)| (path.clone(), Some(*format)));
    outputs::prepare(&Vec::from_iter(paths), &inputs)?;
    files.iter().try_for_each(|(format, path)| verdict::add(job, *format, path))
}

fn holds_report(path: &Path) -> bool {
    let bytes = if path.is_file() { fs::read(path).unwrap_or_default() } else { Vec::new() };
    let first = serde_json::Deserializer::from_slice(&bytes).into_iter::<Kind>().next();
    matches!(first, Some(Ok(Kind { findings: Some(_), .. })))
}
