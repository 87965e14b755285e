//! One reader of kernels and globals for each format.

pub(crate) mod amd;
pub(crate) mod bitcode;
pub(crate) mod cubin;
pub(crate) mod host;
mod ir;
pub(crate) mod ptx;
pub(crate) mod spirv;
mod symbols;
pub(crate) mod zebin;
