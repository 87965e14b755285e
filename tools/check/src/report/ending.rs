//! Where reports go, and the end of a checked run: the summary, and the exit status.

use std::sync::Once;

use lighter_os::settings::Form;
use lighter_os::{log, streams};
use lighter_tool_api::signals;
use lighter_tool_api::tool::Ending;

use super::{Reports, render};
use crate::ledger;

/// The status of a run with errors.
const FAILED: i32 = 1;

impl Reports {
    pub(super) fn write(&mut self, text: &str) {
        let Some(output) = &mut self.output else { return log::write(text) };
        if let Err(error) = output.write(text.as_bytes()) {
            log::warning(format_args!("cannot write {}: {error}", output.path().display()));
            log::write(text);
        }
    }

    /// Writes the summary, once.
    pub fn conclude(&mut self, ending: Ending) {
        if std::mem::replace(&mut self.ended, true) || self.is_child && self.findings.is_empty() {
            return;
        }
        let kernels = self.origins.iter().map(|origin| origin.launches).sum();
        let died = ending == Ending::Abort;
        let summary = render::summary(&self.findings, kernels, died);
        match self.format {
            Form::Text => self.write(&summary),
            Form::Json => self.write(&render::json(&self.findings, kernels, died)),
        }
        if self.output.is_some() {
            log::write(&summary);
        }
    }

    /// Concludes a run that skips its exit handlers. The child of a `vfork` is left out: it shares
    /// its parent's memory.
    pub fn final_status(&mut self, own: i32) -> i32 {
        if self.process != std::process::id() {
            return own;
        }
        self.conclude(Ending::Exit);
        if self.has_errors() { FAILED } else { own }
    }

    /// Ends a run that has had an error.
    pub fn stop(&mut self) -> ! {
        streams::flush_before_end();
        self.conclude(Ending::Exit);
        // SAFETY: it has no preconditions.
        unsafe { libc::_exit(FAILED) }
    }
}

/// A program may well crash on the values that a finding is about. It still gets its summary.
pub fn catch_crashes() {
    static ONCE: Once = Once::new();
    ONCE.call_once(|| signals::install::<Reports>(signals::FAULTS));
}

impl signals::Outputs for Reports {
    /// This waits for the lock, unless the interrupted thread holds it. Trying again would not help.
    fn write() -> bool {
        ledger::with(|ledger| ledger.reports.conclude(Ending::Abort));
        true
    }
}
