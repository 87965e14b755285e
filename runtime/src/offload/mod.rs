//! liboffload, whose programs choose devices, load images and queue work themselves. It shares each
//! device and its pool with OpenMP.

mod device;
mod error;
pub mod memory;
mod program;
mod queue;
pub mod session;

pub use device::Device;
pub(crate) use device::{capabilities, unnumbered};
pub use error::{Code, Error, Result};
pub use program::{Kernel, Object, Program, Symbol, SymbolKind};
pub use queue::{Event, Queue};
