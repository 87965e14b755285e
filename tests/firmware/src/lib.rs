//! A microcontroller that offloads to a scratchpad accelerator, with no allocator.

#![no_std]

pub mod offload;
pub mod scratchpad;
