//! The session, platforms and devices.

use lighter_device_api::info::DeviceType;
use lighter_os::log::Component;
use lighter_runtime::offload::{Device, Result, session};

use super::bytes;
use super::error::{Out, answer, required, unknown};

/// What a device does not report reads as an empty text.
fn text(value: Option<&str>) -> Vec<u8> {
    [value.unwrap_or("").as_bytes(), &[0]].concat()
}

/// What a device does not report reads as zero.
fn number(value: Option<impl bytemuck::NoUninit + Default>) -> Vec<u8> {
    bytes(value.unwrap_or_default())
}

fn platform_info(handle: usize, property: u32) -> Result<Vec<u8>> {
    let first = Device::first_of_platform(handle)?;
    Ok(match property {
        0 => text(first.info().platform),
        1 => text(first.info().vendor),
        2 => text(Some(concat!("lighter ", env!("CARGO_PKG_VERSION")))),
        // Programs take the `HOST` platform's memory for the host's, so the simulator is `UNKNOWN`.
        3 => bytes(match first.backend() {
            Some(Component::Cuda | Component::VirtualGpu) => 1u32,
            Some(Component::Hsa) => 2,
            Some(Component::LevelZero) => 3,
            Some(_) => 0,
            None => 4,
        }),
        _ => return Err(unknown("ol_platform_info_t", property)),
    })
}

fn device_info(handle: usize, property: u32) -> Result<Vec<u8>> {
    let device = Device::of(handle)?;
    let info = device.info();
    Ok(match property {
        0 => number(info.kind.map(|kind| match kind {
            DeviceType::Gpu => 2u32,
            DeviceType::Cpu => 3,
            DeviceType::Host => 4,
        })),
        1 => bytes(device.platform()),
        2 => text(info.name),
        3 => text(info.product_name),
        4 => text(info.uid),
        5 => text(info.vendor),
        6 => text(info.driver_version),
        7 => number(info.max_work_group_size),
        8 => number(info.max_work_group_size_per_dimension),
        9 => number(info.max_work_size),
        10 => number(info.max_work_size_per_dimension),
        11 => number(info.vendor_id),
        12 => number(info.compute_units),
        13 => number(info.max_clock_mhz),
        14 => number(info.memory_clock_mhz),
        15 => number(info.address_bits),
        16 => number(info.max_allocation_bytes),
        17 => number(info.global_memory_bytes),
        18 => number(info.local_memory_bytes),
        19..=21 => number(info.float[property as usize - 19].map(|float| float.bits())),
        22..=28 => number(info.vector_width[property as usize - 22]),
        _ => return Err(unknown("ol_device_info_t", property)),
    })
}

info_api!(olGetPlatformInfo, olGetPlatformInfoSize, platform_info);
info_api!(olGetDeviceInfo, olGetDeviceInfoSize, device_info);

api! {
    /// Begins a use of the API.
    fn olInit() {
        session::init();
        Ok(())
    }

    /// Ends one. The last waits for every queue and releases everything.
    fn olShutDown() {
        session::shut_down()
    }

    /// Calls `visit` with each device, until it returns false.
    fn olIterateDevices(visit: Option<extern "C" fn(usize, usize) -> bool>, data: usize) {
        let (devices, visit) = (Device::all()?, required(visit, "Callback")?);
        devices.iter().all(|device| visit(device.handle(), data));
        Ok(())
    }
}
