//! `lighter devices`

use std::io::{self, Write};

use lighter_core::text::device_info::{self, Report, Value};
use lighter_host::{Accelerator, Backend, Devices};
use lighter_runtime::BACKENDS;
use serde_json::{Map, json};

#[derive(clap::Args)]
pub struct Args {
    /// Print JSON instead of text
    #[arg(long)]
    json: bool,
}

/// A back end's devices, or why it has none.
struct Found {
    backend: &'static str,
    devices: Result<Devices, lighter_host::Error>,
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
        Self { backend: backend.component.name(), devices: unsafe { (backend.discover)() } }
    }

    fn write(&self, out: &mut impl Write) -> io::Result<()> {
        let devices = match &self.devices {
            Ok(devices) => devices,
            Err(why) => return writeln!(out, "{}: unavailable: {why}", self.backend),
        };
        let plural = if devices.len() == 1 { "" } else { "s" };
        writeln!(out, "{}: {} device{plural}", self.backend, devices.len())?;
        devices.iter().enumerate().try_for_each(|(number, device)| {
            let report = Report { device: number, info: &device.info() };
            writeln!(out, "{report}  Runs: {}\n", device.accepted())
        })
    }

    fn json(&self) -> serde_json::Value {
        let devices: Vec<_> = self.devices.iter().flatten().map(|it| device_json(&**it)).collect();
        let why = self.devices.as_ref().err().map(ToString::to_string);
        json!({ "name": self.backend, "unavailable": why, "devices": devices })
    }
}

/// The keys are the text's labels in snake case.
fn device_json(device: &dyn Accelerator) -> Map<String, serde_json::Value> {
    let properties = device_info::properties(&device.info()).map(|property| {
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
