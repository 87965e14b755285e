//! How many blocks and threads a kernel gets.

use crate::DeviceError;

/// The most blocks that every driver takes in the first dimension, whatever the settings say.
const MOST_BLOCKS: u64 = i32::MAX as u64;

/// The blocks of a launch and the threads of each block, in three dimensions.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Grid {
    /// In x, y and z.
    pub blocks: [u32; 3],
    /// In x, y and z.
    pub threads: [u32; 3],
}

impl Grid {
    /// One block of one thread: a plain call.
    pub const SINGLE: Self = Self::linear(1, 1);

    /// A grid in one dimension.
    pub const fn linear(blocks: u32, threads: u32) -> Self {
        Self { blocks: [blocks, 1, 1], threads: [threads, 1, 1] }
    }
}

/// How the compiler laid a kernel out over its threads.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mode {
    /// No OpenMP device runtime (`ompx_bare`).
    Bare,
    /// One extra warp runs the sequential part.
    Generic,
    /// Every thread runs the whole kernel.
    Spmd,
    /// Written as generic, then turned into SPMD.
    GenericSpmd,
    /// SPMD with one iteration for each thread.
    SpmdNoLoop,
}

/// What a kernel says about its own launches.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct KernelBounds {
    /// Its execution mode.
    pub mode: Mode,
    /// The fewest threads it would like.
    pub min_threads: Option<u32>,
    /// The most threads it can run with.
    pub max_threads: Option<u32>,
}

/// What a device allows and prefers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct GridLimits {
    /// The most blocks in the first dimension.
    pub max_blocks: u32,
    /// The most threads in a block.
    pub max_threads: u32,
    /// Blocks when nothing says otherwise.
    pub default_blocks: u32,
    /// Threads when nothing says otherwise.
    pub default_threads: u32,
    /// Threads that run in step.
    pub warp: u32,
    /// The fewest threads that a short loop is given in each block.
    pub short_loop_threads: u32,
    /// Whether a long loop stays within `default_blocks`.
    pub reuse_blocks: bool,
}

impl GridLimits {
    /// Limits with the usual treatment of short and long loops.
    pub const fn new(max: [u32; 2], default: [u32; 2], warp: u32) -> Self {
        let ([max_blocks, max_threads], [default_blocks, default_threads]) = (max, default);
        Self {
            max_blocks,
            max_threads,
            default_blocks,
            default_threads,
            warp,
            short_loop_threads: 32,
            reuse_blocks: true,
        }
    }
}

/// What a construct asks for. Zero leaves the choice to the runtime.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Request {
    /// `num_teams`.
    pub teams: [u32; 3],
    /// `thread_limit` or `num_threads`.
    pub threads: [u32; 3],
    /// Iterations of the distributed loop.
    pub trip_count: u64,
    /// Use the numbers unchanged.
    pub strict: bool,
}

/// Chooses the grid for one launch.
pub fn grid(
    limits: &GridLimits,
    kernel: &KernelBounds,
    request: &Request,
) -> Result<Grid, DeviceError> {
    if request.strict || kernel.mode == Mode::Bare {
        let at_least_one = |dims: [u32; 3]| dims.map(|n| n.max(1));
        let (blocks, threads) = (at_least_one(request.teams), at_least_one(request.threads));
        return Ok(Grid { blocks, threads });
    }
    let mut threads = threads(limits, kernel, request.threads[0]);
    if kernel.mode == Mode::SpmdNoLoop {
        return covering(request.trip_count, threads);
    }
    let default = u64::from(limits.default_blocks);
    let cap = if limits.reuse_blocks { default } else { u64::MAX };
    let blocks = match (request.teams[0], kernel.mode, request.trip_count) {
        (teams @ 1.., ..) => teams.into(),
        (_, _, 0) => default,
        (_, Mode::Spmd, trips) => {
            if request.threads[0] == 0 {
                threads = spread(limits, threads, trips);
            }
            trips.div_ceil(threads.into()).min(cap)
        }
        (_, _, trips) => trips.min(cap),
    };
    Ok(Grid::linear(blocks.min(limits.max_blocks.into()) as u32, threads))
}

/// A thread for each iteration. No limit on teams applies, since a smaller grid would skip some.
fn covering(trips: u64, threads: u32) -> Result<Grid, DeviceError> {
    match trips.div_ceil(threads.into()) {
        blocks @ ..=MOST_BLOCKS => Ok(Grid::linear(blocks.max(1) as u32, threads)),
        _ => Err(DeviceError::Unsupported(
            "the loop has more iterations than a grid has threads, and each thread runs only one; \
             build it without -fopenmp-assume-threads-oversubscription",
        )),
    }
}

fn threads(limits: &GridLimits, kernel: &KernelBounds, requested: u32) -> u32 {
    let wanted = match (requested, kernel.mode) {
        (0, _) => limits.default_threads.max(kernel.min_threads.unwrap_or(0)),
        (_, Mode::Generic) => requested.saturating_add(limits.warp),
        _ => requested,
    };
    wanted.min(limits.max_threads).min(kernel.max_threads.unwrap_or(u32::MAX)).max(1)
}

/// Gives a short loop smaller blocks, so that it still covers the device.
fn spread(limits: &GridLimits, threads: u32, trips: u64) -> u32 {
    let each = trips.div_ceil(limits.default_blocks.max(1).into()).min(threads.into());
    let fewest = limits.short_loop_threads.into();
    let wanted = if trips < u64::from(limits.default_blocks) * fewest {
        fewest
    } else {
        each.next_power_of_two()
    };
    wanted.min(threads.into()) as u32
}

#[cfg(test)]
mod tests {
    use super::*;

    const NVPTX: GridLimits = GridLimits::new([65535, 1024], [3200, 128], 32);

    fn choose(mode: Mode, teams: u32, threads: u32, trip_count: u64) -> Grid {
        let kernel = KernelBounds { mode, min_threads: Some(1), max_threads: Some(512) };
        let (teams, threads) = ([teams, 0, 0], [threads, 0, 0]);
        grid(&NVPTX, &kernel, &Request { teams, threads, trip_count, strict: false }).unwrap()
    }

    #[test]
    fn spmd_loops_cover_the_device() {
        assert_eq!(choose(Mode::Spmd, 0, 0, 0), Grid::linear(3200, 128));
        assert_eq!(choose(Mode::Spmd, 0, 0, 100_000), Grid::linear(3125, 32));
        assert_eq!(choose(Mode::Spmd, 0, 0, 150_000), Grid::linear(2344, 64));
        assert_eq!(choose(Mode::Spmd, 0, 0, u64::MAX), Grid::linear(3200, 128));
    }

    #[test]
    fn requests_hold_up_to_the_limits() {
        assert_eq!(choose(Mode::Spmd, 0, 256, 1000), Grid::linear(4, 256));
        assert_eq!(choose(Mode::Spmd, 100_000, 2000, 5), Grid::linear(65535, 512));
        assert_eq!(choose(Mode::Generic, 0, 64, 10), Grid::linear(10, 96));
    }

    #[test]
    fn some_modes_need_their_exact_grid() {
        assert_eq!(choose(Mode::SpmdNoLoop, 0, 0, 1 << 20), Grid::linear(8192, 128));
        assert_eq!(choose(Mode::Bare, 7, 0, 0), Grid::linear(7, 1));
    }

    #[test]
    fn no_limit_on_blocks_cuts_a_no_loop_grid() {
        assert_eq!(choose(Mode::SpmdNoLoop, 0, 0, 1 << 30), Grid::linear(1 << 23, 128));
        assert_eq!(choose(Mode::SpmdNoLoop, 3, 64, 1000), Grid::linear(16, 64));
        assert_eq!(choose(Mode::SpmdNoLoop, 0, 0, 0), Grid::linear(1, 128));
        assert!(covering(MOST_BLOCKS, 1).is_ok() && covering(MOST_BLOCKS + 1, 1).is_err());
    }
}
