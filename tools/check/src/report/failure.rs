//! Errors that the runtime itself has printed, as findings.

use std::ffi::c_int;

use lighter_tool_api::tool::Failed;

use super::draft::About;
use super::{Label, Reports, Step, Subject};

/// The return addresses of this thread, innermost first.
pub fn return_addresses() -> Vec<usize> {
    let mut frames = [std::ptr::null_mut(); 64];
    // SAFETY: there is room for so many addresses.
    let depth = unsafe { libc::backtrace(frames.as_mut_ptr(), frames.len() as c_int) };
    frames[..depth as usize].iter().map(|frame| frame.addr()).collect()
}

impl Reports {
    /// The step that has failed: the innermost of the `callers` that is in the program.
    pub fn failed_step(&mut self, failed: &Failed<'_>, callers: &[usize]) -> Step {
        let caller = callers.iter().copied().find(|&pc| self.object_at(pc).is_some());
        self.step(failed.what, failed.site, caller.unwrap_or(0))
    }

    pub fn runtime_error(&mut self, failed: &Failed<'_>, step: Step) {
        let name = self.name(failed.name, &|_| ()).unwrap_or_default();
        let subject = Subject { label: Label { name, ..Label::default() }, ..Subject::default() };
        let help = failed.advice.map_or("see the runtime's message before this one".into(), phrase);
        self.report(About::whole("runtime-error", &subject, step), |_| (phrase(failed.text), help));
    }

    pub fn freed_twice(&mut self, subject: &Subject, step: Step) {
        self.report(About::whole("device-use-after-free", subject, step), |draft| {
            let help =
                "free each block once, and set its pointer to null: freeing that does nothing";
            (format!("the host frees {} a second time", draft.whole), help.into())
        });
    }
}

/// A sentence in the style of a finding: no capital, and no full stop.
fn phrase(sentence: &str) -> String {
    let mut text = sentence.trim_end_matches('.').to_owned();
    if !text.get(1..).is_some_and(|rest| rest.starts_with(char::is_uppercase)) {
        text.get_mut(..1).map(str::make_ascii_lowercase);
    }
    text
}
