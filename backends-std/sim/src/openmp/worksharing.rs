//! Static schedules, of teams and of threads.

use std::ops::Range;

use super::libomp::Location;
use super::share::Share;

/// The schedules that clang gives. Any other counts as `STATIC`, which has no chunk size.
const CHUNKED: i32 = 33;
const STATIC: i32 = 34;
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

/// The caller's part of a loop of `trips` iterations, more than zero. Its variable can count up to
/// `room` iterations without overflow.
#[inline(always)]
fn part(schedule: i32, trips: u64, chunk: u64, room: u64) -> Part {
    let even = |share: Share| {
        let run = share.even_part(trips);
        let has_last = run.start < trips && run.end == trips;
        Part { stride: (trips - run.start).max(1), has_last, run }
    };
    match schedule {
        DISTRIBUTE => even(Share::of_team()),
        DISTRIBUTE_CHUNKED => in_chunks(Share::of_team(), trips, chunk, room),
        CHUNKED => in_chunks(Share::of_thread(), trips, chunk, room),
        SIMD_CHUNKED => {
            let share = Share::of_thread();
            let chunk = trips.div_ceil(share.count).div_ceil(chunk).saturating_mul(chunk);
            in_chunks(share, trips, chunk, room)
        }
        _ => even(Share::of_thread()),
    }
}

/// The part of a loop whose chunks, of a size that is not zero, are dealt in turn.
#[inline(never)]
fn in_chunks(share: Share, trips: u64, chunk: u64, room: u64) -> Part {
    let (share, chunk) = without_overflow(share, trips, chunk, room);
    if share.number >= share.count {
        return Part { run: trips..trips, stride: 1, has_last: false };
    }
    let mut runs = share.of(0..trips, chunk);
    let run = runs.next().unwrap_or(trips..trips);
    // The compiler adds the stride even after the last run, so a greater one could overflow.
    let stride = (runs.next().map_or(trips, |next| next.start) - run.start).max(1);
    Part { run, stride, has_last: (trips - 1) / chunk % share.count == share.number }
}

/// The compiler steps from a chunk to the next by adding a whole round of chunks, and only then
/// compares. If that would overflow at the end of the loop, the loop is divided in another way.
#[inline]
fn without_overflow(share: Share, trips: u64, chunk: u64, room: u64) -> (Share, u64) {
    let round = share.count.saturating_mul(chunk);
    // The end of a chunk is stepped too, and is never past the last iteration.
    let longest_round = room - (trips - 1);
    if round <= longest_round || round >= trips {
        (share, chunk)
    } else if chunk == 1 {
        // For this size, clang may assume that a run is one iteration. So fewer take part.
        (Share { count: longest_round.max(1), ..share }, 1)
    } else {
        // One round of larger chunks, each a whole number of the given ones.
        (share, trips.div_ceil(round).saturating_mul(chunk))
    }
}

macro_rules! static_init {
    ($($name:ident, $combined:ident: $index:ty, $signed:ty;)*) => {$(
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
            #[inline(always)]
            fn init(
                schedule: i32,
                has_last: &mut i32,
                [lower, upper]: [&mut $index; 2],
                stride: &mut $signed,
                step: $signed,
                chunk: $signed,
            ) {
                let (first, last) = if step > 0 { (*lower, *upper) } else { (*upper, *lower) };
                if last < first {
                    (*stride, *has_last) = (step, 0);
                    return;
                }
                let steps_to = |end: $index| u64::from(end.abs_diff(*lower) / step.unsigned_abs().max(1));
                let room = steps_to(if step > 0 { <$index>::MAX } else { <$index>::MIN });
                let part = part(schedule, steps_to(*upper) + 1, chunk.max(1) as u64, room);
                let steps = |count: u64| (count as $signed).wrapping_mul(step);
                *upper = lower.wrapping_add(steps(part.run.end.wrapping_sub(1)) as $index);
                *lower = lower.wrapping_add(steps(part.run.start) as $index);
                (*stride, *has_last) = (steps(part.stride), part.has_last.into());
            }
            let bounds = [lower, upper];
            // Each team of a large league comes here twice. With the usual arguments as
            // constants, most of `init` folds away.
            match (schedule & !MODIFIERS, step) {
                (DISTRIBUTE, 1) => init(DISTRIBUTE, has_last, bounds, stride, 1, 0),
                (STATIC, 1) => init(STATIC, has_last, bounds, stride, 1, 0),
                (schedule, _) => init(schedule, has_last, bounds, stride, step, chunk),
            }
        }

        /// A `distribute parallel do` in flang's host code: the team's part, and then the thread's.
        #[allow(clippy::too_many_arguments)]
        pub extern "C" fn $combined(
            location: Location,
            thread: i32,
            schedule: i32,
            has_last: &mut i32,
            lower: &mut $index,
            upper: &mut $index,
            team_upper: &mut $index,
            stride: &mut $signed,
            step: $signed,
            chunk: $signed,
        ) {
            let mut team_has_last = 0;
            $name(location, thread, DISTRIBUTE, &mut team_has_last, lower, upper, stride, step, 0);
            *team_upper = *upper;
            $name(location, thread, schedule, has_last, lower, upper, stride, step, chunk);
            *has_last &= team_has_last;
        }
    )*};
}

static_init! {
    __kmpc_for_static_init_4, __kmpc_dist_for_static_init_4: i32, i32;
    __kmpc_for_static_init_4u, __kmpc_dist_for_static_init_4u: u32, i32;
    __kmpc_for_static_init_8, __kmpc_dist_for_static_init_8: i64, i64;
    __kmpc_for_static_init_8u, __kmpc_dist_for_static_init_8u: u64, i64;
}

/// libomp never heard of the start of a static loop, and so must not hear of its end.
pub extern "C" fn __kmpc_for_static_fini(_: Location, _thread: i32) {}
