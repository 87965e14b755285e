//! The part of lighter that decides everything and touches no operating system.
//!
//! An [`Engine`] keeps the mappings of one [`Device`]. Describe a directive in a [`Construct`],
//! one [`Entry`] for each item of its clauses, and [run](Engine::run) it. A [`Platform`] says
//! where the engine keeps its lists ([`storage`]) and how it guards them ([`lock`]).

#![no_std]
#![forbid(unsafe_code)]

#[cfg(any(feature = "alloc", test))]
extern crate alloc;

mod addr;
mod construct;
mod count;
pub mod device;
mod engine;
mod error;
pub mod event;
pub mod geometry;
pub mod info;
mod item;
pub mod lock;
mod mapping;
mod pool;
pub mod storage;
pub mod strided;
mod table;
pub mod text;

pub use addr::{DeviceAddr, DeviceRange, HostAddr, HostRange};
pub use construct::{Construct, Directive};
pub use count::{Count, Counts};
pub use device::{Device, DeviceError};
pub use engine::{Config, Engine, Owner, Platform};
pub use error::{Cause, Error, Subject};
pub use item::{Entry, MapType};
pub use mapping::{Mapping, Name, Site};
pub use pool::PoolLimits;
