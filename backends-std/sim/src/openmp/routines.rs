//! The routines whose answers, or effects, belong to the device or to the region.

use std::sync::atomic::Ordering::Relaxed;

use super::libomp::{self, Location};
use super::settings::Settings;
use super::team::{apart, current, is_quiet, open};

/// Routines that are libomp's own, once it knows of the team.
macro_rules! in_own_team {
    ($($([$safety:ident])? fn $name:ident($($argument:ident: $type:ty),*) $(-> $result:ty)?;)*) => {$(
        pub $($safety)? extern "C" fn $name($($argument: $type),*) $(-> $result)? {
            // SAFETY: the caller keeps the contract of libomp's routine.
            $($safety)? { (open().0.$name)($($argument),*) }
        }
    )*};
}

in_own_team! {
    [unsafe] fn omp_aligned_alloc(alignment: usize, size: usize, allocator: usize) -> usize;
    [unsafe] fn omp_aligned_calloc(alignment: usize, count: usize, size: usize, allocator: usize) -> usize;
    [unsafe] fn omp_alloc(size: usize, allocator: usize) -> usize;
    [unsafe] fn omp_calloc(count: usize, size: usize, allocator: usize) -> usize;
    fn omp_get_default_allocator() -> usize;
    fn omp_get_dynamic() -> i32;
    fn omp_get_max_threads() -> i32;
    fn omp_get_schedule(kind: &mut u32, chunk: &mut i32);
    fn omp_in_explicit_task() -> i32;
    fn omp_in_final() -> i32;
    [unsafe] fn omp_set_default_allocator(allocator: usize);
    fn omp_set_default_device(device: i32);
    fn omp_set_dynamic(dynamic: i32);
    fn omp_set_num_threads(threads: i32);
    fn omp_set_schedule(kind: u32, chunk: i32);
}

/// The compiler calls it before any other entry point that takes the thread's number.
pub extern "C" fn __kmpc_global_thread_num(_: Location) -> i32 {
    if is_quiet() { libomp::get() } else { open().0 }.thread()
}

/// # Safety
/// The arguments are the compiler's.
pub unsafe extern "C" fn __kmpc_barrier(location: Location, thread: i32) {
    // SAFETY: the caller's promise.
    unsafe { (apart().__kmpc_barrier)(location, thread) }
}

pub extern "C" fn omp_get_thread_num() -> i32 {
    if is_quiet() { 0 } else { (open().0.omp_get_thread_num)() }
}

pub extern "C" fn omp_get_num_threads() -> i32 {
    if is_quiet() { 1 } else { (open().0.omp_get_num_threads)() }
}

fn device() -> &'static Settings {
    current().origin.device.settings()
}

pub extern "C" fn omp_is_initial_device() -> i32 {
    0
}

pub extern "C" fn omp_get_device_num() -> i32 {
    current().origin.device.number()
}

pub extern "C" fn omp_get_team_num() -> i32 {
    current().number
}

pub extern "C" fn omp_get_num_teams() -> i32 {
    current().count
}

pub extern "C" fn omp_get_max_teams() -> i32 {
    device().teams.load(Relaxed)
}

pub extern "C" fn omp_set_num_teams(teams: i32) {
    if teams > 0 {
        device().teams.store(teams, Relaxed);
    }
}

pub extern "C" fn omp_get_teams_thread_limit() -> i32 {
    device().teams_thread_limit.load(Relaxed)
}

pub extern "C" fn omp_set_teams_thread_limit(threads: i32) {
    if threads > 0 {
        device().teams_thread_limit.store(threads, Relaxed);
    }
}

pub extern "C" fn omp_get_thread_limit() -> i32 {
    open().1.thread_limit
}

pub extern "C" fn omp_get_level() -> i32 {
    let (libomp, base) = open();
    (libomp.omp_get_level)() - base.level
}

pub extern "C" fn omp_get_active_level() -> i32 {
    let (libomp, base) = open();
    (libomp.omp_get_active_level)() - base.active_level
}

pub extern "C" fn omp_in_parallel() -> i32 {
    (omp_get_active_level() > 0).into()
}

pub extern "C" fn omp_get_ancestor_thread_num(level: i32) -> i32 {
    let (libomp, base) = open();
    match level {
        ..0 => -1,
        0 => 0,
        _ => (libomp.omp_get_ancestor_thread_num)(level.saturating_add(base.level)),
    }
}

pub extern "C" fn omp_get_team_size(level: i32) -> i32 {
    let (libomp, base) = open();
    match level {
        ..0 => -1,
        0 => 1,
        _ => (libomp.omp_get_team_size)(level.saturating_add(base.level)),
    }
}

pub extern "C" fn omp_get_max_active_levels() -> i32 {
    let (libomp, base) = open();
    match (libomp.omp_get_max_active_levels)() {
        i32::MAX => i32::MAX,
        levels => levels - base.active_level,
    }
}

pub extern "C" fn omp_set_max_active_levels(levels: i32) {
    let (libomp, base) = open();
    if levels >= 0 {
        (libomp.omp_set_max_active_levels)(levels.saturating_add(base.active_level));
    }
}

pub extern "C" fn omp_get_nested() -> i32 {
    (omp_get_max_active_levels() > 1).into()
}

pub extern "C" fn omp_set_nested(nested: i32) {
    omp_set_max_active_levels(if nested == 0 {
        omp_get_max_active_levels().min(1)
    } else {
        i32::MAX
    });
}

/// The forms that Fortran calls without an interface, which take their arguments by reference.
pub mod by_reference {
    macro_rules! forms {
        ($(fn $name:ident($($argument:ident: $type:ty),*) $(-> $result:ty)?;)*) => {$(
            pub extern "C" fn $name($($argument: &$type),*) $(-> $result)? {
                super::$name($(*$argument),*)
            }
        )*};
    }

    forms! {
        fn omp_get_ancestor_thread_num(level: i32) -> i32;
        fn omp_get_team_size(level: i32) -> i32;
        fn omp_set_default_device(device: i32);
        fn omp_set_dynamic(dynamic: i32);
        fn omp_set_max_active_levels(levels: i32);
        fn omp_set_nested(nested: i32);
        fn omp_set_num_teams(teams: i32);
        fn omp_set_num_threads(threads: i32);
        fn omp_set_schedule(kind: u32, chunk: i32);
        fn omp_set_teams_thread_limit(threads: i32);
    }
}
