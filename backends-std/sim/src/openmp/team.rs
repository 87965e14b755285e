//! The team that a thread works for.
//!
//! To libomp, a team's initial thread is inside a parallel region of one thread. That gives it a
//! task and settings of its own, and nobody to share loops and barriers with. What remains is to
//! count the levels of nesting from there.
//!
//! Opening such a region costs more than a small team's work. So a team that gets one thread is
//! *quiet*: libomp hears neither of it nor of its `parallel` until a routine or a clause needs
//! that. This is sound only if the image has no way to libomp but ours.

use std::cell::Cell;
use std::ops::Range;

use super::libomp::{self, Libomp, nowhere};
use super::reduction::Combining;
use super::{DeviceId, Imports};

pub const UNLIMITED: i32 = i32::MAX;
/// Clauses may ask for more threads than there are processors, up to this many in a region.
pub const OVERSUBSCRIBED_THREADS: i32 = 64;
/// `omp_default_mem_alloc`
const DEFAULT_ALLOCATOR: usize = 1;

/// The code that a region runs, and where.
#[derive(Clone, Copy)]
pub struct Origin {
    pub device: DeviceId,
    pub imports: Imports,
    /// Whether one of libomp's hidden helpers is waiting for it.
    pub holds_helper: bool,
}

impl Origin {
    #[inline(always)]
    pub const fn new(device: DeviceId, imports: Imports) -> Self {
        Self { device, imports, holds_helper: false }
    }
}

/// The threads that a team of a league gets.
#[derive(Clone, Copy)]
pub struct Limits {
    /// What `omp_get_thread_limit` says.
    pub stated: i32,
    pub most: i32,
    /// Unless a clause says otherwise.
    pub usual: i32,
}

/// What all the threads of a team know of it.
#[derive(Clone, Copy)]
pub struct Team {
    pub origin: Origin,
    /// Its place in the league, and the league's size.
    pub number: i32,
    pub count: i32,
    pub combining: Combining,
    /// `None` until libomp has been told of it.
    base: Option<Base>,
    quiet: Option<Quiet>,
}

/// What a team keeps while it is quiet.
#[derive(Clone, Copy)]
struct Quiet {
    /// libomp has yet to hear of these.
    limits: Limits,
    /// libomp's number for the team's one thread.
    thread: i32,
}

/// Where a team's initial thread stands in libomp.
#[derive(Clone, Copy)]
pub struct Base {
    pub level: i32,
    pub active_level: i32,
    /// The size of libomp's team around it.
    pub neighbours: i32,
    /// What `omp_get_thread_limit` says.
    pub thread_limit: i32,
    /// The thread's default allocator before. libomp does not always put it back.
    outer_allocator: usize,
}

struct Place {
    /// A region that has not needed a team yet. It overrides `team`.
    untouched: Cell<Option<Origin>>,
    /// A worker keeps it after its part of a parallel region, for the tasks that are left.
    team: Cell<Team>,
    /// Whether the team has entered a `parallel` quietly, and is still inside.
    in_parallel: Cell<bool>,
    /// Whether the thread has gone [`apart`] from its league.
    is_apart: Cell<bool>,
    /// Whether the thread is running code of an image that calls libraries.
    with_libraries: Cell<bool>,
    is_helper: Cell<Option<bool>>,
}

impl Place {
    #[inline]
    fn team(&self) -> Team {
        self.untouched.get().map_or_else(|| self.team.get(), Team::only)
    }
}

thread_local! {
    /// A thread that a kernel made without OpenMP keeps this first value.
    static PLACE: Place = const {
        let base = Base {
            level: 0,
            active_level: 0,
            neighbours: 1,
            thread_limit: UNLIMITED,
            outer_allocator: DEFAULT_ALLOCATOR,
        };
        let team = Team { base: Some(base), ..Team::only(Origin::new(DeviceId(0), Imports::UNSEEN)) };
        Place {
            untouched: Cell::new(None),
            team: Cell::new(team),
            in_parallel: Cell::new(false),
            is_apart: Cell::new(false),
            with_libraries: Cell::new(false),
            is_helper: Cell::new(None),
        }
    };
}

/// The calling thread's. Finding it is a call into the dynamic loader, so a hot path does that once.
#[inline(always)]
fn place() -> &'static Place {
    // SAFETY: it has no destructor, so it lasts as long as the thread. It is not `Sync`, so the
    // reference cannot leave the thread.
    unsafe { &*PLACE.with(std::ptr::from_ref) }
}

/// Runs an image's code as a target region.
#[inline(always)]
pub fn region<R>(origin: Origin, work: impl FnOnce() -> R) -> R {
    let place = place();
    let outer = place.untouched.replace(Some(origin));
    let result = work();
    if place.untouched.replace(outer).is_none() {
        end(place);
    }
    result
}

/// Lends what is known of whether the thread is one of libomp's hidden helpers. It is kept here so
/// that a launch looks up only one thread-local variable.
#[inline(always)]
pub fn with_is_helper<R>(work: impl FnOnce(&Cell<Option<bool>>) -> R) -> R {
    work(&place().is_helper)
}

/// The calling thread's team.
#[inline]
pub fn current() -> Team {
    place().team()
}

/// Makes sure that libomp knows of the calling thread's team.
#[inline]
pub fn open() -> (&'static Libomp, Base) {
    let libomp = libomp::get();
    (libomp, current().base.unwrap_or_else(|| begin(libomp)))
}

/// Runs `work` for the calling thread's team, which then holds in the libraries that it calls.
#[inline]
pub fn with_libraries(work: impl FnOnce()) {
    if !current().calls_libraries() {
        return work();
    }
    // A library may reach libomp by ways that the simulator does not see.
    open();
    let outer = place().with_libraries.replace(true);
    work();
    place().with_libraries.set(outer);
}

/// Whether the host's code gets the device's routines on this thread. While a team is being
/// opened it does not, since libomp calls tools then, and they may call routines.
#[inline]
pub fn serves_libraries() -> bool {
    place().with_libraries.get() && current().base.is_some()
}

/// Whether the calling thread's team is quiet, and so has one thread.
#[inline]
pub fn is_quiet() -> bool {
    current().quiet.is_some()
}

/// Whether it is quiet, and no clause can give it more.
pub fn stays_quiet() -> bool {
    current().quiet.is_some_and(|Quiet { limits, .. }| limits.most.min(limits.stated) == 1)
}

/// The most threads that clauses can give a team. Those written for a GPU ask for hundreds.
fn most_threads() -> i32 {
    current().origin.device.settings().threads.max(OVERSUBSCRIBED_THREADS)
}

/// Sets the limits of the calling thread's team, which has forked nothing yet.
pub fn limit(Limits { stated, most, usual }: Limits) {
    let (libomp, base) = open();
    let thread_limit = stated.min(base.thread_limit);
    Team { base: Some(Base { thread_limit, ..base }), ..current() }.join();
    libomp.limit_threads(most.min(thread_limit).min(most_threads()));
    (libomp.omp_set_num_threads)(usual.min(stated));
}

/// Runs `work` as a `parallel` construct if that can be done quietly, and else returns false.
/// `work` gets libomp's number for the thread.
#[inline(always)]
pub fn quiet_parallel(work: impl FnOnce(i32)) -> bool {
    let place = place();
    let Some(Quiet { thread, .. }) = place.team().quiet else { return false };
    if place.in_parallel.replace(true) {
        return false;
    }
    work(thread);
    place.in_parallel.set(false);
    if place.team.get().quiet.is_none() {
        leave_serial(libomp::get());
    }
    true
}

/// Runs `work`, which [runs](Team::run) teams, and then returns the thread to its own.
pub fn away(work: impl FnOnce()) {
    let place = place();
    let (outer, in_parallel, was_apart) =
        (place.team(), place.in_parallel.take(), place.is_apart.take());
    work();
    if place.is_apart.replace(was_apart) {
        leave_serial(libomp::get());
    }
    place.in_parallel.set(in_parallel);
    outer.join();
}

/// libomp, for a barrier or a reduction. If the calling thread's team is quiet, libomp would take
/// the league's threads for that team. So the thread first enters a parallel region of its own, and
/// stays there for all its further teams.
#[inline]
pub fn apart() -> &'static Libomp {
    let (libomp, place) = (libomp::get(), place());
    if place.team().quiet.is_some() && !place.is_apart.replace(true) {
        enter_serial(libomp);
    }
    libomp
}

fn enter_serial(libomp: &Libomp) {
    // SAFETY: the number is this thread's.
    unsafe { (libomp.__kmpc_serialized_parallel)(nowhere(), libomp.thread()) }
}

#[inline(never)]
fn leave_serial(libomp: &Libomp) {
    // SAFETY: each call here answers an `enter_serial` on the same thread.
    unsafe { (libomp.__kmpc_end_serialized_parallel)(nowhere(), libomp.thread()) }
}

impl Team {
    /// The one team of a region that has no others.
    pub const fn only(origin: Origin) -> Self {
        Self { origin, number: 0, count: 1, combining: Combining::ALONE, base: None, quiet: None }
    }

    /// The same, as the first of `count`.
    pub fn in_league(self, count: i32, combining: Combining) -> Self {
        Self { count, combining, ..self }
    }

    pub fn calls_libraries(&self) -> bool {
        self.origin.imports.contains(Imports::LIBRARY)
    }

    /// The same, quiet, for the thread that has this number in libomp. One thread must be usual
    /// for it.
    pub fn quietly(self, limits: Limits, thread: i32) -> Self {
        Self { quiet: Some(Quiet { limits, thread }), ..self }
    }

    /// Runs `work` as the initial thread of each of these teams, which are new and like this one.
    /// The thread is [`away`].
    #[inline]
    pub fn run(self, turns: impl Iterator<Item = Range<u32>>, work: impl Fn()) {
        self.join();
        let place = place();
        for turn in turns {
            for number in turn {
                // SAFETY: a `Cell` lends no references. Storing all of it would stall the loads that follow.
                unsafe { (*place.team.as_ptr()).number = number as i32 };
                work();
                // A team that has stayed quiet leaves nothing to undo.
                if place.team.get().base.is_some() {
                    end(place);
                    self.join();
                }
            }
        }
    }

    /// Makes the calling thread one of this team's.
    #[inline]
    pub fn join(self) {
        let place = place();
        place.untouched.set(None);
        place.team.set(self);
    }
}

#[inline(never)]
fn begin(libomp: &Libomp) -> Base {
    let neighbours = (libomp.omp_get_num_threads)();
    enter_serial(libomp);
    let base = Base {
        level: (libomp.omp_get_level)(),
        active_level: (libomp.omp_get_active_level)(),
        neighbours,
        // It holds the `thread_limit` clause of a `target`.
        thread_limit: (libomp.omp_get_thread_limit)(),
        outer_allocator: (libomp.omp_get_default_allocator)(),
    };
    let team = current();
    let initial = team.origin.device.settings();
    // This call also has libomp save all of the task's settings, for the region's end.
    (libomp.omp_set_dynamic)(initial.dynamic.into());
    (libomp.omp_set_num_threads)(initial.threads);
    (libomp.omp_set_max_active_levels)(initial.active_levels.saturating_add(base.active_level));
    (libomp.omp_set_schedule)(initial.schedule.0, initial.schedule.1);
    libomp.limit_threads(base.thread_limit.min(most_threads()));
    // SAFETY: the allocator is a predefined one.
    unsafe { (libomp.omp_set_default_allocator)(DEFAULT_ALLOCATOR) };
    Team { base: Some(base), quiet: None, ..team }.join();
    let Some(Quiet { limits, .. }) = team.quiet else { return base };
    limit(limits);
    if place().in_parallel.get() {
        enter_serial(libomp);
    }
    open().1
}

#[inline]
fn end(place: &Place) {
    let Some(base) = place.team.get().base else { return };
    let libomp = libomp::get();
    leave_serial(libomp);
    // SAFETY: the thread had that allocator before.
    unsafe { (libomp.omp_set_default_allocator)(base.outer_allocator) };
}
