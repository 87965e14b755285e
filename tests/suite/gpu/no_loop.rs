//! Kernels whose threads each run one iteration, and whose grid must therefore cover their loop.

use lighter_core::device::{Batch, Launch};
use lighter_core::geometry::{self, KernelBounds, Mode, Request};
use lighter_tests::judge_on_virtual_gpu;

use super::bench::{Bench, Buffer, launch};
use super::on_each;

on_each!([hsa = Amd]: a_grid_may_have_all_the_threads_that_a_packet_can_count);

#[test]
fn a_loop_that_no_grid_covers_is_an_error() {
    judge_on_virtual_gpu("fixtures/gpu/no_loop_too_long.f90");
}

fn a_grid_may_have_all_the_threads_that_a_packet_can_count(bench: &Bench) {
    let device = &*bench.discover().unwrap().leak()[0];
    let limits = device.start().unwrap().grid.unwrap();
    let module = bench.load(device).unwrap();
    let add = module.kernel(&bench.kernel_name("add")).unwrap();
    let empty_job = Buffer::holding(device, &[0usize; 2]).unwrap();
    let run = |trip_count| {
        let bounds = KernelBounds { mode: Mode::SpmdNoLoop, ..add.bounds };
        let grid = geometry::grid(&limits, &bounds, &Request { trip_count, ..Request::default() })?;
        let arguments = [empty_job.at.0];
        let launch = Some(Launch { grid, ..launch(add.id, &arguments) });
        device.run(&Batch { launch, ..Batch::default() })
    };
    run(2_000_000_000).unwrap();
    assert_eq!(bench.get(c"blocks") * bench.get(c"threads"), 2_000_000_000);
    assert!(run(1 << 32).unwrap_err().to_string().contains("2^32 threads or more"));
}
