//! Platforms and devices: those of every back end, and then the host.

use std::sync::{LazyLock, OnceLock};

use lighter_core::info::{DeviceInfo, DeviceType};
use lighter_os::log::Component;
use lighter_runtime::device_list::Listed;
use lighter_runtime::direct;
use lighter_runtime::memory::Place;

use super::error::{Code, Out, Result, required, unknown};
use super::session::{self, refuse};
use super::value::Value;

/// Its address is its handle. The first device of a platform also stands for that.
pub struct Device {
    index: usize,
    /// `None` for the host.
    pub listed: Option<Listed>,
    place: OnceLock<Result<Place>>,
}

static DEVICES: LazyLock<Vec<Device>> = LazyLock::new(|| {
    let all = direct::discover().into_iter().map(Some).chain([None]);
    all.enumerate()
        .map(|(index, listed)| Device { index, listed, place: OnceLock::new() })
        .collect()
});

impl Device {
    pub fn of(handle: usize) -> Result<&'static Self> {
        session::check()?;
        let device = DEVICES.iter().find(|device| device.handle() == handle);
        device.ok_or_else(|| refuse(handle, "device", Code::InvalidDevice))
    }

    pub fn handle(&self) -> usize {
        std::ptr::from_ref(self).addr()
    }

    /// Where its memory is. The first call starts the device.
    pub fn place(&self) -> Result<Place> {
        let Some(listed) = self.listed else { return Ok(Place::Host) };
        self.place.get_or_init(|| Ok(Place::Device(direct::open(listed, self.index)?))).clone()
    }

    pub fn info(&self) -> DeviceInfo<'static> {
        self.listed.map_or_else(direct::host_info, |listed| listed.accelerator.info())
    }

    fn component(&self) -> Option<Component> {
        self.listed.map(|listed| listed.backend.component)
    }

    fn platform(&self) -> usize {
        let first = DEVICES.iter().find(|other| other.component() == self.component());
        first.unwrap_or(self).handle() + align_of::<Self>()
    }
}

fn platform_info(handle: usize, property: u32) -> Result<Value> {
    session::check()?;
    let first = DEVICES.iter().find(|device| device.platform() == handle);
    let first = first.ok_or_else(|| refuse(handle, "platform", Code::InvalidPlatform))?;
    Ok(match property {
        0 => first.info().platform.into(),
        1 => first.info().vendor.into(),
        2 => concat!("lighter ", env!("CARGO_PKG_VERSION")).into(),
        // Programs take the device of the host back end for host memory, which no simulator's is.
        3 => Value::from(match first.component() {
            Some(Component::Cuda | Component::VirtualGpu) => 1u32,
            Some(Component::Hsa) => 2,
            Some(Component::LevelZero) => 3,
            Some(_) => 0,
            None => 4,
        }),
        _ => return Err(unknown("ol_platform_info_t", property)),
    })
}

fn device_info(handle: usize, property: u32) -> Result<Value> {
    let device = Device::of(handle)?;
    let info = device.info();
    Ok(match property {
        0 => Value::from(match info.kind {
            None => 0u32,
            Some(DeviceType::Gpu) => 2,
            Some(DeviceType::Cpu) => 3,
            Some(DeviceType::Host) => 4,
        }),
        1 => device.platform().into(),
        2 => info.name.into(),
        3 => info.product_name.into(),
        4 => info.uid.into(),
        5 => info.vendor.into(),
        6 => info.driver_version.into(),
        7 => info.max_work_group_size.into(),
        8 => info.max_work_group_size_per_dimension.into(),
        9 => info.max_work_size.into(),
        10 => info.max_work_size_per_dimension.into(),
        11 => info.vendor_id.into(),
        12 => info.compute_units.into(),
        13 => info.max_clock_mhz.into(),
        14 => info.memory_clock_mhz.into(),
        15 => info.address_bits.into(),
        16 => info.max_allocation_bytes.into(),
        17 => info.global_memory_bytes.into(),
        18 => info.local_memory_bytes.into(),
        19..=21 => info.float[property as usize - 19].map(|float| float.bits()).into(),
        22..=28 => info.vector_width[property as usize - 22].into(),
        _ => return Err(unknown("ol_device_info_t", property)),
    })
}

info_api!(olGetPlatformInfo, olGetPlatformInfoSize, platform_info);
info_api!(olGetDeviceInfo, olGetDeviceInfoSize, device_info);

api! {
    /// Calls `visit` with each device, until it returns false.
    fn olIterateDevices(visit: Option<extern "C" fn(usize, usize) -> bool>, data: usize) {
        session::check()?;
        let visit = required(visit, "Callback")?;
        DEVICES.iter().all(|device| visit(device.handle(), data));
        Ok(())
    }
}
