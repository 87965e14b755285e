//! Rust ignores SIGPIPE before `main` and resets it before `exec`. This undoes both, so that a
//! program gets the disposition that its caller chose, and a closed pipe ends a report quietly.

use std::sync::atomic::{AtomicUsize, Ordering};

static INHERITED: AtomicUsize = AtomicUsize::new(libc::SIG_DFL);

#[used]
#[unsafe(link_section = ".init_array")]
static BEFORE_MAIN: extern "C" fn() = remember;

extern "C" fn remember() {
    INHERITED.store(replace(libc::SIG_IGN), Ordering::Relaxed);
}

/// Gives SIGPIPE the disposition that this process started with.
pub fn restore() {
    replace(INHERITED.load(Ordering::Relaxed));
}

fn replace(disposition: libc::sighandler_t) -> libc::sighandler_t {
    // SAFETY: no handler survives `exec`, so the disposition is SIG_IGN or SIG_DFL.
    unsafe { libc::signal(libc::SIGPIPE, disposition) }
}
