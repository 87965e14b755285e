//! The answer to an `olGet*Info` query, as C reads it.

use super::error::{Code, Result, address};

pub struct Value(Vec<u8>);

impl Value {
    pub fn size(&self) -> usize {
        self.0.len()
    }

    /// # Safety
    /// `out` is null or has room for `room` bytes.
    pub unsafe fn write(&self, room: usize, out: *mut u8) -> Result {
        let size = self.size();
        Code::InvalidSize
            .unless(size <= room, format_args!("PropSize is {room}, and the value takes {size}"))?;
        address(out as usize, "PropValue")?;
        // SAFETY: the caller's promise.
        unsafe { out.copy_from_nonoverlapping(self.0.as_ptr(), size) };
        Ok(())
    }
}

macro_rules! from_integers {
    ($($type:ty),*) => {$(
        impl From<$type> for Value {
            fn from(number: $type) -> Self {
                Self(number.to_ne_bytes().into())
            }
        }
    )*};
}

from_integers!(u32, u64, usize);

impl From<bool> for Value {
    fn from(flag: bool) -> Self {
        Self(vec![flag.into()])
    }
}

impl From<[u32; 3]> for Value {
    fn from(dimensions: [u32; 3]) -> Self {
        Self(dimensions.map(u32::to_ne_bytes).concat())
    }
}

impl From<&str> for Value {
    fn from(text: &str) -> Self {
        Self([text.as_bytes(), &[0]].concat())
    }
}

/// What a device does not report reads as zero or as an empty text.
impl<T: Default + Into<Value>> From<Option<T>> for Value {
    fn from(value: Option<T>) -> Self {
        value.unwrap_or_default().into()
    }
}
