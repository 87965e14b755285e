//! How lighter lives inside someone else's process: its settings, log, locks, threads and files, and
//! what it asks of the dynamic loader and the C library.

pub mod cancellation;
pub mod copy;
pub mod descriptor;
pub mod dynamic_loader;
pub mod fork;
pub mod got;
pub mod heap;
pub mod libomp;
pub mod lock;
pub mod log;
pub mod output;
pub mod pages;
pub mod printf;
pub mod profile_library;
pub mod settings;
pub mod spans;
pub mod streams;
pub mod threads;
pub mod tracer;
