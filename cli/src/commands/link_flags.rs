//! `lighter link-flags`

use std::fs;
use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use anyhow::Context;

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
        let (archive, shared) =
            (library::folder(Linkage::Static)?, library::folder(Linkage::Shared)?);
        // The link of an image for the simulator is handed every library of the program's, and
        // must not copy the runtime. It gets no linker script, so there the shared library comes
        // first; in the program's link the archive does, and leaves that one unneeded.
        let script = archive_script(&archive)?;
        let first =
            format!("{script},--push-state,--as-needed,{shared}/libomptarget.so,--pop-state");
        format!("-L{archive} -Wl,{first} {}", exports.join(" "))
    } else {
        format!("-L{0} -Wl,-rpath,{0}", library::folder(Linkage::Shared)?)
    };
    Ok(writeln!(std::io::stdout(), "{flags}")?)
}

/// A linker script in `folder` that stands for the archive. It gets its name only when it is whole.
fn archive_script(folder: &str) -> anyhow::Result<String> {
    let path = format!("{folder}/archive.ld");
    if !Path::new(&path).exists() {
        let draft = format!("{path}.{}", std::process::id());
        let written = fs::write(&draft, "INPUT(-l:libomptarget.a)\n")
            .and_then(|()| fs::set_permissions(&draft, PermissionsExt::from_mode(0o644)))
            .and_then(|()| fs::rename(&draft, &path));
        written.with_context(|| format!("cannot write {path:?}"))?;
    }
    Ok(path)
}
