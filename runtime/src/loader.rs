//! Keeps a device's images in step with the process's libraries.
//!
//! An image with globals is loaded before the device's next use, since any construct may name
//! them. Any other waits until one of its kernels is launched.

use std::collections::BTreeMap;
use std::ffi::CStr;
use std::num::NonZeroUsize;
use std::sync::atomic::Ordering::Release;
use std::sync::{Arc, Mutex, OnceLock};

use lighter_core::{HostAddr, Name, Site};
use lighter_device_api::{Error, Kernel};
use lighter_os::{debug, log};

use crate::device::{self, Device};
use crate::image::Loaded;
use crate::library::{self, Library, Pinned};
use crate::{Failure, dynamic_loader, lock, lock_across_forks, uninterrupted};

/// What a device knows of the libraries, by their serial numbers.
pub(crate) type Slots = BTreeMap<usize, Arc<Slot>>;

/// A library on one device.
pub(crate) struct Slot {
    library: Arc<Library>,
    /// Which of its images suits the device best, if any does.
    choice: Option<usize>,
    /// Held by the thread that loads the image, which may wait for the dynamic loader's lock.
    loading: Mutex<()>,
    /// Held for the part of that which does not.
    setting_up: Mutex<()>,
    loaded: OnceLock<Loaded>,
}

/// A kernel that is ready to launch, and its name.
#[derive(Clone, Copy)]
pub(crate) struct NamedKernel {
    pub kernel: Kernel,
    /// It lives as long as the library that launches it.
    pub name: &'static CStr,
    /// Its library's serial number, if that shares variables with another.
    pub sharer: Option<NonZeroUsize>,
}

/// Runs the destructors of a library's images.
pub(crate) fn destruct(library: &Library) {
    for device in device::started() {
        let slot = lock(&device.slots).get(&library.serial).cloned();
        if let Some(Err(error)) = slot.and_then(|slot| Some(slot.loaded.get()?.module.destruct())) {
            log::warning(format_args!("destructors failed on device {}: {error}", device.number));
        }
    }
}

impl Slot {
    fn lacks_globals(&self) -> bool {
        self.choice.is_some() && self.library.has_globals() && self.loaded.get().is_none()
    }
}

impl Device {
    /// Unloads the images of libraries that have gone, and loads the globals of new ones.
    pub(crate) fn sync(&self) -> Result<(), Failure> {
        let _whole = uninterrupted();
        let snapshot = library::snapshot();
        // Dropping an image takes the dynamic loader's lock, so it comes after the other is free.
        drop(self.forget_gone());
        if snapshot.unified_memory() {
            self.engine.require_unified_memory();
            self.unwatched.share_host_memory();
        }
        // Having a slot also marks a library as one that the table may have names from.
        let mut slots = lock(&self.slots);
        let lacking = snapshot.libraries.iter().filter_map(|library| {
            Some(self.slot(&mut slots, library)).filter(|slot| slot.lacks_globals()).cloned()
        });
        let lacking: Vec<_> = lacking.collect();
        drop(slots);
        for slot in lacking {
            if let Some(pin) = Pinned::new(&slot.library) {
                self.load(&slot, &pin)?;
            }
        }
        self.synced.store(snapshot.generation.unwrap_or(0), Release);
        Ok(())
    }

    /// The kernel that the host address `id` stands for.
    #[cold]
    pub(crate) fn find_kernel(&self, id: HostAddr) -> Result<NamedKernel, Failure> {
        let _whole = uninterrupted();
        let Some((pin, name)) = library::owner(id) else {
            return Err(Failure::Other(format!(
                "Host ptr {id} does not have a matching target pointer."
            )));
        };
        let slot = self.slot(&mut lock(&self.slots), &pin.library).clone();
        let loaded = self.load(&slot, &pin)?;
        debug!(Omptarget, Kernel, 2, "Host address {id} stands for kernel {name:?}");
        let kernel = loaded.module.kernel(name).map_err(|error| self.unusable(&pin, &error))?;
        let library = pin.library.serial;
        let sharer = lock(&self.symbols).shared_by(library).next().and(NonZeroUsize::new(library));
        Ok(NamedKernel { kernel, name, sharer })
    }

    fn slot<'a>(&self, slots: &'a mut Slots, library: &Arc<Library>) -> &'a Arc<Slot> {
        slots.entry(library.serial).or_insert_with(|| {
            let scored = library.targets.iter().enumerate().filter_map(|(index, target)| {
                Some((lighter_jit::suitability(self.accelerator(), target.as_ref().ok()?)?, index))
            });
            let choice =
                scored.rev().max_by_key(|(suitability, _)| *suitability).map(|(_, index)| index);
            let (loading, setting_up, loaded) = Default::default();
            Arc::new(Slot { library: library.clone(), choice, loading, setting_up, loaded })
        })
    }

    /// The library's image, which is loaded first if it is not yet.
    fn load<'a>(&self, slot: &'a Slot, pin: &Pinned) -> Result<&'a Loaded, Failure> {
        let choice = slot.choice.ok_or_else(|| self.unsuited(pin))?;
        if slot.loaded.get().is_none() {
            let image = pin.contents().images[choice];
            self.load_once(slot, pin, image).map_err(|error| self.unusable(pin, &error))?;
        }
        Ok(slot.loaded.wait())
    }

    /// A constructor that offloads holds the dynamic loader's lock, for which a thread that is
    /// loading the same image may be waiting. So it opens a copy of its own, and the first copy to
    /// be open is the one that is set up.
    fn load_once(&self, slot: &Slot, pin: &Pinned, image: &[u8]) -> Result<(), Error> {
        let wait = || (!dynamic_loader::is_calling()).then(|| lock_across_forks(&slot.loading));
        let _turn = slot.loading.try_lock().ok().or_else(wait);
        if slot.loaded.get().is_none() {
            let opened = self.open_image(pin, image)?;
            let _setting_up = lock(&slot.setting_up);
            if slot.loaded.get().is_none() {
                _ = slot.loaded.set(self.set_up(pin, opened)?);
            }
        }
        Ok(())
    }

    fn unsuited(&self, pin: &Pinned) -> Failure {
        let (library, number) = (library::describe(&pin.library.path), self.number);
        let found = crate::mismatch::images_of([&pin.library]);
        let accepted = self.accelerator().accepted();
        Failure::Other(format!("Device {number} runs {accepted}, but {library} has {found}"))
    }

    fn unusable(&self, pin: &Pinned, error: &Error) -> Failure {
        let library = library::describe(&pin.library.path);
        Failure::Other(format!(
            "Failed to load the image of {library} on device {}: {error}",
            self.number
        ))
    }

    /// Takes the libraries that have gone out of the table, and returns their images.
    fn forget_gone(&self) -> Vec<Arc<Slot>> {
        let _unloading = lock(&self.unloading);
        let mut slots = lock(&self.slots);
        let gone = slots.extract_if(.., |_, slot| slot.library.is_gone());
        let gone: Vec<_> = gone.map(|(_, slot)| slot).collect();
        drop(slots);
        for slot in &gone {
            slot.loaded.get().inspect(|loaded| self.unload(&slot.library, loaded));
        }
        if !gone.is_empty() {
            // Mappings may outlive the library whose strings name them.
            let lost = |token| gone.iter().any(|slot| slot.library.addresses.contains(&token));
            let kept = |token| if lost(token) { 0 } else { token };
            self.engine
                .mappings(|mapping| Some((Name(kept(mapping.name.0)), Site(kept(mapping.site.0)))));
        }
        gone
    }
}
