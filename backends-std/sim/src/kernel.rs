//! A loaded kernel, and what must happen around a call of it.

use std::sync::atomic::{AtomicBool, AtomicU32, Ordering::Relaxed};

use lighter_core::device::{KernelId, Launch};
use lighter_os::lock::is_single_threaded;
use lighter_os::{cancellation, fork};

use crate::openmp::{self, Imports, Origin, flang, handoff};
use crate::{call, call_graph, tools};

/// Starting the decoder takes half a millisecond, and a lone thread saves only nanoseconds on each
/// launch of a self-contained kernel. In a process with more threads, a kernel is examined at once.
const LAUNCHES_BEFORE_EXAMINING: u32 = 100_000;

/// What one call of a kernel stands for.
#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    /// A whole region, in an image that calls no OpenMP routine.
    Plain,
    /// A whole region, as clang's kernels are.
    Region,
    /// One team's part of a region, as flang's are.
    Team,
}

/// What a [`KernelId`] points at.
pub struct Entry {
    address: usize,
    kind: Kind,
    origin: Origin,
    /// Whether it is known to reach neither OpenMP nor a cancellation point.
    is_self_contained: AtomicBool,
    /// The launches until its code is examined for that. Zero if it has been, or never will be.
    countdown: AtomicU32,
}

/// # Safety
/// The kernel is the [`id`](Entry::id) of an entry whose image is loaded, and takes the launch's
/// arguments.
#[inline(always)]
pub unsafe fn run(launch: &Launch<'_>) {
    // SAFETY: the caller's promise.
    unsafe {
        let entry = &*std::ptr::with_exposed_provenance::<Entry>(launch.kernel.0);
        if entry.is_self_contained.load(Relaxed) {
            call::kernel(entry.address, launch);
        } else {
            entry.run_guarded(launch);
        }
    }
}

impl Entry {
    pub fn new(address: usize, kind: Kind, origin: Origin) -> Self {
        let countdown = if kind == Kind::Team { 0 } else { LAUNCHES_BEFORE_EXAMINING };
        Self { address, kind, origin, is_self_contained: false.into(), countdown: countdown.into() }
    }

    pub fn id(&self) -> KernelId {
        KernelId(std::ptr::from_ref(self).expose_provenance())
    }

    /// Runs a kernel that may reach OpenMP or a cancellation point.
    ///
    /// # Safety
    /// The launch is of this kernel, which is loaded and takes its arguments.
    #[inline(never)]
    unsafe fn run_guarded(&self, launch: &Launch<'_>) {
        // SAFETY: the caller's promise.
        unsafe {
            if self.is_due() {
                self.examine_and_run(launch);
            } else if is_single_threaded() {
                self.run_by_kind(launch, || false);
            } else {
                cancellation::deferring(|| self.run_by_kind(launch, handoff::on_helper));
            }
        }
    }

    /// # Safety
    /// The kernel is loaded, and takes the launch's arguments.
    #[inline(always)]
    unsafe fn run_by_kind(&self, launch: &Launch<'_>, on_helper: impl FnOnce() -> bool) {
        // SAFETY: the caller's promise.
        unsafe {
            if self.kind == Kind::Plain {
                call::kernel(self.address, launch);
            } else if self.needs_only_a_team() && !on_helper() {
                openmp::region(self.origin, || call::kernel(self.address, launch));
            } else {
                self.run_any(launch);
            }
        }
    }

    fn needs_only_a_team(&self) -> bool {
        self.kind == Kind::Region && self.origin.imports - Imports::UNSEEN == Imports::REPLACED
    }

    /// Gives the kernel its league, its libraries and a thread that can hold its team.
    ///
    /// # Safety
    /// The kernel is loaded, and takes the launch's arguments.
    #[inline(never)]
    unsafe fn run_any(&self, launch: &Launch<'_>) {
        let &Self { address, kind, origin, .. } = self;
        // SAFETY: the caller's promise.
        let call = || unsafe { call::kernel(address, launch) };
        let teams = || if kind == Kind::Team { flang::launch(&launch.grid, call) } else { call() };
        let work = || openmp::with_libraries(teams);
        let is_elsewhere = handoff::on_helper()
            || origin.imports.contains(Imports::TASK_QUERIES) && handoff::in_task_of_serial_team();
        // A sanitized image always comes here, since it imports the sanitizer's functions.
        tools::in_order(|| {
            if is_elsewhere { handoff::region(origin, work) } else { openmp::region(origin, work) }
        })
    }

    /// Counts a launch. True, for one caller only, when it is time to examine the code.
    #[inline]
    fn is_due(&self) -> bool {
        match self.countdown.load(Relaxed) {
            0 => false,
            left @ 2.. if is_single_threaded() => {
                self.countdown.store(left - 1, Relaxed);
                false
            }
            _ => self.countdown.swap(0, Relaxed) != 0,
        }
    }

    /// Finds out first whether the kernel is self-contained.
    ///
    /// # Safety
    /// The launch is of this kernel, which is loaded and takes its arguments.
    #[cold]
    #[inline(never)]
    unsafe fn examine_and_run(&self, launch: &Launch<'_>) {
        // The child of a `fork` would inherit the locks of the decoder's tables and of the loader.
        let postponed = fork::postpone();
        // SAFETY: the caller's promise.
        let answer = unsafe { call_graph::is_self_contained(self.address) };
        drop(postponed);
        // Valgrind's race detectors would report a plain store.
        self.is_self_contained.fetch_or(answer, Relaxed);
        // SAFETY: the caller's promise.
        unsafe { run(launch) }
    }
}
