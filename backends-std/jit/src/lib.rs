//! Compiles bitcode images (`-fopenmp-target-jit`) for the simulator and for CUDA devices.
//!
//! [`handles`] and [`suitability`] stand in for those of a back end and a device, and add the bitcode that
//! can be compiled for them. Only [`check`] and compiling open libLLVM.

mod link;
mod llvm;
mod module;
mod options;

use std::sync::{Arc, Mutex, PoisonError};
use std::time::Instant;

use lighter_device_api::{Accelerator, Backend, Error};
use lighter_image::{Family, Image, Target};
use lighter_os::debug;

use crate::llvm::Llvm;
use crate::module::{Aim, Module, Output};
use crate::options::Options;

/// Compute capabilities that every libLLVM knows. A later GPU's driver takes it from there.
const CAPABILITIES: [u32; 7] = [90, 86, 80, 75, 70, 60, 50];
/// PTX 7.8 covers all of those, and every driver of CUDA 12 reads it.
const USUAL_PTX: u32 = 78;

/// What a target can be compiled to, the best first. Nothing unless it is bitcode.
fn products(target: &Target) -> Vec<Target> {
    match (target, target.family()) {
        (Target::Bitcode(_), Some(Family::X86_64)) => vec![Target::X86_64],
        (Target::Bitcode(_), Some(Family::Nvidia)) => CAPABILITIES.map(Target::Ptx).into(),
        _ => Vec::new(),
    }
}

fn product(device: &dyn Accelerator, target: &Target) -> Option<Target> {
    products(target).into_iter().find(|product| device.suitability(product).is_some())
}

/// Whether images for `target` are the back end's business, as they are or once compiled.
pub fn handles(backend: &Backend, target: &Target) -> bool {
    (backend.handles)(target) || products(target).iter().any(backend.handles)
}

/// How well an image for `target` suits a device. Bitcode scores below all that is compiled already.
pub fn suitability(device: &dyn Accelerator, target: &Target) -> Option<u32> {
    let native = device.suitability(target).map(|suitability| suitability.saturating_add(1));
    native.or_else(|| product(device, target).map(|_| 0))
}

/// Says what this machine lacks to compile `image`, if that is bitcode which could be compiled.
pub fn check(image: &Image<'_>) -> Result<(), Error> {
    let Some(product) = products(image.target()).pop() else { return Ok(()) };
    Llvm::for_bitcode(image.bytes())?;
    if product == Target::X86_64 { link::driver().map(drop) } else { Ok(()) }
}

/// What has been compiled from some images, so that devices of one kind share the work. It knows
/// an image by its address, so it must not outlive any.
#[derive(Default)]
pub struct Compiled(Mutex<Vec<(Key, Arc<[u8]>)>>);

type Key = (usize, Target);

impl Compiled {
    /// An image that `device` can load in place of `image`; `None` if that is not its bitcode.
    pub fn get(
        &self,
        device: &dyn Accelerator,
        image: &Image<'_>,
    ) -> Result<Option<Arc<[u8]>>, Error> {
        let Some(product) = product(device, image.target()) else { return Ok(None) };
        let key = (image.bytes().as_ptr().addr(), product);
        let mut all = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some((_, bytes)) = all.iter().find(|(other, _)| *other == key) {
            return Ok(Some(bytes.clone()));
        }
        let bytes: Arc<[u8]> = compile(device, image.bytes(), &key.1)?.into();
        all.push((key, bytes.clone()));
        Ok(Some(bytes))
    }
}

fn compile(device: &dyn Accelerator, bitcode: &[u8], product: &Target) -> Result<Vec<u8>, Error> {
    let (options, start) = (Options::read(), Instant::now());
    let code = match options.replacement_object()? {
        Some(code) => code,
        None => generate(device, bitcode, product, &options)?,
    };
    let image = if *product == Target::X86_64 { link::shared_library(code)? } else { code };
    let (size, time) = (image.len(), start.elapsed());
    debug!(Omptarget, Module, 1, "The JIT made {size} bytes for {product} in {time:.0?}");
    Ok(image)
}

fn generate(
    device: &dyn Accelerator,
    bitcode: &[u8],
    product: &Target,
    options: &Options,
) -> Result<Vec<u8>, Error> {
    let llvm = Llvm::for_bitcode(bitcode)?;
    let replacement = options.replacement_module()?;
    let module = Module::parse(llvm, replacement.as_deref().unwrap_or(bitcode))?;
    let aim = match *product {
        Target::Ptx(capability) => aim_at_nvidia(device, &module, capability),
        _ => Aim { output: Output::X86Object, processor: "x86-64".into(), features: String::new() },
    };
    let machine = module.machine(&aim, options.level)?;
    options.before.iter().for_each(|path| module.print_to(path));
    if options.optimize {
        module.optimize(&machine, options.level)?;
    }
    options.after.iter().for_each(|path| module.print_to(path));
    module.emit(&machine, aim.output)
}

/// Keeps the code's own GPU, whose instructions it may use, if that is no later than the device.
/// PTX is of the latest version that any function asks for, and at least of the usual one.
fn aim_at_nvidia(device: &dyn Accelerator, module: &Module, capability: u32) -> Aim {
    let own = module.attributes("target-cpu").into_iter().filter_map(|name| {
        let own = name.strip_prefix("sm_")?.trim_end_matches(['a', 'f']).parse().ok()?;
        (own >= capability && device.suitability(&Target::Ptx(own)).is_some())
            .then_some((own, name))
    });
    let (capability, processor) = own.max().unwrap_or((capability, format!("sm_{capability}")));
    let features = module.attributes("target-features");
    let features = features.iter().flat_map(|list| list.split(','));
    let asked = features.filter_map(|feature| feature.strip_prefix("+ptx")?.parse().ok()).max();
    // LLVM knows which version a later GPU needs.
    let usual = (capability <= CAPABILITIES[0]).then_some(USUAL_PTX);
    let version = asked.filter(|&asked| asked > USUAL_PTX).or(usual);
    let features = version.map(|version| format!("+ptx{version}")).unwrap_or_default();
    Aim { output: Output::Ptx, processor, features }
}
