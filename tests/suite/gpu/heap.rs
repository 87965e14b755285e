//! In the steady state a back end takes nothing from the heap.

use super::bench::{Bench, Buffer, job, polled};
use super::on_each;

on_each!(a_batch_allocates_nothing);

fn a_batch_allocates_nothing(bench: &Bench) {
    let [device, _] = bench.devices();
    let module = bench.load(device).unwrap();
    let sum = module.kernel(&bench.kernel_name("sum")).unwrap().id;
    let room = Buffer::new(device, 256).unwrap();
    let both = || {
        assert_eq!(job(&room, (sum, 2), &mut [3, 4], |batch| device.run(batch)), Ok(7));
        assert_eq!(job(&room, (sum, 2), &mut [3, 4], |batch| polled(device, batch)), Ok(7));
    };
    assert_ne!(allocation_counter::measure(both).count_total, 0);
    assert_eq!(allocation_counter::measure(both).count_total, 0);
}
