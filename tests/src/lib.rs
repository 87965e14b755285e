//! Builds real programs with real compilers and runs them on lighter or on LLVM's runtime.
//!
//! Whatever goes wrong here panics, which fails the test that asked.

mod build;
mod case;
mod gpu;
mod run;
mod workspace;

pub use build::{Build, HOST_OFFLOAD};
pub use case::{Case, judge, judge_on_virtual_gpu};
pub use gpu::{Clang, Vendor, gpu_tool, null_driver};
pub use run::{Finish, Outcome, command, lighter, on_lighter, on_llvm};
pub use workspace::{built, scratch, source, tools};
