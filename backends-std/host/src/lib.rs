//! What lighter's back ends share on an operating system: the interface that they implement,
//! settings and the log.

mod accelerator;
pub mod lock;
pub mod log;
pub mod settings;

pub use accelerator::*;
