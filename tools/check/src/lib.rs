//! `lighter check`: finds data-mapping bugs in a program that runs on the simulator or the
//! virtual GPU.
//!
//! The machine code of the program and of its kernels is rewritten as it is loaded ([`code`]), so
//! that each access first looks at a byte of state for each byte of memory ([`shadow`]). Nearly
//! always that allows it. Otherwise the [`ledger`] decides, from what it has learnt of mappings
//! ([`watch`], [`device`]) and of the host's memory ([`hooks`], [`process`]), whether there is
//! something to [`report`]; a bad value is first followed to its use ([`track`]).
//! The virtual GPU needs no rewriting: it hands its kernels' accesses over
//! ([`interpreted`]).

mod access;
mod code;
mod device;
mod hooks;
mod interpreted;
mod ledger;
mod module;
mod object;
pub mod options;
mod process;
mod report;
mod shadow;
mod shared;
mod stack;
mod track;
mod watch;

use std::sync::LazyLock;

use lighter_os::{log, settings};
use lighter_tool_api::refusal;
use lighter_tool_api::tool::Tool;

pub use self::report::formats::{Document, Format, Outcome};
pub use self::report::merge::Job;
pub use self::report::outputs::new_run;
pub use self::report::render::Style;
pub use self::report::roster::Author;
pub use self::report::summary::unchecked_report;
pub use self::report::suppressions::Suppressions;

/// Why nothing is checked under that setting.
pub const DISABLED: &str = "OMP_TARGET_OFFLOAD=disabled keeps every construct on the host";

static ON: LazyLock<bool> = LazyLock::new(|| {
    let Some(format) = settings::form(options::FORM) else { return false };
    log::keep_stderr();
    if let Err(why) = prepare(format) {
        refusal::refuse(format_args!("cannot check this program: {why}"));
    }
    true
});

#[cold]
fn prepare(format: settings::Form) -> Result<(), String> {
    ledger::with(|ledger| ledger.reports.begin(format)).unwrap_or(Ok(()))?;
    if settings::text("OMP_TARGET_OFFLOAD")
        .is_some_and(|value| value.eq_ignore_ascii_case("disabled"))
    {
        watch::Checker.no_device(DISABLED);
    }
    process::refuse_other_tools()?;
    shadow::reserve()?;
    ledger::survive_forks();
    lighter_tool_api::signals::reserve_stack();
    Ok(())
}

/// The checker, if `LIGHTER_CHECK` asks for it.
pub fn start() -> Option<&'static dyn Tool> {
    ON.then_some(&watch::Checker)
}

/// The checker, if it has been started.
pub fn started() -> Option<&'static dyn Tool> {
    LazyLock::get(&ON).and_then(|_| start())
}
