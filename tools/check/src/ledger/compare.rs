//! Works out which side of a mapping is newer, a page at a time and only where the host looks.
//!
//! The host's first access of a page after a kernel *opens* it: bytes whose copy has changed are
//! marked as behind. The next kernel or transfer *settles* it: the copies of the bytes that the host
//! has written are marked as stale. A byte that equals its copy is never marked.

use super::Ledger;
use super::pairs::{Pair, Watch, arm};
use crate::shadow::{self, Span, device, host};

/// A part of a mapping, within one page, that the host may use without the ledger.
pub struct Open {
    host: Span,
    /// Its bytes when it was opened.
    pub before: Box<[u8]>,
    /// Its flags then, if any byte was behind. A write clears that flag even if it changes nothing.
    flags: Option<Box<[u8]>>,
}

/// Whether a byte of device memory in this state may be a kernel's result.
fn is_written(state: u8) -> bool {
    (state == device::VALID) | (state == device::DERIVED)
}

/// A part of a mapping, as slices of one length.
struct Sides<'a> {
    host: &'static [u8],
    seen: &'a mut [u8],
    copy: &'static [u8],
    states: &'static mut [u8],
}

impl Pair {
    fn sides(&mut self, host: &Span) -> Sides<'_> {
        let copy = self.on_device(host);
        // SAFETY: only mappings whose host memory is readable are compared with their copies.
        let (own, theirs) = unsafe { (shadow::memory(host), shadow::memory(&copy)) };
        // SAFETY: a copy is device memory, and the pair that it belongs to stays borrowed.
        let states = unsafe { shadow::state_mut(&copy) };
        Sides { host: own, seen: self.seen_of(host), copy: theirs, states }
    }
}

impl Sides<'_> {
    /// Notes the bytes that the host has written. It has no branches, so that it is vectorized.
    #[inline]
    fn host_wrote(&mut self, wrote: impl Iterator<Item = bool>, stale: u8) {
        let (values, notes) =
            (self.host.iter().zip(self.copy), self.seen.iter_mut().zip(&mut *self.states));
        for (((&own, &theirs), (seen, state)), wrote) in values.zip(notes).zip(wrote) {
            let was_current = is_written(*state) | (*state == device::INHERITED);
            let unequal = if was_current { stale } else { *state };
            let new = if own == theirs { device::VALID } else { unequal };
            *state = if wrote & (*state != device::UNSET) { new } else { *state };
            *seen = if wrote { own } else { *seen };
        }
    }

    /// Whether a kernel has changed any of these bytes.
    fn copy_changed(&self, mut places: Span) -> bool {
        self.copy[places.clone()] != self.seen[places.clone()]
            && places.any(|at| is_written(self.states[at]) && self.copy[at] != self.seen[at])
    }
}

impl Ledger {
    /// Opens the mapped parts of a page that `span` touches, on every device.
    pub(super) fn open(&mut self, span: &Span) {
        let (page, mut span) = (shadow::page_of(span.start), span.clone());
        // Mappings on different devices may overlap in part, and share their flags.
        let parts = loop {
            let whole = |copy| {
                self.pairs.at(copy).map(|(_, pair)| (shadow::common(pair.host(), &page), copy))
            };
            let parts: Vec<_> =
                self.watched(&span).into_iter().filter_map(|(_, copy)| whole(copy)).collect();
            let all = parts.iter().fold(span.clone(), |all, (part, _)| {
                all.start.min(part.start)..all.end.max(part.end)
            });
            if std::mem::replace(&mut span, all) == span {
                break parts;
            }
        };
        for (host, copy) in parts {
            let Some((_, pair)) = self.pairs.at(copy) else { continue };
            let key = pair.on_device(&host).start;
            if !self.open.contains_key(&key) {
                let in_step = !self.catch_up(copy, &host);
                let behind = in_step
                    && self
                        .pairs
                        .at(copy)
                        .is_some_and(|(_, pair)| self.mark_newer(pair, &host, host::BEHIND));
                // SAFETY: it is part of a watched mapping, whose host memory is readable, and both
                // are copied at once.
                let (bytes, flags) = unsafe { (shadow::memory(&host), shadow::state(&host)) };
                let flags = behind.then(|| flags.iter().map(|set| set & !host::ARMED).collect());
                let before = bytes.into();
                self.open.insert(key, Open { before, flags, host });
            }
        }
        // Only now may other threads pass.
        shadow::clear(&span, host::ARMED);
    }

    /// Forgets which bytes of a page are behind, once that has been reported.
    pub(super) fn excuse_behind(&mut self, page: &Span) {
        shadow::clear(page, host::BEHIND);
        for (part, copy) in self.watched(page) {
            let key = self.pairs.at(copy).map(|(_, pair)| pair.on_device(&part).start);
            key.and_then(|key| self.open.get_mut(&key))
                .into_iter()
                .for_each(|open| open.flags = None);
        }
    }

    /// Gives `flag` to the host bytes, within one page, whose copy is valid and different. Returns
    /// whether any is.
    pub(super) fn mark_newer(&self, pair: &Pair, host: &Span, flag: u8) -> bool {
        let copy = pair.on_device(host);
        // SAFETY: the mapping is watched, so both of its sides are readable.
        let (own, theirs) = unsafe { (shadow::memory(host), shadow::memory(&copy)) };
        if own == theirs {
            return false;
        }
        // SAFETY: the two sides of a mapping never overlap, and only the loop uses their states.
        let (flags, states) = unsafe { (shadow::state_mut(host), shadow::state(&copy)) };
        let mut padded = [0; shadow::PAGE + 2];
        padded[1..=theirs.len()].copy_from_slice(theirs);
        let neighbours = padded.iter().zip(&padded[2..]);
        let sides = own.iter().zip(theirs).zip(states).zip(pair.earlier_of(host));
        for ((flags, (((own, theirs), state), earlier)), (before, after)) in
            flags.iter_mut().zip(sides).zip(neighbours)
        {
            // A run of poison has been copied or excused, and is nobody's result.
            let is_poison = (*theirs == device::POISON)
                & ((*before == device::POISON)
                    | (*after == device::POISON)
                    | (*state == device::DERIVED));
            let is_earlier = (theirs == earlier) & (*earlier != device::POISON);
            let newer = (own != theirs) & is_written(*state) & !is_poison & !is_earlier;
            *flags |= if newer { flag } else { 0 };
        }
        for pointer in self.pointers_in(&copy) {
            shadow::clear(&(pair.on_host(pointer.start)..pair.on_host(pointer.end)), flag);
        }
        shadow::has_any(host, flag)
    }

    /// The pointers in device memory that are attached, by a clause or by the program's storing a
    /// device address. They are cut to `span`.
    pub(super) fn pointers_in(&self, span: &Span) -> impl Iterator<Item = Span> {
        let words = span.start & !7..span.end.next_multiple_of(8);
        // SAFETY: `span` is device memory, and rounding to words reaches no other page.
        let values = unsafe { shadow::memory(&words) }
            .as_chunks()
            .0
            .iter()
            .map(|word| usize::from_le_bytes(*word));
        let stored = values.zip(words.step_by(8)).filter(|(value, _)| self.arena.holds(*value));
        let attached = self.attached.range(span.start.saturating_sub(7)..span.end).copied();
        let starts = attached.chain(stored.map(|(_, start)| start));
        starts.map(|start| shadow::common(&(start..start + 8), span))
    }

    /// Looks for writes that no check saw, by a library or a system call. Where a kernel has
    /// changed the same word, their order is not known and the word stays undecided.
    /// Returns whether there were any.
    pub(super) fn catch_up(&mut self, copy: usize, host: &Span) -> bool {
        let readable =
            |pair: &&mut Box<Pair>| matches!(pair.watch, Watch::Full | Watch::OutOfScope);
        let Some(pair) = self.pairs.at_mut(copy).filter(readable) else { return false };
        let mut found = false;
        for page in shadow::pages(host.clone()) {
            let mut sides = pair.sides(&page);
            if sides.host == sides.seen {
                continue;
            }
            found = true;
            let mut wrote = [false; shadow::PAGE];
            for word in (0..page.len()).step_by(8).map(|start| start..page.len().min(start + 8)) {
                if !sides.copy_changed(word.clone()) {
                    word.for_each(|at| wrote[at] = sides.host[at] != sides.seen[at]);
                }
            }
            sides.host_wrote(wrote.iter().copied(), device::SUPERSEDED);
        }
        pair.history.host_wrote |= found;
        found
    }

    /// Another device's copy has been brought to the host. That is as new as this one's results.
    pub(super) fn rival_arrived(&mut self, copy: usize, host: &Span) {
        self.catch_up(copy, host);
        let Some(pair) = self.pairs.at_mut(copy) else { return };
        let Sides { host, seen, copy, states } = pair.sides(host);
        for at in (0..host.len()).filter(|&at| states[at] == device::VALID && copy[at] != host[at])
        {
            // A value that is neither side's leaves the byte undecided.
            seen[at] = if copy[at] == !host[at] { host[at] ^ 1 } else { !host[at] };
        }
    }

    /// Another device has been sent these bytes, in the last of so many `uploads`. If this one has had
    /// its turn, then one buffer stages a value for each device, and this copy is not out of date.
    pub(super) fn rival_served(&mut self, copy: usize, host: &Span, uploads: u64) {
        let had_turn = self.pairs.at(copy).filter(|(_, pair)| pair.uploads >= uploads);
        let Some(own) = had_turn.map(|(_, pair)| pair.on_device(host)) else { return };
        self.catch_up(copy, host);
        let is_behind = |state| matches!(state, device::STALE | device::SUPERSEDED);
        if shadow::first(&own, is_behind).is_some() {
            shadow::replace(&own, is_behind, device::VALID);
            self.rival_arrived(copy, host);
        }
    }

    /// Closes every open page.
    pub fn settle(&mut self) {
        let open = std::mem::take(&mut self.open);
        for (&copy, Open { host, before, flags }) in &open {
            let Some(pair) = self.pairs.at_mut(copy) else { continue };
            // SAFETY: an open part is host memory, and this loop changes only the states of copies.
            let (now, uploaded) = (unsafe { shadow::state(host) }, pair.history.uploaded.is_some());
            let mut sides = pair.sides(host);
            if *sides.host == **before && flags.as_deref().is_none_or(|flags| flags == now) {
                continue;
            }
            let untouched = uploaded && !sides.copy_changed(0..host.len());
            let stale = if untouched { device::STALE } else { device::SUPERSEDED };
            let changed = sides.host.iter().zip(before).map(|(now, before)| now != before);
            let rewritten = flags.as_deref().unwrap_or(now).iter().zip(now);
            let rewritten = rewritten.map(|(then, now)| then & !now & host::BEHIND != 0);
            sides.host_wrote(changed.zip(rewritten).map(|(one, other)| one | other), stale);
            pair.history.host_wrote = true;
        }
        open.values().for_each(|open| arm(&open.host));
    }
}

/// Whether a byte that still has one of these flags is no longer what it was.
pub fn changed_unseen(host: &Span, before: &[u8], flags: u8) -> bool {
    // SAFETY: it is part of a watched mapping or of a loss, and both end when their memory goes.
    let (now, states) = unsafe { (shadow::memory(host), shadow::state(host)) };
    now != before
        && now
            .iter()
            .zip(before)
            .zip(states)
            .any(|((now, before), set)| now != before && set & flags != 0)
}
