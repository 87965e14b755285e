//! The runtime of one process: its libraries, its devices and their engines, and what it prints.
//!
//! Nothing here knows a compiler's layouts. Addresses, names and sites come from the program, so
//! the functions that accept them are `unsafe`.

mod counters;
pub mod device;
pub mod device_list;
mod dump;
pub mod failure;
mod fork;
mod helper_tasks;
pub mod helper_threads;
mod host_memory;
mod image;
pub mod indirect;
pub mod info;
pub mod interop;
pub mod job;
mod launch;
pub mod libomp;
pub mod library;
mod loader;
mod locks;
pub mod memory;
mod mismatch;
pub mod nowait;
pub mod offload;
pub mod pause;
pub mod requires;
mod selection;
mod sharing;
mod source;
pub mod spaces;
mod symbols;
pub mod tasks;
mod taskwait;
mod thread;
mod tool;
mod trace;
pub mod virtual_gpu;

use lighter_device_api::Backend;
pub use lighter_gpu::rpc::{Callback as RpcCallback, register_callback as register_rpc_callback};
pub use lighter_os::dynamic_loader;

pub use failure::{Failure, fatal};
use locks::lock_across_forks;
pub use locks::{lock, uninterrupted};

/// The back ends, in the order in which their devices are numbered.
pub const BACKENDS: &[Backend] = &[
    lighter_cuda::BACKEND,
    lighter_cuda::VIRTUAL_GPU,
    lighter_hsa::BACKEND,
    lighter_level_zero::BACKEND,
    lighter_sim::BACKEND,
];
