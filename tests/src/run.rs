//! Runs a command in a known environment, with a time limit.

use std::ffi::OsStr;
use std::fmt;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Command, ExitStatus, Stdio};
use std::sync::mpsc;
use std::time::Duration;

use regex_lite::RegexBuilder;
use rustix::process::{Pid, Signal, kill_process_group};

use crate::workspace::{built, target};

const TIME_LIMIT: Duration = Duration::from_secs(120);

/// Variables that would change what a runtime does.
const SETTINGS: [&str; 7] =
    ["LIGHTER_", "LIBOMPTARGET_", "LIBOFFLOAD_", "OFFLOAD_", "OMP", "KMP_", "LD_"];

/// A command that inherits no setting of a runtime or the loader, and may not fall back to the host.
pub fn command(program: impl AsRef<OsStr>) -> Command {
    let mut command = Command::new(program);
    for (name, _) in std::env::vars_os() {
        if SETTINGS.iter().any(|prefix| name.to_string_lossy().starts_with(prefix)) {
            command.env_remove(name);
        }
    }
    command.env("OMP_TARGET_OFFLOAD", "mandatory").stdin(Stdio::null());
    command
}

/// The `lighter` command, with no arguments yet.
pub fn lighter() -> Command {
    command(built("lighter"))
}

/// `lighter run -- program`
pub fn on_lighter(program: impl AsRef<OsStr>) -> Command {
    let mut command = lighter();
    command.args(["run", "--"]).arg(program);
    command
}

/// A program on LLVM's runtime. The file that each such run leaves goes under `target/`.
pub fn on_llvm(program: impl AsRef<OsStr>) -> Command {
    let litter = target().join("llvm-tmp");
    std::fs::create_dir_all(&litter).unwrap();
    let mut command = command(program);
    command.env("TMPDIR", litter);
    command
}

/// Runs a [`Command`] to its end.
pub trait Finish {
    /// Fails the test if the command does not start, or does not end within `limit`.
    fn finish_within(&mut self, limit: Duration) -> Outcome;

    /// The same, with a limit that only a hang reaches.
    #[track_caller]
    fn finish(&mut self) -> Outcome {
        self.finish_within(TIME_LIMIT)
    }
}

impl Finish for Command {
    #[track_caller]
    fn finish_within(&mut self, limit: Duration) -> Outcome {
        self.process_group(0).stdout(Stdio::piped()).stderr(Stdio::piped());
        let child = self.spawn().unwrap_or_else(|error| panic!("cannot start {self:?}: {error}"));
        let group = Pid::from_child(&child);
        let (sender, receiver) = mpsc::channel();
        std::thread::spawn(move || sender.send(child.wait_with_output().unwrap()));
        let in_time = receiver.recv_timeout(limit).ok();
        let late = in_time.is_none();
        let output = in_time.unwrap_or_else(|| {
            let _ = kill_process_group(group, Signal::KILL);
            receiver.recv().unwrap()
        });
        let [stdout, stderr] =
            [output.stdout, output.stderr].map(|text| String::from_utf8_lossy(&text).into_owned());
        let outcome =
            Outcome { command: format!("{self:?}"), status: output.status, stdout, stderr };
        assert!(!late, "no end within {limit:?}: {outcome}");
        outcome
    }
}

/// How a command ended. Its checks chain, and show the command and its output when they fail.
#[derive(Clone, Debug)]
#[allow(missing_docs)]
pub struct Outcome {
    command: String,
    pub status: ExitStatus,
    pub stdout: String,
    pub stderr: String,
}

impl Outcome {
    /// The exit status is 0.
    #[track_caller]
    pub fn succeeds(self) -> Self {
        self.exits(0)
    }

    /// The exit status is `code`.
    #[track_caller]
    pub fn exits(self, code: i32) -> Self {
        assert!(self.status.code() == Some(code), "expected status {code}: {self}");
        self
    }

    /// It failed on purpose: by `abort` or with a status other than 0, and not by a fault.
    #[track_caller]
    pub fn fails(self) -> Self {
        let aborted = self.status.signal() == Some(Signal::ABORT.as_raw());
        let orderly = aborted || self.status.code().is_some_and(|code| code != 0);
        assert!(orderly, "expected an orderly failure: {self}");
        self.lacks("panicked at")
    }

    /// The regular expression matches stdout or stderr; `^` and `$` match at each line.
    #[track_caller]
    pub fn prints(self, pattern: &str) -> Self {
        assert!(self.matches(pattern), "expected /{pattern}/: {self}");
        self
    }

    /// The regular expression matches neither stdout nor stderr.
    #[track_caller]
    pub fn lacks(self, pattern: &str) -> Self {
        assert!(!self.matches(pattern), "did not expect /{pattern}/: {self}");
        self
    }

    /// Nothing went to stderr.
    #[track_caller]
    pub fn is_quiet(self) -> Self {
        assert!(self.stderr.is_empty(), "expected nothing on stderr: {self}");
        self
    }

    fn matches(&self, pattern: &str) -> bool {
        let regex = RegexBuilder::new(pattern).multi_line(true).build().unwrap();
        regex.is_match(&self.stdout) || regex.is_match(&self.stderr)
    }
}

impl fmt::Display for Outcome {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { command, status, stdout, stderr } = self;
        write!(f, "{command}\n{status}\n--- stdout\n{stdout}--- stderr\n{stderr}")
    }
}
