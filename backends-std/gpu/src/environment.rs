//! The launch environment: device memory through which a kernel finds its reduction buffer,
//! and from LLVM 23 on its `dyn_groupprivate` memory.

use lighter_core::DeviceAddr;
use lighter_core::device::{Fallback, Launch};
use lighter_image::{EnvironmentLayout, KernelEnvironment};

use crate::device::Gpu;
use crate::memory::Block;
use crate::module::Kernel;
use crate::staging::StagingRing;
use crate::{ALIGNMENT, Driver, Function, Memory, Result};

/// What a kernel is passed in place of an environment that it does not need.
const UNNEEDED: usize = usize::MAX;

/// The most bytes that [`Environment::prepare`] uploads.
pub const SIZE: usize = 32;

/// A stream's environment, with the buffer behind it.
pub struct Environment<D: Driver> {
    block: Option<Block<D>>,
    /// Whether it holds the form of LLVM 19 to 22. Their kernels leave its counters at zero, as
    /// they find them, so it serves launch after launch.
    reusable: bool,
}

/// The bytes of reduction buffer that a launch needs; `None` if it needs no environment.
pub fn needs(kernel: &KernelEnvironment, launch: &Launch<'_>) -> Option<usize> {
    let record = kernel.reduction_record as usize;
    match kernel.layout {
        EnvironmentLayout::FixedRecords(count) => Some(record * count as usize).filter(|&n| n > 0),
        EnvironmentLayout::RecordPerBlock => {
            (record > 0 || launch.shared_bytes > 0).then(|| for_all_blocks(record, launch))
        }
    }
}

fn for_all_blocks(each: usize, launch: &Launch<'_>) -> usize {
    launch.grid.blocks.iter().fold(each, |size, &n| size.saturating_mul(n as usize))
}

/// What stands in for a launch's dynamic shared memory, if that does not fit. Only the device
/// runtime of LLVM 23 and later looks for it.
pub fn fallback<D: Driver>(kernel: &Kernel<D>, launch: &Launch<'_>) -> Option<Fallback> {
    let falls_back = launch.fallback != Fallback::Abort
        && launch.shared_bytes > kernel.function.spare_shared_bytes()
        && kernel.environment?.layout == EnvironmentLayout::RecordPerBlock;
    falls_back.then_some(launch.fallback)
}

impl<D: Driver> Environment<D> {
    pub const NONE: Self = Self { block: None, reusable: false };

    /// Makes it ready for a launch, and returns the kernel's argument.
    pub fn prepare(
        &mut self,
        gpu: Gpu<D>,
        staging: &mut StagingRing<D>,
        kernel: &Kernel<D>,
        launch: &Launch<'_>,
    ) -> Result<usize> {
        let wanted = kernel.environment.and_then(|it| Some((it.layout, needs(&it, launch)?)));
        let Some((layout, reduction_bytes)) = wanted else { return Ok(UNNEEDED) };
        let (fallback, asked) = (fallback(kernel, launch), launch.shared_bytes as usize);
        let (granted, global_bytes) = match fallback {
            Some(Fallback::DefaultMem) => (asked, for_all_blocks(asked, launch)),
            Some(_) => (0, 0),
            None => (asked, 0),
        };
        // The environment, the reduction buffer and the global memory are each aligned.
        let size = reduction_bytes.saturating_add(global_bytes).saturating_add(2 * ALIGNMENT);
        let addr = self.reserve(gpu, size)?;
        let buffer = addr + ALIGNMENT;
        let global = (buffer + reduction_bytes).next_multiple_of(ALIGNMENT);
        let reusable = layout != EnvironmentLayout::RecordPerBlock;
        let words = match reusable {
            true if self.reusable => return Ok(addr),
            true => [0, buffer, 0, 0],
            false => [buffer, global, granted << 32, fallback.map_or(0, |taken| taken as usize)],
        };
        staging.send_with(DeviceAddr(addr).range(SIZE), |_, staged| {
            staged.copy_from_slice(words.map(usize::to_le_bytes).as_flattened());
        })?;
        self.reusable = reusable;
        Ok(addr)
    }

    fn reserve(&mut self, gpu: Gpu<D>, size: usize) -> Result<usize> {
        if let Some(block) = self.block.as_ref().filter(|block| block.size >= size) {
            return Ok(block.addr);
        }
        *self = Self::NONE;
        Ok(self.block.insert(gpu.own_block(Memory::Device, size)?).addr)
    }
}
