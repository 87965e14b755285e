//! Runs a program as a child, and stays out of the way of its signals.

use std::io;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Command, ExitStatus};

use libc::{SIGALRM, SIGCHLD, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, SIGXCPU};
use rustix::process::{Resource, Rlimit, Signal, set_parent_process_death_signal, setrlimit};

const PASSED_ON: [i32; 8] = [SIGALRM, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, SIGXCPU];

/// Waits for the command. What another process sends to this one is passed on; what the terminal
/// sends reaches the child by itself.
pub fn run(mut command: Command) -> io::Result<ExitStatus> {
    let awaited = set_of(PASSED_ON.into_iter().chain([SIGCHLD]));
    let inherited = mask(libc::SIG_BLOCK, &awaited);
    // SAFETY: the hook makes only system calls. While SIGCHLD is ignored, no status would be kept.
    unsafe {
        let on_child = libc::signal(SIGCHLD, libc::SIG_DFL);
        command.pre_exec(move || {
            libc::signal(SIGCHLD, on_child);
            mask(libc::SIG_SETMASK, &inherited);
            Ok(set_parent_process_death_signal(Some(Signal::KILL))?)
        });
    }
    let mut child = command.spawn()?;
    loop {
        if let Some(status) = child.try_wait()? {
            return Ok(status);
        }
        // SAFETY: zeros are a valid description of a signal, and the child has not been reaped.
        unsafe {
            let mut about: libc::siginfo_t = std::mem::zeroed();
            let signal = libc::sigwaitinfo(&raw const awaited, &raw mut about);
            if PASSED_ON.contains(&signal) && about.si_code != libc::SI_KERNEL {
                libc::kill(child.id().cast_signed(), signal);
            }
        }
    }
}

/// Ends this process as the child ended.
pub fn imitate(status: ExitStatus) -> ! {
    if let Some(signal) = status.signal() {
        // The child's core file must not be replaced.
        _ = setrlimit(Resource::Core, Rlimit { current: Some(0), maximum: Some(0) });
        // SAFETY: the default action needs nothing of this process.
        unsafe {
            libc::signal(signal, libc::SIG_DFL);
            mask(libc::SIG_UNBLOCK, &set_of([signal]));
            libc::raise(signal);
        }
    }
    std::process::exit(status.code().unwrap_or(128 + status.signal().unwrap_or(0)))
}

fn set_of(signals: impl IntoIterator<Item = i32>) -> libc::sigset_t {
    // SAFETY: zeros are the empty set.
    unsafe {
        let mut set = std::mem::zeroed();
        signals.into_iter().for_each(|signal| _ = libc::sigaddset(&raw mut set, signal));
        set
    }
}

/// Changes the mask, and returns the old one.
fn mask(how: i32, set: &libc::sigset_t) -> libc::sigset_t {
    let mut old = set_of([]);
    // SAFETY: both sets are valid.
    unsafe { libc::sigprocmask(how, set, &raw mut old) };
    old
}
