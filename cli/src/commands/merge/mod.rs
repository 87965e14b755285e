//! `lighter merge`

mod checks;

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use lighter_os::output::Output;
use lighter_profile::report::{Merger, Report};
use serde::Deserialize;
use serde::de::IgnoredAny;

use self::checks::Check;
pub use self::checks::FoundErrors;
use crate::{verdict, warn};

#[derive(clap::Args)]
pub struct Args {
    /// Print JSON
    #[arg(long)]
    json: bool,
    /// Also write the merged profile as a page
    #[arg(long, value_name = "FILE")]
    html: Option<PathBuf>,
    #[command(flatten)]
    verdict: verdict::Args,
    /// What each rank's `lighter profile --json` or `lighter check --json` wrote
    #[arg(value_name = "FILE", required = true)]
    files: Vec<PathBuf>,
}

#[derive(Default)]
struct Inputs<'a> {
    profiles: Merger,
    /// The file of each rank's profile.
    sources: BTreeMap<u32, &'a Path>,
    checks: Vec<Check<'a>>,
    /// The files that hold no report.
    empty: Vec<&'a Path>,
}

const FOREIGN: &str = "it is not from `--json`";

/// What tells the kinds of report apart.
#[derive(Deserialize)]
struct Kind {
    ranks: Option<IgnoredAny>,
    findings: Option<IgnoredAny>,
}

pub fn main(args: &Args) -> Result<()> {
    let inputs = read(&args.files).inspect_err(|error| checks::save_failure(args, error))?;
    if inputs.checks.is_empty() {
        merge_profiles(args, inputs)
    } else {
        checks::merge(args, &inputs)
    }
}

/// The reports, which are all of one kind.
fn read(files: &[PathBuf]) -> Result<Inputs<'_>> {
    let mut inputs = Inputs::default();
    for path in files {
        inputs.read(path).with_context(|| format!("cannot read {path:?}"))?;
    }
    match (inputs.sources.is_empty(), inputs.checks.is_empty()) {
        (true, true) => bail!("there is no report to merge: {}", is_empty(&files[0])),
        (false, false) => bail!("profiles and checks cannot be merged with each other"),
        _ => Ok(inputs),
    }
}

fn is_empty(path: &Path) -> String {
    format!("{path:?} is empty: its process used no device, or was killed")
}

impl<'a> Inputs<'a> {
    /// A file holds one report, or several one after another.
    fn read(&mut self, path: &'a Path) -> Result<()> {
        let bytes = fs::read(path)?;
        self.empty.extend(bytes.trim_ascii().is_empty().then_some(path));
        let (mut kinds, mut start) = (serde_json::Deserializer::from_slice(&bytes).into_iter(), 0);
        while let Some(Kind { ranks, findings }) = kinds.next().transpose().context(FOREIGN)? {
            ensure!(ranks.is_none(), "it has been merged already");
            let text = &bytes[std::mem::replace(&mut start, kinds.byte_offset())..start];
            match findings {
                Some(_) => {
                    let author = serde_json::from_slice(text).context(FOREIGN)?;
                    self.checks.push(Check { path, author, text: text.into() });
                }
                None => self.add_profile(path, serde_json::from_slice(text).context(FOREIGN)?)?,
            }
        }
        Ok(())
    }

    /// One that has no rank is numbered by its place.
    fn add_profile(&mut self, path: &'a Path, report: Report) -> Result<()> {
        let rank = report.rank.unwrap_or(self.sources.len() as u32);
        if let Some(other) = self.sources.insert(rank, path) {
            bail!("{other:?} and {path:?} are both from rank {rank}");
        }
        self.profiles.add(rank, report);
        Ok(())
    }
}

fn merge_profiles(args: &Args, inputs: Inputs<'_>) -> Result<()> {
    ensure!(!args.verdict.is_given(), "only --json and --html are for profiles");
    inputs.empty.iter().for_each(|path| warn(is_empty(path)));
    warn_of_gaps(&inputs.sources.into_keys().collect());
    let job = inputs.profiles.finish();
    if let Some(path) = &args.html {
        save_page(path, &job.html(), &args.files)
            .with_context(|| format!("cannot write {path:?}"))?;
    }
    print(&if args.json { job.json() } else { job.text() })
}

fn save_page(path: &Path, page: &str, inputs: &[PathBuf]) -> Result<()> {
    // `--html p.*` takes the first report for the page.
    ensure!(path.extension().is_none_or(|end| end != "json"), "it is no name for a page");
    let inputs: Vec<_> = inputs.iter().map(Into::into).collect();
    let mut output = Output::open(path, &inputs)?;
    ensure!(output.replaceable().is_none() || !holds_json(path), "it holds a report");
    output.clear()?;
    Ok(output.write(page.as_bytes())?)
}

fn holds_json(path: &Path) -> bool {
    let mut first = [0];
    File::open(path).and_then(|mut file| file.read_exact(&mut first)).is_ok() && first == *b"{"
}

fn warn_of_gaps(ranks: &BTreeSet<u32>) {
    if let Some((missing, _)) = (0..).zip(ranks).find(|(place, rank)| place != *rank) {
        eprintln!("lighter: warning: there is no report from rank {missing}");
    }
}

fn print(text: &str) -> Result<()> {
    Ok(io::stdout().write_all(text.as_bytes())?)
}
