//! `lighter merge`

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, BufReader, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use lighter_profile::report::Report;

#[derive(clap::Args)]
pub struct Args {
    /// Print JSON
    #[arg(long)]
    json: bool,
    /// Also write the merged profile as a page
    #[arg(long, value_name = "FILE")]
    html: Option<PathBuf>,
    /// What each rank's `--json` wrote
    #[arg(value_name = "FILE", required = true)]
    files: Vec<PathBuf>,
}

pub fn main(args: &Args) -> Result<()> {
    let (mut reports, mut sources) = (Vec::new(), BTreeMap::new());
    for path in &args.files {
        for report in read(path).with_context(|| format!("cannot read {path:?}"))? {
            let rank = report.rank.unwrap_or(reports.len() as u32);
            if let Some(other) = sources.insert(rank, path) {
                bail!("{other:?} and {path:?} are both from rank {rank}");
            }
            reports.push(report);
        }
    }
    ensure!(!reports.is_empty(), "there is no report to merge");
    if let Some((missing, _)) = (0..).zip(sources.keys()).find(|(place, rank)| place != *rank) {
        eprintln!("lighter: warning: there is no report from rank {missing}");
    }
    let job = Report::merged(reports);
    if let Some(path) = &args.html {
        let page = fs::canonicalize(path).ok();
        let is_input = |file| page.is_some() && fs::canonicalize(file).ok() == page;
        ensure!(path.extension().is_none_or(|end| end != "json"), "{path:?} is no name for a page");
        ensure!(!args.files.iter().any(is_input), "{path:?} is one of the reports");
        fs::write(path, job.html()).with_context(|| format!("cannot write {path:?}"))?;
    }
    Ok(io::stdout().write_all(if args.json { job.json() } else { job.text() }.as_bytes())?)
}

/// A file holds one report, or several one after another.
fn read(path: &Path) -> Result<Vec<Report>> {
    let stream = serde_json::Deserializer::from_reader(BufReader::new(File::open(path)?));
    let reports: Vec<Report> =
        stream.into_iter().collect::<Result<_, _>>().context("it is not from `--json`")?;
    ensure!(reports.iter().all(|report| report.ranks.is_empty()), "it has been merged already");
    if reports.is_empty() {
        eprintln!("lighter: warning: {path:?} is empty: its process used no device, or was killed");
    }
    Ok(reports)
}
