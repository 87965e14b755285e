//! The files that hold the outcome of a check. Several processes may share one, and each keeps
//! its part up to date, so that a process that is killed leaves what it had found.

mod junit;
mod sarif;

use std::io;
use std::path::Path;

use lighter_os::output::Output;

use super::schema::Finding;
use super::suppressions::{self, Suppressions};

/// What a file holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    /// A line for each process, which `lighter merge` reads.
    Json,
    /// An entry for each finding.
    Suppressions,
    /// SARIF 2.1.0.
    Sarif,
    /// JUnit's XML.
    Junit,
}

/// The result of checking a process or a job.
#[derive(Default)]
pub struct Outcome<'a> {
    /// What was checked.
    pub(super) name: String,
    /// Suppressed ones too.
    pub(super) findings: Vec<&'a Finding>,
    /// Why the check cannot pass, whatever it has found.
    pub(super) failures: Vec<String>,
    /// What else the user should know.
    pub(super) notes: Vec<String>,
    pub(super) json: String,
}

/// A file in one of the formats.
pub struct Document {
    format: Format,
    output: Output,
    /// The part of the file that the next update replaces.
    own: String,
}

impl Document {
    /// What the file holds already is kept.
    pub fn new(format: Format, output: Output) -> Self {
        Self { format, output, own: String::new() }
    }

    /// Its file.
    pub fn path(&self) -> &Path {
        self.output.path()
    }

    /// Writes an outcome that may yet change. A pipe must wait for the last.
    pub(super) fn update(&mut self, outcome: &Outcome<'_>) -> io::Result<bool> {
        let Self { format, output, own } = self;
        output.rewrite(|old| format.amend(old, own, outcome))
    }

    /// Writes the last outcome.
    pub fn finish(&mut self, outcome: &Outcome<'_>) -> io::Result<()> {
        if self.update(outcome)? {
            return Ok(());
        }
        self.output.write(self.format.amend("", &mut String::new(), outcome)?.as_bytes())
    }

    /// Writes the last outcome in place of those of all other processes. Their suppressions stay.
    pub fn replace(&mut self, outcome: &Outcome<'_>) -> io::Result<()> {
        if self.format != Format::Suppressions {
            self.output.clear()?;
        }
        self.finish(outcome)
    }

    /// Leaves what has been written as it is: it is the parent's.
    pub(super) fn disown(&mut self) {
        self.own.clear();
    }
}

impl Format {
    /// Refuses a file that holds something else, such as a source file that was named by mistake.
    pub fn recognize(self, bytes: &[u8]) -> io::Result<()> {
        self.amend(&suppressions::decode(bytes), &mut String::new(), &Outcome::default()).map(drop)
    }

    /// The text `old` with the outcome in place of the part `own`, which is updated.
    fn amend(self, old: &str, own: &mut String, outcome: &Outcome<'_>) -> io::Result<String> {
        let foreign = |what| io::Error::other(format!("it holds something other than {what}"));
        match self {
            Self::Json => Ok(replace_part(old, own, outcome.json.clone())),
            Self::Suppressions => match Suppressions::parse(old, "") {
                Ok(_) => Ok(add_entries(old, outcome)),
                Err(_) => Err(foreign("suppressions")),
            },
            Self::Sarif => {
                sarif::amend(old, own, outcome).ok_or_else(|| foreign("lighter's SARIF"))
            }
            Self::Junit => junit::amend(old, own, outcome).ok_or_else(|| foreign("lighter's XML")),
        }
    }
}

fn replace_part(old: &str, own: &mut String, new: String) -> String {
    let text = old.replacen(own.as_str(), "", 1) + &new;
    *own = new;
    text
}

fn add_entries(old: &str, outcome: &Outcome<'_>) -> String {
    const HEADING: &str =
        "# Findings that `lighter check --suppressions` accepts. * and ? are wildcards.";
    let mut text = if old.is_empty() { HEADING } else { old }.to_owned();
    text.extend((!text.ends_with('\n')).then_some('\n'));
    for entry in outcome.findings.iter().map(|finding| suppressions::entry_for(finding)) {
        if !text.lines().any(|line| line == entry) {
            text += &(entry + "\n");
        }
    }
    text
}
