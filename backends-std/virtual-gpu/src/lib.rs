//! A virtual NVIDIA GPU: it runs the PTX in a program's cubin on this machine's processor.
//!
//! The way of a kernel:
//!
//! - [`driver`] takes CUDA's calls, so the CUDA back end serves this GPU as it does a real one.
//! - `module` finds the PTX in an image, has `ptx` parse it, and links it.
//! - At a function's first call, `lower` turns it into basic blocks of operations, which it takes
//!   from the one table of `instructions`. An operation works on all lanes of a warp at once, and
//!   jumps straight to the next (`ops`).
//! - `schedule` runs the blocks of a grid on the cores, the warps of a block in turn, and the
//!   lanes of a warp together wherever they have converged. It knows no instruction.
//! - `machine` is what an operation sees: registers, and memory with each access checked.

mod backing;
mod code;
mod device;
pub mod driver;
mod fault;
mod instructions;
mod lower;
mod machine;
mod memory;
mod module;
mod ops;
mod processor;
mod ptx;
mod schedule;
mod unserved;

pub use self::device::{observe_accesses, share_host_memory};
pub use self::module::validate;
pub use self::unserved::warn_of_unserved_libraries;

/// Holds all of its locks until the result is dropped, so that the child of a `fork` finds them free.
/// A thread that holds one waits for no lock but those after it here, so take these last of all.
#[must_use]
pub fn freeze() -> Box<dyn std::any::Any> {
    Box::new((module::freeze(), instructions::freeze(), memory::freeze(), backing::freeze()))
}
