//! `lighter check`

use std::ffi::OsStr;
use std::path::PathBuf;

use anyhow::Context;
use lighter_host::rank;

use crate::launch::{CommandLine, NotStarted};

#[derive(clap::Args)]
pub struct Args {
    /// Report in JSON: one line, when the program ends
    #[arg(long)]
    json: bool,
    /// Write the report to this file, and only the summary to stderr
    #[arg(long, short, value_name = "FILE")]
    output: Option<PathBuf>,
    #[command(flatten)]
    program: CommandLine,
}

pub fn main(args: &Args) -> anyhow::Result<()> {
    let mut settings = vec![("LIGHTER_CHECK", OsStr::new(if args.json { "json" } else { "text" }))];
    // Each process that is checked adds to the file, from whatever folder it is in.
    let output = args.output.as_ref().map(|path| {
        let path = std::path::absolute(path)?;
        std::fs::File::create(rank::own_path(&path))
            .with_context(|| format!("cannot write {}", path.display()))?;
        Ok(path)
    });
    let output = output.transpose().map_err(NotStarted::Refused)?;
    settings.extend(output.iter().map(|path| ("LIGHTER_CHECK_OUTPUT", path.as_os_str())));
    Err(args.program.exec(&settings).into())
}
