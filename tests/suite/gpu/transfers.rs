//! Copies of every shape, against a model.

use std::alloc::Layout;

use fastrand::Rng;
use lighter_core::device::{Batch, Patch, Route};
use lighter_core::strided::{Dim, Strided};
use lighter_core::{DeviceError, HostAddr};
use lighter_device_api::HostKind;

use super::bench::{Bench, Buffer, fetch, polled, random_bytes, send};
use super::on_each;

on_each!(
    random_batches_change_only_their_bytes,
    random_sections_change_only_their_bytes,
    large_copies_keep_their_patches,
    regular_uploads_are_rows_of_one_copy,
    fills_take_any_alignment,
    devices_copy_from_each_other,
    pinned_memory_is_not_staged,
    allocations_are_aligned_and_bounded,
    large_allocations_are_not_padded,
);
on_each!([cuda = Nvidia]:
    devices_share_what_is_pinned,
    memory_that_the_program_has_pinned_is_not_staged,
    one_thread_leaves_a_long_copy_to_the_driver,
);

/// Short and long ranges, many of which touch the ends.
fn random_range(random: &mut Rng, size: usize) -> std::ops::Range<usize> {
    let most = [16, 300, 40_000, size][random.usize(..4)].min(size);
    let length = random.usize(1..=most);
    let begin = [0, size - length, random.usize(..=size - length)][random.usize(..8).min(2)];
    begin..begin + length
}

fn random_batches_change_only_their_bytes(bench: &Bench) {
    let ([device, _], random) = (bench.devices(), &mut Rng::with_seed(1));
    let sizes = [256, 512, 100_096, 256, 5 << 20];
    let mut model = sizes.map(|size| random_bytes(random, size));
    let buffers = model.each_ref().map(|bytes| Buffer::holding(device, bytes).unwrap());
    let source = random_bytes(random, 6 << 20);
    for round in 0..150 {
        let (mut uploads, mut patches, mut downloads) = (vec![], vec![], vec![]);
        let used = if round % 10 == 0 { sizes.len() } else { sizes.len() - 1 };
        let pick = |random: &mut Rng| {
            let which = random.usize(..used);
            (which, random_range(random, sizes[which]))
        };
        // What is fresh may be overwritten, so only the bytes that are then named are known.
        let (fresh_buffer, fresh) = pick(random);
        let mut known = vec![false; fresh.len()];
        let mut store = |which: usize, at: usize, bytes: &[u8]| {
            model[which][at..][..bytes.len()].copy_from_slice(bytes);
            let inside = |at: usize| at.clamp(fresh.start, fresh.end) - fresh.start;
            if which == fresh_buffer {
                known[inside(at)..inside(at + bytes.len())].fill(true);
            }
        };
        for _ in 0..random.usize(..12) {
            let (which, range) = pick(random);
            let bytes = &source[round..][range.clone()];
            uploads.push(send(bytes, buffers[which].at.offset(range.start)));
            store(which, range.start, bytes);
        }
        for _ in 0..random.usize(..6) {
            let (which, range) = pick(random);
            let (at, value) = (range.start.min(sizes[which] - 8) & !7, buffers[0].at.offset(round));
            patches.push(Patch { at: buffers[which].at.offset(at), value });
            store(which, at, &value.0.to_ne_bytes());
        }
        let wanted: Vec<_> = (0..random.usize(..12)).map(|_| pick(random)).collect();
        let mut arrived: Vec<_> =
            wanted.iter().map(|(_, range)| vec![0xee; range.len() + 2]).collect();
        for ((which, range), bytes) in wanted.iter().zip(&mut arrived) {
            downloads
                .push(fetch(&mut bytes[1..=range.len()], buffers[*which].at.offset(range.start)));
        }
        let fresh_range = [buffers[fresh_buffer].at.offset(fresh.start).range(fresh.len())];
        let batch = Batch {
            uploads: &uploads,
            patches: &patches,
            fresh: &fresh_range,
            launch: None,
            downloads: &downloads,
        };
        if round % 3 == 0 { polled(device, &batch) } else { device.run(&batch) }.unwrap();

        let now: Vec<_> = buffers[..used].iter().map(|buffer| buffer.read().unwrap()).collect();
        for (at, _) in fresh.zip(known).filter(|(_, known)| !known) {
            model[fresh_buffer][at] = now[fresh_buffer][at];
        }
        assert!(now == model[..used], "round {round}");
        for ((which, range), bytes) in wanted.into_iter().zip(arrived) {
            assert!(bytes == [&[0xee], &model[which][range], &[0xee]].concat(), "round {round}");
        }
    }
}

/// Runs do not overlap at the destination; at the source they may.
fn random_section(random: &mut Rng, round: usize) -> (usize, Vec<Dim>) {
    let (run, most) = match round {
        0 => (1_200_000, vec![2]),
        1 => (8, vec![600_000]),
        _ => ([1, 2, 4, 8, 12, 100][random.usize(..6)], vec![9; random.usize(..4)]),
    };
    let (mut dims, mut extent) = (Vec::new(), run);
    for most in most {
        let (count, to_pitch) = (random.usize(most / 2 + 1..=most), extent + 4 * random.usize(..3));
        let from_pitch = if round < 2 { 2 * extent } else { random.usize(..=extent / 2) * 4 };
        dims.insert(0, Dim { count, from_pitch, to_pitch });
        extent = count * to_pitch;
    }
    (run, dims)
}

fn random_sections_change_only_their_bytes(bench: &Bench) {
    let ([device, _], random) = (bench.devices(), &mut Rng::with_seed(2));
    for round in 0..60 {
        let (run, dims) = random_section(random, round);
        let (shape, start) =
            (Strided { run, dims: &dims }, if round < 2 { 0 } else { random.usize(..3) * 2 });
        let from = random_bytes(random, start + shape.source_extent().unwrap());
        let mut to =
            random_bytes(random, start + dims.first().map_or(run, |d| d.count * d.to_pitch));
        let mut expected = to.clone();
        let copy = |source: usize, target: usize| {
            expected[start + target..][..run].copy_from_slice(&from[start + source..][..run]);
            Ok::<_, ()>(())
        };
        shape.runs(copy).unwrap();
        let [source, uploaded, moved] =
            [&from, &to, &to].map(|b| Buffer::holding(device, b).unwrap());
        let (there, here) = (source.at.offset(start), send(&from[start..], source.at).host);
        let back = fetch(&mut to[start..], there).host;
        device.copy(Route::Upload { from: here, to: uploaded.at.offset(start) }, &shape).unwrap();
        device.copy(Route::Across { from: there, to: moved.at.offset(start) }, &shape).unwrap();
        device.copy(Route::Download { from: there, to: back }, &shape).unwrap();
        for result in [uploaded.read().unwrap(), moved.read().unwrap(), to] {
            assert!(result == expected, "round {round}: {shape:?}");
        }
    }
}

fn large_copies_keep_their_patches(bench: &Bench) {
    let ([device, _], size) = (bench.devices(), (24 << 20) + 5);
    let mut sent = random_bytes(&mut Rng::with_seed(3), size);
    let (buffer, mut back) = (Buffer::new(device, size).unwrap(), vec![0u8; size]);
    // Each straddles the end of a staging segment.
    let places: Vec<usize> = (1..24).map(|megabyte| (megabyte << 20) - 3).collect();
    let patch = |&at| Patch { at: buffer.at.offset(at), value: buffer.at };
    let batch = Batch {
        uploads: &[send(&sent, buffer.at)],
        patches: &places.iter().map(patch).collect::<Vec<_>>(),
        downloads: &[fetch(&mut back, buffer.at)],
        ..Batch::default()
    };
    polled(device, &batch).unwrap();
    places.iter().for_each(|&at| sent[at..][..8].copy_from_slice(&buffer.at.0.to_ne_bytes()));
    assert!(back == sent);
}

fn regular_uploads_are_rows_of_one_copy(bench: &Bench) {
    let [device, _] = bench.devices();
    // The pattern runs on from the first allocation into the second, which touches it.
    let buffers = [(); 2].map(|()| Buffer::new(device, 32_000).unwrap());
    let bytes = random_bytes(&mut Rng::with_seed(6), 64_000);
    assert_eq!(buffers[0].range().end, buffers[1].at);
    buffers.iter().for_each(|buffer| device.fill(buffer.range(), 0).unwrap());
    let row = |(row, index): (&[u8], usize)| send(&row[..24], buffers[0].at.offset(32 * index));
    let uploads = &bytes.chunks(32).zip(0..).map(row).collect::<Vec<_>>();
    let run = || device.run(&Batch { uploads, ..Batch::default() }).unwrap();
    assert_eq!(bench.count([c"copy"], run), [2]);
    let expected: Vec<_> =
        bytes.chunks(32).flat_map(|row| [&row[..24], &[0; 8]].concat()).collect();
    assert!(buffers.map(|buffer| buffer.read().unwrap()).concat() == expected);
}

fn fills_take_any_alignment(bench: &Bench) {
    let [device, _] = bench.devices();
    for (begin, size) in (0..5).flat_map(|begin| (0..12).map(move |size| (begin, size))) {
        let (buffer, mut expected) = (Buffer::holding(device, &[1u8; 20]).unwrap(), [1; 20]);
        device.fill(buffer.at.offset(begin).range(size), 0x9c).unwrap();
        expected[begin..][..size].fill(0x9c);
        assert_eq!(buffer.read().unwrap(), expected);
    }
}

fn devices_copy_from_each_other(bench: &Bench) {
    let ([first, second], bytes) = (bench.devices(), random_bytes(&mut Rng::with_seed(4), 5 << 20));
    for peers in [0, 1] {
        bench.set(c"peers", peers);
        let (from, to) =
            (Buffer::holding(first, &bytes).unwrap(), Buffer::new(second, bytes.len()).unwrap());
        let route = Route::Across { from: from.at, to: to.at };
        let [copies] = bench
            .count([c"copy"], || second.copy(route, &Strided::contiguous(bytes.len())).unwrap());
        assert!(to.read().unwrap() == bytes && (peers == 0 || copies == 1));

        let module = bench.load(first).unwrap();
        let from = module.global(c"bias").unwrap().unwrap().begin;
        second.copy(Route::Across { from, to: to.at }, &Strided::contiguous(8)).unwrap();
        assert_eq!(to.read().unwrap()[..8], 7i64.to_ne_bytes());
    }
}

fn pinned_memory_is_not_staged(bench: &Bench) {
    let ([device, _], size) = (bench.devices(), 3 << 20);
    let (memory, buffer) = (device.host_memory().unwrap(), Buffer::new(device, size).unwrap());
    let own = random_bytes(&mut Rng::with_seed(5), size + 8);
    let all = send(&own, buffer.at).host.range(own.len());
    let on_device = memory.pin(all).unwrap();
    assert_eq!(memory.pin(all.begin.offset(8).range(8)), Ok(on_device.offset(8)));
    assert!(matches!(memory.pin(all.begin.range(size + 9)), Err(DeviceError::Unsupported(_))));
    assert!(memory.unpin(all.begin.offset(8)) && !memory.free_host(all.begin));

    let given = memory.allocate_host(HostKind::Pinned, size).unwrap();
    // SAFETY: it has just been allocated.
    let back = unsafe { std::slice::from_raw_parts_mut(given.0 as *mut u8, size) };
    let batch = Batch {
        uploads: &[send(&own[8..], buffer.at)],
        downloads: &[fetch(back, buffer.at)],
        ..Batch::default()
    };
    assert_eq!(bench.count([c"copy", c"direct"], || device.run(&batch).unwrap()), [2, 1]);
    assert!(*back == own[8..]);

    let managed = memory.allocate_host(HostKind::Managed, 64).unwrap();
    assert!(memory.unpin(all.begin) && !memory.unpin(all.begin));
    assert!(!memory.free_host(given.offset(1)) && !memory.free_host(HostAddr(8)));
    assert!(memory.free_host(given) && memory.free_host(managed) && !memory.free_host(given));
    drop(buffer);
    device.trim();
    assert_eq!(bench.get(c"live"), 0);
}

fn devices_share_what_is_pinned(bench: &Bench) {
    let [first, second] = bench.devices().map(|device| device.host_memory().unwrap());
    let own = [0u8; 300];
    let all = HostAddr(own.as_ptr().addr()).range(200);
    let (inside, astride) = (all.begin.offset(8).range(8), all.begin.offset(100).range(200));
    let on_device = first.pin(all).unwrap();
    assert!(second.pin(astride).is_err());
    assert_eq!(second.pin(inside), Ok(on_device.offset(8)));
    assert!(first.unpin(all.begin) && bench.get(c"live") == 1);
    assert!(second.unpin(inside.begin) && bench.get(c"live") == 0);

    // To the second device this is memory that the program has from the driver.
    let given = first.allocate_host(HostKind::Pinned, 64).unwrap();
    assert!(second.pin(given.range(65)).is_err());
    assert_eq!(second.pin(given.range(64)).map(|at| at.0), Ok(given.0));
    assert!(second.unpin(given) && bench.get(c"live") == 1 && first.free_host(given));
}

fn memory_that_the_program_has_pinned_is_not_staged(bench: &Bench) {
    let ([device, other], size) = (bench.devices(), 3 << 20);
    // To the first device this is memory that the program has from the driver.
    let given = other.host_memory().unwrap().allocate_host(HostKind::Pinned, size).unwrap();
    // SAFETY: it has just been allocated.
    let own = unsafe { std::slice::from_raw_parts_mut(given.0 as *mut u8, size) };
    Rng::with_seed(7).fill(own);
    let (buffer, mut back) = (Buffer::new(device, size).unwrap(), vec![0u8; size]);
    let uploads = &[send(own, buffer.at)];
    let run = |batch| device.run(&batch).unwrap();
    let upload = || run(Batch { uploads, ..Batch::default() });
    assert_eq!(bench.count([c"copy", c"pageable"], upload), [1, 0]);
    let downloads = &[fetch(&mut back, buffer.at)];
    run(Batch { downloads, ..Batch::default() });
    assert!(back == *own);
}

fn one_thread_leaves_a_long_copy_to_the_driver(bench: &Bench) {
    static CONSTANT: [u8; 1 << 20] = [7; _];
    let ([device, _], mut back) = (bench.devices(), vec![0u8; CONSTANT.len()]);
    let buffer = Buffer::new(device, back.len()).unwrap();
    let uploads = &[send(&CONSTANT, buffer.at)];
    // `tofrom` brings a constant back too, and that must not be written.
    for (download, in_place) in [(fetch(&mut back, buffer.at), 2), (uploads[0], 1)] {
        let batch = Batch { uploads, downloads: &[download], ..Batch::default() };
        assert_eq!(bench.count([c"pageable"], || device.run(&batch).unwrap()), [in_place]);
    }
    assert!(back == CONSTANT);
}

fn large_allocations_are_not_padded(bench: &Bench) {
    let ([device, _], large) = (bench.devices(), Layout::from_size_align(2 << 20, 4096).unwrap());
    let allocate = || assert_eq!(device.allocate(large).unwrap().0 % large.align(), 0);
    assert_eq!(bench.count([c"used", c"allocate"], allocate), [2 << 20, 1]);
    // Behind this, the double's next address is not aligned.
    let _small = Buffer::new(device, 256).unwrap();
    assert_eq!(bench.count([c"used"], allocate), [(2 << 20) + 4096 - 256]);
}

fn allocations_are_aligned_and_bounded(bench: &Bench) {
    let [device, _] = bench.devices();
    for align in [1, 256, 4096, 1 << 20] {
        let layout = Layout::from_size_align(100, align).unwrap();
        let at = device.allocate(layout).unwrap();
        assert_eq!(at.0 % align, 0);
        device.fill(at.range(100), 0).unwrap();
        device.free(at, layout);
    }
    // All of the memory is there only once the idle stream has given its staging back.
    let all = bench.get(c"memory") as usize;
    assert!(bench.get(c"used") > 0 && Buffer::new(device, all).is_ok());
    assert_eq!(Buffer::new(device, all + 1).err(), Some(DeviceError::OutOfMemory));
    assert_eq!(bench.get(c"live"), 0);
}
