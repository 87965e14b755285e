//! Has a tool write its outputs when a signal is about to kill the process.
//!
//! Only signals that have their default action are taken, and each still kills. Writing is not
//! safe in a handler, since the heap may be locked or damaged. The process is lost in any case,
//! so it is tried, and a timer sends the signal again in case that never ends.

use std::ptr::null_mut;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::time::{Duration, Instant};

use libc::{SIGABRT, SIGBUS, SIGFPE, SIGHUP, SIGILL, SIGINT, SIGSEGV, SIGTERM, SIGXCPU};

/// The signals of a crash. A handler for these cannot return and try later.
pub const FAULTS: [i32; 5] = [SIGABRT, SIGBUS, SIGFPE, SIGILL, SIGSEGV];
/// The signals that ask a process to end.
pub const REQUESTS: [i32; 4] = [SIGHUP, SIGINT, SIGTERM, SIGXCPU];
const PATIENCE: Duration = Duration::from_secs(10);
const RETRY: Duration = Duration::from_micros(200);
const MOST_RETRIES: u32 = 10_000;
const STACK_BYTES: usize = 1 << 20;

/// A tool's [`Outputs::write`], and the signals that it is for.
struct Writer {
    write: fn() -> bool,
    signals: Vec<i32>,
}

/// The profiler's and the checker's.
static WRITERS: [OnceLock<Writer>; 2] = [const { OnceLock::new() }; _];

/// A tool that has something to write before the process dies.
pub trait Outputs {
    /// Writes it. False if that should be tried again, as when its state is locked.
    fn write() -> bool;
}

/// Takes those of the signals that the program has not. Each tool calls it once.
pub fn install<T: Outputs>(signals: impl IntoIterator<Item = i32>) {
    let signals: Vec<_> = signals.into_iter().collect();
    let writer = || Writer { write: T::write, signals: signals.clone() };
    assert!(WRITERS.iter().any(|place| place.set(writer()).is_ok()), "each tool has a place");
    signals.into_iter().filter(|&signal| is_default(signal)).for_each(catch);
}

/// Gives the calling thread a [`SpareStack`] for good.
pub fn reserve_stack() {
    std::mem::forget(SpareStack::new());
}

/// A thread's second stack, for the handler of a stack overflow. It stays on its thread.
pub struct SpareStack(*mut libc::c_void);

impl SpareStack {
    /// `None` if the calling thread has one already, or there is no memory.
    pub fn new() -> Option<Self> {
        if present_stack().ss_flags & libc::SS_DISABLE == 0 {
            return None;
        }
        let rights = libc::PROT_READ | libc::PROT_WRITE;
        let flags = libc::MAP_PRIVATE | libc::MAP_ANON | libc::MAP_NORESERVE | libc::MAP_STACK;
        // SAFETY: the mapping is new, and stays until the thread no longer has it as a stack.
        unsafe {
            let ss_sp = Some(libc::mmap(null_mut(), STACK_BYTES, rights, flags, -1, 0))
                .filter(|&start| start != libc::MAP_FAILED)?;
            libc::sigaltstack(
                &libc::stack_t { ss_sp, ss_flags: 0, ss_size: STACK_BYTES },
                null_mut(),
            );
            Some(Self(ss_sp))
        }
    }
}

impl Drop for SpareStack {
    fn drop(&mut self) {
        let none = libc::stack_t { ss_sp: null_mut(), ss_flags: libc::SS_DISABLE, ss_size: 0 };
        // SAFETY: it is unmapped only if no handler is running on it, and none can start.
        unsafe {
            if present_stack().ss_sp != self.0
                || libc::sigaltstack(&raw const none, null_mut()) == 0
            {
                libc::munmap(self.0, STACK_BYTES);
            }
        }
    }
}

fn present_stack() -> libc::stack_t {
    let mut stack = libc::stack_t { ss_sp: null_mut(), ss_flags: 0, ss_size: 0 };
    // SAFETY: it only fills in the structure.
    unsafe { libc::sigaltstack(null_mut(), &raw mut stack) };
    stack
}

fn is_default(signal: i32) -> bool {
    // SAFETY: zeros are a valid action, and it has a place.
    unsafe {
        let mut present: libc::sigaction = std::mem::zeroed();
        libc::sigaction(signal, null_mut(), &raw mut present);
        present.sa_sigaction == libc::SIG_DFL
    }
}

/// While the handler runs, a second request kills at once.
fn catch(signal: i32) {
    // SAFETY: zeros are a valid action, and the handler has the type that its flags say.
    unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        action.sa_sigaction = handle as *const () as usize;
        action.sa_flags = libc::SA_NODEFER | libc::SA_RESTART;
        match signal {
            SIGSEGV => action.sa_flags |= libc::SA_ONSTACK,
            _ if FAULTS.contains(&signal) => {}
            _ => action.sa_flags |= libc::SA_RESETHAND,
        }
        libc::sigaction(signal, &raw const action, null_mut());
    }
}

extern "C" fn handle(signal: i32) {
    let is_fatal = match FAULTS.contains(&signal) {
        true => !is_first_to_fault() || write_all(signal),
        // The program's own handler may call the one that it replaced, and expects to go on.
        false => is_default(signal) && write_all(signal),
    };
    if is_fatal {
        // SAFETY: neither call has preconditions.
        unsafe {
            libc::signal(signal, libc::SIG_DFL);
            libc::raise(signal);
        }
    }
}

/// The threads of a kernel tend to crash together. The others give the first its time to write.
fn is_first_to_fault() -> bool {
    static FIRST: OnceLock<(libc::pid_t, Instant)> = OnceLock::new();
    // SAFETY: it has no preconditions.
    let (thread, now) = (unsafe { libc::gettid() }, Instant::now());
    let is_first = FIRST.set((thread, now)).is_ok();
    if let Some((_, since)) = FIRST.get().filter(|(first, _)| *first != thread) {
        std::thread::sleep(PATIENCE.saturating_sub(since.elapsed()));
    }
    is_first
}

/// Returns false if a tool is busy, and the signal is going to come again.
fn write_all(signal: i32) -> bool {
    static RETRIES: AtomicU32 = AtomicU32::new(0);
    let watchdog = send_later(signal, PATIENCE);
    let writers = WRITERS.iter().rev().filter_map(OnceLock::get);
    for Writer { write, .. } in writers.filter(|writer| writer.signals.contains(&signal)) {
        while !write() && RETRIES.fetch_add(1, Relaxed) < MOST_RETRIES {
            if !FAULTS.contains(&signal) {
                // SAFETY: the timer is this call's own.
                watchdog.inspect(|&timer| _ = unsafe { libc::timer_delete(timer) });
                catch(signal);
                send_later(signal, RETRY);
                return false;
            }
            std::thread::sleep(RETRY);
        }
    }
    true
}

fn send_later(signal: i32, delay: Duration) -> Option<libc::timer_t> {
    // SAFETY: zeros are valid for both structures, and the timer has a place.
    unsafe {
        let (mut event, mut time): (libc::sigevent, libc::itimerspec) = std::mem::zeroed();
        (event.sigev_notify, event.sigev_signo) = (libc::SIGEV_SIGNAL, signal);
        time.it_value.tv_sec = delay.as_secs() as _;
        time.it_value.tv_nsec = delay.subsec_nanos().into();
        let mut timer = null_mut();
        (libc::timer_create(libc::CLOCK_MONOTONIC, &raw mut event, &raw mut timer) == 0).then(
            || {
                libc::timer_settime(timer, 0, &raw const time, null_mut());
                timer
            },
        )
    }
}
