//! Runs one job on each runtime in turn, and takes medians.

use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::Command;
use std::sync::LazyLock;
use std::time::Instant;

use lighter_tests::{Finish, command, lighter, on_llvm};
use rustix::process::Signal;

/// Runs behind each time.
const ROUNDS: usize = 5;

/// The program on LLVM's runtime, and on lighter. The loader alone makes the difference.
pub fn both(program: &Path) -> [Command; 2] {
    static FOLDER: LazyLock<String> =
        LazyLock::new(|| lighter().arg("lib-dir").finish().succeeds().stdout);
    let mut ours = command(program);
    ours.env("LD_LIBRARY_PATH", FOLDER.trim_end());
    [on_llvm(program), ours]
}

/// The number that a run prints, or `None` if it gave up.
pub fn figure(command: &mut Command) -> Option<f64> {
    let outcome = command.finish();
    let gave_up = outcome.status.signal() == Some(Signal::ALARM.as_raw());
    (!gave_up).then(|| outcome.succeeds().stdout.trim().parse().expect("a number"))
}

/// The time that a run prints, or else that of the whole process.
fn nanoseconds(command: &mut Command) -> f64 {
    let (whole, printed) = timed(command);
    printed.trim().parse().ok().filter(|&time| time > 0.0).unwrap_or(whole)
}

/// The time of the whole process, and what it prints.
fn timed(command: &mut Command) -> (f64, String) {
    let start = Instant::now();
    let printed = command.finish().succeeds().stdout;
    (start.elapsed().as_nanos() as f64, printed)
}

/// The user and system time of all threads of a run.
fn processor_nanoseconds(command: &mut Command) -> f64 {
    let before = used_by_children();
    command.finish().succeeds();
    used_by_children() - before
}

fn used_by_children() -> f64 {
    // SAFETY: zeros are a valid `rusage`, and the call gets a place for one.
    let usage = unsafe {
        let mut usage = std::mem::zeroed();
        assert_eq!(libc::getrusage(libc::RUSAGE_CHILDREN, &raw mut usage), 0);
        usage
    };
    let nanoseconds = |time: libc::timeval| time.tv_sec as f64 * 1e9 + time.tv_usec as f64 * 1e3;
    nanoseconds(usage.ru_utime) + nanoseconds(usage.ru_stime)
}

/// The times of some commands that ran in turn, round by round.
pub struct Times([Vec<f64>; ROUNDS]);

impl Times {
    pub fn of(commands: &mut [Command]) -> Self {
        Self::by(nanoseconds, commands)
    }

    /// Of each whole process, whatever it prints.
    pub fn of_process(commands: &mut [Command]) -> Self {
        Self::by(|command| timed(command).0, commands)
    }

    pub fn of_processor(commands: &mut [Command]) -> Self {
        Self::by(processor_nanoseconds, commands)
    }

    fn by(measure: fn(&mut Command) -> f64, commands: &mut [Command]) -> Self {
        Self([(); ROUNDS].map(|()| commands.iter_mut().map(measure).collect()))
    }

    /// The time of a command.
    pub fn time(&self, command: usize) -> f64 {
        self.median(|round| round[command])
    }

    /// How many times as long as `command` the first took.
    pub fn ratio(&self, command: usize) -> f64 {
        self.median(|round| round[0] / round[command])
    }

    fn median(&self, figure: impl Fn(&[f64]) -> f64) -> f64 {
        let mut values = self.0.each_ref().map(|round| figure(round));
        values.sort_by(f64::total_cmp);
        values[ROUNDS / 2]
    }
}
