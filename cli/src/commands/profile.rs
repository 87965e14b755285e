//! `lighter profile`

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use lighter_profile::options::variable;

use crate::launch::{CommandLine, NotStarted};

#[derive(clap::Args)]
pub struct Args {
    /// Give the report as JSON, in FILE if one is named
    #[arg(long, value_name = "FILE", num_args = 0..=1, require_equals = true)]
    json: Option<Option<PathBuf>>,
    /// Write the report to FILE, not to stderr
    #[arg(long, short, value_name = "FILE")]
    output: Option<PathBuf>,
    /// Write a Chrome trace, for Perfetto
    #[arg(long, value_name = "FILE")]
    trace: Option<PathBuf>,
    /// Write a page with a timeline and the table
    #[arg(long, value_name = "FILE")]
    html: Option<PathBuf>,
    /// Do not look for waste, which reads every byte that is copied
    #[arg(long)]
    no_waste: bool,
    #[command(flatten)]
    program: CommandLine,
}

pub fn main(args: &Args) -> Result<()> {
    let outputs = outputs(args).map_err(NotStarted::Refused)?;
    let mut settings = vec![
        (variable::FORM, if args.json.is_some() { "json" } else { "text" }),
        (variable::REPLACE, "false"),
    ];
    settings.extend(args.no_waste.then_some((variable::WASTE, "false")));
    Err(args.program.exec(&settings, &outputs).into())
}

/// The variable and the path of each file that is asked for.
fn outputs(args: &Args) -> Result<Vec<(&'static str, &Path)>> {
    let json = args.json.as_ref().and_then(Option::as_deref);
    ensure!(
        json.is_none() || args.output.is_none(),
        "--json=FILE and --output both name the report's file"
    );
    let named = [
        (variable::OUTPUT, json.or(args.output.as_deref())),
        (variable::TRACE, args.trace.as_deref()),
        (variable::HTML, args.html.as_deref()),
    ];
    Ok(named.into_iter().filter_map(|(name, path)| Some((name, path?))).collect())
}
