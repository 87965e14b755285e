//! AMD code objects: their processor, and what their metadata says about each kernel.

mod metadata;
mod target;

pub use metadata::{Argument, Kernel};
pub use target::{AmdTarget, Feature};
