//! `lighter check`

use std::path::PathBuf;

use crate::launch::CommandLine;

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
    let form = ("LIGHTER_CHECK", if args.json { "json" } else { "text" });
    let output = args.output.as_deref().map(|path| ("LIGHTER_CHECK_OUTPUT", path));
    Err(args.program.exec(&[form], output.as_slice()).into())
}
