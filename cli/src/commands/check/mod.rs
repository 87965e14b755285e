//! `lighter check`

mod supervisor;

use std::path::PathBuf;
use std::process::Command;

use anyhow::Result;
use lighter_check::options;
use lighter_os::settings::{self, Form};
use lighter_tool_api::rank;

use crate::launch::{CommandLine, NotStarted};
use crate::{child, outputs, program, verdict, warn};

#[derive(clap::Args)]
pub struct Args {
    /// Report in JSON: one line, when the program ends
    #[arg(long)]
    json: bool,
    /// Write the report to this file, and only the summary to stderr
    #[arg(long, short, value_name = "FILE")]
    output: Option<PathBuf>,
    #[command(flatten)]
    verdict: verdict::Args,
    #[command(flatten)]
    program: CommandLine,
}

pub fn main(args: &Args) -> Result<()> {
    let command = command(args).map_err(NotStarted::Refused)?;
    let Some(has_image) = args.program.find().map(|path| program::has_image(&path)) else {
        return Err(args.program.replace_with(command).into());
    };
    // A debugger must find the program in this process's place.
    if !options::expects_debugger() {
        child::imitate(supervisor::run(args, command, has_image)?)
    }
    if !has_image {
        warn(format!(
            "{:?} has no device image, and under a debugger it passes even if nothing is checked. \
             For a tracer that sets no breakpoints, set {}=0",
            args.program.name(),
            options::DEBUGGER
        ));
    }
    Err(args.program.replace_with(command).into())
}

impl Args {
    /// Text must not be added to the JSON file of an outer `lighter check`.
    fn is_json(&self) -> bool {
        let inherits_file = self.output.is_none() && options::path_in(options::OUTPUT).is_some();
        self.json || inherits_file && settings::form(options::FORM) == Some(Form::Json)
    }
}

fn command(args: &Args) -> Result<Command> {
    let suppressions = args.verdict.suppressions_file();
    // A pipe can be read only once.
    if !suppressions.as_deref().is_some_and(outputs::is_stream) {
        args.verdict.suppressions()?;
    }
    let status = args.verdict.error_status().to_string();
    let settings = [
        (options::FORM, if args.is_json() { "json" } else { "text" }),
        (options::ERROR_EXITCODE, &status),
    ];
    let mut outputs = args.verdict.named_files();
    outputs.extend(args.output.as_deref().map(|path| (options::OUTPUT, path)));
    let input = suppressions.as_deref().map(|path| (options::SUPPRESSIONS, path));
    let mut command = args.program.command(&settings, input.as_slice(), &outputs)?;
    if let Some(path) = &args.output {
        let emptied = rank::own_path(&std::path::absolute(path)?);
        command.env(options::EMPTIED, lighter_check::emptied_now(&emptied));
    }
    Ok(command)
}
