//! The interface that a tool implements to watch the runtime, and what the tools share.

pub mod journal;
pub mod rank;
pub mod source;
pub mod tool;
