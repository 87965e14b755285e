//! Where the reports of this process go, as its variables say.

use std::ffi::OsString;
use std::fmt::Display;
use std::path::Path;

use lighter_os::output::Output;
use lighter_os::settings::Form;
use lighter_os::{log, settings};
use lighter_tool_api::rank;

use super::formats::{Document, Format, Outcome};
use super::render::{self, Style};
use super::roster::now;
use super::schema::{Finding, Process, Run};
use super::summary::rank_label;
use super::suppressions::Suppressions;
use crate::options::{self, path_in};

#[derive(Default)]
pub struct Outputs {
    pub suppressions: Suppressions,
    pub error_status: u8,
    form: Form,
    style: Style,
    /// Whether the report goes to a file, and only the summary to stderr.
    has_file: bool,
    /// That file, if the report is text. Several processes may share it.
    text: Option<Output>,
    documents: Vec<Document>,
    journals: Vec<Document>,
    /// Whether the last outcome is missing from one of the documents.
    pub has_failed: bool,
    /// Whether `lighter check` is waiting for a script, and speaks for all its processes.
    in_script: bool,
    process: Process,
}

impl Outputs {
    /// Opens the journals, so that they can be told if [`Self::open`] fails.
    pub fn new(form: Form) -> Self {
        let open = |path: &_| Some(Document::new(Format::Json, Output::open(path, &[]).ok()?));
        let journals =
            Vec::from_iter(options::journals().iter().map(AsRef::as_ref).filter_map(open));
        let parent = std::os::unix::process::parent_id().to_string();
        Self {
            error_status: options::error_status(),
            form,
            style: Style::of(&std::io::stderr()),
            in_script: !journals.is_empty() && settings::text(options::PARENT) != Some(parent),
            journals,
            process: Process::described_by(path_in),
            ..Self::default()
        }
    }

    /// Opens the files that the variables name.
    pub fn open(&mut self) -> Result<(), String> {
        let source = path_in(options::SUPPRESSIONS);
        let inputs: Vec<_> = std::env::args_os().chain(source.clone().map(Into::into)).collect();
        let mut files = open_files(&inputs)?;
        self.has_file = files.iter().any(|(format, _)| *format == Format::Json);
        if self.has_file {
            self.style = Style::Plain;
            self.text = (self.form == Form::Text).then(|| files.remove(0).1);
        }
        self.documents =
            files.into_iter().map(|(format, file)| Document::new(format, file)).collect();
        self.suppressions =
            source.as_deref().map(Suppressions::read).transpose()?.unwrap_or_default();
        Ok(())
    }

    /// Notes whether the process goes on as another program.
    pub fn set_replaced(&mut self, replaced: bool) {
        self.process.replaced = replaced;
    }

    pub fn process(&self) -> Process {
        Process { written: now(), ..self.process.clone() }
    }

    pub fn print(&mut self, finding: &Finding) {
        if self.form == Form::Text {
            self.write(&render::finding(finding, &rank_label(rank::rank()), self.style));
        }
    }

    fn write(&mut self, text: &str) {
        let Some(output) = &mut self.text else { return log::write(text) };
        if let Err(error) = output.write(text.as_bytes()) {
            log::warning(cannot_write(output.path(), error));
            log::write(text);
        }
    }

    /// Brings every file up to date, and returns the first error.
    pub fn update(&mut self, outcome: &Outcome<'_>) -> Result<(), String> {
        let update = |file: &mut Document| {
            file.update(outcome).err().map(|error| cannot_write(file.path(), error))
        };
        Vec::from_iter(self.documents.iter_mut().chain(&mut self.journals).filter_map(update))
            .into_iter()
            .next()
            .map_or(Ok(()), Err)
    }

    /// Writes the last outcome to the files, and returns the errors.
    pub fn close(&mut self, outcome: &Outcome<'_>) -> Vec<String> {
        let finish = |file: &mut Document| {
            file.finish(outcome).err().map(|error| cannot_write(file.path(), error))
        };
        let mut errors = Vec::from_iter(self.documents.iter_mut().filter_map(finish));
        self.has_failed = !errors.is_empty();
        errors.extend(self.journals.iter_mut().filter_map(finish));
        errors
    }

    /// Writes the last report. A program that only starts another has nothing to say.
    pub fn finish(&mut self, mut run: Run<Vec<&Finding>>) {
        let outcome = run.outcome();
        self.close(&outcome).into_iter().for_each(log::warning);
        if self.in_script {
            run.unused_suppressions.clear();
        }
        let is_blank =
            run.idle && !run.died && run.nothing_checked.is_none() && outcome.findings.is_empty();
        if is_blank && (self.process.replaced || self.in_script) {
            return;
        }
        let summary = run.summary();
        match self.form {
            Form::Text => self.write(&summary),
            Form::Json if !self.has_file || self.has_failed => log::write(&outcome.json),
            Form::Json => {}
        }
        if self.has_file {
            log::write(&summary);
        }
    }

    pub fn forked(&mut self) {
        self.documents.iter_mut().chain(&mut self.journals).for_each(Document::disown);
    }
}

/// This rank's file for each variable that is set; the report's first.
fn open_files(inputs: &[OsString]) -> Result<Vec<(Format, Output)>, String> {
    let mut files = Vec::<(Format, Output)>::new();
    let report = (Format::Json, path_in(options::OUTPUT).map(|path| rank::own_path(&path)));
    let others = options::FILES.map(|(variable, format)| (format, options::file_in(variable)));
    for (format, path) in [report].into_iter().chain(others) {
        let Some(path) = path else { continue };
        let failed = |error| cannot_write(&path, error);
        let file = Output::open(&path, inputs).map_err(failed)?;
        file.differs_from(files.iter().map(|(_, other)| other)).map_err(failed)?;
        files.push((format, file));
    }
    Ok(files)
}

fn cannot_write(path: &Path, why: impl Display) -> String {
    format!("cannot write {}: {why}", path.display())
}
