//! What the checker could not watch. The summary names it, so that silence is a promise.

use std::collections::BTreeSet;

use lighter_os::log::count;

use super::Reports;
use super::schema::Unwatched;

/// The most that a summary names. The JSON has them all.
const LISTED: usize = 10;

impl Reports {
    /// `what` names a function, a file or a variable. `why` ends the sentence "... is not checked: ".
    pub fn not_watched(&mut self, what: &str, why: &str) {
        self.unwatched.insert(Unwatched { what: what.into(), why: why.into() });
    }

    /// Notes why constructs cannot run where they are checked. The first reason is kept.
    pub fn no_device(&mut self, why: &str) {
        self.no_device.get_or_insert_with(|| why.into());
    }

    /// Why nothing has been checked, unless a device was used after all.
    pub(super) fn obstacle(&self) -> Option<&str> {
        self.no_device.as_deref().filter(|_| self.is_idle())
    }

    /// Whether no construct or routine has used a device.
    pub(super) fn is_idle(&self) -> bool {
        self.origins.is_empty()
    }
}

pub fn lines(all: &BTreeSet<Unwatched>) -> Vec<String> {
    let total =
        || format!("{} of the program could not be watched:", count(all.len() as u64, "part"));
    let named = all
        .iter()
        .take(LISTED)
        .map(|Unwatched { what, why }| format!("  {what} is not checked: {why}"));
    let rest = (all.len() > LISTED)
        .then(|| format!("  and {} more, which --json lists", all.len() - LISTED));
    (!all.is_empty()).then(total).into_iter().chain(named).chain(rest).collect()
}
