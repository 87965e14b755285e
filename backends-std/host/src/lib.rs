//! What lighter's back ends share on an operating system: the interface that they implement,
//! settings, the log, and the hook for tools.

mod accelerator;
pub mod accesses;
pub mod cancellation;
pub mod descriptor;
pub mod dynamic_loader;
pub mod fork;
pub mod got;
pub mod journal;
pub mod libomp;
pub mod lock;
pub mod log;
pub mod output;
pub mod pages;
pub mod printf;
pub mod rank;
pub mod settings;
pub mod source;
pub mod spans;
pub mod streams;
pub mod threads;
pub mod tool;

pub use accelerator::*;
