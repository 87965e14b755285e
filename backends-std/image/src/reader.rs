//! Bounds-checked reading of little-endian fields, with errors that name the field and offset.

use std::fmt::Display;

use crate::ImageError;

/// A position in some bytes.
#[derive(Clone, Copy, Debug)]
pub struct Reader<'a> {
    bytes: &'a [u8],
    offset: u64,
}

impl ImageError {
    /// What is wrong with the field that starts at `offset`.
    pub fn at(field: &str, offset: u64, problem: impl Display) -> Self {
        Self(format!("{field} at offset {offset:#x} {problem}"))
    }
}

impl<'a> Reader<'a> {
    /// Starts at `offset`, which may lie past the end until something is read.
    pub fn new(bytes: &'a [u8], offset: u64) -> Self {
        Self { bytes, offset }
    }

    /// Where the next field starts.
    pub fn offset(&self) -> u64 {
        self.offset
    }

    /// The bytes that are left.
    pub fn rest(&self) -> &'a [u8] {
        self.bytes.get(self.offset as usize..).unwrap_or_default()
    }

    /// The next `size` bytes.
    pub fn bytes(&mut self, field: &str, size: u64) -> Result<&'a [u8], ImageError> {
        let bytes = self.rest().get(..size as usize).ok_or_else(|| {
            let left = self.rest().len();
            ImageError::at(field, self.offset, format_args!("needs {size} bytes; {left} are left"))
        })?;
        self.offset += size;
        Ok(bytes)
    }

    /// An unsigned number of `size` bytes, at most 8.
    pub fn number(&mut self, field: &str, size: u64) -> Result<u64, ImageError> {
        Ok(self.bytes(field, size)?.iter().rfold(0, |value, &byte| value << 8 | u64::from(byte)))
    }

    /// One byte.
    pub fn u8(&mut self, field: &str) -> Result<u8, ImageError> {
        Ok(self.number(field, 1)? as u8)
    }

    /// Two bytes.
    pub fn u16(&mut self, field: &str) -> Result<u16, ImageError> {
        Ok(self.number(field, 2)? as u16)
    }

    /// Four bytes.
    pub fn u32(&mut self, field: &str) -> Result<u32, ImageError> {
        Ok(self.number(field, 4)? as u32)
    }

    /// Eight bytes.
    pub fn u64(&mut self, field: &str) -> Result<u64, ImageError> {
        self.number(field, 8)
    }

    /// A count of `size` bytes, which is refused if that many items of `item_size` bytes could
    /// not fit in `room` bytes.
    pub fn count(
        &mut self,
        field: &str,
        size: u64,
        item_size: u64,
        room: usize,
    ) -> Result<u64, ImageError> {
        let at = self.offset;
        let (count, most) = (self.number(field, size)?, room as u64 / item_size);
        if count > most {
            return Err(ImageError::at(field, at, format_args!("is {count}; at most {most} fit")));
        }
        Ok(count)
    }
}
