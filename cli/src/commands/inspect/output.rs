//! Standard output, on which a name from a file is never more than text.

use std::borrow::Cow;
use std::fmt::Display;
use std::io::{self, BufWriter, StdoutLock, Write};

use serde::Serialize;

pub struct Output(BufWriter<StdoutLock<'static>>);

impl Output {
    pub fn new() -> Self {
        Self(BufWriter::new(io::stdout().lock()))
    }

    /// Exactly one line, whatever the text holds.
    pub fn line(&mut self, text: impl Display) -> io::Result<()> {
        writeln!(self.0, "{}", plain(&text.to_string()))
    }

    /// Text in another tool's format, unchanged.
    pub fn verbatim(&mut self, text: impl Display) -> io::Result<()> {
        write!(self.0, "{text}")
    }

    pub fn json(&mut self, value: &impl Serialize) -> io::Result<()> {
        serde_json::to_writer_pretty(&mut self.0, value)?;
        writeln!(self.0)
    }

    /// A line for each answer, or one JSON array; nothing if there are none.
    pub fn answers(&mut self, answers: &[impl Display + Serialize], json: bool) -> io::Result<()> {
        if json && !answers.is_empty() {
            return self.json(&answers);
        }
        answers.iter().try_for_each(|answer| self.line(answer))
    }

    pub fn flush(&mut self) -> io::Result<()> {
        self.0.flush()
    }
}

/// The text with its control characters escaped, so that it cannot drive a terminal.
pub fn plain(text: &str) -> Cow<'_, str> {
    if !text.contains(char::is_control) {
        return text.into();
    }
    let escape = |c: char| if c.is_control() { c.escape_debug().to_string() } else { c.into() };
    text.chars().map(escape).collect::<String>().into()
}
