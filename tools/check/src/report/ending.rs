//! The start and the end of a checked run: its files, its summary and its exit status.

use std::sync::Once;

use libc::{SIGALRM, SIGPIPE, SIGQUIT, SIGUSR1, SIGUSR2};
use lighter_os::settings::Form;
use lighter_os::streams;
use lighter_tool_api::tool::Ending;
use lighter_tool_api::{refusal, signals};

use super::outputs::Outputs;
use super::{Finding, Reports, Step};
use crate::{ledger, options};

/// The files are rewritten for each of so many findings, and after that for ever fewer.
const ALWAYS_SAVED: usize = 64;

impl Reports {
    /// Opens the files. Until the run is concluded, they say that it died.
    pub fn begin(&mut self, form: Form) -> Result<(), String> {
        (self.outputs, self.process) = (Outputs::new(form), std::process::id());
        self.outputs.open()?;
        self.save()
    }

    /// Leaves in the files why this process is not going to run.
    pub fn refuse(&mut self, why: &str) {
        self.no_device(why);
        let mut outputs = std::mem::take(&mut self.outputs);
        let outcome = self.run(&outputs, false).outcome();
        outputs.close(&outcome);
    }

    fn save(&mut self) -> Result<(), String> {
        let mut outputs = std::mem::take(&mut self.outputs);
        let result = outputs.update(&self.run(&outputs, true).outcome());
        self.outputs = outputs;
        result
    }

    /// Takes a new finding, of the directive `step`.
    pub(super) fn announce(&mut self, mut finding: Finding, step: Step) {
        debug_assert!(super::suppressions::CLASSES.contains(&&*finding.class));
        finding.function = finding.function.or_else(|| self.function_of(step));
        finding.directory = std::env::current_dir().unwrap_or_default().to_string_lossy().into();
        finding.suppressed = self.outputs.suppressions.accept(&finding);
        if !finding.suppressed {
            self.outputs.print(&finding);
        }
        let is_shown = !finding.suppressed;
        self.findings.push(finding);
        catch_signals();
        if is_shown {
            crate::code::lighter_check_finding();
        }
        let count = self.findings.len();
        if count.is_multiple_of((count.next_power_of_two() / ALWAYS_SAVED).max(1)) {
            // The last write says so if a file cannot be written.
            _ = self.save();
        }
    }

    /// Writes the summary, once.
    pub fn conclude(&mut self, ending: Ending) {
        self.write_last(ending == Ending::Abort);
    }

    /// The same before an `exec`. False if the run is not this process's to conclude.
    pub fn conclude_for_exec(&mut self) -> bool {
        let is_open = self.is_of_this_process() && !self.ended;
        if is_open {
            self.outputs.set_replaced(true);
            self.write_last(false);
        }
        is_open
    }

    /// Takes the conclusion back, since the `exec` has failed or this is the daemon.
    pub fn resume(&mut self) {
        self.ended = false;
        self.outputs.set_replaced(false);
        if self.has_report() {
            _ = self.save();
        }
    }

    fn write_last(&mut self, died: bool) {
        if std::mem::replace(&mut self.ended, true) || !self.has_report() {
            return;
        }
        let mut outputs = std::mem::take(&mut self.outputs);
        outputs.finish(self.run(&outputs, died));
        self.outputs = outputs;
    }

    fn has_report(&self) -> bool {
        !self.is_child || !self.findings.is_empty()
    }

    /// False in the child of a `vfork`, which shares its parent's memory.
    fn is_of_this_process(&self) -> bool {
        self.process == std::process::id()
    }

    /// The status that takes the place of the program's own, if the check has failed.
    pub fn exit_status(&self) -> Option<i32> {
        let has_errors = self.findings.iter().any(Finding::fails);
        let is_refused = self.outputs.has_failed || self.obstacle().is_some() && !self.is_child;
        let after_errors =
            Some(self.outputs.error_status).filter(|&status| has_errors && status != 0);
        after_errors.or(is_refused.then_some(refusal::STATUS)).map(Into::into)
    }

    /// Concludes a run that skips its exit handlers.
    pub fn final_status(&mut self, ending: Ending, own: i32) -> i32 {
        if !self.is_of_this_process() {
            return own;
        }
        self.conclude(ending);
        self.exit_status().unwrap_or(own)
    }

    /// Ends a run that cannot go on after an error, even one that is suppressed.
    pub fn stop(&mut self) -> ! {
        streams::flush_before_end();
        let (ending, own) = match self.findings.iter().any(Finding::fails) {
            true => (Ending::Exit, 0),
            false => (Ending::Abort, options::FAILED),
        };
        self.conclude(ending);
        // SAFETY: it has no preconditions.
        unsafe { libc::_exit(self.exit_status().unwrap_or(own.into())) }
    }
}

/// A program may well crash or hang on the values that a finding is about. It still gets its summary.
fn catch_signals() {
    static ONCE: Once = Once::new();
    ONCE.call_once(|| {
        let others = [SIGALRM, SIGPIPE, SIGQUIT, SIGUSR1, SIGUSR2];
        signals::install::<Reports>(
            signals::FAULTS.into_iter().chain(signals::REQUESTS).chain(others),
        )
    });
}

impl signals::Outputs for Reports {
    /// This waits for the lock, unless the interrupted thread holds it.
    fn write() -> bool {
        ledger::with(|ledger| ledger.reports.final_status(Ending::Abort, 0)).is_some()
    }
}
