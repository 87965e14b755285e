//! `lighter check`: finds data-mapping bugs in a program that runs on the simulator or the
//! virtual GPU.
//!
//! The machine code of the program and of its kernels is rewritten as it is loaded ([`code`]), so
//! that each access first looks at a byte of state for each byte of memory ([`shadow`]). Nearly
//! always that allows it. Otherwise the [`ledger`] decides, from what it has learnt of mappings
//! ([`watch`], [`device`]) and of the host's memory ([`hooks`], [`process`]), whether there is
//! something to [`report`]. The virtual GPU needs no rewriting: it hands its kernels' accesses over
//! ([`interpreted`]).

mod access;
mod code;
mod device;
mod hooks;
mod interpreted;
mod ledger;
mod module;
mod object;
mod process;
mod report;
mod shadow;
mod shared;
mod watch;

use std::sync::LazyLock;

use lighter_os::output::Output;
use lighter_os::{log, settings};
use lighter_tool_api::tool::Tool;
use lighter_tool_api::{rank, refusal};

pub use self::report::merge::Job;

static ON: LazyLock<bool> = LazyLock::new(|| {
    let Some(format) = settings::form("LIGHTER_CHECK") else { return false };
    log::keep_stderr();
    if let Err(why) = prepare(format) {
        refusal::refuse(format_args!("cannot check this program: {why}"));
    }
    true
});

#[cold]
fn prepare(format: settings::Form) -> Result<(), String> {
    let output = settings::text("LIGHTER_CHECK_OUTPUT").map(|path| {
        Output::for_this_process(&rank::own_path(path.as_ref()))
            .map_err(|error| format!("cannot write {path}: {error}"))
    });
    let output = output.transpose()?;
    process::refuse_other_tools()?;
    shadow::reserve()?;
    ledger::survive_forks();
    lighter_tool_api::signals::reserve_stack();
    ledger::with(|ledger::Ledger { reports, .. }| {
        (reports.format, reports.output, reports.process) = (format, output, std::process::id())
    });
    Ok(())
}

/// The checker, if `LIGHTER_CHECK` asks for it.
pub fn start() -> Option<&'static dyn Tool> {
    ON.then_some(&watch::Checker)
}
