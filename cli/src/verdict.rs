//! The options by which `check` and `merge` pass or fail a run, and tell CI about it.

use std::io;
use std::path::{Path, PathBuf};

use anyhow::{Context, Error, Result};
use lighter_check::options::{self, path_in};
use lighter_check::{Document, Format, Job, Suppressions};
use lighter_os::output::Output;

#[derive(clap::Args)]
#[group(id = "verdict")]
pub struct Args {
    /// Accept the findings that FILE lists
    #[arg(long, value_name = "FILE")]
    suppressions: Option<PathBuf>,
    /// Write a suppression for each finding
    #[arg(long, value_name = "FILE")]
    write_suppressions: Option<PathBuf>,
    /// Exit with status N after an error, in place of 1; with 0, errors leave the status alone
    #[arg(long, value_name = "N")]
    error_exitcode: Option<u8>,
    /// Write the findings as SARIF 2.1.0
    #[arg(long, value_name = "FILE")]
    sarif: Option<PathBuf>,
    /// Write the findings as JUnit XML
    #[arg(long, value_name = "FILE")]
    junit: Option<PathBuf>,
}

impl Args {
    /// Whether any of the options is given.
    pub fn is_given(&self) -> bool {
        self.suppressions.is_some()
            || self.error_exitcode.is_some()
            || !self.named_files().is_empty()
    }

    pub fn suppressions_file(&self) -> Option<PathBuf> {
        self.suppressions.clone().or_else(|| path_in(options::SUPPRESSIONS))
    }

    pub fn suppressions(&self) -> Result<Suppressions> {
        let read = |path: PathBuf| Suppressions::read(&path).map_err(Error::msg);
        self.suppressions_file().map_or_else(|| Ok(Suppressions::default()), read)
    }

    pub fn error_status(&self) -> u8 {
        self.error_exitcode.unwrap_or_else(options::error_status)
    }

    /// The path that an option gives to a format.
    pub fn option(&self, format: Format) -> Option<&Path> {
        match format {
            Format::Suppressions => self.write_suppressions.as_deref(),
            Format::Sarif => self.sarif.as_deref(),
            Format::Junit => self.junit.as_deref(),
            Format::Json => None,
        }
    }

    /// The variable and the path of each output that an option names.
    pub fn named_files(&self) -> Vec<(&'static str, &Path)> {
        let named = |(variable, format)| Some((variable, self.option(format)?));
        options::FILES.into_iter().filter_map(named).collect()
    }

    /// Each output that an option or else a variable names.
    pub fn files(&self) -> Vec<(Format, PathBuf)> {
        let named = |(variable, format)| {
            Some((format, self.option(format).map(Into::into).or_else(|| path_in(variable))?))
        };
        options::FILES.into_iter().filter_map(named).collect()
    }
}

/// Adds a job's outcome to a file.
pub fn add(job: &Job, format: Format, path: &Path) -> Result<()> {
    write(format, path, |mut file| file.finish(&job.outcome()))
}

/// Makes a job's outcome the only one in a file.
pub fn replace(job: &Job, format: Format, path: &Path) -> Result<()> {
    write(format, path, |mut file| file.replace(&job.outcome()))
}

fn write(format: Format, path: &Path, work: impl FnOnce(Document) -> io::Result<()>) -> Result<()> {
    let written = Output::open(path, &[]).and_then(|file| work(Document::new(format, file)));
    written.with_context(|| format!("cannot write {path:?}"))
}
