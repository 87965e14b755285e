//! An image whose memory the ledger knows for as long as it is loaded.

use std::ffi::CStr;
use std::sync::{Mutex, PoisonError};

use lighter_core::DeviceRange;
use lighter_device_api::{Error, Kernel, Module};

use crate::shadow::Span;
use crate::{code, ledger};

/// The fields are dropped in order: an image's destructors run in its copies.
pub struct CheckedModule {
    inner: Box<dyn Module>,
    memory: Memory,
}

enum Memory {
    Rewritten(Rewritten),
    /// The variables of an interpreted image that the runtime has asked for. Only those have a
    /// copy on the host.
    Variables(Mutex<Vec<Span>>),
}

/// Where an image is, and the addresses by which its checking copies are known.
pub struct Rewritten {
    pub extent: Span,
    pub copies: Span,
}

impl CheckedModule {
    pub fn rewritten(inner: Box<dyn Module>, image: Rewritten) -> Self {
        Self { inner, memory: Memory::Rewritten(image) }
    }

    pub fn interpreted(inner: Box<dyn Module>) -> Self {
        Self { inner, memory: Memory::Variables(Mutex::default()) }
    }
}

impl Drop for CheckedModule {
    fn drop(&mut self) {
        let spans = match &mut self.memory {
            Memory::Rewritten(image) => std::slice::from_ref(&image.extent),
            Memory::Variables(all) => all.get_mut().unwrap_or_else(PoisonError::into_inner),
        };
        ledger::with(|ledger| spans.iter().for_each(|span| ledger.image_unloading(span)));
    }
}

impl Drop for Rewritten {
    fn drop(&mut self) {
        code::close(&self.copies);
    }
}

impl Module for CheckedModule {
    fn kernel(&self, name: &CStr) -> Result<Kernel, Error> {
        self.inner.kernel(name)
    }

    fn global(&self, name: &CStr) -> Result<Option<DeviceRange>, Error> {
        let global = self.inner.global(name)?;
        if let (Some(range), Memory::Variables(all)) = (global, &self.memory) {
            let span = range.begin.0..range.end.0;
            ledger::with(|ledger| {
                if !span.is_empty() && !ledger.is_device(span.start) {
                    ledger.image_loaded(std::iter::once(span.clone()));
                    all.lock().unwrap_or_else(PoisonError::into_inner).push(span);
                }
            });
        }
        Ok(global)
    }

    fn construct(&self) -> Result<(), Error> {
        self.inner.construct()
    }

    fn destruct(&self) -> Result<(), Error> {
        self.inner.destruct()
    }
}
