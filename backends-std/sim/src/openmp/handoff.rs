//! Runs a region on another thread, where the calling one cannot give it a team of its own.
//!
//! libomp runs `target nowait` on its hidden helper threads. To queue such a task it reads a
//! helper's current team with no lock, so a helper must never enter a parallel region. It hands the
//! region to a *proxy*, which to libomp is an ordinary initial thread, and waits.

use std::cell::Cell;
use std::ffi::{c_int, c_void};
use std::mem::MaybeUninit;
use std::ptr::null_mut;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicUsize};

use lighter_host::{log, threads};

use super::libomp::{self, Libomp};
use super::semaphore::Semaphore;
use super::team::{self, Origin};

/// More than libomp ever has.
const MOST_HELPERS: usize = 32;

/// The proxies that have no work. The first is preferred, since its team's threads may be awake.
static IDLE: [AtomicPtr<Proxy>; MOST_HELPERS] = [const { AtomicPtr::new(null_mut()) }; _];
/// How many have work.
static BUSY: AtomicUsize = AtomicUsize::new(0);

/// Whether the calling thread is one of libomp's hidden helpers.
#[inline(always)]
pub fn on_helper() -> bool {
    team::with_is_helper(Cell::get).unwrap_or_else(classify)
}

/// The helpers run only tasks, in the team whose primary thread has the global number 1. Every
/// other team's numbers lie above theirs.
#[cold]
fn classify() -> bool {
    let Some(libomp) = libomp::if_found() else { return false };
    let global = libomp.thread();
    let is_helper = global > 1
        && global == (libomp.omp_get_thread_num)() + 1
        && (libomp.omp_in_explicit_task)() != 0;
    team::with_is_helper(|known| known.set(Some(is_helper)));
    is_helper
}

/// Whether the caller is in a task of a team of one thread. libomp would keep that task current
/// inside the region, and `omp_in_final` would answer for it.
pub fn in_task_of_serial_team() -> bool {
    let libomp = libomp::get();
    (libomp.omp_in_explicit_task)() != 0
        && (libomp.omp_get_num_threads)() == 1
        && (libomp.omp_get_level)() > 0
}

/// Runs `work` as a target region on another thread, and waits for it.
#[inline(never)]
pub fn region(origin: Origin, work: impl FnOnce() + Send) {
    let libomp = libomp::get();
    // The `thread_limit` clause of a `target` is a setting of the calling task.
    let thread_limit = (libomp.omp_get_thread_limit)();
    let origin = Origin { holds_helper: on_helper(), ..origin };
    let mut work = Some(work);
    let mut job = || {
        libomp.limit_threads(thread_limit);
        if let Some(work) = work.take() {
            team::region(origin, work);
        }
    };
    // A proxy would not survive `omp_pause_resource` on the program's thread.
    let done = if origin.holds_helper {
        Proxy::take(libomp).map(|proxy| proxy.run(&mut job)).is_some()
    } else {
        threads::run_on_new(stack_bytes(libomp), job)
    };
    if !done {
        log::error(format_args!("the simulator cannot start a thread for a target region"));
        std::process::abort()
    }
}

/// At exit libomp waits for its helpers, so a region that calls `exit` would wait for itself. The
/// process ends here instead.
extern "C" fn end_if_helper_waits(status: c_int, _: *mut c_void) {
    if team::current().origin.holds_helper && BUSY.load(Relaxed) > 0 {
        // SAFETY: null stands for every stream.
        unsafe {
            libc::fflush(null_mut());
            libc::_exit(status)
        }
    }
}

unsafe extern "C" {
    safe fn on_exit(handler: extern "C" fn(c_int, *mut c_void), argument: *mut c_void) -> c_int;
}

/// A region gets as much stack as on the calling thread, within reason: the main one may have no
/// limit.
fn stack_bytes(libomp: &Libomp) -> usize {
    let (mut attributes, mut own) = (MaybeUninit::uninit(), 0);
    // SAFETY: the attributes are used only between being filled in and being destroyed.
    unsafe {
        if libc::pthread_getattr_np(libc::pthread_self(), attributes.as_mut_ptr()) == 0 {
            libc::pthread_attr_getstacksize(attributes.as_ptr(), &mut own);
            libc::pthread_attr_destroy(attributes.as_mut_ptr());
        }
    }
    own.min(1 << 30).max((libomp.kmp_get_stacksize_s)())
}

type Job<'a> = &'a mut (dyn FnMut() + Send);

/// A thread that runs one job after another, and lives as long as the process.
struct Proxy {
    /// The child of a `fork` has this record, but not the thread.
    process: u32,
    /// It points at a [`Job`] from `start` until `done`.
    job: AtomicPtr<()>,
    start: Semaphore,
    done: Semaphore,
}

impl Proxy {
    /// An idle one, or else a new one.
    fn take(libomp: &Libomp) -> Option<&'static Self> {
        static HAS_EXIT_HANDLER: AtomicBool = AtomicBool::new(false);
        let process = std::process::id();
        // SAFETY: proxies are never freed.
        let mut idle =
            IDLE.iter().filter_map(|at| unsafe { at.swap(null_mut(), Acquire).as_ref() });
        idle.find(|proxy| proxy.process == process).or_else(|| {
            if !HAS_EXIT_HANDLER.swap(true, Relaxed) {
                on_exit(end_if_helper_waits, null_mut());
            }
            let (job, start, done) = (AtomicPtr::default(), Semaphore::new(0), Semaphore::new(0));
            let proxy: &Self = Box::leak(Box::new(Self { process, job, start, done }));
            threads::spawn(stack_bytes(libomp), || proxy.serve()).then_some(proxy)
        })
    }

    /// Has the thread run `job`, and then be idle.
    fn run(&'static self, mut job: Job<'_>) {
        self.job.store((&raw mut job).cast(), Relaxed);
        BUSY.fetch_add(1, Relaxed);
        self.start.post();
        self.done.wait();
        BUSY.fetch_sub(1, Relaxed);
        let this = std::ptr::from_ref(self).cast_mut();
        _ = IDLE.iter().any(|at| at.compare_exchange(null_mut(), this, Release, Relaxed).is_ok());
    }

    fn serve(&self) {
        loop {
            self.start.wait();
            // SAFETY: `run` lends the job until it hears that it is done.
            unsafe { (*self.job.load(Relaxed).cast::<Job<'_>>())() };
            self.done.post();
        }
    }
}
