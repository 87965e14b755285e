//! A device's properties as a list of labelled values, and that list as text.

use std::fmt::{self, Display, Formatter};

use crate::info::{DeviceInfo, DeviceType, FloatCapability};

/// One property that a device reports. It displays as `<label>: <value>`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Property<'a> {
    /// Its name in the text.
    pub label: &'static str,
    /// What the device reports.
    pub value: Value<'a>,
}

/// The value of a property.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Value<'a> {
    /// A name or a version.
    Text(&'a str),
    /// A count or an identifier.
    Number(u32),
    /// A clock rate.
    Megahertz(u32),
    /// An amount of memory.
    Bytes(u64),
    /// A limit in x, y and z.
    Dimensions([u32; 3]),
    /// Whether the device has a feature.
    Flag(bool),
    /// What it can do at one precision.
    Capability(FloatCapability),
}

/// What `__tgt_print_device_info` prints: a heading and an indented line per property.
#[derive(Clone, Copy, Debug)]
pub struct Report<'a> {
    /// The device's number.
    pub device: usize,
    /// Its properties.
    pub info: &'a DeviceInfo<'a>,
}

/// The properties that `info` has, in the order of the text.
pub fn properties<'a>(info: &DeviceInfo<'a>) -> impl Iterator<Item = Property<'a>> + use<'a> {
    use Value::{Bytes, Capability, Dimensions, Flag, Megahertz, Number, Text};
    let support = info.float.map(|float| float.map(|float| Flag(!float.is_empty())));
    let capability = info.float.map(|float| float.map(Capability));
    let width = info.vector_width.map(|width| width.map(Number));
    let group_per_dimension = info.max_work_group_size_per_dimension;
    [
        ("Type", info.kind.map(type_name).map(Text)),
        ("Platform", info.platform.map(Text)),
        ("Name", info.name.map(Text)),
        ("Product Name", info.product_name.map(Text)),
        ("UID", info.uid.map(Text)),
        ("Vendor", info.vendor.map(Text)),
        ("Driver Version", info.driver_version.map(Text)),
        ("Max Work Group Size", info.max_work_group_size.map(Number)),
        ("Max Work Group Size Per Dimension", group_per_dimension.map(Dimensions)),
        ("Max Work Size", info.max_work_size.map(Number)),
        ("Max Work Size Per Dimension", info.max_work_size_per_dimension.map(Dimensions)),
        ("Vendor ID", info.vendor_id.map(Number)),
        ("Number of Compute Units", info.compute_units.map(Number)),
        ("Max Clock Frequency", info.max_clock_mhz.map(Megahertz)),
        ("Memory Clock Rate", info.memory_clock_mhz.map(Megahertz)),
        ("Address Bits", info.address_bits.map(Number)),
        ("Max Memory Allocation Size", info.max_allocation_bytes.map(Bytes)),
        ("Global Memory Size", info.global_memory_bytes.map(Bytes)),
        ("Work Group Local Memory Size", info.local_memory_bytes.map(Bytes)),
        ("Number of Lanes", info.lanes.map(Number)),
        ("Single Precision Floating Point Support", support[0]),
        ("Single Precision Floating Point Capability", capability[0]),
        ("Double Precision Floating Point Support", support[1]),
        ("Double Precision Floating Point Capability", capability[1]),
        ("Half Precision Floating Point Support", support[2]),
        ("Half Precision Floating Point Capability", capability[2]),
        ("Native Vector Width For Char", width[0]),
        ("Native Vector Width For Short", width[1]),
        ("Native Vector Width For Int", width[2]),
        ("Native Vector Width For Long", width[3]),
        ("Native Vector Width For Float", width[4]),
        ("Native Vector Width For Double", width[5]),
        ("Native Vector Width For Half", width[6]),
        ("Cooperative Kernel Launch Support", info.cooperative_launch.map(Flag)),
        ("Driver ID", info.driver_id.map(Number)),
    ]
    .into_iter()
    .filter_map(|(label, value)| Some(Property { label, value: value? }))
}

fn type_name(kind: DeviceType) -> &'static str {
    match kind {
        DeviceType::Gpu => "GPU",
        DeviceType::Cpu => "CPU",
        DeviceType::Host => "HOST",
    }
}

impl Display for Value<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        match *self {
            Self::Text(text) => f.write_str(text),
            Self::Number(number) => write!(f, "{number}"),
            Self::Megahertz(rate) => write!(f, "{rate} MHz"),
            Self::Bytes(bytes) => write!(f, "{bytes} B"),
            Self::Dimensions([x, y, z]) => write!(f, "{{x: {x}, y: {y}, z: {z}}}"),
            Self::Flag(flag) => f.write_str(if flag { "Yes" } else { "No" }),
            Self::Capability(capability) => {
                write!(f, "{} {{ ", capability.bits())?;
                capability.iter_names().try_for_each(|(name, _)| write!(f, "{name} "))?;
                f.write_str("}")
            }
        }
    }
}

impl Display for Property<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.label, self.value)
    }
}

impl Display for Report<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        writeln!(f, "Device {}:", self.device)?;
        properties(self.info).try_for_each(|property| writeln!(f, "  {property}"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_report_has_what_the_device_reports_and_no_more() {
        let single = FloatCapability::ROUND_TO_NEAREST | FloatCapability::FMA;
        let info = DeviceInfo {
            kind: Some(DeviceType::Gpu),
            name: Some("H100"),
            max_work_size_per_dimension: Some([3, 2, 1]),
            max_clock_mhz: Some(1980),
            global_memory_bytes: Some(80 << 30),
            float: [Some(single), None, Some(FloatCapability::empty())],
            vector_width: [None, None, None, Some(2), None, None, None],
            driver_id: Some(0),
            ..DeviceInfo::default()
        };
        let expected = "Device 3:
  Type: GPU
  Name: H100
  Max Work Size Per Dimension: {x: 3, y: 2, z: 1}
  Max Clock Frequency: 1980 MHz
  Global Memory Size: 85899345920 B
  Single Precision Floating Point Support: Yes
  Single Precision Floating Point Capability: 66 { ROUND_TO_NEAREST FMA }
  Half Precision Floating Point Support: No
  Half Precision Floating Point Capability: 0 { }
  Native Vector Width For Long: 2
  Driver ID: 0
";
        assert_eq!(Report { device: 3, info: &info }.to_string(), expected);
    }
}
