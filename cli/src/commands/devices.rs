//! `lighter devices`

use std::io::{self, Write};

use lighter_device_api::info::DeviceInfo;
use lighter_device_api::info_text::{self, Report, Value};
use lighter_device_api::{Accelerator, Backend, Devices};
use lighter_os::log::Component;
use lighter_runtime::{BACKENDS, virtual_gpu};
use serde_json::{Map, json};

#[derive(clap::Args)]
pub struct Args {
    /// Print JSON instead of text
    #[arg(long)]
    json: bool,
}

/// A back end's devices, or why it has none.
struct Found {
    backend: Component,
    devices: Result<Devices, lighter_device_api::Error>,
}

pub fn main(args: &Args) -> anyhow::Result<()> {
    let found: Vec<_> = BACKENDS.iter().map(Found::discover).collect();
    let mut out = io::stdout().lock();
    if args.json {
        let backends: Vec<_> = found.iter().map(Found::json).collect();
        writeln!(out, "{:#}", json!({ "backends": backends }))?;
    } else {
        found.iter().try_for_each(|found| found.write(&mut out))?;
    }
    Ok(())
}

impl Found {
    fn discover(backend: &Backend) -> Self {
        // SAFETY: the devices are asked only for their properties, and are given no address.
        Self { backend: backend.component, devices: unsafe { (backend.discover)() } }
    }

    fn write(&self, out: &mut impl Write) -> io::Result<()> {
        let name = self.backend.name();
        let devices = match &self.devices {
            Ok(devices) => devices,
            Err(why) => return writeln!(out, "{name}: unavailable: {why}"),
        };
        let plural = if devices.len() == 1 { "" } else { "s" };
        writeln!(out, "{name}: {} device{plural}", devices.len())?;
        if matches!(self.backend, Component::VirtualGpu) {
            let variable = virtual_gpu::VARIABLE;
            writeln!(
                out,
                "A program needs `lighter run --virtual-gpu` or {variable}=1 to use them."
            )?;
        }
        let mut first = 0;
        for alike in devices.chunk_by(|one, next| model(&**one) == model(&**next)) {
            write_alike(out, &*alike[0], first, first + alike.len() - 1)?;
            first += alike.len();
        }
        Ok(())
    }

    fn json(&self) -> serde_json::Value {
        let devices: Vec<_> = self.devices.iter().flatten().map(|it| device_json(&**it)).collect();
        let why = self.devices.as_ref().err().map(ToString::to_string);
        json!({ "name": self.backend.name(), "unavailable": why, "devices": devices })
    }
}

/// All that is printed of a device, but for what tells it from others of its kind.
fn model(device: &dyn Accelerator) -> (DeviceInfo<'_>, String) {
    (DeviceInfo { uid: None, driver_id: None, ..device.info() }, device.accepted())
}

/// Describes `device`, whose number is `first`, and names those up to `last`, which are like it.
fn write_alike(
    out: &mut impl Write,
    device: &dyn Accelerator,
    first: usize,
    last: usize,
) -> io::Result<()> {
    let report = Report { device: first, info: &device.info() };
    writeln!(out, "{report}  Runs: {}", device.accepted())?;
    let others = match last - first {
        0 => return writeln!(out),
        1 => format!("Device {last}"),
        _ => format!("Devices {} to {last}", first + 1),
    };
    writeln!(out, "{others}: like device {first}, but for UID and Driver ID\n")
}

/// The keys are the text's labels in snake case.
fn device_json(device: &dyn Accelerator) -> Map<String, serde_json::Value> {
    let properties = info_text::properties(&device.info()).map(|property| {
        (property.label.to_lowercase().replace(' ', "_"), value_json(property.value))
    });
    properties.chain([("runs".into(), device.accepted().into())]).collect()
}

fn value_json(value: Value<'_>) -> serde_json::Value {
    match value {
        Value::Text(text) => text.into(),
        Value::Number(number) | Value::Megahertz(number) => number.into(),
        Value::Bytes(bytes) => bytes.into(),
        Value::Dimensions([x, y, z]) => json!({ "x": x, "y": y, "z": z }),
        Value::Flag(flag) => flag.into(),
        Value::Capability(capability) => capability.iter_names().map(|(name, _)| name).collect(),
    }
}
