//! Code objects on an agent, and how their kernels are called.

use std::collections::HashMap;
use std::ffi::{CStr, CString};
use std::ptr::{null, null_mut};

use lighter_core::geometry::Grid;
use lighter_core::{DeviceAddr, DeviceError, DeviceRange};
use lighter_device_api::Error;
use lighter_gpu::library::{output, tolerate, unless};
use lighter_gpu::{Code, Function, Result};
use lighter_image::{Image, amd};
use lighter_os::log::Component;
use lighter_os::settings;

use crate::api::*;
use crate::device::Hsa;

/// Stack for each work-item of a kernel whose need the compiler could not tell.
const DEFAULT_STACK_BYTES: u32 = 16 << 10;

pub struct Module {
    api: &'static Api,
    agent: Handle,
    /// Each is zero until it is made.
    executable: Handle,
    reader: Handle,
    /// The runtime and debuggers read it for as long as the reader lives.
    image: Box<[u8]>,
    /// By name: the descriptor's symbol, and the kernel but for its address.
    kernels: HashMap<Box<[u8]>, (CString, Kernel)>,
}

impl Module {
    pub fn load(device: &Hsa, image: &Image<'_>) -> Result<Self, Error> {
        let stack = settings::bytes("LIBOMPTARGET_STACK_SIZE")
            .map_or(DEFAULT_STACK_BYTES, |bytes| bytes.try_into().unwrap_or(u32::MAX));
        let entry = |kernel: &amd::Kernel<'_>| {
            let symbol = CString::new(kernel.symbol).ok()?;
            Some((kernel.name.as_bytes().into(), (symbol, Kernel::new(kernel, stack, device))))
        };
        let kernels = image.amd_kernels()?.iter().filter_map(entry).collect();
        let (api, agent, image) = (device.system.api, device.agent, image.bytes().into());
        let mut module = Self { api, agent, executable: 0, reader: 0, image, kernels };
        let (profile, rounding) =
            (device.properties.profile, HSA_DEFAULT_FLOAT_ROUNDING_MODE_DEFAULT);
        // SAFETY: the bytes outlive the reader, and that the executable. Results have places.
        unsafe {
            let (code, size) = (module.image.as_ptr(), module.image.len());
            module.reader =
                output(|out| api.hsa_code_object_reader_create_from_memory(code, size, out))?;
            module.executable =
                output(|out| api.hsa_executable_create_alt(profile, rounding, null(), out))?;
            let Self { executable, reader, .. } = module;
            api.hsa_executable_load_agent_code_object(
                executable,
                agent,
                reader,
                null(),
                null_mut(),
            )?;
            api.hsa_executable_freeze(executable, null())?;
        }
        Ok(module)
    }

    fn symbol(&self, name: &CStr) -> Result<Option<Handle>> {
        // SAFETY: the executable is alive, and the result has a place.
        let found = output(|symbol| unsafe {
            self.api.hsa_executable_get_symbol_by_name(
                self.executable,
                name.as_ptr(),
                &self.agent,
                symbol,
            )
        });
        unless(HSA_STATUS_ERROR_INVALID_SYMBOL_NAME, found)
    }

    /// An attribute of at most 64 bits.
    fn attribute(&self, symbol: Handle, attribute: u32) -> Result<usize> {
        // SAFETY: only such attributes are asked for.
        output(|value: *mut usize| unsafe {
            self.api.hsa_executable_symbol_get_info(symbol, attribute, value.cast())
        })
    }
}

impl Code<Kernel> for Module {
    fn function(&self, name: &CStr) -> Result<Option<Kernel>> {
        let Some((descriptor, kernel)) = self.kernels.get(name.to_bytes()) else { return Ok(None) };
        let Some(symbol) = self.symbol(descriptor)? else { return Ok(None) };
        let object = self.attribute(symbol, HSA_EXECUTABLE_SYMBOL_INFO_KERNEL_OBJECT)? as u64;
        Ok(Some(Kernel { object, ..kernel.clone() }))
    }

    fn global(&self, name: &CStr) -> Result<Option<DeviceRange>> {
        let Some(symbol) = self.symbol(name)? else { return Ok(None) };
        if self.attribute(symbol, HSA_EXECUTABLE_SYMBOL_INFO_TYPE)? as u32
            != HSA_SYMBOL_KIND_VARIABLE
        {
            return Ok(None);
        }
        let addr = DeviceAddr(self.attribute(symbol, HSA_EXECUTABLE_SYMBOL_INFO_VARIABLE_ADDRESS)?);
        Ok(Some(addr.range(self.attribute(symbol, HSA_EXECUTABLE_SYMBOL_INFO_VARIABLE_SIZE)?)))
    }
}

impl Drop for Module {
    fn drop(&mut self) {
        // SAFETY: none of its kernels is running.
        unsafe {
            if self.executable != 0 {
                tolerate(Component::Hsa, self.api.hsa_executable_destroy(self.executable));
            }
            if self.reader != 0 {
                tolerate(Component::Hsa, self.api.hsa_code_object_reader_destroy(self.reader));
            }
        }
    }
}

/// The hidden arguments that are not zero.
#[derive(Clone, Copy)]
enum Hidden {
    Blocks(usize),
    Threads(usize),
    Dimensions,
    SharedBytes,
    Queue,
}

impl Hidden {
    fn named(kind: &str) -> Option<Self> {
        Some(match kind {
            "hidden_block_count_x" => Self::Blocks(0),
            "hidden_block_count_y" => Self::Blocks(1),
            "hidden_block_count_z" => Self::Blocks(2),
            "hidden_group_size_x" => Self::Threads(0),
            "hidden_group_size_y" => Self::Threads(1),
            "hidden_group_size_z" => Self::Threads(2),
            "hidden_grid_dims" => Self::Dimensions,
            "hidden_dynamic_lds_size" => Self::SharedBytes,
            "hidden_queue_ptr" => Self::Queue,
            _ => return None,
        })
    }
}

#[derive(Clone)]
pub struct Kernel {
    /// The address of its descriptor.
    object: u64,
    pub kernarg_size: usize,
    /// Where the program's arguments end.
    explicit_size: usize,
    /// Each with its offset and its size.
    hidden: Vec<(Hidden, usize, usize)>,
    private_bytes: u32,
    group_bytes: u32,
    /// What that leaves of the device's.
    spare_group_bytes: u32,
    max_threads: u32,
    /// Scalar and vector registers, and the spills from each.
    registers: [u32; 4],
}

impl Kernel {
    fn new(kernel: &amd::Kernel<'_>, stack: u32, device: &Hsa) -> Self {
        let hidden = |argument: &amd::Argument<'_>| {
            let (offset, size) = (argument.offset as usize, argument.size.min(8) as usize);
            Some((Hidden::named(argument.kind)?, offset, size))
        };
        let ends = kernel.explicit_arguments().map(|argument| argument.offset + argument.size);
        Self {
            object: 0,
            kernarg_size: kernel.kernarg_size as usize,
            explicit_size: ends.max().unwrap_or(0) as usize,
            hidden: kernel.hidden_arguments().filter_map(hidden).collect(),
            private_bytes: kernel.private_segment_size.max(if kernel.dynamic_stack {
                stack
            } else {
                0
            }),
            group_bytes: kernel.group_segment_size,
            spare_group_bytes: (device.properties.group_bytes as u32)
                .saturating_sub(kernel.group_segment_size),
            max_threads: kernel.max_flat_workgroup_size,
            registers: [kernel.sgprs, kernel.vgprs, kernel.sgpr_spills, kernel.vgpr_spills],
        }
    }

    /// Its dispatch, but for the arguments and the signal. No driver checks a packet before the
    /// hardware does, so this does.
    pub fn packet(
        &self,
        grid: Grid,
        shared: u32,
        device: &Hsa,
    ) -> Result<hsa_kernel_dispatch_packet_t> {
        let Grid { blocks, threads } = grid;
        let block = threads.into_iter().try_fold(1, u32::checked_mul);
        if block.is_none_or(|size| size > self.max_threads.min(u16::MAX.into())) {
            return Err(DeviceError::Unsupported(
                "the block has more threads than the kernel allows",
            ));
        }
        let [Some(x), Some(y), Some(z)] = [0, 1, 2].map(|i| blocks[i].checked_mul(threads[i]))
        else {
            return Err(DeviceError::Unsupported(
                "the grid has 2^32 threads or more in a dimension",
            ));
        };
        let group_segment_size = self.group_bytes.saturating_add(shared);
        if group_segment_size as usize > device.properties.group_bytes {
            return Err(DeviceError::Unsupported(
                "the kernel needs more shared memory than there is",
            ));
        }
        Ok(hsa_kernel_dispatch_packet_t {
            setup: dimensions(grid),
            workgroup_size_x: threads[0] as u16,
            workgroup_size_y: threads[1] as u16,
            workgroup_size_z: threads[2] as u16,
            grid_size_x: x,
            grid_size_y: y,
            grid_size_z: z,
            private_segment_size: self.private_bytes,
            group_segment_size,
            kernel_object: self.object,
            ..Default::default()
        })
    }

    /// Fills all of `kernargs`.
    pub fn write_arguments(
        &self,
        kernargs: &mut [u8],
        words: &[usize],
        grid: Grid,
        shared: u32,
        queue: usize,
    ) -> Result {
        if words.len() != self.explicit_size.div_ceil(size_of::<usize>()) {
            return Err(DeviceError::Unsupported("the kernel takes another number of arguments"));
        }
        let (explicit, rest) = kernargs.split_at_mut(self.explicit_size);
        for (place, word) in explicit.chunks_mut(size_of::<usize>()).zip(words) {
            place.copy_from_slice(&word.to_le_bytes()[..place.len()]);
        }
        rest.fill(0);
        for &(hidden, offset, size) in &self.hidden {
            let value = match hidden {
                Hidden::Blocks(axis) => grid.blocks[axis] as usize,
                Hidden::Threads(axis) => grid.threads[axis] as usize,
                Hidden::Dimensions => dimensions(grid).into(),
                Hidden::SharedBytes => shared as usize,
                Hidden::Queue => queue,
            };
            kernargs[offset..][..size].copy_from_slice(&value.to_le_bytes()[..size]);
        }
        Ok(())
    }
}

fn dimensions(grid: Grid) -> u16 {
    let last = (0..3).rfind(|&axis| grid.blocks[axis] > 1 || grid.threads[axis] > 1);
    last.map_or(1, |axis| axis as u16 + 1)
}

impl Function for Kernel {
    fn max_threads(&self) -> u32 {
        self.max_threads
    }

    fn spare_shared_bytes(&self) -> u32 {
        self.spare_group_bytes
    }

    fn details(&self, grid: Grid, arguments: usize, trip_count: u64) -> Option<String> {
        let ([teams, ..], [threads, ..]) = (grid.blocks, grid.threads);
        let Self { max_threads, group_bytes, registers: [s, v, s_spills, v_spills], .. } = self;
        Some(format!(
            "#Args: {arguments} Teams x Thrds: {teams:4}x{threads:4} \
             (MaxFlatWorkGroupSize: {max_threads}) LDS Usage: {group_bytes}B #SGPRs/VGPRs: {s}/{v} \
             #SGPR/VGPR Spills: {s_spills}/{v_spills} Tripcount: {trip_count}"
        ))
    }
}
