//! Waits for a program, and judges it by all the processes that report to a journal. It may hide
//! their statuses, or start none.

use std::fs;
use std::io::Write;
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus};

use anyhow::{Context, Error, Result};
use lighter_check::{Format, Job, Suppressions, options};
use lighter_os::output::Output;
use lighter_tool_api::{rank, refusal};
use tempfile::NamedTempFile;

use super::Args;
use crate::launch::NotStarted;
use crate::{child, outputs, verdict};

/// Returns the status to end with. `has_image` is about the executable itself.
pub fn run(args: &Args, mut command: Command, has_image: bool) -> Result<ExitStatus, NotStarted> {
    let journal = temporary("lighter-check-")?;
    command.env(options::JOURNAL, options::with_journal(journal.path().into()));
    // Within a script, the outermost command speaks for all.
    if has_image && options::journals().is_empty() {
        command.env(options::PARENT, std::process::id().to_string());
    }
    let _suppressions = share_suppressions(args, &mut command)?;
    let files = files(args);
    files.iter().try_for_each(|file| file.begin(args, &mut command))?;
    let own = child::run(&mut command).map_err(|error| args.program.not_started(error))?;
    let mut job = read_journal(args, journal.path())
        .context("cannot read the reports of the program's processes")?;
    let absence = (job.reports() == 0).then(|| why_absent(args, has_image));
    absence.iter().for_each(|why| job.is_unchecked_because(why));
    let mut saved = Vec::from_iter(files.iter().map(|file| file.end(&job)));
    saved.extend(absence.map(|why| report_absence(args, &command, &why)));
    // A program that was alone has printed its own summary.
    if !has_image || job.reports() != 1 || job.has_replaced() {
        summarize(&job);
    }
    let unsaved = Vec::from_iter(saved.into_iter().filter_map(Result::err));
    unsaved.iter().for_each(|error| eprintln!("lighter: {error:#}"));
    // A program with an image that fails before it is checked keeps its own status.
    let is_excused = job.has_checked() || !own.success() && (has_image || job.reports() > 0);
    Ok(status(args, &job, own, job.has_unchecked() || !is_excused || !unsaved.is_empty()))
}

fn status(args: &Args, job: &Job, own: ExitStatus, is_refused: bool) -> ExitStatus {
    let exit = |status| ExitStatus::from_raw(i32::from(status) << 8);
    match args.verdict.error_status() {
        _ if own.signal().is_some() => own,
        status @ 1.. if job.errors() > 0 => exit(status),
        _ if is_refused => exit(refusal::STATUS),
        _ => own,
    }
}

/// A batch job's `TMPDIR` may not exist on every node.
fn temporary(prefix: &str) -> Result<NamedTempFile> {
    let make = |folder: PathBuf| tempfile::Builder::new().prefix(prefix).tempfile_in(folder);
    let made = make(std::env::temp_dir()).or_else(|_| make("/tmp".into()));
    made.or_else(|_| make("/dev/shm".into())).context("cannot make a temporary file")
}

/// Copies suppressions from a pipe to a file, which every process can read.
fn share_suppressions(args: &Args, command: &mut Command) -> Result<Option<NamedTempFile>> {
    let pipe = args.verdict.suppressions_file().filter(|path| outputs::is_stream(path));
    let Some(pipe) = pipe else { return Ok(None) };
    let bytes = fs::read(&pipe).with_context(|| format!("cannot read {}", pipe.display()))?;
    Suppressions::from_bytes(&bytes, &pipe).map_err(Error::msg)?;
    let mut copy = temporary("lighter-suppressions-")?;
    copy.write_all(&bytes)?;
    command.env(options::SUPPRESSIONS, copy.path());
    Ok(Some(copy))
}

/// An output beside the report. The processes keep it up to date, in case this one is killed.
struct File {
    variable: &'static str,
    format: Format,
    path: PathBuf,
    /// Whether an option names it. Otherwise other commands may be adding to it.
    is_own: bool,
}

fn files(args: &Args) -> Vec<File> {
    let file = |(variable, format)| {
        let own = args.verdict.option(format).map(rank::own_path);
        let is_own = own.is_some();
        Some(File { variable, format, path: own.or_else(|| options::file_in(variable))?, is_own })
    };
    options::FILES.into_iter().filter_map(file).collect()
}

impl File {
    fn begin(&self, args: &Args, command: &mut Command) -> Result<()> {
        command.env(self.variable, std::path::absolute(&self.path)?);
        if !self.is_own {
            return Ok(());
        }
        if outputs::is_stream(&self.path) || Output::open(&self.path, &[])?.replaceable().is_none()
        {
            // It can take only one document.
            command.env_remove(self.variable);
            return Ok(());
        }
        let mut job = Job::of_command(&args.program.line());
        job.lacks("incomplete: the command has not ended".into());
        verdict::add(&job, self.format, &self.path)
    }

    fn end(&self, job: &Job) -> Result<()> {
        match (self.is_own, job.reports()) {
            (true, _) => verdict::replace(job, self.format, &self.path),
            (false, 0) => verdict::add(job, self.format, &self.path),
            (false, _) => Ok(()),
        }
    }
}

fn read_journal(args: &Args, path: &Path) -> Result<Job> {
    let mut job = Job::of_command(&args.program.line());
    // A process that the program has left running may be writing.
    Output::open(path, &[])?.rewrite(|text| {
        text.lines().try_for_each(|report| job.add(report.as_bytes()))?;
        Ok(text.into())
    })?;
    Ok(job)
}

fn why_absent(args: &Args, has_image: bool) -> String {
    let name = args.program.name();
    match has_image {
        true => format!("{name:?} ended before it had loaded its device image"),
        false => format!(
            "{name:?} has no device image, and neither has anything that it loaded or started with lighter's \
             environment. Build with -fopenmp -fopenmp-targets=x86_64-pc-linux-gnu, also when linking"
        ),
    }
}

/// Reports that no process has, as a process would have reported what it found.
fn report_absence(args: &Args, command: &Command, why: &str) -> Result<()> {
    let report = lighter_check::unchecked_report(command, why, args.is_json());
    match args.output.clone().or_else(|| options::path_in(options::OUTPUT)) {
        Some(path) => Output::open(&rank::own_path(&path), &[])
            .and_then(|mut file| file.write(report.as_bytes()))
            .with_context(|| format!("cannot write {path:?}"))?,
        None if args.is_json() => eprint!("{report}"),
        None => {}
    }
    Ok(())
}

/// A test driver may have hidden what the processes printed.
fn summarize(job: &Job) {
    match job.reports() {
        0 => {}
        1 if job.errors() == 0 => {}
        1 => eprintln!("lighter check (1 process): {}", job.totals()),
        many => eprintln!("lighter check ({many} processes): {}", job.totals()),
    }
    job.failures()
        .into_iter()
        .chain(job.notes())
        .for_each(|line| eprintln!("lighter check: {line}"));
}
