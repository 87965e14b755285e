//! What the teams of a league do together: `distribute`, and reductions.

use std::cell::Cell;
use std::mem::ManuallyDrop;
use std::sync::{Mutex, MutexGuard, PoisonError};

use super::libomp::{self, Location};
use super::share::Share;
use super::team;

const DISTRIBUTE_CHUNKED: i32 = 91;
const DISTRIBUTE: i32 = 92;
/// The flag in the location of a `distribute`.
const IN_DISTRIBUTE: i32 = 0x800;

/// A team's first run of a loop, and the way to its next, in the loop's own numbers.
struct Part {
    lower: i128,
    upper: i128,
    stride: i128,
    has_last: bool,
}

/// The calling team's part of the loop from `lower` to `upper`, which is not empty.
fn distribute(lower: i128, upper: i128, step: i128, chunk: u64) -> Part {
    let team = team::current();
    let trips = ((upper - lower) / step + 1) as u64;
    let first = Share::new(team.number, team.count).of(0..trips, chunk).next();
    let run = first.clone().unwrap_or(trips..trips);
    let (stride, has_last) = match (trips - 1).checked_div(chunk) {
        Some(last) => {
            let teams = team.count as u64;
            (chunk.saturating_mul(teams).min(trips), last % teams == team.number as u64)
        }
        None => (trips, first.is_some() && run.end == trips),
    };
    Part {
        lower: lower + i128::from(run.start) * step,
        upper: lower + (i128::from(run.end) - 1) * step,
        stride: i128::from(stride) * step,
        has_last,
    }
}

macro_rules! static_init {
    ($($name:ident: $index:ty, $signed:ty;)*) => {$(
        #[allow(clippy::too_many_arguments)]
        pub unsafe extern "C" fn $name(
            location: Location,
            thread: i32,
            schedule: i32,
            has_last: *mut i32,
            lower: *mut $index,
            upper: *mut $index,
            stride: *mut $signed,
            step: $signed,
            chunk: $signed,
        ) {
            // SAFETY: the arguments are the compiler's.
            unsafe {
                if !matches!(schedule, DISTRIBUTE | DISTRIBUTE_CHUNKED) {
                    let init = libomp::get().$name;
                    return init(location, thread, schedule, has_last, lower, upper, stride, step, chunk);
                }
                let empty = if step > 0 { *upper < *lower } else { *lower < *upper };
                if empty {
                    (*stride, *has_last) = (step, 0);
                    return;
                }
                let chunk = if schedule == DISTRIBUTE { 0 } else { chunk.max(1) as u64 };
                let part = distribute((*lower).into(), (*upper).into(), step.into(), chunk);
                (*lower, *upper) = (part.lower as $index, part.upper as $index);
                (*stride, *has_last) = (part.stride as $signed, part.has_last.into());
            }
        }
    )*};
}

static_init! {
    __kmpc_for_static_init_4: i32, i32;
    __kmpc_for_static_init_4u: u32, i32;
    __kmpc_for_static_init_8: i64, i64;
    __kmpc_for_static_init_8u: u64, i64;
}

/// libomp never heard of the start of a `distribute`, and so must not hear of its end.
pub unsafe extern "C" fn __kmpc_for_static_fini(location: Location, thread: i32) {
    // SAFETY: the arguments are the compiler's. A location's second word holds its flags.
    unsafe {
        if location.cast::<[i32; 2]>().as_ref().is_none_or(|[_, flags]| flags & IN_DISTRIBUTE == 0)
        {
            (libomp::get().__kmpc_for_static_fini)(location, thread);
        }
    }
}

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
