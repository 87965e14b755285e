//! Findings that wait for proof: a bad value has been loaded, but not yet used.

use rustc_hash::FxHashMap;

use super::{Finding, Key, Reports};
use crate::access::Access;

/// A load of bad bytes: one for each class, construct and variable.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct SuspectId(pub u32);

#[derive(Default)]
pub struct Suspects {
    /// Whether findings are being held back, and the last that was.
    pub(super) holding: Option<Option<SuspectId>>,
    ids: FxHashMap<Key, SuspectId>,
    all: Vec<(Key, Finding)>,
}

impl Reports {
    /// Holds back the finding that `report` makes, until it is [confirmed](Self::confirm).
    pub fn suspect(&mut self, report: impl FnOnce(&mut Self)) -> Option<SuspectId> {
        self.suspects.holding = Some(None);
        report(self);
        self.suspects.holding.take().flatten()
    }

    pub(super) fn hold(&mut self, key: Key, describe: impl FnOnce(&Self) -> Finding) {
        let id = self.suspects.ids.get(&key).copied().unwrap_or_else(|| {
            let (id, finding) = (SuspectId(self.suspects.all.len() as u32), describe(self));
            self.suspects.all.push((key, finding));
            self.suspects.ids.insert(key, id);
            id
        });
        self.suspects.holding = Some(Some(id));
    }

    /// The value, or a result of it, is used by `user`.
    pub fn confirm(&mut self, id: SuspectId, user: Option<&Access>) {
        self.found(self.suspects.all[id.0 as usize].0, |reports| {
            let held = reports.suspects.all[id.0 as usize].1.clone();
            let line = |place: &super::Place| (place.file.clone(), place.line);
            let used = user.and_then(|user| reports.place_of_access(user));
            let used = used.filter(|used| Some(line(used)) != held.access.as_ref().map(line));
            Finding { used, occasion: reports.occasion, ..held }
        });
    }
}
