//! OpenMP as the code in an image sees it.
//!
//! A kernel runs on the host thread that launched it, and libomp supplies its threads and tasks.
//! The image's imports are bound to the routines here, which hide where that thread stands on the
//! host: the first of them that a kernel calls gives it a team and settings of its own (`team`).
//! Leagues of teams never reach libomp (`league`). The shared libraries that a kernel calls get the
//! same answers (`libraries`).

mod cancel;
mod dealer;
pub mod flang;
mod fork;
pub mod handoff;
mod imports;
mod league;
mod libomp;
pub mod libraries;
pub mod proxy;
mod reduction;
mod routines;
mod semaphore;
mod settings;
mod share;
mod team;
mod worksharing;

pub use imports::{Imports, replacement};
pub use libomp::find_if_loaded as find_libomp;
pub use settings::DeviceId;
pub use team::{Origin, region, with_libraries};
