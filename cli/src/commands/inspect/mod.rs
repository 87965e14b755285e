//! `lighter inspect`

mod acceptance;
mod at;
mod extract;
mod images;
mod listing;
mod output;
mod visa;

use std::path::PathBuf;

use anyhow::{Context, bail};
use lighter_inspect::Input;

use output::Output;

#[derive(clap::Args)]
pub struct Args {
    /// An executable, library, object, archive, offload container, image or vISA debug dump
    file: PathBuf,
    /// Print JSON
    #[arg(long)]
    json: bool,
    /// List only this kernel: a symbol, a function, FUNCTION:LINE or a vISA subroutine
    #[arg(long, value_name = "NAME")]
    kernel: Option<String>,
    /// Also write each image to a file in this folder
    #[arg(long, value_name = "DIR")]
    extract: Option<PathBuf>,
    /// Say what is at an offset in a kernel, in decimal or after 0x; may be repeated
    #[arg(long, value_name = "KERNEL+OFFSET", conflicts_with_all = ["kernel", "extract"])]
    at: Vec<at::Query>,
    /// Print the look-up tables of vISA debug data as Intel's compiler does
    #[arg(long, conflicts_with_all = ["json", "extract", "at"])]
    tables: bool,
}

/// What can be read is printed before any error about the rest.
pub fn main(args: &Args) -> anyhow::Result<()> {
    let mut out = Output::new();
    let result = inspect(args, &mut out);
    out.flush()?;
    let result = result.with_context(|| args.file.display().to_string());
    result.map_err(|error| anyhow::Error::msg(output::plain(&format!("{error:#}")).into_owned()))
}

fn inspect(args: &Args, out: &mut Output) -> anyhow::Result<()> {
    let input = Input::open(&args.file)?;
    if let Some(bytes) = input.visa_debug_data() {
        return visa::main(args, bytes, out);
    }
    if args.tables {
        input.images(&mut |_| {})?;
        bail!(
            "not vISA debug data, so it has no tables; Intel's compiler writes that only to the \
             .dbg files that -g and IGC_ShaderDumpEnable=1 leave"
        );
    }
    if args.at.is_empty() { images::main(args, &input, out) } else { at::main(args, &input, out) }
}
