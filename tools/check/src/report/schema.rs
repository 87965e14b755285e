//! A process's report, as `lighter check --json` writes it and `lighter merge` reads it.

use serde::{Deserialize, Serialize};

/// `F` is the list of findings.
#[derive(Deserialize, Serialize)]
pub struct Run<F> {
    #[serde(skip_deserializing)]
    pub errors: u64,
    #[serde(skip_deserializing)]
    pub warnings: u64,
    pub kernel_runs: u64,
    /// Reports of version 1 lack it.
    #[serde(default)]
    pub died: bool,
    pub rank: Option<u32>,
    pub findings: F,
}

#[derive(Clone, Deserialize, Serialize)]
pub struct Finding {
    pub class: String,
    pub severity: String,
    pub message: String,
    pub variable: Option<String>,
    /// The distance of the byte from element zero, and the element's index.
    pub offset: Option<isize>,
    pub element: Option<isize>,
    pub directive: Option<Place>,
    pub access: Option<Place>,
    /// The calls that led to the access, or else to the directive, innermost first.
    #[serde(default)]
    pub stack: Vec<Call>,
    /// Where the value that the access read, or a result of it, was used, if on another line.
    pub used: Option<Place>,
    /// Who made the access, on the virtual GPU.
    pub team: Option<u64>,
    pub thread: Option<u32>,
    #[serde(default)]
    pub history: Vec<Note>,
    pub help: String,
    pub count: u64,
    /// When it was last counted.
    #[serde(skip)]
    pub occasion: u64,
}

impl Finding {
    pub fn is_error(&self) -> bool {
        self.severity == "error"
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
