//! The `lighter` command.

mod commands;
mod launch;
mod library;
mod program;
mod sigpipe;
mod trust;
mod vet;

use std::process::ExitCode;

use clap::Parser;

/// An OpenMP offload runtime for programs built with clang or flang.
#[derive(Parser)]
#[command(name = "lighter", version)]
enum Cli {
    /// Run an already built program on lighter, with its exit status and signals
    Run(commands::run::Args),
    /// Run a program on the simulator, and report its data-mapping bugs
    Check(commands::check::Args),
    /// Run a program and report its offload time, bytes and waste for each source line
    Profile(commands::profile::Args),
    /// Merge the JSON reports of an MPI job's ranks into one
    Merge(commands::merge::Args),
    /// List the device images, kernels and globals in a file, or decode vISA debug data
    Inspect(commands::inspect::Args),
    /// List devices and their properties, and say why a back end is unavailable
    Devices(commands::devices::Args),
    /// Print a folder that holds the library under each soname that it serves
    LibDir,
    /// Print the compiler flags that link a program to lighter
    LinkFlags(commands::link_flags::Args),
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
    };
    let Err(error) = result else { return ExitCode::SUCCESS };
    eprintln!("lighter: {error:#}");
    error.downcast_ref().map_or(ExitCode::FAILURE, launch::NotStarted::exit_code)
}
