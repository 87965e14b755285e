//! `lighter link-flags`

use std::io::Write;

use crate::library::{self, Linkage};
use crate::program::MARK_OF_LIGHTER;

#[derive(clap::Args)]
pub struct Args {
    /// Link lighter into the program, so that it needs no libomptarget at run time
    #[arg(long = "static")]
    statically: bool,
}

/// The compiler adds `-lomptarget` itself, so the flags only say where it is.
pub fn main(args: &Args) -> anyhow::Result<()> {
    let flags = if args.statically {
        // libomp finds these two with `dlsym`, which sees only exported symbols.
        let exports = [MARK_OF_LIGHTER, "__tgt_target_nowait_query"]
            .map(|symbol| format!("-Wl,-u,{symbol},--export-dynamic-symbol={symbol}"));
        format!("-L{} {}", library::folder(Linkage::Static)?, exports.join(" "))
    } else {
        format!("-L{0} -Wl,-rpath,{0}", library::folder(Linkage::Shared)?)
    };
    Ok(writeln!(std::io::stdout(), "{flags}")?)
}
