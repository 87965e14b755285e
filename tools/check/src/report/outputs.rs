//! Where the reports of this process go, as its variables say.

use std::ffi::OsString;
use std::fmt::Display;
use std::path::Path;
use std::time::{SystemTime, UNIX_EPOCH};

use lighter_os::output::Output;
use lighter_os::settings::Form;
use lighter_os::{log, settings};
use lighter_tool_api::rank;

use super::formats::{Document, Format, Outcome};
use super::render::{self, Style};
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
    /// Whether `lighter check` is waiting for a script, and speaks for all its processes.
    in_script: bool,
    process: Process,
}

impl Outputs {
    pub fn open(form: Form) -> Result<Self, String> {
        let source = path_in(options::SUPPRESSIONS);
        let suppressions =
            source.as_deref().map(Suppressions::read).transpose()?.unwrap_or_default();
        let inputs: Vec<_> = std::env::args_os().chain(source.map(Into::into)).collect();
        let mut files = open_files(&inputs)?;
        let has_file = files.iter().any(|(format, _)| *format == Format::Json);
        let text = (has_file && form == Form::Text).then(|| files.remove(0).1);
        // On another machine, or after the script has ended, there is no journal.
        let journal = path_in(options::JOURNAL).filter(|path| path.is_file());
        let journal = journal.and_then(|path| Output::open(&path, &[]).ok());
        let in_script = journal.is_some();
        files.extend(journal.map(|journal| (Format::Json, journal)));
        Ok(Self {
            suppressions,
            error_status: options::error_status(),
            form,
            style: if has_file { Style::Plain } else { Style::of(&std::io::stderr()) },
            has_file,
            text,
            documents: files
                .into_iter()
                .map(|(format, file)| Document::new(format, file))
                .collect(),
            in_script,
            process: this_process(),
        })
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
        Vec::from_iter(self.documents.iter_mut().filter_map(update))
            .into_iter()
            .next()
            .map_or(Ok(()), Err)
    }

    /// Writes the last report. With `is_quiet`, only files get it.
    pub fn finish(&mut self, mut run: Run<Vec<&Finding>>, is_quiet: bool) {
        let (outcome, mut has_failed) = (run.outcome(), false);
        for file in &mut self.documents {
            if let Err(error) = file.finish(&outcome) {
                log::warning(cannot_write(file.path(), error));
                has_failed = true;
            }
        }
        if self.in_script {
            run.unused_suppressions.clear();
        }
        let is_blank =
            run.idle && !run.died && run.nothing_checked.is_none() && outcome.findings.is_empty();
        if is_blank && (is_quiet || self.in_script) {
            return;
        }
        let summary = run.summary();
        match self.form {
            Form::Text => self.write(&summary),
            Form::Json if !self.has_file || has_failed => log::write(&outcome.json),
            Form::Json => {}
        }
        if self.has_file {
            log::write(&summary);
        }
    }

    pub fn forked(&mut self) {
        self.documents.iter_mut().for_each(Document::disown);
    }
}

/// This rank's file for each variable that is set; the report's first.
fn open_files(inputs: &[OsString]) -> Result<Vec<(Format, Output)>, String> {
    let mut files = Vec::<(Format, Output)>::new();
    for (variable, format) in [(options::OUTPUT, Format::Json)].into_iter().chain(options::FILES) {
        let Some(path) = path_in(variable).map(|path| rank::own_path(&path)) else { continue };
        let file = Output::open(&path, inputs).map_err(|error| cannot_write(&path, error))?;
        if files.iter().any(|(_, other)| other.clashes_with(&file)) {
            return Err(cannot_write(&path, "it is named for two outputs"));
        }
        files.push((format, file));
    }
    Ok(files)
}

fn cannot_write(path: &Path, why: impl Display) -> String {
    format!("cannot write {}: {why}", path.display())
}

pub fn this_process() -> Process {
    Process {
        command: std::env::args_os().map(|word| word.to_string_lossy().into()).collect(),
        run: settings::text(options::RUN).unwrap_or_else(new_run),
        job: rank::job(),
        job_size: rank::job_size(),
        started: now(),
        written: now(),
    }
}

/// A name that no other run has.
pub fn new_run() -> String {
    format!("{}-{}", now(), std::process::id())
}

/// In microseconds, which a JSON reader's doubles hold exactly.
fn now() -> u64 {
    SystemTime::now().duration_since(UNIX_EPOCH).map_or(0, |time| time.as_micros() as u64)
}
