//! What is said of memory that ends too early, and of results that unchecked code may miss.

use super::draft::About;
use super::{Class, Label, Reports, Step, Subject};
use crate::access::{Access, Side, Use};

const FREED: Class = "host-freed-while-mapped";
/// A warning.
pub const POSSIBLY_LOST: Class = "possible-results-lost-at-unmap";

/// How host memory has ended.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum End {
    /// By the call at this address.
    Freed(usize),
    /// With the function that it was a local variable of.
    Returned,
}

impl Reports {
    pub fn ended_before_deferred(&mut self, label: Label, step: Step, end: End) {
        let call = match end {
            End::Freed(pc) => Some(Access::new(Side::Host, Use::Copy, label.host.clone(), pc)),
            End::Returned => None,
        };
        let subject = Subject { label, ..Subject::default() };
        let about = About { access: call.as_ref(), ..About::whole(FREED, &subject, step) };
        self.report(about, |draft| {
            let (what, when) = match end {
                End::Freed(_) => (format!("the host frees {}", draft.whole), "it is freed"),
                End::Returned => {
                    (format!("{} goes out of scope", draft.whole), "its function returns")
                }
            };
            let wait = if draft.is_fortran { "!$omp taskwait" } else { "#pragma omp taskwait" };
            (
                format!("{what} before the deferred construct that maps it has finished"),
                format!("wait for the construct with `{wait}` before {when}"),
            )
        });
    }

    /// The construct at `step` takes the mapping of `left` for that of `successor`.
    pub fn outlived_scope(&mut self, left: &Subject, successor: &Label, step: Step) {
        let name = self.variable_of(successor.name).map(|it| format!("`{}`", it.expression));
        let successor = match name {
            Some(name) if successor.name == left.label.name => format!("a later call's {name}"),
            name => name.unwrap_or("another variable".into()),
        };
        self.report(About::whole(FREED, left, step), |draft| {
            let (whole, exit) = (&draft.whole, draft.directive("exit data map(delete: "));
            (
                format!("{whole} went out of scope while it was mapped, and {successor}, which has its address now, is taken for it"),
                format!("add {exit} before its function returns"),
            )
        });
    }

    pub fn possibly_lost(&mut self, subject: &Subject) {
        let step = subject.history.ended.unwrap_or(subject.history.made);
        self.report(About::whole(POSSIBLY_LOST, subject, step), |draft| {
            let (whole, clause) = (&draft.whole, draft.clause("map(tofrom: "));
            (
                format!("a kernel's changes to {whole} were not copied back, and whether they are missed is not known: the memory belongs to a caller that is not checked"),
                format!("if the caller reads them, use {clause} where the mapping ends. If it is scratch space, nothing is wrong"),
            )
        });
    }
}
