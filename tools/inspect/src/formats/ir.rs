//! What bitcode and SPIR-V share: variables are typed values, not bytes.

use std::collections::HashMap;

use lighter_image::{ImageError, KernelEnvironment};

use crate::{Kernel, Result};

/// The size and alignment of a type, as C lays it out on a 64-bit device.
#[derive(Clone, Copy, Debug)]
pub(super) struct Layout {
    pub(super) size: u64,
    align: u64,
}

impl Layout {
    pub(super) const POINTER: Self = Self { size: 8, align: 8 };

    pub(super) fn scalar(bits: u64) -> Option<Self> {
        let size = bits.div_ceil(8).checked_next_power_of_two()?;
        Some(Self { size, align: size.min(16) })
    }

    pub(super) fn array(self, length: u64) -> Option<Self> {
        Some(Self { size: self.size.checked_mul(length)?, ..self })
    }

    pub(super) fn vector(self, length: u64) -> Option<Self> {
        let size = self.array(length)?.size.checked_next_power_of_two()?;
        Some(Self { size, align: size })
    }

    pub(super) fn record(fields: impl Iterator<Item = Option<Self>>, packed: bool) -> Option<Self> {
        let (mut size, mut align) = (0_u64, 1);
        for field in fields {
            let field_align = if packed { 1 } else { field?.align };
            size = size.checked_next_multiple_of(field_align)?.checked_add(field?.size)?;
            align = align.max(field_align);
        }
        Some(Self { size: size.checked_next_multiple_of(align)?, align })
    }
}

/// The constants of a module, by their identifiers.
#[derive(Debug, Default)]
pub(super) struct Constants {
    /// A null of any type counts as zero.
    pub(super) numbers: HashMap<u64, u64>,
    pub(super) aggregates: HashMap<u64, Vec<u64>>,
}

impl Constants {
    /// A GPU's kernel, given the initial value of its environment if it has one.
    pub(super) fn kernel(&self, symbol: &str, environment: Option<u64>) -> Result<Kernel> {
        let parse = |value| {
            let unknown = || ImageError("a kernel environment of an unknown form".into());
            KernelEnvironment::parse(&self.environment_bytes(value).ok_or_else(unknown)?)
        };
        let named = |error| ImageError(format!("{symbol} has {error}"));
        Ok(Kernel::on_gpu(symbol, environment.map(parse).transpose().map_err(named)?))
    }

    /// Lays an environment out as machine code has it: three bytes, some words and two pointers.
    fn environment_bytes(&self, value: u64) -> Option<Vec<u8>> {
        let fields = self.aggregates.get(self.aggregates.get(&value)?.first()?)?;
        let fields = fields.iter().map(|field| self.numbers.get(field).copied());
        let fields: Vec<_> = fields.collect::<Option<_>>()?;
        let (&[first, second, mode], words) = fields.split_first_chunk()?;
        let mut bytes = vec![first as u8, second as u8, mode as u8, 0];
        bytes.extend(words.iter().flat_map(|&word| (word as u32).to_le_bytes()));
        bytes.resize(bytes.len().next_multiple_of(8) + 16, 0);
        Some(bytes)
    }
}
