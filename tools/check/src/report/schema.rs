//! A process's report, as `lighter check --json` writes it and `lighter merge` reads it.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

/// The version of the reports that are written. Those of version 1 have no such field.
pub const VERSION: u32 = 2;

/// `F` is a list of findings.
#[derive(Deserialize, Serialize)]
pub struct Run<F> {
    #[serde(default)]
    pub version: u32,
    #[serde(skip_deserializing)]
    pub errors: u64,
    #[serde(skip_deserializing)]
    pub warnings: u64,
    pub kernel_runs: u64,
    /// Whether the program did not reach its end, or has not yet.
    #[serde(default)]
    pub died: bool,
    pub rank: Option<u32>,
    /// Why no construct could run where it is checked.
    pub nothing_checked: Option<String>,
    /// Whether no construct or routine used a device.
    #[serde(default)]
    pub idle: bool,
    pub findings: F,
    #[serde(default)]
    pub suppressed: F,
    #[serde(default)]
    pub unused_suppressions: Vec<String>,
    #[serde(default)]
    pub unwatched: BTreeSet<Unwatched>,
    pub process: Option<Process>,
}

/// What tells the reports of one job from those that an earlier one has left.
#[derive(Clone, Default, Deserialize, Serialize)]
pub struct Process {
    pub command: Vec<String>,
    /// It is shared by the processes that one `lighter check` starts.
    pub run: String,
    /// The launcher's name for the job, and its number of ranks.
    pub job: Option<String>,
    pub job_size: Option<u32>,
    /// When the process started and when it wrote this, in microseconds since 1970.
    pub started: u64,
    pub written: u64,
}

#[derive(Clone, Default, Deserialize, Serialize)]
pub struct Finding {
    pub class: String,
    pub severity: String,
    pub message: String,
    pub variable: Option<String>,
    /// The distance of the byte from element zero, and the element's index.
    pub offset: Option<isize>,
    pub element: Option<isize>,
    pub directive: Option<Place>,
    /// The function that holds the directive.
    pub function: Option<String>,
    pub access: Option<Place>,
    /// The calls that led to the access, or else to the directive, innermost first.
    #[serde(default)]
    pub stack: Vec<Call>,
    /// Where the value that the access read, or a result of it, was used, if on another line.
    pub used: Option<Place>,
    /// Whether the value could not be followed to a use, and is only likely to have one.
    #[serde(default)]
    pub presumed: bool,
    /// Who made the access, on the virtual GPU.
    pub team: Option<u64>,
    pub thread: Option<u32>,
    #[serde(default)]
    pub history: Vec<Note>,
    pub help: String,
    pub count: u64,
    /// The folder from which the relative paths of its places start.
    #[serde(default)]
    pub directory: String,
    /// A report lists such findings apart.
    #[serde(skip)]
    pub suppressed: bool,
    /// When it was last counted.
    #[serde(skip)]
    pub occasion: u64,
}

impl Finding {
    pub fn is_error(&self) -> bool {
        self.severity == "error"
    }

    /// Whether it fails the run.
    pub fn fails(&self) -> bool {
        self.is_error() && !self.suppressed
    }

    pub fn path_of(&self, place: &Place) -> Option<PathBuf> {
        Some(Path::new(&self.directory).join(place.file.as_ref()?))
    }

    /// Its places beside the directive and the stack, each with what happened there.
    pub fn related(&self) -> impl Iterator<Item = (&str, &Place)> {
        let access = self.access.iter().map(|place| ("the access", place));
        let used = self.used.iter().map(|place| ("the value is used", place));
        access.chain(used).chain(self.history.iter().map(|note| (&*note.event, &note.place)))
    }
}

/// One call of a stack.
#[derive(Clone, Deserialize, Serialize)]
pub struct Call {
    pub function: Option<String>,
    pub place: Place,
}

/// Code or data that was not checked, and why.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Deserialize, Serialize)]
pub struct Unwatched {
    pub what: String,
    pub why: String,
}

#[derive(Clone, Deserialize, Serialize)]
pub struct Note {
    pub event: String,
    pub place: Place,
}

/// A place in the program.
#[derive(Clone, Default, PartialEq, Deserialize, Serialize)]
pub struct Place {
    pub file: Option<String>,
    pub line: Option<u32>,
    pub column: Option<u32>,
    /// The text of the line, and of those that continue it.
    pub source: Option<String>,
    /// The function and the offset in it, where there is no line.
    pub symbol: Option<String>,
}

impl Place {
    /// The text of its line before the column, which counts bytes.
    pub fn before_column(&self) -> Option<&str> {
        self.source.as_ref()?.lines().next()?.get(..(self.column? as usize).checked_sub(1)?)
    }

    /// Its symbol without the offset.
    pub fn function(&self) -> Option<&str> {
        self.symbol.as_ref()?.split("+0x").next()
    }
}
