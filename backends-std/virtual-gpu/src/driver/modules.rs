//! Modules, and the kernels and variables in them.

use std::collections::BTreeMap;
use std::ffi::{CStr, c_char};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use cudarc::driver::sys::CUfunction_attribute::*;
use cudarc::driver::sys::CUjit_option::*;
use cudarc::driver::sys::CUresult::*;
use lighter_image::elf;
use lighter_os::log;

use super::{Result, Status, current, give, status, valid};
use crate::device::{Device, MAX_SHARED_BYTES, MAX_THREADS, SHARED_BYTES};
use crate::module::{self, Kernel, Module, Symbol};

/// A `CUmodule`: its kernels by their indices, and what they are of.
pub struct Loaded(BTreeMap<u32, Function>, Arc<Module>);

/// A `CUfunction`.
pub struct Function {
    pub(super) device: &'static Device,
    module: Arc<Module>,
    index: u32,
    /// The most dynamic shared memory that a launch may ask for.
    pub(super) shared_limit: AtomicUsize,
}

impl Function {
    pub(super) fn parts(&self) -> (&Module, u32, &Kernel) {
        let kernel = self.module.functions[self.index as usize].kernel.as_ref();
        (&self.module, self.index, kernel.expect("only kernels have handles"))
    }

    pub(super) fn max_threads(&self) -> u32 {
        self.parts().2.max_threads.unwrap_or(u64::MAX).min(MAX_THREADS.into()) as u32
    }
}

/// Writes as much of a text as fits, and a zero.
///
/// # Safety
/// The buffer has that size.
pub(super) unsafe fn put_text(buffer: *mut u8, size: usize, text: &[u8]) {
    let Some(room) = size.checked_sub(1) else { return };
    let length = text.len().min(room);
    // SAFETY: both lie within the buffer.
    unsafe {
        buffer.copy_from(text.as_ptr(), length);
        buffer.add(length).write(0);
    }
}

/// # Safety
/// It is a whole ELF file, or text that ends in a zero.
unsafe fn image_at<'a>(image: *const u8) -> Result<&'a [u8]> {
    // SAFETY: the caller vouches for it. An ELF header has a zero soon after its first bytes.
    unsafe {
        let text = CStr::from_ptr(image.cast()).to_bytes();
        if !text.starts_with(elf::MAGIC) {
            return Ok(text);
        }
        let size = module::size_of_elf(&*image.cast()).ok_or(CUDA_ERROR_INVALID_IMAGE)?;
        Ok(std::slice::from_raw_parts(image, size))
    }
}

fn load(image: &[u8], device: &'static Device) -> std::result::Result<Loaded, module::Error> {
    let module = Arc::new(Module::load(image)?);
    let handle = |(function, index): (&module::Function, u32)| {
        let left = SHARED_BYTES.saturating_sub(function.kernel.as_ref()?.shared_bytes);
        Some((index, Function { device, module: module.clone(), index, shared_limit: left.into() }))
    };
    Ok(Loaded(module.functions.iter().zip(0..).filter_map(handle).collect(), module))
}

/// Why an image is refused goes to the error log, or to stderr if there is none.
pub unsafe extern "C" fn cuModuleLoadDataEx(
    loaded: Option<&mut *mut Loaded>,
    image: *const u8,
    count: u32,
    options: *const u32,
    values: *const usize,
) -> Status {
    // SAFETY: there are so many options, each with its value.
    let option = |wanted: u32| unsafe {
        (0..count as usize).find(|&at| *options.add(at) == wanted).map(|at| *values.add(at))
    };
    let log = option(CU_JIT_ERROR_LOG_BUFFER as u32)
        .zip(option(CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES as u32));
    let refuse = |error: module::Error| {
        match log {
            // SAFETY: the options give a buffer and its size.
            Some((buffer, size)) => unsafe {
                put_text(buffer as _, size, error.to_string().as_bytes())
            },
            None => log::error(&error),
        }
        match error {
            module::Error::Ptx(_) => CUDA_ERROR_INVALID_PTX,
            module::Error::Image(_) | module::Error::NoPtx => CUDA_ERROR_INVALID_IMAGE,
            module::Error::OutOfMemory(_) => CUDA_ERROR_OUT_OF_MEMORY,
        }
    };
    // SAFETY: the caller vouches for the image.
    let new = unsafe { image_at(image) }.and_then(|image| load(image, current()?).map_err(refuse));
    give(loaded, new.map(|new| Box::into_raw(Box::new(new))))
}

pub extern "C" fn cuModuleUnload(loaded: Option<Box<Loaded>>) -> Status {
    status(|| loaded.map(drop).ok_or(CUDA_ERROR_INVALID_VALUE))
}

/// # Safety
/// The name ends in a zero.
unsafe fn symbol(loaded: &Loaded, name: *const c_char) -> Option<Symbol> {
    // SAFETY: the caller vouches for it.
    loaded.1.symbol(unsafe { CStr::from_ptr(name) }.to_str().ok()?)
}

pub unsafe extern "C" fn cuModuleGetFunction(
    function: Option<&mut *const Function>,
    loaded: &Loaded,
    name: *const c_char,
) -> Status {
    // SAFETY: the caller vouches for the name.
    let found = match unsafe { symbol(loaded, name) } {
        Some(Symbol::Function(index)) => loaded.0.get(&index),
        _ => None,
    };
    give(function, found.map(std::ptr::from_ref).ok_or(CUDA_ERROR_NOT_FOUND))
}

pub unsafe extern "C" fn cuModuleGetGlobal_v2(
    address: Option<&mut usize>,
    size: Option<&mut usize>,
    loaded: &Loaded,
    name: *const c_char,
) -> Status {
    // SAFETY: the caller vouches for the name.
    let Some(Symbol::Global(start, bytes)) = (unsafe { symbol(loaded, name) }) else {
        return CUDA_ERROR_NOT_FOUND as Status;
    };
    address.into_iter().for_each(|address| *address = start);
    size.into_iter().for_each(|size| *size = bytes);
    CUDA_SUCCESS as Status
}

pub extern "C" fn cuFuncGetAttribute(
    value: Option<&mut u32>,
    attribute: u32,
    function: &Function,
) -> Status {
    let known = [
        (CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK, function.max_threads()),
        (
            CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES,
            function.shared_limit.load(Relaxed) as u32,
        ),
    ];
    let found = known.into_iter().find(|&(known, _)| known as u32 == attribute);
    give(value, found.map(|(_, value)| value).ok_or(CUDA_ERROR_INVALID_VALUE))
}

pub extern "C" fn cuFuncSetAttribute(function: &Function, attribute: u32, bytes: u32) -> Status {
    let is_limit = attribute == CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES as u32;
    let most = MAX_SHARED_BYTES.saturating_sub(function.parts().2.shared_bytes);
    let allowed = valid(is_limit).and_then(|()| fits_shared(bytes as usize, most));
    status(|| allowed.map(|()| function.shared_limit.store(bytes as usize, Relaxed)))
}

/// A driver's status would not tell the user which argument is at fault.
pub(super) fn fits_shared(bytes: usize, most: usize) -> Result {
    valid(bytes <= most).inspect_err(|_| {
        log::error(format_args!(
            "On the virtual GPU, a launch overflows shared memory: it asks for {bytes} bytes, and \
             the kernel's own variables leave {most}."
        ));
    })
}

pub extern "C" fn cuFuncGetParamInfo(
    function: &Function,
    index: usize,
    offset: Option<&mut usize>,
    size: Option<&mut usize>,
) -> Status {
    let found = function.parts().2.parameters.get(index).ok_or(CUDA_ERROR_INVALID_VALUE);
    size.into_iter().zip(found).for_each(|(size, found)| *size = found.len());
    give(offset, found.map(|found| found.start))
}
