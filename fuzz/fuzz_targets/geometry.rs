//! The grid of a launch is never empty, and never over a limit that the program did not waive.
//! That of a no-loop kernel has a thread for each iteration.

#![no_main]

use lighter_core::geometry::{Grid, GridLimits, KernelBounds, Mode, Request, grid};
use lighter_model::Dice;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let dice = &mut Dice::new(bytes);
    let mode =
        dice.pick(&[Mode::Generic, Mode::Spmd, Mode::GenericSpmd, Mode::SpmdNoLoop, Mode::Bare]);
    let (strict, reuse_blocks) = (dice.one_in(8), dice.one_in(2));
    let trip_count = dice.below(usize::MAX) as u64 >> dice.below(64);
    let mut number = || dice.below(1 << 32) as u32 >> dice.below(32);
    let request =
        Request { teams: [number(), 0, 0], threads: [number(), 0, 0], trip_count, strict };
    let [min_threads, max_threads] = [(); 2].map(|()| Some(number()).filter(|&bound| bound > 0));
    let [a, b, c, d, warp, short_loop_threads] = [(); 6].map(|()| number().max(1));
    let limits =
        GridLimits { reuse_blocks, short_loop_threads, ..GridLimits::new([a, b], [c, d], warp) };

    let Ok(chosen) = grid(&limits, &KernelBounds { mode, min_threads, max_threads }, &request)
    else {
        return assert!(mode == Mode::SpmdNoLoop && trip_count > i32::MAX as u64);
    };
    if strict || mode == Mode::Bare {
        return assert_eq!(
            chosen,
            Grid::linear(request.teams[0].max(1), request.threads[0].max(1))
        );
    }
    let (blocks, threads) = (chosen.blocks[0], chosen.threads[0]);
    if mode == Mode::SpmdNoLoop {
        assert!(u64::from(blocks) * u64::from(threads) >= trip_count.max(1));
    } else {
        assert!((1..=limits.max_blocks).contains(&blocks));
        assert!(request.teams[0] == 0 || blocks <= request.teams[0]);
    }
    assert!((1..=limits.max_threads.min(max_threads.unwrap_or(u32::MAX))).contains(&threads));
    assert!(request.threads[0] == 0 || mode == Mode::Generic || threads <= request.threads[0]);
});
