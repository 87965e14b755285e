//! `lighter run`

use crate::launch::CommandLine;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    program: CommandLine,
}

pub fn main(args: &Args) -> anyhow::Result<()> {
    Err(args.program.exec(&[], &[]).into())
}
