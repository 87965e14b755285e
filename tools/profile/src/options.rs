//! What the settings ask for, and the files that it goes to.

use std::fs::TryLockError;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use lighter_os::descriptor::FileId;
use lighter_os::output::Output;
use lighter_os::settings::Form;
use lighter_os::{log, settings};
use lighter_tool_api::{rank, refusal};

/// The names of the settings.
pub mod variable {
    /// `text` or `json`: the form of the report.
    pub const FORM: &str = "LIGHTER_PROFILE";
    /// A file for the report, in place of stderr.
    pub const OUTPUT: &str = "LIGHTER_PROFILE_OUTPUT";
    /// A file for the trace.
    pub const TRACE: &str = "LIGHTER_PROFILE_TRACE";
    /// A file for the page.
    pub const HTML: &str = "LIGHTER_PROFILE_HTML";
    /// Whether to look for waste.
    pub const WASTE: &str = "LIGHTER_PROFILE_WASTE";
    /// Whether a file that is not empty may be replaced.
    pub const REPLACE: &str = "LIGHTER_PROFILE_REPLACE";
}

/// LLVM's name for [`variable::TRACE`].
const LLVMS_TRACE: &str = "LIBOMPTARGET_PROFILE";

pub(crate) struct Options {
    pub form: Option<Form>,
    pub report: Option<Output>,
    pub trace: Option<Output>,
    pub html: Option<Output>,
    pub waste: bool,
}

impl Options {
    /// `None` if nothing is asked for. A file that cannot be written ends the process.
    pub fn read() -> Option<Self> {
        let [report, trace, html] = outputs();
        let form = settings::form(variable::FORM).or(report.as_ref().map(|_| Form::Text));
        let reported = form.is_some() || html.is_some();
        let waste = reported && settings::flag(variable::WASTE).unwrap_or(true);
        (reported || trace.is_some()).then_some(Self { form, report, trace, html, waste })
    }
}

/// The file behind each output whose path may name a descriptor, as `/dev/fd/7` does.
static INHERITED: OnceLock<Vec<(FileId, PathBuf)>> = OnceLock::new();

/// Notes what the descriptors lead to before the program runs. The outputs are opened only when it
/// first offloads, and by then it may have given their numbers to files of its own.
pub fn note_descriptors() {
    INHERITED.get_or_init(|| {
        let named = [variable::OUTPUT, variable::TRACE, LLVMS_TRACE, variable::HTML].map(path_in);
        if named.iter().any(Option::is_some) || settings::form(variable::FORM).is_some() {
            log::keep_stderr();
        }
        let is_special = |path: &PathBuf| path.starts_with("/dev") || path.starts_with("/proc");
        let special = named.into_iter().flatten().filter(is_special);
        special.filter_map(|path| Some((file_at(&path)?, path))).collect()
    });
}

fn path_in(variable: &str) -> Option<PathBuf> {
    let path = std::env::var_os(variable).filter(|path| !path.is_empty())?;
    Some(rank::own_path(path.as_ref()))
}

fn file_at(path: &Path) -> Option<FileId> {
    path.metadata().ok().as_ref().map(FileId::from)
}

fn was_closed(path: &Path) -> bool {
    let mut noted = INHERITED.get().into_iter().flatten();
    noted.any(|(file, noted)| noted == path && file_at(path) != Some(*file))
}

/// The files of the report, the trace and the page. None is emptied unless all may be written.
fn outputs() -> [Option<Output>; 3] {
    let named = |variable: &'static str| {
        let path = path_in(variable)?;
        if was_closed(&path) {
            log::error(format_args!("cannot write {path:?}: the program has closed it"));
            return None;
        }
        let output = Output::for_this_process(&path);
        Some((variable, output.unwrap_or_else(|error| refuse(&path, variable, &error))))
    };
    let trace = named(variable::TRACE).or_else(|| named(LLVMS_TRACE));
    let all = [named(variable::OUTPUT), trace, named(variable::HTML)];
    for (at, (variable, output)) in all.iter().flatten().enumerate() {
        let others = all.iter().flatten().skip(at + 1).map(|(_, other)| other);
        output.differs_from(others).unwrap_or_else(|error| refuse(output.path(), variable, &error));
    }
    all.map(|named| {
        let (variable, output) = named?;
        let path = output.path().to_owned();
        Some(claim(output).unwrap_or_else(|error| refuse(&path, variable, &error)))
    })
}

fn refuse(path: &Path, variable: &str, error: &io::Error) -> ! {
    refusal::refuse(format_args!("cannot write {path:?}, which {variable} names: {error}"))
}

/// Empties the file, or takes one beside it if another process has that one.
fn claim(output: Output) -> io::Result<Output> {
    let Some(file) = output.replaceable() else { return Ok(output) };
    let busy = matches!(file.try_lock(), Err(TryLockError::WouldBlock));
    let kept = file.metadata()?.len() > 0 && settings::flag(variable::REPLACE) == Some(false);
    let output = if busy || kept { beside(output.path())? } else { output };
    output.clear().map(|()| output)
}

fn beside(path: &Path) -> io::Result<Output> {
    let own = path.with_extension(format!("pid{}", std::process::id()));
    let own = own.with_added_extension(path.extension().unwrap_or_default());
    log::warning(format_args!("another process has written {path:?}, so this one writes {own:?}"));
    Output::for_this_process(&own)
}

/// Adds to an output. Returns false, and says why, if that fails.
pub(crate) fn save(output: &mut Output, bytes: &[u8]) -> bool {
    let Err(error) = output.write(bytes) else { return true };
    log::error(format_args!("cannot write {:?}: {error}", output.path()));
    false
}
