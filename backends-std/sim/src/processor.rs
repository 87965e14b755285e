//! What the system says about this machine's processor and memory.

use std::fs;
use std::sync::LazyLock;

use lighter_device_api::info::{DeviceInfo, DeviceType, FloatCapability};

static CPUINFO: LazyLock<String> =
    LazyLock::new(|| fs::read_to_string("/proc/cpuinfo").unwrap_or_default());

fn field(name: &str) -> Option<&'static str> {
    let mut fields = CPUINFO.lines().filter_map(|line| line.split_once(':'));
    fields.find(|(key, _)| key.trim() == name).map(|(_, value)| value.trim())
}

fn configured(name: i32) -> usize {
    // SAFETY: any name may be asked for.
    unsafe { libc::sysconf(name) }.try_into().unwrap_or(0)
}

fn clock_mhz() -> Option<u32> {
    let limit = fs::read_to_string("/sys/devices/system/cpu/cpu0/cpufreq/cpuinfo_max_freq").ok();
    let limit = limit.and_then(|kilohertz| kilohertz.trim().parse::<u32>().ok());
    limit
        .map(|kilohertz| kilohertz / 1000)
        .or_else(|| field("cpu MHz")?.split('.').next()?.parse().ok())
}

fn vector_bytes() -> u32 {
    match (is_x86_feature_detected!("avx512f"), is_x86_feature_detected!("avx2")) {
        (true, _) => 64,
        (_, true) => 32,
        _ => 16,
    }
}

/// The properties that all simulated devices share. A kernel is one call on one thread, which
/// starts further threads through the host's OpenMP runtime.
pub fn info() -> DeviceInfo<'static> {
    static INFO: LazyLock<DeviceInfo<'static>> = LazyLock::new(describe);
    *INFO
}

fn describe() -> DeviceInfo<'static> {
    let mut float = FloatCapability::all() - FloatCapability::SOFT_FLOAT;
    float.set(FloatCapability::FMA, is_x86_feature_detected!("fma"));
    let native_half = is_x86_feature_detected!("avx512fp16");
    let half = if native_half {
        float
    } else {
        (float - FloatCapability::FMA) | FloatCapability::SOFT_FLOAT
    };
    let vendor = field("vendor_id").unwrap_or("unknown");
    let width = |bytes: u32| Some(vector_bytes() / bytes);
    DeviceInfo {
        kind: Some(DeviceType::Cpu),
        platform: Some("lighter simulator"),
        name: Some("x86_64"),
        product_name: Some(field("model name").unwrap_or("x86_64")),
        vendor: Some(vendor),
        vendor_id: Some(match vendor {
            "GenuineIntel" => 0x8086,
            "AuthenticAMD" => 0x1022,
            _ => 0,
        }),
        driver_version: Some(env!("CARGO_PKG_VERSION")),
        max_work_group_size: Some(1),
        max_work_group_size_per_dimension: Some([1; 3]),
        max_work_size: Some(1),
        max_work_size_per_dimension: Some([1; 3]),
        compute_units: Some(std::thread::available_parallelism().map_or(1, |n| n.get() as u32)),
        max_clock_mhz: clock_mhz(),
        address_bits: Some(usize::BITS),
        local_memory_bytes: Some(configured(libc::_SC_LEVEL1_DCACHE_SIZE) as u64),
        lanes: Some(1),
        float: [float, float, half].map(Some),
        vector_width: [
            width(1),
            width(2),
            width(4),
            width(8),
            width(4),
            width(8),
            if native_half { width(2) } else { Some(1) },
        ],
        cooperative_launch: Some(false),
        ..DeviceInfo::default()
    }
}
