//! The interface that a tool implements to watch the runtime, and what the tools share.

pub mod journal;
pub mod rank;
pub mod refusal;
pub mod signals;
pub mod source;
pub mod tool;
