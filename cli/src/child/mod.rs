//! Runs a program as a child, and stays out of the way of its signals.

mod witness;

use std::io;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Child, Command, ExitStatus};

use libc::{SIGCHLD, SIGCONT, SIGTSTP, SIGTTIN, SIGTTOU};
use rustix::process::{Resource, Rlimit, Signal, set_parent_process_death_signal, setrlimit};

use self::witness::Witness;

/// These stop and continue this process along with the rest of its group.
const JOB_CONTROL: [i32; 4] = [SIGCONT, SIGTSTP, SIGTTIN, SIGTTOU];

/// Waits for the command, which gets each signal for this process once.
pub fn run(command: &mut Command) -> io::Result<ExitStatus> {
    let awaited = set_of((1..=libc::SIGRTMAX()).filter(|signal| !JOB_CONTROL.contains(signal)));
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
    let status = command.spawn().and_then(|child| wait(child, &awaited));
    // Those that are left were meant for the child.
    while take(&awaited, 0).is_some() {}
    mask(libc::SIG_SETMASK, &inherited);
    status
}

fn wait(mut child: Child, awaited: &libc::sigset_t) -> io::Result<ExitStatus> {
    let (mut witness, pid) = (Witness::start(), child.id().cast_signed());
    loop {
        if let Some(status) = child.try_wait()? {
            return Ok(status);
        }
        // SAFETY: the set is valid, and the child has not been reaped.
        unsafe {
            let signal = libc::sigwaitinfo(awaited, std::ptr::null_mut());
            if signal < 0 || signal == SIGCHLD {
                continue;
            }
            let was_for_group = witness.as_mut().is_some_and(|witness| witness.has_got(signal));
            if !was_for_group || libc::getpgid(pid) != libc::getpgrp() {
                libc::kill(pid, signal);
            }
        }
    }
}

/// Takes one of these blocked signals, if it comes within so many milliseconds.
fn take(signals: &libc::sigset_t, milliseconds: i64) -> Option<i32> {
    let patience = libc::timespec { tv_sec: 0, tv_nsec: milliseconds * 1_000_000 };
    // SAFETY: the set and the time are valid.
    Some(unsafe { libc::sigtimedwait(signals, std::ptr::null_mut(), &raw const patience) })
        .filter(|&signal| signal > 0)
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
