//! `lighter link-flags`

use std::io::Write;

use crate::library::{self, Linkage};
use crate::program::MARK_OF_LIGHTER;

/// What libomp and images find at run time, and so only if the program exports it.
const LOOKED_UP: [&str; 15] = [
    MARK_OF_LIGHTER,
    "__llvm_omp_indirect_call_lookup",
    "__tgt_get_mem_resources",
    "__tgt_omp_alloc",
    "__tgt_omp_free",
    "__tgt_target_nowait_query",
    "llvm_omp_target_alloc_device",
    "llvm_omp_target_alloc_host",
    "llvm_omp_target_alloc_shared",
    "llvm_omp_target_free_device",
    "llvm_omp_target_free_host",
    "llvm_omp_target_free_shared",
    "llvm_omp_target_lock_mem",
    "llvm_omp_target_unlock_mem",
    "tgt_pause_resource",
];

#[derive(clap::Args)]
pub struct Args {
    /// Link lighter into the program, so that it needs no libomptarget at run time
    #[arg(long = "static")]
    statically: bool,
}

/// The compiler adds `-lomptarget` itself, so the flags only say where it is.
pub fn main(args: &Args) -> anyhow::Result<()> {
    let flags = if args.statically {
        let exports =
            LOOKED_UP.map(|symbol| format!("-Wl,-u,{symbol},--export-dynamic-symbol={symbol}"));
        format!("-L{} {}", library::folder(Linkage::Static)?, exports.join(" "))
    } else {
        format!("-L{0} -Wl,-rpath,{0}", library::folder(Linkage::Shared)?)
    };
    Ok(writeln!(std::io::stdout(), "{flags}")?)
}
