//! Tells a signal for this process alone from one for its whole group, which has reached the child
//! by itself. Terminals, `timeout` and MPI launchers send the second kind. Nothing in a signal says
//! which it is, so an idle process in the same group is asked whether it has got one too.

use std::io::{Read, Write};
use std::os::unix::net::UnixStream;
use std::time::Duration;

use super::{set_of, take};

/// How long a sender may take from one process of a job to the next.
const LAG_MILLISECONDS: i64 = 20;

pub struct Witness {
    pid: libc::pid_t,
    line: UnixStream,
}

impl Witness {
    /// It inherits the blocked signals, so they stay pending until it is asked.
    pub fn start() -> Option<Self> {
        let (line, far_end) = UnixStream::pair().ok()?;
        line.set_read_timeout(Some(Duration::from_secs(1))).ok()?;
        // SAFETY: this process has one thread.
        match unsafe { libc::fork() } {
            -1 => None,
            0 => {
                drop(line);
                answer(far_end)
            }
            pid => Some(Self { pid, line }),
        }
    }

    pub fn has_got(&mut self, signal: i32) -> bool {
        let mut reply = [signal as u8];
        let asked = self.line.write_all(&reply).and_then(|()| self.line.read_exact(&mut reply));
        asked.is_ok() && i32::from(reply[0]) == signal
    }
}

/// Replies to each signal's number with the same, or with zero, until the line is closed.
fn answer(mut line: UnixStream) -> ! {
    // A signal for every process that is called `lighter` must be passed on.
    // SAFETY: the name is a C string.
    unsafe { libc::prctl(libc::PR_SET_NAME, c"signal-witness".as_ptr()) };
    let mut asked = [0];
    while line.read_exact(&mut asked).is_ok() {
        let got = take(&set_of([asked[0].into()]), LAG_MILLISECONDS);
        _ = line.write_all(&[got.unwrap_or(0) as u8]);
    }
    // SAFETY: it has no preconditions.
    unsafe { libc::_exit(0) }
}

impl Drop for Witness {
    fn drop(&mut self) {
        // SAFETY: the process has not been reaped, so the id is still its own.
        unsafe {
            libc::kill(self.pid, libc::SIGKILL);
            libc::waitpid(self.pid, std::ptr::null_mut(), 0);
        }
    }
}
