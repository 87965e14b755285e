//! The entries that a compiler makes of a construct's clauses.

use bitflags::bitflags;

use crate::{Cause, Error, HostAddr, Name};

bitflags! {
    /// What to do with an entry.
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
    pub struct MapType: u32 {
        /// Copy to the device when the mapping is made.
        const TO = 1;
        /// Copy back when the mapping ends.
        const FROM = 1 << 1;
        /// Copy, or attach, even when no mapping is made or ends.
        const ALWAYS = 1 << 2;
        /// Set the count to zero.
        const DELETE = 1 << 3;
        /// `base` is the address of a pointer: map that too, and attach it.
        const PTR_AND_OBJ = 1 << 4;
        /// An argument of the kernel.
        const TARGET_PARAM = 1 << 5;
        /// The program wants the device address (`use_device_ptr`, `use_device_addr`).
        const RETURN_PARAM = 1 << 6;
        /// A copy for this kernel alone.
        const PRIVATE = 1 << 7;
        /// `base` is the value itself. With `PTR_AND_OBJ`: a reference that a lambda captured.
        const LITERAL = 1 << 8;
        /// No clause names it, so it makes do with any part that is mapped.
        const IMPLICIT = 1 << 9;
        /// Make a copy even under unified shared memory, if kernels are sure to reach it.
        const CLOSE = 1 << 10;
        /// It must be mapped already.
        const PRESENT = 1 << 12;
        /// Use the hold count.
        const HOLD = 1 << 13;
        /// Attach the pointer or descriptor of `size` bytes at `base` to the data at `begin`.
        const ATTACH = 1 << 14;
        /// Translate to null when unmapped, not to the host's address.
        const NULL_IF_ABSENT = 1 << 15;
        /// A part of an earlier entry.
        const MEMBER = 1 << 16;
        /// Only translate `base`: a mapper's components map the data.
        const LOOKUP = 1 << 17;
    }
}

impl MapType {
    // The engine's own flags.
    /// The item is no literal, so the table has a say.
    pub(crate) const STORAGE: Self = Self::from_bits_retain(1 << 31);
    /// The item names no bytes.
    pub(crate) const EMPTY: Self = Self::from_bits_retain(1 << 30);
    /// The item is a section that is not contiguous.
    pub(crate) const STRIDED: Self = Self::from_bits_retain(1 << 29);
    /// The item must have bytes, but its base is null.
    pub(crate) const NULL_BASE: Self = Self::from_bits_retain(1 << 28);

    /// The type of a mapper's component under a clause of this type. The compiler has settled
    /// `to` and `from`; the modifiers are handed down here. `inside`: the component is a part of
    /// the clause's own item, not something that it points to.
    #[inline]
    pub fn for_component(self, component: Self, inside: bool) -> Self {
        let mut inherited = Self::ALWAYS | Self::DELETE | Self::CLOSE | Self::HOLD;
        inherited.set(Self::PRESENT, inside);
        (component | self & inherited) - (Self::TARGET_PARAM | Self::RETURN_PARAM)
    }
}

/// One entry. `map(to: p[2:3])` on `int *p` is `base` = `p`, `begin` = `p + 2`, `size` = 12.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Entry {
    /// The start of the whole array or structure: what the kernel is given.
    pub base: HostAddr,
    /// The first byte.
    pub begin: HostAddr,
    /// Bytes. Zero makes no mapping, but finds the one that `begin` points to.
    pub size: usize,
    /// What to do.
    pub map: MapType,
    /// The variable.
    pub name: Name,
}

impl Entry {
    /// Refuses a size that is negative, or that runs past the end of the address space.
    #[inline]
    pub fn check(&self) -> Result<(), Error> {
        let host = self.begin.range(self.size);
        if self.size.cast_signed() < 0 || host.end < host.begin {
            return Err(Cause::Size.about(self.name, host));
        }
        Ok(())
    }

    /// Checks it, and returns the engine's flags for a size of zero and a null base.
    #[inline]
    pub(crate) fn classify(&self) -> Result<MapType, Error> {
        self.check()?;
        let mut flags = MapType::empty();
        flags.set(MapType::EMPTY, self.size == 0);
        let needs_bytes = self.size > 0 || self.map.contains(MapType::PRESENT);
        flags.set(MapType::NULL_BASE, self.base.0 == 0 && needs_bytes);
        Ok(flags)
    }
}
