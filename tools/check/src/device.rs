//! A simulated device whose memory is the ledger's, and whose kernels' accesses are checked.

use std::alloc::Layout;
use std::cell::Cell;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use lighter_core::device::{Batch, Route};
use lighter_core::strided::Strided;
use lighter_core::{Device, DeviceAddr, DeviceError, DeviceRange};
use lighter_device_api::info::DeviceInfo;
use lighter_device_api::{Accelerator, Capabilities, Error, Module, SpecialMemory};
use lighter_image::{Image, Target};

use crate::access::Side;
use crate::code;
use crate::hooks::{self, Role};
use crate::ledger::{self, Owner};
use crate::module::{CheckedModule, Rewritten};
use crate::object::{self, Object};
use crate::report::Step;
use crate::shadow::Span;
use crate::shared::Shared;

/// The construct or routine that a thread's calls of a device belong to.
#[derive(Clone, Copy, Default)]
pub struct Errand {
    pub step: Step,
    /// Whether its copies are asked for as such, by an update or a routine.
    pub explicit: bool,
    /// How far its sections lie from their elements zero, at most.
    pub reach: usize,
}

thread_local! {
    pub static ERRAND: Cell<Errand> = const { Cell::new(Errand { step: Step::NONE, explicit: true, reach: 0 }) };
}

pub struct Checked {
    inner: &'static dyn Accelerator,
    free_bytes: AtomicUsize,
    /// Whether it hands its kernels' accesses over. Otherwise their code is rewritten.
    interprets: bool,
}

impl Checked {
    pub fn new(inner: &'static dyn Accelerator) -> Self {
        let interprets = inner.observe_accesses(&crate::interpreted::Observer);
        Self { inner, free_bytes: AtomicUsize::new(0), interprets }
    }
}

fn span(start: DeviceAddr, size: usize) -> Span {
    start.0..start.0 + size
}

impl Device for Checked {
    fn allocate(&self, layout: Layout) -> Result<DeviceAddr, DeviceError> {
        let Errand { step, explicit, reach } = ERRAND.get();
        let owner = if explicit { Owner::Program } else { Owner::Construct };
        self.free_bytes
            .fetch_update(Relaxed, Relaxed, |free| free.checked_sub(layout.size()))
            .or(Err(DeviceError::OutOfMemory))?;
        ledger::with(|ledger| ledger.allocate(layout, reach, owner, step))
            .flatten()
            .map(DeviceAddr)
            .ok_or_else(|| {
                self.free_bytes.fetch_add(layout.size(), Relaxed);
                DeviceError::OutOfMemory
            })
    }

    fn free(&self, addr: DeviceAddr, layout: Layout) {
        ledger::with(|ledger| ledger.free(addr.0, ERRAND.get().step));
        self.free_bytes.fetch_add(layout.size(), Relaxed);
    }

    fn run(&self, batch: &Batch<'_>) -> Result<(), DeviceError> {
        let Errand { step, explicit, .. } = ERRAND.get();
        ledger::with(|ledger| {
            ledger.spare_ended_memory();
            batch
                .uploads
                .iter()
                .for_each(|up| ledger.upload(up.host.0, &span(up.device, up.size), step));
            batch.patches.iter().for_each(|patch| ledger.attach(patch.at.0, patch.value.0));
        });
        if batch.launch.is_some() {
            self.inner.run(&Batch { launch: batch.launch, ..Batch::default() })?;
        }
        ledger::with(|ledger| {
            batch.downloads.iter().for_each(|down| {
                ledger.download(&span(down.device, down.size), down.host.0, step, !explicit)
            });
        });
        Ok(())
    }

    fn copy(&self, route: Route, shape: &Strided<'_>) -> Result<(), DeviceError> {
        let step = ERRAND.get().step;
        shape.runs(|source, target| {
            ledger::with(|ledger| match route {
                Route::Upload { from, to } => {
                    ledger.upload(from.0 + source, &span(to.offset(target), shape.run), step)
                }
                Route::Download { from, to } => ledger.download(
                    &span(from.offset(source), shape.run),
                    to.0 + target,
                    step,
                    false,
                ),
                Route::Across { from, to } => {
                    ledger.across(&span(from.offset(source), shape.run), to.0 + target, step)
                }
            });
            Ok(())
        })
    }
}

impl Accelerator for Checked {
    fn accepted(&self) -> String {
        self.inner.accepted()
    }

    fn suitability(&self, target: &Target) -> Option<u32> {
        self.inner.suitability(target)
    }

    fn info(&self) -> DeviceInfo<'_> {
        self.inner.info()
    }

    fn start(&self) -> Result<Capabilities, Error> {
        let capabilities = self.inner.start()?;
        self.free_bytes.store(capabilities.memory as usize, Relaxed);
        // The ledger makes the copies, so none of them travels with a kernel.
        Ok(Capabilities { remote: false, ..capabilities })
    }

    fn set_number(&self, number: usize) {
        self.inner.set_number(number);
    }

    fn host_memory(&self) -> Option<&dyn SpecialMemory> {
        Some(if self.interprets { &Shared { is_gpu: true } } else { &Shared { is_gpu: false } })
    }

    fn pools(&self) -> bool {
        false
    }

    fn load(&self, image: &Image<'_>) -> Result<Box<dyn Module>, Error> {
        let inner = self.inner.load(image)?;
        if self.interprets {
            return Ok(Box::new(CheckedModule::interpreted(inner)));
        }
        let unchecked = |why| Error::Other(format!("it cannot be checked: {why}"));
        let Some(object) = object_of(&*inner, image) else { return Ok(inner) };
        let object = object.map_err(|error| unchecked(error.to_string()))?;
        hooks::install(&object, Role::Image);
        // SAFETY: the image has just been loaded, and none of its kernels has been handed out.
        let copies = unsafe { code::rewrite(&object, Side::Device) }.map_err(unchecked)?;
        let image = Rewritten { extent: object.placed.extent(), copies };
        ledger::with(|ledger| {
            ledger.image_loaded(object.placed.segments.iter().map(|(segment, _)| segment.clone()));
            ledger.reports.add_object(object);
        });
        Ok(Box::new(CheckedModule::rewritten(inner, image)))
    }

    fn fill(&self, range: DeviceRange, value: u8) -> Result<(), DeviceError> {
        ledger::with(|ledger| {
            ledger.fill(&span(range.begin, range.size()), value, ERRAND.get().step)
        });
        Ok(())
    }
}

/// Where the simulator has put an image; `None` if it exports nothing, and so is never used.
fn object_of(module: &dyn Module, image: &Image<'_>) -> Option<std::io::Result<Object>> {
    use ::object::{Object as _, ObjectSymbol};
    let mut defined = image.elf()?.dynamic_symbols().filter(|symbol| !symbol.is_undefined());
    let addr = defined.find_map(|symbol| {
        module.host_address(&std::ffi::CString::new(symbol.name_bytes().ok()?).ok()?)
    })?;
    object::placed().into_iter().find(|placed| placed.holds(addr)).map(Object::open)
}
