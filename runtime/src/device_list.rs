//! Which devices exist, and their numbers.
//!
//! A device exists once a registered image suits it. Numbers never change: devices for a library
//! that is opened later are added at the end. A driver is opened only for an image that is its own.

use std::sync::atomic::{AtomicUsize, Ordering::Acquire, Ordering::Release};
use std::sync::{Mutex, OnceLock};

pub(crate) use lighter_device_api::MOST_DEVICES;
use lighter_device_api::{Accelerator, Backend, Devices, Error};
use lighter_image::{Family, Target};
use lighter_os::debug;

use crate::libomp::{self, Policy};
use crate::{BACKENDS, library, lock, virtual_gpu};

/// A device that has a number.
#[derive(Clone, Copy)]
pub struct Listed {
    /// Its kind.
    pub backend: &'static Backend,
    /// The device itself.
    pub accelerator: &'static dyn Accelerator,
}

static FOUND: [OnceLock<Result<Devices, Error>>; BACKENDS.len()] = [const { OnceLock::new() }; _];
static LISTED: Mutex<Vec<Listed>> = Mutex::new(Vec::new());
static COUNT: AtomicUsize = AtomicUsize::new(0);
/// The generation of libraries that `COUNT` stands for.
static COUNTED: AtomicUsize = AtomicUsize::new(0);

/// Each back end that may serve, with the way to its devices: the first call opens its driver.
pub fn backends()
-> impl Iterator<Item = (&'static Backend, impl Fn() -> &'static Result<Devices, Error>)> {
    // SAFETY: the devices are given only the addresses that the program names.
    BACKENDS
        .iter()
        .zip(&FOUND)
        .filter(|(backend, _)| virtual_gpu::admits(backend))
        .map(|(backend, found)| (backend, || found.get_or_init(|| unsafe { (backend.discover)() })))
}

/// Opens the GPU drivers for a library that is about to register. A driver stops serving in an
/// exit handler that it sets when it is opened, and that must run after the library's destructors.
pub(crate) fn open_drivers<'a>(targets: impl Iterator<Item = &'a Target>) {
    let targets: Vec<_> = targets.collect();
    virtual_gpu::note(&targets);
    for target in targets.into_iter().filter(|target| target.family() != Some(Family::X86_64)) {
        let own = backends().filter(|(backend, _)| lighter_jit::handles(backend, target));
        for (_, devices) in own.filter(|_| libomp::policy() != Policy::Disabled) {
            crate::device::expect_remote();
            devices();
            crate::nowait::enable();
        }
    }
}

/// The number of devices, which is also the number of the host.
#[inline]
pub fn count() -> usize {
    if COUNTED.load(Acquire) != library::generation() {
        recount();
    }
    COUNT.load(Acquire)
}

/// How many devices have a number so far.
pub(crate) fn listed() -> usize {
    COUNT.load(Acquire)
}

/// The device with this number.
pub fn get(number: usize) -> Option<Listed> {
    (number < count()).then(|| lock(&LISTED)[number])
}

#[cold]
fn recount() {
    let _whole = crate::uninterrupted();
    let generation = library::generation();
    crate::info::initialize();
    let snapshot = library::snapshot();
    // A program that uses only liboffload has no libomp to ask.
    if !snapshot.libraries.is_empty() && libomp::policy() != Policy::Disabled {
        let mut targets = Vec::new();
        for target in snapshot.libraries.iter().flat_map(|library| &library.targets).flatten() {
            if !targets.contains(target) {
                targets.push(target.clone());
            }
        }
        for (backend, devices) in backends()
            .filter(|(backend, _)| targets.iter().any(|t| lighter_jit::handles(backend, t)))
        {
            list(backend, devices(), &targets);
        }
        crate::mismatch::warn_of_unused(&snapshot.libraries, &targets);
        virtual_gpu::warn();
    }
    if !snapshot.libraries.is_empty() && listed() == 0 {
        crate::tool::started().for_each(|tool| tool.no_device(&crate::mismatch::why_no_device()));
    }
    COUNTED.store(generation, Release);
}

fn list(backend: &'static Backend, devices: &'static Result<Devices, Error>, targets: &[Target]) {
    let name = backend.component.name();
    if let Err(error) = devices {
        debug!(Omptarget, Device, 1, "The {name} back end is unavailable: {error}");
    }
    let mut listed = lock(&LISTED);
    for accelerator in devices.iter().flatten().map(Box::as_ref) {
        let known = listed.iter().any(|other| std::ptr::addr_eq(other.accelerator, accelerator));
        let suited =
            targets.iter().any(|target| lighter_jit::suitability(accelerator, target).is_some());
        if suited && !known && listed.len() < MOST_DEVICES {
            debug!(
                Omptarget,
                Device,
                1,
                "Device {} is a {name} device that runs {}",
                listed.len(),
                accelerator.accepted()
            );
            listed.push(Listed { backend, accelerator });
        }
    }
    COUNT.store(listed.len(), Release);
}
