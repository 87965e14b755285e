//! The `lighter` command.

mod child;
mod commands;
mod examples;
mod launch;
mod library;
mod outputs;
mod program;
mod sigpipe;
mod store;
mod trust;
mod verdict;
mod vet;

use std::process::ExitCode;

use clap::{CommandFactory, Parser};

/// An OpenMP offload runtime for programs built with clang or flang.
#[derive(Parser)]
#[command(name = "lighter", version, after_help = examples::LIGHTER)]
enum Cli {
    /// Run an already built program on lighter, with its exit status and signals
    #[command(after_help = examples::RUN)]
    Run(commands::run::Args),
    /// Run a program on the simulator, and report its data-mapping bugs
    #[command(after_help = examples::CHECK)]
    Check(commands::check::Args),
    /// Run a program and report its offload time, bytes and waste for each source line
    #[command(after_help = examples::PROFILE)]
    Profile(commands::profile::Args),
    /// Merge the JSON reports of an MPI job's ranks into one
    #[command(after_help = examples::MERGE)]
    Merge(commands::merge::Args),
    /// List the device images, kernels and globals in a file, or decode vISA debug data
    #[command(after_help = examples::INSPECT)]
    Inspect(commands::inspect::Args),
    /// List devices and their properties, and say why a back end is unavailable
    #[command(after_help = examples::DEVICES)]
    Devices(commands::devices::Args),
    /// Print a folder that holds the library under each soname that it serves
    #[command(after_help = examples::LIB_DIR)]
    LibDir,
    /// Print the compiler flags that link a program to lighter
    #[command(after_help = examples::LINK_FLAGS)]
    LinkFlags(commands::link_flags::Args),
    /// Print a shell's script for completing this command
    #[command(after_help = examples::COMPLETIONS)]
    Completions(commands::completions::Args),
}

fn main() -> ExitCode {
    sigpipe::restore();
    let result = match Cli::parse() {
        Cli::Run(args) => commands::run::main(&args),
        Cli::Check(args) => commands::check::main(&args),
        Cli::Profile(args) => commands::profile::main(&args),
        Cli::Merge(args) => commands::merge::main(&args),
        Cli::Inspect(args) => commands::inspect::main(&args),
        Cli::Devices(args) => commands::devices::main(&args),
        Cli::LibDir => commands::lib_dir::main(),
        Cli::LinkFlags(args) => commands::link_flags::main(&args),
        Cli::Completions(args) => commands::completions::main(&args, Cli::command()),
    };
    let Err(error) = result else { return ExitCode::SUCCESS };
    eprintln!("lighter: {error:#}");
    if let Some(commands::merge::FoundErrors(status)) = error.downcast_ref() {
        return ExitCode::from(*status);
    }
    error.downcast_ref().map_or(ExitCode::FAILURE, launch::NotStarted::exit_code)
}

fn warn(text: String) {
    eprintln!("lighter: warning: {text}");
}
