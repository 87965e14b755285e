//! A GPU's properties, read once from its driver.

use lighter_core::geometry::GridLimits;
use lighter_device_api::Capabilities;
use lighter_device_api::info::{DeviceInfo, DeviceType, FloatCapability};

/// All that the runtime asks about a GPU.
#[allow(missing_docs)]
pub struct Description {
    pub name: String,
    pub product: String,
    pub uid: String,
    pub driver_version: String,
    /// The rest of its properties.
    pub numbers: DeviceInfo<'static>,
    pub capabilities: Capabilities,
}

impl Description {
    pub(crate) fn info(&self) -> DeviceInfo<'_> {
        DeviceInfo {
            name: Some(&self.name),
            product_name: Some(&self.product),
            uid: Some(&self.uid),
            driver_version: Some(&self.driver_version),
            ..self.numbers
        }
    }
}

/// The properties that all of today's GPUs share, and those that follow from the most `threads`
/// in a block and `blocks` in a grid, in each dimension.
pub fn gpu_info(
    limits: &GridLimits,
    threads: [u32; 3],
    blocks: [u32; 3],
    memory: u64,
) -> DeviceInfo<'static> {
    let ieee = FloatCapability::all() - FloatCapability::SOFT_FLOAT;
    DeviceInfo {
        kind: Some(DeviceType::Gpu),
        max_work_group_size: Some(limits.max_threads),
        max_work_group_size_per_dimension: Some(threads),
        max_work_size: Some(limits.max_blocks.saturating_mul(limits.max_threads)),
        max_work_size_per_dimension: Some([0, 1, 2].map(|i| blocks[i].saturating_mul(threads[i]))),
        address_bits: Some(64),
        max_allocation_bytes: Some(memory),
        global_memory_bytes: Some(memory),
        lanes: Some(limits.warp),
        float: [Some(ieee), Some(ieee), None],
        ..DeviceInfo::default()
    }
}
