//! What a back end asks of its driver in the steady state.

use lighter_core::device::Batch;

use super::bench::{Bench, Buffer, job};
use super::on_each;

on_each!(a_reduction_reuses_its_environment);

fn a_reduction_reuses_its_environment(bench: &Bench) {
    let [device, _] = bench.devices();
    let module = bench.load(device).unwrap();
    let sum = module.kernel(&bench.kernel_name("sum")).unwrap().id;
    let room = Buffer::new(device, 256).unwrap();
    let run = |batch: &Batch<'_>| device.run(batch);
    let reduce = || assert_eq!(job(&room, (sum, 2), &mut [3, 4], run), Ok(7));
    reduce();
    assert_eq!(
        bench.count([c"copy", c"launch", c"wait", c"allocate", c"stream"], reduce),
        [2, 1, 1, 0, 0]
    );
}
