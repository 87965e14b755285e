//! Generic addresses. One of global memory is the host's own. Each other state space has a window
//! of 4 GiB above all of those, and an address in that space is the low half of a generic one.

use super::Slot;
use crate::ptx::Space;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u64)]
pub enum Window {
    Shared = 0x1_0001,
    Local,
    /// A kernel's parameters.
    Arguments,
    /// Functions, by their indices.
    Code,
}

/// The distance between functions. C++ keeps a flag in the low bit of a member function's address.
const FUNCTION_BYTES: u32 = 16;

impl Window {
    /// `None` for global memory.
    #[inline(always)]
    pub fn of(address: u64) -> Option<Self> {
        match (address >> 32).wrapping_sub(Self::Shared as u64) {
            0 => Some(Self::Shared),
            1 => Some(Self::Local),
            2 => Some(Self::Arguments),
            3 => Some(Self::Code),
            _ => None,
        }
    }

    /// The bits to keep of an address in a state space, and those to set, to make it generic.
    pub fn conversion(space: Option<Space>) -> (u64, u64) {
        match space {
            Some(Space::Shared) => (u32::MAX.into(), Self::Shared.at(0)),
            Some(Space::Local) => (u32::MAX.into(), Self::Local.at(0)),
            Some(Space::Global | Space::Const | Space::Param) | None => (u64::MAX, 0),
        }
    }

    /// The generic address of an offset in it.
    #[inline(always)]
    pub const fn at(self, offset: u32) -> u64 {
        (self as u64) << 32 | offset as u64
    }
}

pub fn address_of_shared(slot: u32) -> u64 {
    Window::Shared.at(Slot::start(slot))
}

pub fn address_of_function(index: u32) -> u64 {
    Window::Code.at(index.wrapping_mul(FUNCTION_BYTES))
}

/// The reverse of that. The index may be that of no function.
pub fn function_at(address: u64) -> Option<u32> {
    let index = address as u32 / FUNCTION_BYTES;
    (address_of_function(index) == address).then_some(index)
}
