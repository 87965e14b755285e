//! `lighter link-flags`

use std::io::Write;

use anyhow::ensure;

use crate::library::{SHARED, STATIC};
use crate::program::MARK_OF_LIGHTER;
use crate::store::Life;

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

/// What a library that the program opens must find there, or it would use a runtime of its own.
const CALLED_BY_LIBRARIES: [&str; 29] = [
    "__tgt_interop_destroy",
    "__tgt_interop_init",
    "__tgt_interop_use",
    "__tgt_mapper_num_components",
    "__tgt_push_mapper_component",
    "__tgt_register_lib",
    "__tgt_register_rpc_callback",
    "__tgt_target_data_begin_mapper",
    "__tgt_target_data_begin_nowait_mapper",
    "__tgt_target_data_end_mapper",
    "__tgt_target_data_end_nowait_mapper",
    "__tgt_target_data_update_mapper",
    "__tgt_target_data_update_nowait_mapper",
    "__tgt_target_kernel",
    "__tgt_unregister_lib",
    "omp_get_gprivate_limit",
    "omp_get_mapped_ptr",
    "omp_target_alloc",
    "omp_target_associate_ptr",
    "omp_target_disassociate_ptr",
    "omp_target_free",
    "omp_target_is_accessible",
    "omp_target_is_present",
    "omp_target_memcpy",
    "omp_target_memcpy_async",
    "omp_target_memcpy_rect",
    "omp_target_memcpy_rect_async",
    "omp_target_memset",
    "omp_target_memset_async",
];

#[derive(clap::Args)]
pub struct Args {
    /// Link lighter into the program, so that it needs no libomptarget at run time
    #[arg(long = "static")]
    statically: bool,
}

/// The compiler adds `-lomptarget` itself, so the flags only say where it is.
pub fn main(args: &Args) -> anyhow::Result<()> {
    let (shared, life) = SHARED.folder()?;
    let flags = if args.statically {
        let export = |symbol| format!("-Wl,-u,{symbol},--export-dynamic-symbol={symbol}");
        let exports: Vec<_> = LOOKED_UP.iter().chain(&CALLED_BY_LIBRARIES).map(export).collect();
        let (archive, _) = STATIC.folder()?;
        // The link of an image for the simulator is handed every library of the program's, and
        // must not copy the runtime. It gets no linker script, so there the shared library comes
        // first; in the program's link the archive does, and leaves that one unneeded.
        let script = format!("{archive}/archive.ld");
        let first =
            format!("{script},--push-state,--as-needed,{shared}/libomptarget.so,--pop-state");
        format!("-L{archive} -Wl,{first} {}", exports.join(" "))
    } else {
        ensure!(
            life == Life::Lasting,
            "a program must not look for its runtime in {shared}, which another user could make \
             once it is cleared away; set XDG_CACHE_HOME to a private folder that lasts, or use --static"
        );
        format!("-L{shared} -Wl,-rpath,{shared}")
    };
    Ok(writeln!(std::io::stdout(), "{flags}")?)
}
