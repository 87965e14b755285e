//! What the GPU back ends share. A back end implements [`Driver`], which only translates, and
//! [`devices`] builds whole accelerators on it.
//!
//! On a GPU a construct costs what its driver calls cost, so the work here is to make few:
//!
//! - A thread borrows a *stream context*: a stream with pinned staging memory and a launch environment.
//! - The transfers of a batch are sorted into *spans* of device memory, each of which is one copy.
//! - All copies pass through its *staging ring*, so that the host fills or empties one segment of
//!   the ring while the device moves another. Large spans use several streams at once.

/// Writes a debug message of the back end for driver `D`, if the filter selects it.
macro_rules! trace {
    ($topic:ident, $level:expr, $($text:tt)+) => {{
        use lighter_os::log::{self, Topic};
        if log::selected(D::COMPONENT, Topic::$topic, $level) {
            log::debug(D::COMPONENT, format_args!($($text)+));
        }
    }};
}

mod description;
mod device;
mod driver;
mod environment;
pub mod exit;
pub mod library;
mod memory;
mod module;
mod plan;
mod pool;
pub mod rpc;
mod signal_stream;
mod staging;
mod stream_context;

pub use description::{Description, gpu_info};
pub use device::devices;
pub use driver::*;
pub use parking_lot::Mutex;
pub use signal_stream::{MAX_IN_FLIGHT, SPIN, STAMP, SignalPair, SignalStream, Signals};
