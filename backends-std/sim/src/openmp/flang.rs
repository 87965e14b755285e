//! The entry points of a GPU's runtime, which flang's kernels call on every kind of device.
//!
//! Such a kernel is the body of one team, and its launch says how many there are.

use std::ffi::c_void;

use lighter_core::geometry::Grid;

use super::fork::{self, Body};
use super::league::{self, Clauses};
use super::libomp::{Location, Microtask};
use super::share::Share;
use super::team::{self, Limits};

/// Calls a kernel once for each team that `grid` asks for.
pub(crate) fn launch(grid: &Grid, kernel: impl Fn() + Sync) {
    let clauses = Clauses { teams: grid.blocks[0] as i32, thread_limit: grid.threads[0] as i32 };
    if clauses.teams != 1 {
        return league::run(clauses, |_| kernel());
    }
    // It may have no `teams` construct, so the device's settings for those do not apply.
    if clauses.thread_limit > 0 {
        let (most, usual) =
            (clauses.thread_limit, team::current().origin.device.settings().threads);
        team::limit(Limits { stated: most, most, usual });
    }
    kernel();
}

/// Starts a kernel. -1 says that the caller is the team's initial thread.
pub extern "C" fn __kmpc_target_init(_kernel: *const c_void, _launch: *const c_void) -> i32 {
    -1
}

/// Ends a kernel. The launch ends its team.
pub extern "C" fn __kmpc_target_deinit() {}

/// Allocates a variable that the threads of a team share.
pub extern "C" fn __kmpc_alloc_shared(size: usize) -> *mut c_void {
    // SAFETY: any size may be asked for.
    unsafe { libc::malloc(size) }
}

/// Frees such a variable.
///
/// # Safety
/// `__kmpc_alloc_shared` returned it.
pub unsafe extern "C" fn __kmpc_free_shared(variable: *mut c_void, _size: usize) {
    // SAFETY: the caller's promise.
    unsafe { libc::free(variable) }
}

/// Runs a `parallel` construct. -1 stands for a clause that is absent.
///
/// # Safety
/// The arguments are the compiler's.
#[allow(clippy::too_many_arguments)]
pub unsafe extern "C" fn __kmpc_parallel_60(
    location: Location,
    thread: i32,
    condition: i32,
    threads: i32,
    binding: i32,
    microtask: Microtask,
    _wrapper: usize,
    captures: *const usize,
    count: usize,
    _strict: i32,
) {
    let threads = if condition == 0 { 1 } else { threads };
    if threads > 0 {
        fork::__kmpc_push_num_threads(location, thread, threads);
    }
    // SAFETY: the caller's promise.
    unsafe {
        if binding >= 0 {
            (team::open().0.__kmpc_push_proc_bind)(location, thread, binding);
        }
        fork::parallel(location, Body::new(microtask, captures, count));
    }
}

/// Each calls `body` with the caller's share of the numbers below `trips`.
macro_rules! loops {
    ($($index:ty: $distribute:ident, $for:ident, $both:ident;)*) => {$(
        /// Runs a `distribute` loop.
        ///
        /// # Safety
        /// The arguments are the compiler's.
        pub unsafe extern "C" fn $distribute(
            _: Location,
            body: unsafe extern "C" fn($index, usize),
            captures: usize,
            trips: $index,
            chunk: $index,
        ) {
            for run in Share::of_team().of(0..trips.into(), chunk.into()) {
                // SAFETY: the caller's promise.
                run.for_each(|index| unsafe { body(index as $index, captures) });
            }
        }

        /// Runs a `do` loop.
        ///
        /// # Safety
        /// The arguments are the compiler's.
        pub unsafe extern "C" fn $for(
            location: Location,
            body: unsafe extern "C" fn($index, usize),
            captures: usize,
            trips: $index,
            _threads: $index,
            chunk: $index,
        ) {
            for run in Share::of_thread().of(0..trips.into(), chunk.into()) {
                // SAFETY: the caller's promise.
                run.for_each(|index| unsafe { body(index as $index, captures) });
            }
            // flang leaves out the barrier that ends the loop, whether it has `nowait` or not.
            let libomp = team::apart();
            // SAFETY: every thread of the team reaches the loop.
            unsafe { (libomp.__kmpc_barrier)(location, libomp.thread()) }
        }

        /// Runs a `distribute parallel do` loop, inside its `parallel`.
        ///
        /// # Safety
        /// The arguments are the compiler's.
        pub unsafe extern "C" fn $both(
            _: Location,
            body: unsafe extern "C" fn($index, usize),
            captures: usize,
            trips: $index,
            _threads: $index,
            team_chunk: $index,
            thread_chunk: $index,
        ) {
            let (thread, of_team) = (Share::of_thread(), Share::of_team().of(0..trips.into(), team_chunk.into()));
            for run in of_team.flat_map(|run| thread.of(run, thread_chunk.into())) {
                // SAFETY: the caller's promise.
                run.for_each(|index| unsafe { body(index as $index, captures) });
            }
        }
    )*};
}

loops! {
    u32: __kmpc_distribute_static_loop_4u, __kmpc_for_static_loop_4u, __kmpc_distribute_for_static_loop_4u;
    u64: __kmpc_distribute_static_loop_8u, __kmpc_for_static_loop_8u, __kmpc_distribute_for_static_loop_8u;
}

/// Gives the names of the entry points above to the macro `$then`.
#[macro_export]
macro_rules! flang_entry_points {
    ($then:ident! { $($before:tt)* }) => {$then! { $($before)*
        __kmpc_alloc_shared
        __kmpc_distribute_for_static_loop_4u
        __kmpc_distribute_for_static_loop_8u
        __kmpc_distribute_static_loop_4u
        __kmpc_distribute_static_loop_8u
        __kmpc_for_static_loop_4u
        __kmpc_for_static_loop_8u
        __kmpc_free_shared
        __kmpc_parallel_60
        __kmpc_target_deinit
        __kmpc_target_init
    }};
}
