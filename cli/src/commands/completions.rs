//! `lighter completions`

use std::io::Write;

use clap_complete::Shell;

#[derive(clap::Args)]
pub struct Args {
    /// The shell
    #[arg(ignore_case = true)]
    shell: Shell,
}

pub fn main(args: &Args, mut command: clap::Command) -> anyhow::Result<()> {
    // `generate` panics if it cannot write.
    let mut script = Vec::new();
    clap_complete::generate(args.shell, &mut command, "lighter", &mut script);
    Ok(std::io::stdout().write_all(&script)?)
}
