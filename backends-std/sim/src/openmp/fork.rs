//! Parallel regions: libomp's, with each thread told which team it works for.

use std::arch::naked_asm;
use std::ffi::c_char;

use super::cancel;
use super::libomp::{self, Libomp, Location, Microtask, nowhere};
use super::team::{self, Team};
use crate::call;

/// The body of a construct, and the words that it captures.
#[derive(Clone, Copy)]
pub struct Body<'a> {
    microtask: Microtask,
    captures: &'a [usize],
}

impl Body<'_> {
    /// # Safety
    /// The microtask takes these `count` words, and they stay valid.
    pub unsafe fn new(microtask: Microtask, captures: *const usize, count: usize) -> Self {
        let captures = match count {
            0 => &[],
            // SAFETY: the caller's promise.
            _ => unsafe { std::slice::from_raw_parts(captures, count) },
        };
        Self { microtask, captures }
    }

    /// Runs it on the thread that has these numbers in libomp and in its team.
    #[inline(always)]
    pub fn run(self, thread: i32, in_team: i32) {
        let numbers = [&raw const thread as usize, &raw const in_team as usize];
        // SAFETY: `new`'s caller promised that it takes them.
        unsafe { call::function(self.microtask, numbers, self.captures) }
    }
}

/// Has each thread of a new team of libomp's call `work` with its two numbers.
pub fn threads<F: Fn(i32, i32) + Sync>(libomp: &Libomp, location: Location, work: F) {
    extern "C" fn microtask<F: Fn(i32, i32)>(thread: &i32, in_team: &i32, work: &F) {
        work(*thread, *in_team);
    }
    let microtask = microtask::<F> as *const () as Microtask;
    // SAFETY: the microtask takes one word, and has returned on every thread when the fork does.
    unsafe { (libomp.__kmpc_fork_call)(location, 1, microtask, &raw const work) }
}

/// Runs a `parallel` construct, whose clauses libomp has been given.
#[inline(always)]
pub fn parallel(location: Location, body: Body<'_>) {
    if !team::quiet_parallel(|thread| body.run(thread, 0)) {
        fork_in_libomp(location, body.microtask, body.captures);
    }
}

#[inline(never)]
fn fork_in_libomp(location: Location, microtask: Microtask, captures: &[usize]) {
    let body = Body { microtask, captures };
    let (libomp, _) = team::open();
    Parent::fork(libomp, |parent| {
        // By value, since each pointer that a worker follows costs it a cache miss.
        threads(libomp, location, move |thread, in_team| {
            parent.adopt(|| body.run(thread, in_team))
        });
    });
}

/// The same, in a library that GCC has built.
#[allow(non_snake_case)]
pub unsafe extern "C" fn GOMP_parallel(
    body: extern "C" fn(usize),
    data: usize,
    threads: u32,
    flags: u32,
) {
    type Work<'a> = &'a (dyn Fn() + Sync);
    extern "C" fn call(work: usize) {
        // SAFETY: it is the address of a `Work` that outlives the fork.
        unsafe { (*(work as *const Work<'_>))() }
    }
    let (libomp, _) = team::open();
    Parent::fork(libomp, |parent| {
        let work: Work<'_> = &|| parent.adopt(|| body(data));
        // SAFETY: `call` takes this word, and the rest is the compiler's.
        unsafe { (libomp.GOMP_parallel)(call, &raw const work as usize, threads, flags) }
    });
}

/// What the threads of a `parallel` take over from the thread that forks them.
struct Parent {
    libomp: &'static Libomp,
    team: Team,
    /// What is left of the team's limit on threads.
    room: i32,
}

impl Parent {
    #[inline]
    fn fork(libomp: &'static Libomp, fork: impl FnOnce(Self)) {
        let own = team::current();
        let mut team = own;
        team.combining = own.combining.inherited();
        fork(Self { libomp, team, room: (libomp.omp_get_thread_limit)() });
        own.join();
    }

    /// Runs the calling thread's part of the region.
    #[inline]
    fn adopt(&self, work: impl FnOnce()) {
        let Self { libomp, team, room } = *self;
        team.join();
        // libomp applies the limit to each fork alone, so the threads split it.
        libomp.limit_threads((room / (libomp.omp_get_num_threads)()).max(1));
        let may_cancel = cancel::is_enabled(libomp);
        if !team.calls_libraries() && !may_cancel {
            return work();
        }
        team::with_libraries(|| {
            work();
            // The tasks that are left must run now, since the thread may serve the host next.
            // SAFETY: every thread of the team comes here.
            unsafe {
                match may_cancel {
                    true => cancel::end_parallel(libomp),
                    false => (libomp.__kmpc_barrier)(nowhere(), libomp.thread()),
                }
            }
        });
    }
}

/// A `num_threads` clause.
pub extern "C" fn __kmpc_push_num_threads(location: Location, thread: i32, threads: i32) {
    if !team::stays_quiet() {
        // SAFETY: the arguments are the compiler's.
        unsafe { (team::open().0.__kmpc_push_num_threads)(location, thread, threads) }
    }
}

/// One with the `strict` modifier, which only a stated limit caps.
pub extern "C" fn __kmpc_push_num_threads_strict(
    location: Location,
    thread: i32,
    threads: i32,
    severity: i32,
    message: *const c_char,
) {
    let (libomp, base) = team::open();
    libomp.limit_threads((libomp.omp_get_thread_limit)().max(threads.min(base.thread_limit)));
    // SAFETY: the arguments are the compiler's.
    unsafe { (libomp.__kmpc_push_num_threads_strict)(location, thread, threads, severity, message) }
}

/// Defines `fn(location, count, microtask, captures...)`, which calls `$target` with a pointer to
/// the captures. The three in registers go where the return address was, below the others.
macro_rules! with_captures {
    ($name:ident => $target:path) => {
        #[unsafe(naked)]
        pub unsafe extern "C" fn $name() {
            naked_asm!(
                ".cfi_startproc",
                "pop rax",
                ".cfi_def_cfa_offset 0",
                ".cfi_register rip, rax",
                "push r9",
                ".cfi_def_cfa_offset 8",
                "push r8",
                ".cfi_def_cfa_offset 16",
                "push rcx",
                ".cfi_def_cfa_offset 24",
                "mov rcx, rsp",
                "push rax",
                ".cfi_def_cfa_offset 32",
                ".cfi_offset rip, -32",
                "call {}",
                "mov rax, [rsp]",
                "mov [rsp + 24], rax",
                ".cfi_offset rip, -8",
                "add rsp, 24",
                ".cfi_def_cfa_offset 8",
                "ret",
                ".cfi_endproc",
                sym $target,
            )
        }
    };
}

with_captures!(__kmpc_fork_call => fork_call);
with_captures!(__kmpc_fork_teams => super::league::fork_teams);

unsafe extern "C" fn fork_call(
    location: Location,
    count: u32,
    microtask: Microtask,
    captures: *const usize,
) {
    // SAFETY: the arguments are the compiler's.
    parallel(location, unsafe { Body::new(microtask, captures, count as usize) });
}

/// The form that clang's `-fopenmp-enable-irbuilder` uses, with at most one capture.
pub unsafe extern "C" fn __kmpc_fork_call_if(
    location: Location,
    count: u32,
    microtask: Microtask,
    condition: i32,
    capture: usize,
) {
    if condition == 0 {
        __kmpc_push_num_threads(location, libomp::get().thread(), 1);
    }
    // SAFETY: the arguments are the compiler's.
    unsafe { fork_call(location, count.min(1), microtask, &raw const capture) }
}
