//! libomptarget's interface: the calls that clang, flang and libomp make, and the OpenMP routines.

mod allocators;
mod asynchronous;
mod compiler;
mod constructs;
mod data_regions;
mod devices;
mod flang;
mod interop;
mod lifecycle;
mod map_args;
mod mapper;
mod memory;
mod records;
mod registration;
mod section;
mod spaces;
