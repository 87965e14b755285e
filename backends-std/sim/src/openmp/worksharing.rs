//! Static schedules, of teams and of threads, and reductions between teams.

use std::cell::Cell;
use std::mem::ManuallyDrop;
use std::ops::Range;
use std::sync::{Mutex, MutexGuard, PoisonError};

use super::libomp::{self, Location};
use super::share::Share;
use super::team;

/// The schedules that clang gives. Any other is a `static` with no chunk size.
const CHUNKED: i32 = 33;
const SIMD_CHUNKED: i32 = 45;
const DISTRIBUTE_CHUNKED: i32 = 91;
const DISTRIBUTE: i32 = 92;
/// `monotonic` and `nonmonotonic`, which change nothing here.
const MODIFIERS: i32 = 3 << 29;

/// The first run of a loop that falls to a team or a thread, and the way to its next.
struct Part {
    run: Range<u64>,
    stride: u64,
    has_last: bool,
}

/// The caller's part of a loop of `trips` iterations, more than zero.
#[inline]
fn part(schedule: i32, trips: u64, chunk: u64) -> Part {
    let share = match schedule {
        DISTRIBUTE | DISTRIBUTE_CHUNKED => Share::of_team(),
        _ => Share::of_thread(),
    };
    let chunk = match schedule {
        CHUNKED | DISTRIBUTE_CHUNKED => chunk,
        SIMD_CHUNKED => trips.div_ceil(share.count).div_ceil(chunk).saturating_mul(chunk),
        _ => 0,
    };
    let mut runs = share.of(0..trips, chunk);
    let run = runs.next().unwrap_or(trips..trips);
    // The compiler adds the stride even after the last run, so a greater one could overflow.
    let stride = (runs.next().map_or(trips, |next| next.start) - run.start).max(1);
    let has_last = match (trips - 1).checked_div(chunk) {
        Some(last) => last % share.count == share.number,
        None => !run.is_empty() && run.end == trips,
    };
    Part { run, stride, has_last }
}

macro_rules! static_init {
    ($($name:ident: $index:ty, $signed:ty;)*) => {$(
        #[allow(clippy::too_many_arguments)]
        pub extern "C" fn $name(
            _: Location,
            _thread: i32,
            schedule: i32,
            has_last: &mut i32,
            lower: &mut $index,
            upper: &mut $index,
            stride: &mut $signed,
            step: $signed,
            chunk: $signed,
        ) {
            let (first, last) = if step > 0 { (*lower, *upper) } else { (*upper, *lower) };
            if last < first {
                (*stride, *has_last) = (step, 0);
                return;
            }
            let span = u64::from(last.abs_diff(first));
            // Compilers count from zero by ones, and a division is slow.
            let trips = if step.unsigned_abs() > 1 { span / u64::from(step.unsigned_abs()) } else { span } + 1;
            let part = part(schedule & !MODIFIERS, trips, chunk.max(1) as u64);
            let steps = |count: u64| (count as $signed).wrapping_mul(step);
            *upper = lower.wrapping_add(steps(part.run.end.wrapping_sub(1)) as $index);
            *lower = lower.wrapping_add(steps(part.run.start) as $index);
            (*stride, *has_last) = (steps(part.stride), part.has_last.into());
        }
    )*};
}

static_init! {
    __kmpc_for_static_init_4: i32, i32;
    __kmpc_for_static_init_4u: u32, i32;
    __kmpc_for_static_init_8: i64, i64;
    __kmpc_for_static_init_8u: u64, i64;
}

/// libomp never heard of the start of a static loop, and so must not hear of its end.
pub extern "C" fn __kmpc_for_static_fini(_: Location, _thread: i32) {}

/// libomp's answer that has the caller combine its copy with the original, by plain stores.
const COMBINE: i32 = 1;

/// libomp keeps only the threads of one team from combining at the same time.
static COMBINING: Mutex<()> = Mutex::new(());

thread_local! {
    static HELD: Cell<Option<ManuallyDrop<MutexGuard<'static, ()>>>> = const { Cell::new(None) };
}

macro_rules! reduce {
    ($($begin:ident, $end:ident;)*) => {$(
        pub unsafe extern "C" fn $begin(
            location: Location,
            thread: i32,
            count: i32,
            size: usize,
            copies: usize,
            combiner: usize,
            lock: usize,
        ) -> i32 {
            // SAFETY: the arguments are the compiler's.
            let answer = unsafe { (libomp::get().$begin)(location, thread, count, size, copies, combiner, lock) };
            if answer == COMBINE && team::current().concurrent {
                let guard = COMBINING.lock().unwrap_or_else(PoisonError::into_inner);
                HELD.set(Some(ManuallyDrop::new(guard)));
            }
            answer
        }

        pub unsafe extern "C" fn $end(location: Location, thread: i32, lock: usize) {
            drop(HELD.take().map(ManuallyDrop::into_inner));
            // SAFETY: the arguments are the compiler's.
            unsafe { (libomp::get().$end)(location, thread, lock) }
        }
    )*};
}

reduce! {
    __kmpc_reduce, __kmpc_end_reduce;
    __kmpc_reduce_nowait, __kmpc_end_reduce_nowait;
}
