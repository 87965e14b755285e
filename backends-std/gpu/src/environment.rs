//! The launch environment: device memory through which a kernel finds its reduction buffer.

use lighter_core::DeviceAddr;
use lighter_core::device::Launch;
use lighter_image::{EnvironmentLayout, KernelEnvironment};

use crate::memory::Block;
use crate::pipe::Pipe;
use crate::{ALIGNMENT, Driver, Memory, Result};

/// What a kernel is passed in place of an environment that it does not need.
const UNNEEDED: usize = usize::MAX;

/// The most bytes that [`Environment::prepare`] uploads.
pub const SIZE: usize = 32;

/// A lane's environment, with the buffer behind it.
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
        EnvironmentLayout::RecordPerBlock => (record > 0 || launch.shared_bytes > 0).then(|| {
            launch.grid.blocks.iter().fold(record, |size, &n| size.saturating_mul(n as usize))
        }),
    }
}

impl<D: Driver> Environment<D> {
    pub const NONE: Self = Self { block: None, reusable: false };

    /// Makes it ready for a launch, and returns the kernel's argument.
    pub fn prepare(
        &mut self,
        driver: &'static D,
        pipe: &mut Pipe<D>,
        kernel: Option<&KernelEnvironment>,
        launch: &Launch<'_>,
    ) -> Result<usize> {
        let Some((kernel, bytes)) = kernel.and_then(|k| Some((k, needs(k, launch)?))) else {
            return Ok(UNNEEDED);
        };
        let addr = self.reserve(driver, bytes.saturating_add(ALIGNMENT))?;
        let buffer = addr + ALIGNMENT;
        let reusable = kernel.layout != EnvironmentLayout::RecordPerBlock;
        let words = match reusable {
            true if self.reusable => return Ok(addr),
            true => [0, buffer, 0, 0],
            false => [buffer, 0, (launch.shared_bytes as usize) << 32, 0],
        };
        pipe.send_with(DeviceAddr(addr).range(SIZE), |_, staged| {
            staged.copy_from_slice(words.map(usize::to_le_bytes).as_flattened());
        })?;
        self.reusable = reusable;
        Ok(addr)
    }

    fn reserve(&mut self, driver: &'static D, size: usize) -> Result<usize> {
        if let Some(block) = self.block.as_ref().filter(|block| block.size >= size) {
            return Ok(block.addr);
        }
        *self = Self::NONE;
        Ok(self.block.insert(Block::own(driver, Memory::Device, size)?).addr)
    }
}
