//! The interface that a back end implements, and through which the runtime drives its devices.

mod accelerator;
pub mod accesses;
pub mod info;
pub mod info_text;

pub use accelerator::*;
