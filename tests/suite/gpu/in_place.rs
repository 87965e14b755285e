//! Copies that skip staging on HSA and Level Zero.

use std::ffi::CStr;

use fastrand::Rng;
use lighter_core::device::{Batch, Transfer};
use lighter_device_api::{Accelerator, HostKind};
use lighter_gpu::library;
use lighter_tests::Vendor;

use super::bench::{Bench, Buffer, fetch, random_bytes, send};
use super::on_each;

on_each!([hsa = Amd, level_zero = Intel]:
    long_pageable_ranges_are_not_staged,
    the_drivers_host_memory_is_not_staged,
);
on_each!([hsa = Amd]: the_programs_own_lock_serves, another_batchs_lock_is_not_relied_on);

const LONG: usize = 3 << 20;
/// Too short to be worth a lock.
const SHORT: usize = 100_000;

fn upload(device: &dyn Accelerator, transfer: Transfer) {
    device.run(&Batch { uploads: &[transfer], ..Batch::default() }).unwrap();
}

fn long_pageable_ranges_are_not_staged(bench: &Bench) {
    static CONSTANT: [u8; 1 << 20] = [7; _];
    let ([device, _], bytes) = (bench.devices(), random_bytes(&mut Rng::with_seed(1), LONG));
    let (buffer, mut back) = (Buffer::new(device, LONG).unwrap(), vec![0u8; LONG]);
    let in_place: &CStr = if bench.vendor == Vendor::Amd { c"direct" } else { c"pageable" };
    let round_trip = |up, down| {
        let batch = Batch { uploads: &[up], downloads: &[down], ..Batch::default() };
        bench.count([c"copy", in_place], || device.run(&batch).unwrap())
    };
    let (all, short) = (send(&bytes, buffer.at), send(&bytes[..SHORT], buffer.at));
    assert_eq!(round_trip(all, fetch(&mut back, buffer.at)), [2, 2]);
    assert!(back == bytes);
    assert_eq!(round_trip(all, all), [2, 2]);
    assert_eq!(round_trip(short, short), [2, 0]);
    // HSA cannot lock a constant, and no driver may write it.
    let constant = send(&CONSTANT, buffer.at);
    assert_eq!(round_trip(constant, constant), [2, (bench.vendor == Vendor::Intel).into()]);
    assert!(buffer.read().unwrap().starts_with(&CONSTANT));
    drop(buffer);
    device.trim();
    assert_eq!(bench.get(c"live"), 0);
}

/// A staged upload has taken its bytes by the time that it is queued, and one in place has not.
fn reads_in_place(device: &dyn Accelerator, bytes: &mut [u8]) -> bool {
    let buffer = Buffer::new(device, bytes.len()).unwrap();
    bytes.fill(1);
    let running = device.begin(&Batch { uploads: &[send(bytes, buffer.at)], ..Batch::default() });
    bytes.fill(2);
    drop(running.unwrap());
    buffer.read().unwrap() == bytes
}

fn the_drivers_host_memory_is_not_staged(bench: &Bench) {
    let [device, other] = bench.devices();
    // To the first device this is memory that the program has from the driver.
    let given = other.host_memory().unwrap().allocate_host(HostKind::Pinned, SHORT).unwrap();
    // SAFETY: it has just been allocated.
    let own = unsafe { std::slice::from_raw_parts_mut(given.0 as *mut u8, SHORT) };
    assert!(reads_in_place(device, &mut own[8..]) && !reads_in_place(device, &mut vec![0; SHORT]));
}

fn the_programs_own_lock_serves(bench: &Bench) {
    type Lock = unsafe extern "C" fn(*mut u8, usize, &u64, i32, &mut usize) -> u32;
    let ([first, second], mut own) = (bench.devices(), vec![0; LONG]);
    let runtime = library::open("libhsa-runtime64.so.1").unwrap();
    // SAFETY: that is its type, and agent 2 is the first GPU.
    unsafe {
        let lock: Lock = library::function(runtime, "hsa_amd_memory_lock").unwrap();
        assert_eq!(lock(own.as_mut_ptr(), SHORT, &2, 1, &mut 0), 0);
    }
    assert!(reads_in_place(first, &mut own[8..SHORT]));
    assert!(!reads_in_place(second, &mut own[..SHORT]));
    // A second lock at this address could not be told from the program's.
    assert!(!reads_in_place(first, &mut own));
}

/// The double aborts on a copy whose lock has gone, and on two locks at one address.
fn another_batchs_lock_is_not_relied_on(bench: &Bench) {
    let ([device, other], bytes) = (bench.devices(), random_bytes(&mut Rng::with_seed(2), LONG));
    let (early, late) = (Buffer::new(device, LONG).unwrap(), Buffer::new(other, LONG).unwrap());
    for range in [0..2 << 20, 0..1 << 20, 0..LONG, 8..SHORT, 8..1 << 21, 1 << 20..LONG] {
        let begin = |device: &dyn Accelerator, transfer| {
            device.begin(&Batch { uploads: &[transfer], ..Batch::default() }).unwrap()
        };
        upload(other, send(&vec![0u8; LONG], late.at));
        let first = begin(device, send(&bytes[..2 << 20], early.at));
        let second = begin(other, send(&bytes[range.clone()], late.at));
        drop((first, second));
        assert!(late.read().unwrap().starts_with(&bytes[range]));
    }
}
