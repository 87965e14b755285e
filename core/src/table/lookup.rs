//! Finding mappings by host address.

use super::{Gap, Listing, MappingId, MappingState, Span, Table};
use crate::storage::{Capacity, Storage};
use crate::{HostAddr, HostRange};

/// What the index has for a range.
#[derive(Clone, Copy)]
pub(crate) enum Search {
    Found(MappingId),
    /// An ended mapping that suits, with no references, pins or attachments.
    Parked(MappingId),
    Vacant(Gap),
}

impl MappingState {
    #[inline]
    fn as_found(&self, id: MappingId, suits: impl Fn(&Self) -> bool) -> Option<Search> {
        if self.is_listed() {
            Some(Search::Found(id))
        } else {
            suits(self).then_some(Search::Parked(id))
        }
    }
}

impl<S: Storage> Table<S> {
    /// The list is asked first, as it is far smaller than a large table.
    #[inline]
    fn is_parked(&mut self, id: MappingId) -> bool {
        self.parked.may_hold(id) && self.mappings[id.0].listing == Listing::Parked
    }

    /// The lowest mapping that overlaps `range`, by the index alone. Parked mappings before it are
    /// freed, so that no later search has to pass them.
    #[cfg_attr(feature = "inline", inline(always))]
    pub(crate) fn search(&mut self, range: HostRange) -> Option<Span<MappingId>> {
        loop {
            match self.index.overlapping(range.begin.0, range.end.0)? {
                span if self.is_parked(span.value) => self.remove(span.value),
                span => return Some(span),
            }
        }
    }

    /// The mapping that contains a pointer. Most pointers that a construct could attach are
    /// variables on the stack, which are not mapped, so the space around the last is remembered.
    #[cfg_attr(feature = "inline", inline(always))]
    pub(crate) fn holder_at(&mut self, pointer: HostRange) -> Option<MappingId> {
        if self.vacancy.contains(&pointer.begin.0) { None } else { self.search_holder(pointer) }
    }

    #[inline(never)]
    fn search_holder(&mut self, pointer: HostRange) -> Option<MappingId> {
        let holder = self.containing(pointer, false);
        if holder.is_none() {
            self.vacancy = self.index.space_around(pointer.begin.0);
        }
        holder
    }

    /// The mapping that contains `range`, or that overlaps it if that is enough.
    #[cfg_attr(feature = "inline", inline(always))]
    pub(crate) fn containing(&mut self, range: HostRange, may_overlap: bool) -> Option<MappingId> {
        self.overlapping(range).filter(|&id| may_overlap || self.holds(id, range))
    }

    #[inline]
    pub(crate) fn holds(&self, id: MappingId, host: HostRange) -> bool {
        self.mappings.get(id.0).is_some_and(|mapping| mapping.host.contains(host))
    }

    /// The mapping that was last found for `addr`, or for an address that shares its hint.
    #[inline]
    pub(crate) fn hint(&mut self, addr: HostAddr) -> MappingId {
        self.hints.of(addr).map_or(MappingId::NONE, |hint| *hint)
    }

    /// A guessed mapping, if the index has it and it contains `range`.
    #[inline]
    fn confirm(&self, guess: MappingId, range: HostRange) -> Option<&MappingState> {
        let mapping = self.mappings.get(guess.0).filter(|_| S::Pool::GROWS)?;
        (mapping.listing != Listing::None && mapping.host.contains(range)).then_some(mapping)
    }

    #[inline]
    pub(crate) fn note_hint(&mut self, addr: HostAddr, id: MappingId) -> MappingId {
        self.hints.of(addr).into_iter().for_each(|hint| *hint = id);
        id
    }

    /// The lowest mapping that overlaps `range`, which is not empty.
    #[cfg_attr(feature = "inline", inline(always))]
    pub(crate) fn overlapping(&mut self, range: HostRange) -> Option<MappingId> {
        let hint = self.hint(range.begin);
        if let Some(mapping) = self.confirm(hint, range) {
            return mapping.is_listed().then_some(hint);
        }
        let span = self.search(range)?;
        Some(self.note_hint(range.begin, span.value))
    }

    /// The mapping that a pointer leads to: it points into it, or between its base and its start.
    #[cfg_attr(feature = "inline", inline(always))]
    pub(crate) fn pointed_at(&mut self, addr: HostAddr) -> Option<MappingId> {
        let hint = self.hint(addr);
        if self.confirm(hint, addr.byte()).is_some_and(MappingState::is_listed) {
            return Some(hint);
        }
        let Span { begin, value: id, .. } =
            self.search(HostRange { begin: addr, end: HostAddr(usize::MAX) })?;
        (begin <= addr.0 || self.mappings[id.0].base <= addr).then(|| self.note_hint(addr, id))
    }

    /// What [`find`](Self::find) gives, if a guess shows it.
    #[inline]
    pub(crate) fn recall(
        &self,
        guess: MappingId,
        range: HostRange,
        suits: impl Fn(&MappingState) -> bool,
    ) -> Option<Search> {
        self.confirm(guess, range)?.as_found(guess, suits)
    }

    /// Looks for the lowest mapping that overlaps a range which may be mapped next. Parked mappings
    /// in its way are freed, unless one `suits`.
    #[inline]
    pub(crate) fn find(
        &mut self,
        range: HostRange,
        suits: impl Fn(&MappingState) -> bool,
    ) -> Search {
        loop {
            let id = match self.index.search(range.begin.0) {
                (_, Some(span)) if span.begin < range.end.0 => span.value,
                (gap, _) => return Search::Vacant(gap),
            };
            match self.mappings[id.0].as_found(id, |ended| S::Pool::GROWS && suits(ended)) {
                Some(found) => return found,
                None => self.remove(id),
            }
        }
    }
}
