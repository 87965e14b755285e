//! The counters of an image that was built with `-fprofile-generate` or `-fprofile-instr-generate`.
//!
//! Device code cannot write files. So when an image is done with, its counters are fetched and
//! handed to the profile library in the host program, which writes `<triple>.default.profraw`.

use std::ffi::{CStr, CString};
use std::ops::Range;

use lighter_core::{DeviceAddr, DeviceRange};
use lighter_device_api::{Accelerator, Error, Kernel, Module};
use lighter_image::Image;
use lighter_image::counters::{Counters, LoadedImage};
use lighter_os::{log, profile_library};

/// Returns a module that also writes its counters when it is destructed, if the image has any.
pub fn attach(
    module: Box<dyn Module>,
    image: &Image<'_>,
    device: &'static dyn Accelerator,
) -> Box<dyn Module> {
    let Some(counters) = Counters::of(image) else { return module };
    let triple = CString::new(image.target().triple()).unwrap_or_default();
    Box::new(Instrumented { module, device, counters, triple })
}

struct Instrumented {
    module: Box<dyn Module>,
    device: &'static dyn Accelerator,
    counters: Counters,
    triple: CString,
}

impl Module for Instrumented {
    fn kernel(&self, name: &CStr) -> Result<Kernel, Error> {
        self.module.kernel(name)
    }

    fn global(&self, name: &CStr) -> Result<Option<DeviceRange>, Error> {
        self.module.global(name)
    }

    fn construct(&self) -> Result<(), Error> {
        self.module.construct()
    }

    fn destruct(&self) -> Result<(), Error> {
        let destructed = self.module.destruct();
        if let Err(error) = self.write_profile() {
            log::warning(format_args!("the profile counters of device code are lost: {error}"));
        }
        destructed
    }
}

impl Instrumented {
    fn write_profile(&self) -> Result<(), Error> {
        let profile = self.counters.fetch(self)?;
        // SAFETY: one compiler makes a program's images and links its profile library.
        unsafe { profile_library::write(&self.triple, profile.parts(), profile.version) }
            .map_err(|why| Error::Other(why.into()))
    }
}

impl LoadedImage for Instrumented {
    type Error = Error;

    fn locate(&self, name: &CStr) -> Result<Range<usize>, Error> {
        let missing = || Error::Other(format!("the image has no global {name:?}"));
        self.module.global(name)?.map(|range| range.begin.0..range.end.0).ok_or_else(missing)
    }

    fn read(&self, addresses: Range<usize>) -> Result<Vec<u8>, Error> {
        // SAFETY: `fetch` takes them from the symbols and the table of the image, which is loaded.
        Ok(unsafe { self.device.download(DeviceAddr(addresses.start), addresses.len()) }?)
    }
}
