//! Findings that wait for proof: a bad value has been loaded, but not yet used.

use super::schema::Unwatched;
use super::{Finding, Key, Place, Reports};
use crate::access::Access;

/// During or after how many constructs a bad value has been loaded.
#[derive(Clone, Copy, Default)]
pub struct Occasions {
    pub count: u64,
    last: u64,
}

/// A finding that has been described, and not shown.
#[derive(Clone)]
pub struct Held {
    pub key: Key,
    finding: Finding,
}

impl Held {
    fn rest(&self) -> Unwatched {
        let name = self.finding.variable.as_deref().unwrap_or("a variable");
        let why = "its unwritten or old bytes are loaded, and not used, too often to follow";
        Unwatched { what: format!("the rest of `{name}`"), why: why.into() }
    }
}

impl Reports {
    /// Holds back the finding that `report` makes.
    pub fn hold(&mut self, report: impl FnOnce(&mut Self)) -> Option<Held> {
        self.holding = Some(None);
        report(self);
        self.holding.take().flatten()
    }

    /// Takes a finding in place of showing it.
    pub(super) fn keep_back(&mut self, key: Key, describe: impl FnOnce(&Self) -> Finding) {
        self.holding = Some(Some(Held { key, finding: describe(self) }));
    }

    pub fn count_occasion(&self, Occasions { count, last }: &mut Occasions) {
        *count += u64::from(std::mem::replace(last, self.occasion) != self.occasion || *count == 0);
    }

    pub fn has_shown(&self, held: &Held) -> bool {
        self.known.contains_key(&held.key)
    }

    /// Shows or counts a held finding, now that `user` uses the value. `report` makes it again for
    /// the element that is used; only the first description saw the stack of the load.
    pub fn confirm(
        &mut self,
        held: &Held,
        loads: Occasions,
        user: Option<&Access>,
        report: impl FnOnce(&mut Self),
    ) {
        let is_new = !self.has_shown(held);
        let again = if is_new && user.is_some() { self.hold(report) } else { None };
        if is_new {
            self.unwatched.remove(&held.rest());
        }
        self.found(held.key, |reports| {
            let line = |place: &Place| (place.file.clone(), place.line);
            let used = user.and_then(|user| reports.place_of_access(user));
            let used =
                used.filter(|used| Some(line(used)) != held.finding.access.as_ref().map(line));
            let Finding { access, stack, .. } = held.finding.clone();
            let finding = again.map_or_else(|| held.finding.clone(), |again| again.finding);
            Finding {
                access,
                stack,
                used,
                presumed: user.is_none(),
                count: loads.count.max(1),
                occasion: reports.occasion,
                ..finding
            }
        });
    }

    /// Says that a held finding's value is no longer followed.
    pub fn give_up(&mut self, held: &Held) {
        self.unwatched.insert(held.rest());
    }
}
