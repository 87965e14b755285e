//! Every test that builds or runs a program, in one binary: a module per topic.

mod api;
mod bench;
mod called;
mod check;
mod cli;
mod compilers;
mod counters;
mod diagnostics;
mod fortran;
mod gpu;
mod harness;
mod inspect;
mod jit;
mod linking;
mod offload;
mod ompt;
mod profile;
mod soak;
mod tools;
mod virtual_gpu;
mod virtual_gpu_check;

/// One test for each file under `tests/programs/`.
mod programs {
    include!(concat!(env!("OUT_DIR"), "/programs.rs"));
}

/// The same programs as real GPU code, on the virtual GPU.
mod sm_90 {
    include!(concat!(env!("OUT_DIR"), "/sm_90.rs"));
}
