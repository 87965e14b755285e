//! The part of lighter that decides everything and touches no operating system.
//!
//! An [`Engine`] keeps the mappings of one [`Device`]. Describe a directive in a [`Construct`],
//! one [`Entry`] for each item of its clauses, and [run](Engine::run) it. A [`Platform`] says
//! where the engine keeps its lists ([`storage`]) and how it guards them ([`lock`]).
//!
//! # Example
//!
//! A device that only counts what it is asked to copy, and two directives:
//!
//! ```
//! use core::alloc::Layout;
//! use core::cell::Cell;
//!
//! use lighter_core::device::{Batch, HostMemory, Route};
//! use lighter_core::{lock::Spin, storage::Fixed, strided::Strided, *};
//!
//! #[derive(Default)]
//! struct Meter {
//!     uploaded: Cell<usize>,
//! }
//!
//! impl Device for Meter {
//!     fn allocate(&self, _: Layout) -> Result<DeviceAddr, DeviceError> {
//!         Ok(DeviceAddr(0x8000))
//!     }
//!     fn free(&self, _: DeviceAddr, _: Layout) {}
//!     fn run(&self, batch: &Batch<'_>) -> Result<(), DeviceError> {
//!         batch.uploads.iter().for_each(|copy| self.uploaded.update(|sum| sum + copy.size));
//!         Ok(())
//!     }
//!     fn copy(&self, _: Route, _: &Strided<'_>) -> Result<(), DeviceError> {
//!         Err(DeviceError::Unsupported("no strided copies"))
//!     }
//! }
//!
//! struct Board;
//!
//! impl Platform for Board {
//!     type Storage = Fixed<32, 4>;
//!     type Locking = Spin;
//!     type Device = Meter;
//! }
//!
//! impl HostMemory for Board {
//!     fn read_pointer(&self, _: HostAddr) -> HostAddr {
//!         unreachable!("no pointer is attached")
//!     }
//! }
//!
//! let config = Config { remote: false, alignment: 16, pool: PoolLimits::OFF };
//! let engine = Engine::<Board>::new(Meter::default(), config);
//! let array = HostAddr(0x1000);
//! let mut construct = Construct::default();
//! // #pragma omp target enter data map(to: array[0:64]), twice
//! for _ in 0..2 {
//!     construct.start(Directive::Enter, Site::default());
//!     let entry = Entry { base: array, begin: array, size: 64, map: MapType::TO, name: Name(0) };
//!     construct.add(entry, &Board)?;
//!     engine.run(&mut construct, |_| None, None)?;
//! }
//!
//! let mapping = engine.mapping_at(array.offset(8)).unwrap();
//! assert_eq!(mapping.translate(array.offset(8)), DeviceAddr(0x8008));
//! assert_eq!((mapping.counts.dynamic, engine.device().uploaded.get()), (Count::Finite(2), 64));
//! # Ok::<(), Error>(())
//! ```

#![no_std]
#![forbid(unsafe_code)]

#[cfg(any(feature = "alloc", test))]
extern crate alloc;

mod addr;
mod construct;
mod count;
pub mod device;
mod engine;
mod entry;
mod error;
pub mod event;
pub mod geometry;
pub mod lock;
#[cfg(feature = "defmt")]
pub mod log;
mod mapping;
mod pool;
mod rules;
pub mod storage;
pub mod strided;
mod table;
pub mod text;

pub use addr::{DeviceAddr, DeviceRange, HostAddr, HostRange};
pub use construct::{Construct, Directive};
pub use count::{Count, Counts};
pub use device::{Device, DeviceError};
pub use engine::{Config, Engine, Owner, Platform};
pub use entry::{Entry, MapType};
pub use error::{Cause, Error, Subject};
pub use mapping::{Mapping, Name, Site};
pub use pool::PoolLimits;
pub use table::Table;
