//! What the settings ask for, and the files that it goes to.

use std::fs::{File, TryLockError};
use std::io;
use std::path::{Path, PathBuf};

use lighter_host::settings::Form;
use lighter_host::{log, rank, settings};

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

/// The status of `lighter run` for a program that it refuses.
const REFUSED: i32 = 125;

pub(crate) struct Output {
    pub path: PathBuf,
    pub file: File,
}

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
        let report = output(variable::OUTPUT);
        let form = settings::form(variable::FORM).or(report.as_ref().map(|_| Form::Text));
        let trace = output(variable::TRACE).or_else(|| output("LIBOMPTARGET_PROFILE"));
        let html = output(variable::HTML);
        let reported = form.is_some() || html.is_some();
        let waste = reported && settings::flag(variable::WASTE).unwrap_or(true);
        (reported || trace.is_some()).then_some(Self { form, report, trace, html, waste })
    }
}

fn output(variable: &str) -> Option<Output> {
    let path = rank::own_path(std::env::var_os(variable).filter(|v| !v.is_empty())?.as_ref());
    Some(claim(&path).unwrap_or_else(|error| {
        log::error(format_args!("cannot write {path:?}, which {variable} names: {error}"));
        // SAFETY: a null stream means all of them. Exit handlers might wait for this very call.
        unsafe {
            libc::fflush(std::ptr::null_mut());
            libc::_exit(REFUSED)
        }
    }))
}

/// Opens `path`, or a file beside it if another process has that one.
fn claim(path: &Path) -> io::Result<Output> {
    let file = File::options().write(true).create(true).truncate(false).open(path)?;
    if !file.metadata()?.is_file() {
        return Ok(Output { path: path.into(), file });
    }
    let busy = matches!(file.try_lock(), Err(TryLockError::WouldBlock));
    let kept = file.metadata()?.len() > 0 && settings::flag(variable::REPLACE) == Some(false);
    if !busy && !kept {
        return file.set_len(0).map(|()| Output { path: path.into(), file });
    }
    let own = path.with_extension(format!("pid{}", std::process::id()));
    let own = own.with_added_extension(path.extension().unwrap_or_default());
    log::warning(format_args!("another process has written {path:?}, so this one writes {own:?}"));
    Ok(Output { file: File::create(&own)?, path: own })
}

impl Output {
    pub fn complain(&self, error: &io::Error) {
        log::error(format_args!("cannot write {:?}: {error}", self.path));
    }
}
