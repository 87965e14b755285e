//! Loading images and launching their kernels.

use lighter_core::DeviceError;
use lighter_core::device::{Batch, Launch};
use lighter_core::geometry::{Grid, Mode};
use lighter_image::Image;
use lighter_tests::Vendor;

use super::bench::{Bench, Buffer, job, launch, send};
use super::on_each;

on_each!(
    each_load_has_its_own_globals,
    threads_launch_side_by_side,
    a_reduction_reuses_its_environment,
    a_begun_batch_is_not_waited_for,
    a_fault_is_reported_and_nothing_hangs,
    devices_describe_themselves,
    interop_objects_have_a_stream_of_their_own,
);
on_each!([cuda = Nvidia, hsa = Amd]: grids_and_shared_memory_reach_the_driver);
on_each!([cuda = Nvidia]: a_long_kernel_is_awaited_asleep);

fn each_load_has_its_own_globals(bench: &Bench) {
    let [device, other] = bench.devices();
    for (device, bias) in [(device, 100i64), (device, 7), (other, -1)] {
        let module = bench.load(device).unwrap();
        let (add, global) = (
            module.kernel(&bench.kernel_name("add")).unwrap(),
            module.global(c"bias").unwrap().unwrap(),
        );
        assert_eq!(
            (global.size(), add.id),
            (8, module.kernel(&bench.kernel_name("add")).unwrap().id)
        );
        if bias != 7 {
            device
                .run(&Batch { uploads: &[send(&[bias], global.begin)], ..Batch::default() })
                .unwrap();
        }
        let (room, mut data) = (Buffer::new(device, 256).unwrap(), [1, 2]);
        job(&room, (add.id, 1), &mut data, |batch| device.run(batch)).unwrap();
        assert_eq!(data, [1 + bias, 2 + bias]);
        assert_eq!(module.global(c"absent").unwrap(), None);
        assert_eq!(
            module.kernel(c"absent").unwrap_err().to_string(),
            "the image has no kernel absent"
        );
    }
}

fn threads_launch_side_by_side(bench: &Bench) {
    let [device, _] = bench.devices();
    let module = bench.load(device).unwrap();
    let [add, sum] = ["add", "sum"].map(|name| module.kernel(&bench.kernel_name(name)).unwrap());
    assert_eq!(sum.bounds.mode, Mode::Spmd);
    let work = |start: i64| {
        let (room, mut data) = (Buffer::new(device, 256).unwrap(), [start, 0]);
        for round in 1..=300 {
            job(&room, (add.id, 1), &mut data, |batch| device.run(batch)).unwrap();
            if round % 100 == 0 {
                let total = job(&room, (sum.id, 2), &mut data, |batch| device.run(batch));
                assert_eq!(total, Ok(start + 14 * round));
            }
        }
    };
    std::thread::scope(|scope| (0..4).for_each(|start| drop(scope.spawn(move || work(start)))));
    assert_eq!(bench.get(c"launch"), 4 * 303);
    assert_eq!(bench.get(c"reductions"), if bench.vendor == Vendor::Intel { 0 } else { 12 });
}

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

fn a_long_kernel_is_awaited_asleep(bench: &Bench) {
    let [device, _] = bench.devices();
    let module = bench.load(device).unwrap();
    let add = module.kernel(&bench.kernel_name("add")).unwrap().id;
    bench.set(c"running_us", 300_000);
    bench.set(c"hold", 1);
    // The download of the second needs more than the whole ring, so an event is waited for first.
    for count in [2, 600_000] {
        let (room, mut data) = (Buffer::new(device, 64 + 8 * count).unwrap(), vec![1; count]);
        job(&room, (add, 1), &mut data, |batch| device.run(batch)).unwrap();
        assert!(data == vec![8; count] && bench.get(c"spun_us") == 0);
    }
}

fn a_begun_batch_is_not_waited_for(bench: &Bench) {
    let [device, _] = bench.devices();
    let module = bench.load(device).unwrap();
    let add = module.kernel(&bench.kernel_name("add")).unwrap().id;
    // The downloads of the first are queued at once, and those of the second are too large for that.
    for count in [2, 100_000] {
        let (room, mut data) = (Buffer::new(device, 64 + 8 * count).unwrap(), vec![1; count]);
        let run = |batch: &Batch<'_>| {
            bench.set(c"hold", 1);
            let mut running = None;
            let [waits] = bench.count([c"wait"], || {
                running = device.begin(batch).unwrap();
                for _ in 0..10 {
                    running = running.take().unwrap().poll().unwrap();
                }
            });
            assert_eq!(waits, 0);
            bench.set(c"hold", 0);
            while let Some(batch) = running {
                running = std::thread::spawn(|| batch.poll()).join().unwrap()?;
            }
            Ok::<_, DeviceError>(())
        };
        job(&room, (add, 1), &mut data, run).unwrap();
        assert_eq!(data, vec![8; count]);
    }

    // Streams are not made without end, and a batch that is dropped is waited for.
    let buffer = Buffer::new(device, 8).unwrap();
    let uploads = &[send(&[0u8; 8], buffer.at)];
    let begun: Vec<_> = (0..100)
        .filter_map(|_| device.begin(&Batch { uploads, ..Batch::default() }).unwrap())
        .collect();
    assert_eq!(begun.len(), 64);
    drop((begun, buffer, module));
    device.trim();
    assert_eq!(bench.get(c"live"), 0);
}

fn a_fault_is_reported_and_nothing_hangs(bench: &Bench) {
    let [device, _] = bench.devices();
    let module = bench.load(device).unwrap();
    let add = module.kernel(&bench.kernel_name("add")).unwrap().id;
    let (room, mut data) = (Buffer::new(device, 256).unwrap(), [1]);
    bench.set(c"fault", 0x5000);
    for _ in 0..2 {
        let error = job(&room, (add, 1), &mut data, |batch| device.run(batch)).unwrap_err();
        let DeviceError::Fault { address, .. } = error else { panic!("{error}") };
        assert_eq!(
            (address.map(|at| at.0), data),
            ((bench.vendor == Vendor::Amd).then_some(0x5000), [1])
        );
    }
}

fn devices_describe_themselves(bench: &Bench) {
    let devices = bench.discover().unwrap();
    let [first, second] = [0, 1].map(|number| devices[number].info());
    let expected = match bench.vendor {
        Vendor::Nvidia => ("Double H100", 132, 32, "cubins for sm_90, or PTX"),
        Vendor::Amd => ("Double MI250", 104, 64, "code objects for gfx90a:sramecc+:xnack-"),
        Vendor::Intel => {
            ("Double Max 1550", 448, 32, "SPIR-V, or native code for Intel GPU 0x0bd5")
        }
    };
    let (name, units, lanes) =
        (first.product_name.unwrap(), first.compute_units.unwrap(), first.lanes.unwrap());
    assert_eq!((name, units, lanes, &*devices[0].accepted()), expected);
    assert_eq!((first.global_memory_bytes, second.driver_id), (Some(4 << 30), Some(1)));
    assert!(first.uid.is_some() && first.uid != second.uid);
    let image = Image::parse(&bench.image).unwrap();
    assert!(
        (bench.backend().handles)(image.target())
            && devices[0].suitability(image.target()).is_some()
    );
    assert_eq!([c"context", c"stream", c"allocate"].map(|kind| bench.get(kind)), [0; 3]);
}

fn interop_objects_have_a_stream_of_their_own(bench: &Bench) {
    let [device, _] = bench.devices();
    let [mut plain, mut first, second] =
        [false, true, true].map(|sync| device.interop(sync).unwrap().unwrap());
    let streams = [&plain, &first, &second].map(|object| object.handles().stream);
    assert!(streams[0] == 0 && streams[1] != 0 && streams[1] != streams[2]);
    assert_eq!(first.handles().context == 0, bench.vendor == Vendor::Amd);
    assert_eq!(bench.count([c"wait"], || plain.wait().and(first.wait()).unwrap()), [1]);
    drop((first, second));
    assert_eq!(bench.get(c"live"), 0);
}

fn grids_and_shared_memory_reach_the_driver(bench: &Bench) {
    let [device, _] = bench.devices();
    let module = bench.load(device).unwrap();
    let add = module.kernel(&bench.kernel_name("add")).unwrap().id;
    let empty_job = Buffer::holding(device, &[0usize; 2]).unwrap();
    let (grid, arguments) = (Grid { blocks: [5, 3, 2], threads: [8, 2, 1] }, [empty_job.at.0]);
    let with_shared = |shared_bytes| Launch { grid, shared_bytes, ..launch(add, &arguments) };
    let run = |launch| device.run(&Batch { launch: Some(launch), ..Batch::default() });
    run(with_shared(60_000)).unwrap();
    assert_eq!([c"blocks", c"threads", c"shared"].map(|name| bench.get(name)), [30, 16, 60_000]);
    assert!(run(with_shared(1 << 20)).is_err());

    let details = device.launch_details(&with_shared(0), 77);
    let line = r"^#Args: 2 Teams x Thrds: +5x +8 \(MaxFlatWorkGroupSize: 256\) LDS Usage: \d+B #SGPRs/VGPRs: \d+/\d+ #SGPR/VGPR Spills: 0/0 Tripcount: 77$";
    let matches = details.map(|text| regex_lite::Regex::new(line).unwrap().is_match(&text));
    assert_eq!(matches, (bench.vendor == Vendor::Amd).then_some(true));
}
