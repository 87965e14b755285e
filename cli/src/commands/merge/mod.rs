//! `lighter merge`

mod checks;

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, File};
use std::io::{self, BufReader, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use lighter_profile::report::Report;
use serde::Deserialize;
use serde_json::Value;

#[derive(clap::Args)]
pub struct Args {
    /// Print JSON
    #[arg(long)]
    json: bool,
    /// Also write the merged profile as a page
    #[arg(long, value_name = "FILE")]
    html: Option<PathBuf>,
    /// What each rank's `lighter profile --json` or `lighter check --json` wrote
    #[arg(value_name = "FILE", required = true)]
    files: Vec<PathBuf>,
}

#[derive(Default)]
struct Inputs<'a> {
    profiles: Vec<(&'a Path, Report)>,
    checks: Vec<checks::Run>,
}

pub fn main(args: &Args) -> Result<()> {
    let mut inputs = Inputs::default();
    for path in &args.files {
        inputs.read(path).with_context(|| format!("cannot read {path:?}"))?;
    }
    match (inputs.profiles.is_empty(), inputs.checks.is_empty()) {
        (true, true) => bail!("there is no report to merge"),
        (false, false) => bail!("profiles and checks cannot be merged with each other"),
        (false, true) => merge_profiles(args, inputs.profiles),
        (true, false) => merge_checks(args, inputs.checks),
    }
}

impl<'a> Inputs<'a> {
    /// A file holds one report, or several one after another.
    fn read(&mut self, path: &'a Path) -> Result<()> {
        const FOREIGN: &str = "it is not from `--json`";
        let stream = serde_json::Deserializer::from_reader(BufReader::new(File::open(path)?));
        let mut stream = stream.into_iter::<Value>().peekable();
        if stream.peek().is_none() {
            eprintln!(
                "lighter: warning: {path:?} is empty: its process used no device, or was killed"
            );
        }
        for report in stream {
            let report = report.context(FOREIGN)?;
            ensure!(report.get("ranks").is_none(), "it has been merged already");
            match report.get("findings") {
                Some(_) => self.checks.push(checks::Run::deserialize(report).context(FOREIGN)?),
                None => self.profiles.push((path, Report::deserialize(report).context(FOREIGN)?)),
            }
        }
        Ok(())
    }
}

fn merge_profiles(args: &Args, profiles: Vec<(&Path, Report)>) -> Result<()> {
    let mut sources = BTreeMap::new();
    for (place, (path, report)) in (0..).zip(&profiles) {
        let rank = report.rank.unwrap_or(place);
        if let Some(other) = sources.insert(rank, path) {
            bail!("{other:?} and {path:?} are both from rank {rank}");
        }
    }
    warn_of_gaps(&sources.into_keys().collect());
    let job = Report::merged(profiles.into_iter().map(|(_, report)| report).collect());
    if let Some(path) = &args.html {
        // `--html *.json` would take the first report for the page.
        ensure!(path.extension().is_none_or(|end| end != "json"), "{path:?} is no name for a page");
        let page = fs::canonicalize(path).ok();
        let is_input = |file| page.is_some() && fs::canonicalize(file).ok() == page;
        ensure!(!args.files.iter().any(is_input), "{path:?} is one of the reports");
        fs::write(path, job.html()).with_context(|| format!("cannot write {path:?}"))?;
    }
    print(&if args.json { job.json() } else { job.text() })
}

fn merge_checks(args: &Args, runs: Vec<checks::Run>) -> Result<()> {
    ensure!(args.html.is_none(), "--html is for profiles");
    let job = checks::Job::merged(runs);
    warn_of_gaps(&job.ranks);
    print(&if args.json { serde_json::to_string(&job)? + "\n" } else { job.text() })?;
    ensure!(job.errors == 0, "the checks found errors");
    Ok(())
}

fn warn_of_gaps(ranks: &BTreeSet<u32>) {
    if let Some((missing, _)) = (0..).zip(ranks).find(|(place, rank)| place != *rank) {
        eprintln!("lighter: warning: there is no report from rank {missing}");
    }
}

fn print(text: &str) -> Result<()> {
    Ok(io::stdout().write_all(text.as_bytes())?)
}
