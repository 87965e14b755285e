//! Lines for stderr. Each is written with one call, so those of different threads never mix.

use std::collections::BTreeSet;
use std::fmt::Display;
use std::io::ErrorKind;
use std::os::fd::RawFd;
use std::sync::{LazyLock, Mutex, OnceLock, PoisonError};

use lighter_core::text::Line;
pub use lighter_core::text::filter::Topic;
use lighter_core::text::filter::{Filter, Vocabulary};

use crate::output::Output;
use crate::settings;

/// The longest line: what a pipe takes in one piece.
const LINE_BYTES: usize = 4096;

/// The part of the runtime that a message comes from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Component {
    Omptarget,
    Sim,
    Cuda,
    Hsa,
    LevelZero,
    VirtualGpu,
}

const VOCABULARY: Vocabulary<'_, 6> = Vocabulary {
    components: ["omptarget", "sim", "cuda", "hsa", "level-zero", "virtual-gpu"],
    excluded: &["BinaryDump"],
};

impl Component {
    /// Its name in messages and in the debug filter.
    pub fn name(self) -> &'static str {
        VOCABULARY.components[self as usize]
    }
}

static FILTER: LazyLock<Filter<6>> = LazyLock::new(|| {
    let set = |name| Some((name, settings::text(name)?));
    let Some((variable, value)) = set("LIBOMPTARGET_DEBUG").or_else(|| set("LIBOFFLOAD_DEBUG"))
    else {
        return Filter::NONE;
    };
    Filter::parse(&value, &VOCABULARY, |name| {
        let valid = [&["all"][..], &Topic::NAMES, &VOCABULARY.components].concat().join(", ");
        warning_once(format_args!("{variable} names {name:?}, which is none of: {valid}"));
    })
});

/// `1 rank`, `2 ranks`
pub fn count(number: impl Into<u64>, noun: &str) -> String {
    let number = number.into();
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

/// Whether the debug filter selects anything.
pub fn debugging() -> bool {
    FILTER.is_on()
}

/// Whether the debug filter selects such a message.
#[inline]
pub fn selected(component: Component, topic: Topic, level: u8) -> bool {
    FILTER.allows(component as usize, topic, level)
}

/// Writes a debug message if the filter selects it: `debug!(Cuda, Alloc, 2, "{size} bytes")`.
#[macro_export]
macro_rules! debug {
    ($component:ident, $topic:ident, $level:expr, $($text:tt)+) => {{
        use $crate::log::{self, Component, Topic};
        if log::selected(Component::$component, Topic::$topic, $level) {
            log::debug(Component::$component, format_args!($($text)+));
        }
    }};
}

/// Writes a line of the debug stream.
#[cold]
pub fn debug(component: Component, text: impl Display) {
    line(format_args!("{} --> {text}", component.name()));
}

/// Writes a warning.
#[cold]
pub fn warning(text: impl Display) {
    line(format_args!("omptarget warning: {text}"));
}

/// Writes a warning, unless this has written the same one before.
#[cold]
pub fn warning_once(text: impl Display) {
    static WRITTEN: Mutex<BTreeSet<String>> = Mutex::new(BTreeSet::new());
    let _postponed = crate::fork::postpone();
    if WRITTEN.lock().unwrap_or_else(PoisonError::into_inner).insert(text.to_string()) {
        warning(text);
    }
}

/// Writes an error.
#[cold]
pub fn error(text: impl Display) {
    line(format_args!("omptarget error: {text}"));
}

/// Writes a line as it is.
#[inline(never)]
pub fn line(text: impl Display) {
    let mut line = Line::<LINE_BYTES>::new();
    line.put(text);
    write(line.finish());
}

/// Lines that are written together, to save system calls. Dropping them writes what is left.
#[derive(Debug, Default)]
pub struct Lines(Line<LINE_BYTES>);

impl Lines {
    /// Adds a line. Those before it are written first if it does not fit after them.
    pub fn add(&mut self, text: impl Display) {
        if !self.0.put_line(&text) {
            self.flush();
            if !self.0.put_line(&text) {
                line(text);
            }
        }
    }

    /// Writes the lines so far.
    pub fn flush(&mut self) {
        write(self.0.as_str());
        self.0.clear();
    }
}

impl Drop for Lines {
    fn drop(&mut self) {
        self.flush();
    }
}

/// Where lines go after [`keep_stderr`]; nowhere if stderr was closed.
static KEPT_STDERR: OnceLock<Option<Output>> = OnceLock::new();

/// From now on, lines go to the file that stderr is now. A tool calls it before the program runs,
/// which might close descriptor 2 and get that number for a file of its own.
pub fn keep_stderr() {
    KEPT_STDERR.get_or_init(|| Output::stderr().ok());
}

/// Writes whole lines to stderr. It takes no lock, so it works in the child of a `fork`, and it goes
/// round libc's `write`, in which the thread could be cancelled.
pub fn write(text: &str) {
    match KEPT_STDERR.get() {
        None => write_to(libc::STDERR_FILENO, text),
        Some(Some(stderr)) => stderr.with_descriptor(|descriptor| write_to(descriptor, text)),
        Some(None) => {}
    }
}

fn write_to(descriptor: RawFd, text: &str) {
    let mut rest = text.as_bytes();
    while !rest.is_empty() {
        // SAFETY: `rest` is readable for its length.
        let written =
            unsafe { libc::syscall(libc::SYS_write, descriptor, rest.as_ptr(), rest.len()) };
        match usize::try_from(written) {
            Ok(written) => rest = &rest[written..],
            Err(_) if std::io::Error::last_os_error().kind() == ErrorKind::Interrupted => {}
            Err(_) => return,
        }
    }
}
