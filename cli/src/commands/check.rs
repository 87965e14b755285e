//! `lighter check`

use std::fs;
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus};

use anyhow::{Context, Result};
use lighter_check::{Job, options};
use lighter_os::output::Output;
use lighter_tool_api::{rank, refusal};

use crate::launch::{CommandLine, NotStarted};
use crate::{child, verdict};

#[derive(clap::Args)]
pub struct Args {
    /// Report in JSON: one line, when the program ends
    #[arg(long)]
    json: bool,
    /// Write the report to this file, and only the summary to stderr
    #[arg(long, short, value_name = "FILE")]
    output: Option<PathBuf>,
    #[command(flatten)]
    verdict: verdict::Args,
    #[command(flatten)]
    program: CommandLine,
}

pub fn main(args: &Args) -> Result<()> {
    let command = command(args).map_err(NotStarted::Refused)?;
    // A program with an image speaks for itself, and a debugger must find the program in its place.
    if args.program.has_image() || is_traced() {
        return Err(args.program.replace_with(command).into());
    }
    child::imitate(supervise(args, command)?)
}

fn command(args: &Args) -> Result<Command> {
    let suppressions = args.verdict.suppressions_file();
    // A pipe can be read only once, and that is left to the program.
    if !suppressions.as_deref().is_some_and(crate::outputs::is_stream) {
        args.verdict.suppressions()?;
    }
    let (status, run) = (args.verdict.error_status().to_string(), lighter_check::new_run());
    let settings = [
        (options::FORM, if args.json { "json" } else { "text" }),
        (options::ERROR_EXITCODE, &status),
        (options::RUN, &run),
    ];
    let mut outputs = args.verdict.named_files();
    outputs.extend(args.output.as_deref().map(|path| (options::OUTPUT, path)));
    let input = suppressions.as_deref().map(|path| (options::SUPPRESSIONS, path));
    args.program.command(&settings, input.as_slice(), &outputs)
}

fn is_traced() -> bool {
    let status = fs::read_to_string("/proc/self/status").unwrap_or_default();
    status.lines().filter_map(|line| line.strip_prefix("TracerPid:")).any(|pid| pid.trim() != "0")
}

/// Runs a script, an interpreter or a launcher, and judges it by the processes that report to the
/// journal. It may hide their statuses, or start none.
fn supervise(args: &Args, mut command: Command) -> Result<ExitStatus, NotStarted> {
    let journal = tempfile::Builder::new().prefix("lighter-check-").tempfile();
    let journal = journal.context("cannot make a temporary file")?;
    command.env(options::JOURNAL, journal.path());
    let own = child::run(command).map_err(|error| args.program.not_started(error))?;
    let job = read_journal(journal.path())
        .context("cannot read the reports of the program's processes")?;
    let job = if job.reports() == 0 { report_absence(args, job)? } else { job };
    summarize(&job);
    let verdict = match (job.errors(), job.has_checked()) {
        (0, true) => 0,
        (0, false) => refusal::STATUS,
        _ => args.verdict.error_status(),
    };
    let stands = verdict == 0 || own.signal().is_some();
    Ok(if stands { own } else { ExitStatus::from_raw(i32::from(verdict) << 8) })
}

fn read_journal(path: &Path) -> Result<Job> {
    let (mut job, mut reports) = (Job::default(), String::new());
    // A process that the script has left running may be writing.
    Output::open(path, &[])?.rewrite(|text| {
        reports = text.into();
        Ok(text.into())
    })?;
    reports.lines().try_for_each(|report| job.add(report.as_bytes()))?;
    // This command may itself be part of a script that is being checked.
    if let Some(outer) = options::path_in(options::JOURNAL).filter(|path| path.is_file()) {
        Output::open(&outer, &[])?.rewrite(|text| Ok([text, &reports].concat()))?;
    }
    Ok(job)
}

/// Says in each file that no process had an image, as a process would have said what it found.
fn report_absence(args: &Args, mut job: Job) -> Result<Job> {
    let why = format!(
        "{:?} has no device image, and neither has anything that it loaded or started with lighter's \
         environment. Build with -fopenmp -fopenmp-targets=x86_64-pc-linux-gnu, also when linking",
        args.program.name()
    );
    job.is_unchecked_because(&why);
    for (format, path) in args.verdict.files() {
        verdict::save(&job, format, &rank::own_path(&path), &[])?;
    }
    let report = lighter_check::unchecked_report(&why, args.json);
    match args.output.clone().or_else(|| options::path_in(options::OUTPUT)) {
        Some(path) => Output::open(&rank::own_path(&path), &[])?.write(report.as_bytes())?,
        None if args.json => eprint!("{report}"),
        None => {}
    }
    Ok(job)
}

/// Each process has printed its own summary.
fn summarize(job: &Job) {
    if job.reports() > 1 {
        eprintln!("lighter check ({} processes): {}", job.reports(), job.totals());
    }
    let is_said = job.reports() == 1 && !job.has_checked();
    let failures = job.failures().into_iter().filter(|_| !is_said);
    failures.chain(job.notes()).for_each(|line| eprintln!("lighter check: {line}"));
}
