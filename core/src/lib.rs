//! The part of lighter that decides everything and touches no operating system.

#![no_std]
#![forbid(unsafe_code)]

#[cfg(any(feature = "alloc", test))]
extern crate alloc;

mod addr;
pub mod device;
pub mod geometry;
pub mod info;
pub mod strided;
pub mod text;

pub use addr::{DeviceAddr, DeviceRange, HostAddr, HostRange};
pub use device::{Device, DeviceError};
