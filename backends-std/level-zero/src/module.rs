//! SPIR-V and native modules on a device.

use std::ffi::{CStr, CString};
use std::ptr::null_mut;

use lighter_core::{DeviceAddr, DeviceError, DeviceRange};
use lighter_device_api::Error;
use lighter_gpu::library::{output, text, tolerate, unless};
use lighter_gpu::{Code, Function, Mutex, Result};
use lighter_image::Image;
use lighter_image::intel::{self, Format};
use lighter_os::log::Component;

use crate::api::*;
use crate::device::LevelZero;

/// Without them, the device runtime's atomics are missing, the driver gives out the address of no
/// global, and offsets wrap at 4 GiB.
const BUILD_FLAGS: [&str; 3] =
    ["-cl-std=CL2.0", "-ze-take-global-address", "-ze-opt-greater-than-4GB-buffer-required"];

/// What the driver returns for a missing global: by the specification, until 2022, and since then
/// if it has not seen `-ze-take-global-address`.
const NO_SUCH_GLOBAL: [u32; 3] = [
    ZE_RESULT_ERROR_INVALID_GLOBAL_NAME,
    ZE_RESULT_ERROR_INVALID_ARGUMENT,
    ZE_RESULT_ERROR_UNSUPPORTED_FEATURE,
];

pub struct Module {
    device: &'static LevelZero,
    handle: Handle,
}

impl Module {
    /// Loads the first of the image's programs that the driver takes.
    pub fn load(device: &'static LevelZero, image: &Image<'_>) -> Result<Self, Error> {
        let mut modules = image.intel_modules()?;
        modules.sort_by_key(|module| module.program);
        let mut failures = Vec::new();
        for parts in modules.chunk_by(|a, b| a.program == b.program) {
            match Self::build(device, parts).and_then(Self::link) {
                Ok(module) => return Ok(module),
                Err(error) => failures.push(error.to_string()),
            }
        }
        Err(Error::Other(failures.join("; ")))
    }

    fn build(device: &'static LevelZero, parts: &[intel::Module<'_>]) -> Result<Self, Error> {
        let (api, context, first) = (device.platform.api, device.platform.context(), &parts[0]);
        let flags = build_flags([first.compile_options, first.link_options]);
        let all_flags = vec![flags.as_ptr(); parts.len()];
        let (sizes, inputs): (Vec<_>, Vec<_>) =
            parts.iter().map(|part| (part.bytes.len(), part.bytes.as_ptr())).unzip();
        let program = typed!(ze_module_program_exp_desc_t, ZE_STRUCTURE_TYPE_MODULE_PROGRAM_EXP_DESC,
            count: parts.len() as u32,
            inputSizes: sizes.as_ptr().expose_provenance(),
            pInputModules: inputs.as_ptr().expose_provenance(),
            pBuildFlags: all_flags.as_ptr().expose_provenance());
        let description = typed!(ze_module_desc_t, ZE_STRUCTURE_TYPE_MODULE_DESC,
            pNext: if parts.len() > 1 { (&raw const program).expose_provenance() } else { 0 },
            format: match first.format {
                Format::SpirV => ZE_MODULE_FORMAT_IL_SPIRV,
                Format::Native => ZE_MODULE_FORMAT_NATIVE,
            },
            inputSize: sizes[0],
            pInputModule: inputs[0].expose_provenance(),
            pBuildFlags: flags.as_ptr().expose_provenance());
        // SAFETY: all that the descriptions point at outlives the call, and results have places.
        let handle = logged(api, |log| unsafe {
            output(|module| api.zeModuleCreate(context, device.device, &description, module, log))
        })?;
        Ok(Self { device, handle })
    }

    /// A module with imports builds, and only linking it names the symbols that are missing.
    fn link(self) -> Result<Self, Error> {
        let api = self.device.platform.api;
        let mut properties = typed!(ze_module_properties_t, ZE_STRUCTURE_TYPE_MODULE_PROPERTIES);
        // SAFETY: the module is alive, and the results have places.
        unsafe {
            api.zeModuleGetProperties(self.handle, &mut properties)?;
            if properties.flags & ZE_MODULE_PROPERTY_FLAG_IMPORTS != 0 {
                logged(api, |log| api.zeModuleDynamicLink(1, &self.handle, log))?;
            }
        }
        Ok(self)
    }
}

/// Ours, and then an image's own options, some of which it spells as its compiler's user did.
fn build_flags(options: [&str; 2]) -> CString {
    let own = options.into_iter().flat_map(|text| text.split([' ', '\0']));
    let own = own.filter(|option| !option.is_empty()).map(|option| match option {
        "-foffload-fp32-prec-div" | "-foffload-fp32-prec-sqrt" => {
            "-ze-fp32-correctly-rounded-divide-sqrt"
        }
        "-ftarget-compile-fast" => "-igc_opts 'PartitionUnit=1,SubroutineThreshold=50000'",
        _ => option,
    });
    let all: Vec<_> = BUILD_FLAGS.into_iter().chain(own).collect();
    CString::new(all.join(" ")).unwrap_or_default()
}

/// Makes a call that leaves a log, and adds the log to its error.
fn logged<T>(api: &Api, call: impl FnOnce(*mut Handle) -> Result<T>) -> Result<T, Error> {
    let mut log = 0;
    let result = call(&raw mut log);
    if log == 0 {
        return Ok(result?);
    }
    // SAFETY: the log is alive until it is destroyed, and the text has the room that it asks for.
    unsafe {
        let read = || {
            let mut size = output(|size| api.zeModuleBuildLogGetString(log, size, null_mut()))?;
            let mut bytes = vec![0; size];
            api.zeModuleBuildLogGetString(log, &raw mut size, bytes.as_mut_ptr())?;
            Ok::<_, DeviceError>(text(&bytes))
        };
        let result = result.map_err(|error| match read() {
            Ok(text) if !text.is_empty() => Error::Other(format!("{error}: {text}")),
            _ => error.into(),
        });
        tolerate(Component::LevelZero, api.zeModuleBuildLogDestroy(log));
        result
    }
}

impl Code<Kernel> for Module {
    fn function(&self, name: &CStr) -> Result<Option<Kernel>> {
        let api = self.device.platform.api;
        let description = typed!(ze_kernel_desc_t, ZE_STRUCTURE_TYPE_KERNEL_DESC,
            pKernelName: name.as_ptr().expose_provenance());
        // SAFETY: the module is alive, and the result has a place.
        let found =
            output(|kernel| unsafe { api.zeKernelCreate(self.handle, &description, kernel) });
        let handle = unless(ZE_RESULT_ERROR_INVALID_KERNEL_NAME, found)?;
        handle.map(|handle| Kernel::new(self.device, handle)).transpose()
    }

    fn global(&self, name: &CStr) -> Result<Option<DeviceRange>> {
        let (api, mut size) = (self.device.platform.api, 0);
        // SAFETY: the module is alive, and the results have places.
        let found = output(|addr| unsafe {
            api.zeModuleGetGlobalPointer(self.handle, name.as_ptr(), &raw mut size, addr)
        });
        match found {
            Err(DeviceError::Driver(error)) if NO_SUCH_GLOBAL.contains(&(error.code as u32)) => {
                Ok(None)
            }
            found => Ok(Some(DeviceAddr(found?).range(size))),
        }
    }
}

impl Drop for Module {
    fn drop(&mut self) {
        // SAFETY: its kernels have been destroyed.
        tolerate(Component::LevelZero, unsafe {
            self.device.platform.api.zeModuleDestroy(self.handle)
        });
    }
}

pub struct Kernel {
    api: &'static Api,
    handle: Handle,
    arguments: usize,
    max_threads: u32,
    /// The block that the driver was last told of. The arguments too are state of the kernel, so
    /// this is held from their setting until the launch.
    threads: Mutex<[u32; 3]>,
}

impl Kernel {
    fn new(device: &LevelZero, handle: Handle) -> Result<Self> {
        let (api, max_threads) = (device.platform.api, device.properties.max_threads);
        let mut kernel = Self { api, handle, arguments: 0, max_threads, threads: Mutex::default() };
        let mut properties = typed!(ze_kernel_properties_t, ZE_STRUCTURE_TYPE_KERNEL_PROPERTIES);
        // Kernels follow attached pointers into memory that is no argument.
        let anywhere = ZE_KERNEL_INDIRECT_ACCESS_FLAG_HOST
            | ZE_KERNEL_INDIRECT_ACCESS_FLAG_DEVICE
            | ZE_KERNEL_INDIRECT_ACCESS_FLAG_SHARED;
        // SAFETY: the kernel is new, and the result has a place.
        unsafe {
            api.zeKernelSetIndirectAccess(handle, anywhere)?;
            api.zeKernelGetProperties(handle, &mut properties)?;
        }
        kernel.arguments = properties.numKernelArgs as usize;
        if let own @ 1.. = properties.maxSubgroupSize.saturating_mul(properties.maxNumSubgroups) {
            kernel.max_threads = max_threads.min(own);
        }
        Ok(kernel)
    }

    /// Sets its block and its arguments, and calls `launch` before another thread can.
    pub fn prepared(
        &self,
        threads: [u32; 3],
        shared: u32,
        words: &[usize],
        launch: impl FnOnce(Handle) -> Result,
    ) -> Result {
        if shared > 0 {
            return Err(DeviceError::Unsupported(
                "Level Zero kernels get no dynamic shared memory",
            ));
        }
        if words.len() != self.arguments {
            return Err(DeviceError::Unsupported("the kernel takes another number of arguments"));
        }
        let mut known = self.threads.lock();
        // SAFETY: the lock keeps other threads from the kernel, and the driver copies each word.
        unsafe {
            if *known != threads {
                *known = [0; 3];
                self.api.zeKernelSetGroupSize(self.handle, threads[0], threads[1], threads[2])?;
                *known = threads;
            }
            for (word, index) in words.iter().zip(0..) {
                self.api.zeKernelSetArgumentValue(self.handle, index, size_of_val(word), word)?;
            }
        }
        launch(self.handle)
    }
}

impl Function for Kernel {
    fn max_threads(&self) -> u32 {
        self.max_threads
    }

    /// A launch has no way to ask for any.
    fn spare_shared_bytes(&self) -> u32 {
        0
    }
}

impl Drop for Kernel {
    fn drop(&mut self) {
        // SAFETY: it is not running.
        tolerate(Component::LevelZero, unsafe { self.api.zeKernelDestroy(self.handle) });
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_images_options_follow_ours_in_the_drivers_spelling() {
        let flags = build_flags(["-g -foffload-fp32-prec-div", "-x\0"]).into_string().unwrap();
        assert!(
            flags.ends_with("-required -g -ze-fp32-correctly-rounded-divide-sqrt -x"),
            "{flags}"
        );
    }
}
