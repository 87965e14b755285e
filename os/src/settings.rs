//! Settings from the environment. Letter case and spaces do not matter, an empty value is no
//! value, and a bad one gets one warning and the default.

use std::ops::RangeInclusive;

use lighter_core::text;

use crate::log;

/// The value of `name`, without the spaces around it.
pub fn text(name: &str) -> Option<String> {
    let value = std::env::var_os(name)?.to_string_lossy().trim().to_owned();
    (!value.is_empty()).then_some(value)
}

/// The value of `name` as `parse` reads it in lower case. `expected` describes a good value.
pub fn parsed<T>(name: &str, expected: &str, parse: impl FnOnce(&str) -> Option<T>) -> Option<T> {
    let value = text(name)?;
    let parsed = parse(&value.to_lowercase());
    if parsed.is_none() {
        log::warning_once(format_args!("{name}={value:?} is not {expected}; using the default"));
    }
    parsed
}

/// A decimal or hexadecimal number within `range`.
pub fn number(name: &str, range: RangeInclusive<u32>) -> Option<u32> {
    let expected = format!("a number from {} to {}", range.start(), range.end());
    parsed(name, &expected, |value| {
        u32::try_from(text::number(value)?).ok().filter(|number| range.contains(number))
    })
}

/// A set of bits; a negative number is taken in two's complement.
pub fn mask(name: &str) -> Option<u32> {
    parsed(name, "a 32-bit mask, such as 32, 0x20 or -1", parse_mask)
}

/// A number of bytes, with an optional binary unit: `4096`, `64K`, `2 GiB`.
pub fn bytes(name: &str) -> Option<usize> {
    parsed(name, "a size in bytes, such as 4096, 64K or 2GiB", parse_bytes)
}

/// The devices that the simulator has, and the virtual GPU too.
#[derive(Clone, Copy, Debug)]
pub struct SimulatedDevices {
    /// How many.
    pub count: u32,
    /// The memory of each.
    pub bytes: usize,
}

impl SimulatedDevices {
    /// The most that there can be.
    pub const MOST: u32 = 64;

    /// By default there are four, each with as much memory as the machine has.
    pub fn read() -> Self {
        // SAFETY: it has no preconditions.
        let configured = |name| usize::try_from(unsafe { libc::sysconf(name) }).unwrap_or(0);
        let physical = || configured(libc::_SC_PHYS_PAGES) * configured(libc::_SC_PAGESIZE);
        let count = number("LIGHTER_SIM_DEVICES", 0..=Self::MOST).unwrap_or(4);
        Self { count, bytes: bytes("LIGHTER_SIM_MEMORY").unwrap_or_else(physical) }
    }
}

/// The forms of a tool's report.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Form {
    #[default]
    Text,
    Json,
}

/// The form of a tool's report; `None` if the tool is off.
pub fn form(name: &str) -> Option<Form> {
    parsed(name, "true, false, text or json", |value| match value {
        "text" => Some(Some(Form::Text)),
        "json" => Some(Some(Form::Json)),
        _ => parse_flag(value).map(|on| on.then_some(Form::Text)),
    })?
}

/// A switch: `1`, `true`, `on` or `yes`, or their opposites.
pub fn flag(name: &str) -> Option<bool> {
    parsed(name, "true or false", parse_flag)
}

fn parse_mask(value: &str) -> Option<u32> {
    let number = text::number(value)?;
    u32::try_from(number).ok().or(i32::try_from(number).ok().map(i32::cast_unsigned))
}

fn parse_bytes(value: &str) -> Option<usize> {
    let with_unit = || {
        let value = value.strip_suffix("ib").or(value.strip_suffix('b')).unwrap_or(value);
        let unit = ['k', 'm', 'g', 't']
            .into_iter()
            .zip(1..)
            .find_map(|(letter, power)| value.strip_suffix(letter).map(|digits| (digits, power)));
        let (digits, power) = unit.unwrap_or((value, 0));
        Some(text::number(digits)? << (10 * power))
    };
    text::number(value).or_else(with_unit)?.try_into().ok()
}

/// A switch in lower case.
pub fn parse_flag(value: &str) -> Option<bool> {
    match value {
        "true" | "on" | "yes" => Some(true),
        "false" | "off" | "no" => Some(false),
        _ => text::number(value).map(|number| number != 0),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn masks() {
        let read = ["48", "0x30", "-1", "0xffffffff", "4294967296", "banana", "0x"].map(parse_mask);
        assert_eq!(read, [Some(48), Some(48), Some(u32::MAX), Some(u32::MAX), None, None, None]);
    }

    #[test]
    fn sizes() {
        let read = ["4096", "0x1b", "64k", "2 gib", "3mb", "-1", "k", "1.5g"].map(parse_bytes);
        let good = [4096, 27, 64 << 10, 2 << 30, 3 << 20].map(Some);
        assert_eq!((&read[..5], &read[5..]), (&good[..], &[None; 3][..]));
    }

    #[test]
    fn flags() {
        let read = ["on", "1", "no", "0", "maybe"].map(parse_flag);
        assert_eq!(read, [Some(true), Some(true), Some(false), Some(false), None]);
    }
}
