//! A device's properties: the one query behind every report of them.

use bitflags::bitflags;

/// What kind of processor a device is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DeviceType {
    /// A graphics processor.
    Gpu,
    /// A general-purpose processor that acts as a device.
    Cpu,
    /// The initial device.
    Host,
}

bitflags! {
    /// What a floating-point type can do. Empty: the type is not supported.
    #[derive(Clone, Copy, Debug, PartialEq, Eq)]
    pub struct FloatCapability: u32 {
        /// Division and square root round correctly.
        const CORRECTLY_ROUNDED_DIVIDE_SQRT = 1;
        /// Rounds to nearest.
        const ROUND_TO_NEAREST = 1 << 1;
        /// Rounds towards zero.
        const ROUND_TO_ZERO = 1 << 2;
        /// Rounds towards either infinity.
        const ROUND_TO_INF = 1 << 3;
        /// Has infinities and NaNs.
        const INF_NAN = 1 << 4;
        /// Has subnormal numbers.
        const DENORM = 1 << 5;
        /// Has a fused multiply-add.
        const FMA = 1 << 6;
        /// Is done in software.
        const SOFT_FLOAT = 1 << 7;
    }
}

/// A device's properties. `None`: the device does not report that one.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct DeviceInfo<'a> {
    /// Its kind of processor.
    pub kind: Option<DeviceType>,
    /// The back end that drives it.
    pub platform: Option<&'a str>,
    /// Its short name, such as that of its architecture.
    pub name: Option<&'a str>,
    /// The name that it is sold under.
    pub product_name: Option<&'a str>,
    /// The same in every process on this machine, and different for each device.
    pub uid: Option<&'a str>,
    /// Its maker.
    pub vendor: Option<&'a str>,
    /// As the driver words it.
    pub driver_version: Option<&'a str>,
    /// Threads in one block.
    pub max_work_group_size: Option<u32>,
    /// Threads in one block, in x, y and z.
    pub max_work_group_size_per_dimension: Option<[u32; 3]>,
    /// Threads in one launch.
    pub max_work_size: Option<u32>,
    /// Threads in one launch, in x, y and z.
    pub max_work_size_per_dimension: Option<[u32; 3]>,
    /// Its maker's PCI number.
    pub vendor_id: Option<u32>,
    /// Multiprocessors, or cores.
    pub compute_units: Option<u32>,
    /// The highest rate of its processors.
    pub max_clock_mhz: Option<u32>,
    /// The rate of its memory.
    pub memory_clock_mhz: Option<u32>,
    /// The width of a device address.
    pub address_bits: Option<u32>,
    /// The largest single allocation.
    pub max_allocation_bytes: Option<u64>,
    /// All of its memory.
    pub global_memory_bytes: Option<u64>,
    /// The memory that the threads of one block share.
    pub local_memory_bytes: Option<u64>,
    /// Threads in a warp or wavefront.
    pub lanes: Option<u32>,
    /// For single, double and half precision.
    pub float: [Option<FloatCapability>; 3],
    /// For char, short, int, long, float, double and half.
    pub vector_width: [Option<u32>; 7],
    /// Whether all the blocks of a launch can synchronise.
    pub cooperative_launch: Option<bool>,
    /// The device's number in its driver.
    pub driver_id: Option<u32>,
}
