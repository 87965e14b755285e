//! Memory that holds a copy or a result of a bad value. The shadow says which bytes do; this says
//! which of their bits, and where they came from.

use std::collections::BTreeMap;

use super::Ledger;
use super::faults::is_bad;
use super::suspects::{Bad, Origin};
use crate::access::{Access, Side, Use, WIDEST};
use crate::shadow::{self, Span, device, host};

const WORD: usize = 8;

#[derive(Clone, Copy)]
struct Word {
    bits: [u8; WORD],
    /// What was stored. Once a byte differs, a library has written it.
    value: [u8; WORD],
    origin: Origin,
}

/// By the address of each word.
#[derive(Default)]
pub struct Derived(BTreeMap<usize, Word>);

pub fn is_derived(state: u8) -> bool {
    state == device::DERIVED || state != device::VALID && state & host::DERIVED != 0
}

impl Derived {
    pub fn origin_of(&self, addr: usize) -> Option<Origin> {
        Some(self.0.get(&(addr & !(WORD - 1)))?.origin)
    }

    pub fn bits_of(&self, addr: usize) -> u8 {
        self.0.get(&(addr & !(WORD - 1))).map_or(0, |word| word.bits[addr % WORD])
    }

    /// Each byte of `span` that has a record, whether or not that still holds.
    fn bytes(&self, span: &Span) -> impl Iterator<Item = (usize, &Word)> {
        let words = self.0.range(span.start & !(WORD - 1)..span.end);
        words.flat_map(move |(&start, word)| {
            shadow::common(&(start..start + WORD), span).map(move |addr| (addr, word))
        })
    }
}

/// Leaves a byte in any other state as it is.
fn unmark(addr: usize) {
    let new = |state| if state == device::DERIVED { device::VALID } else { state & !host::DERIVED };
    let state = shadow::at(addr);
    if is_derived(state) {
        shadow::fill(&(addr..addr + 1), new(state));
    }
}

impl Ledger {
    /// Marks the bad bits of a value that is about to be stored at `start`, by an admitted write.
    /// Returns false if marks there would not be seen.
    pub fn store(&mut self, side: Side, start: usize, value: &[u8], bad: &Bad) -> bool {
        let on_device = self.is_device(start) || side == Side::Device && self.is_kernels(start);
        if side == Side::Device && !on_device {
            return false;
        }
        for ((addr, &value), &bits) in
            (start..).zip(value).zip(&bad.bits).filter(|(_, bits)| **bits != 0)
        {
            self.mark(addr, on_device, value, bits, bad.origin);
        }
        self.suspects.note_stored(&bad.origin, self.stack_at(start).is_some());
        self.watch_frame(&(start..start + value.len()));
        true
    }

    fn mark(&mut self, addr: usize, on_device: bool, value: u8, bits: u8, origin: Origin) {
        let new = match shadow::at(addr) {
            state if on_device && state & device::WRITABLE == 0 => return,
            _ if on_device => device::DERIVED,
            device::VALID => host::DERIVED,
            flags => flags | host::DERIVED,
        };
        let empty = Word { bits: [0; WORD], value: [0; WORD], origin };
        let word = self.derived.0.entry(addr & !(WORD - 1)).or_insert(empty);
        (word.bits[addr % WORD], word.value[addr % WORD], word.origin) = (bits, value, origin);
        shadow::fill(&(addr..addr + 1), new);
    }

    /// Drops the marks of the words, among those of `span`, that a library has written to.
    pub(super) fn review_derived(&mut self, span: &Span) {
        let words = span.start & !(WORD - 1)..span.end.next_multiple_of(WORD);
        for (addr, word) in
            self.derived.bytes(&words).filter(|(addr, _)| is_derived(shadow::at(*addr)))
        {
            // SAFETY: a mark ends before its memory does.
            if unsafe { shadow::memory(&(addr..addr + 1)) }[0] != word.value[addr % WORD] {
                (addr & !(WORD - 1)..(addr | (WORD - 1)) + 1).for_each(unmark);
            }
        }
    }

    /// Drops the marks in `span` whose origin `is_meant`.
    pub(super) fn drop_derived(&mut self, span: &Span, is_meant: impl Fn(&Origin) -> bool) {
        for (addr, _) in self.derived.bytes(span).filter(|(_, word)| is_meant(&word.origin)) {
            unmark(addr);
        }
        let whole_words = span.start..(span.end & !(WORD - 1)).max(span.start);
        self.derived.0.extract_if(whole_words, |_, word| is_meant(&word.origin)).for_each(drop);
    }

    /// The bad value from which most words of this host memory have been computed, if there is one.
    pub(super) fn main_source_of(&self, host: &Span) -> Option<Origin> {
        let words = self.derived.0.range(host.start & !(WORD - 1)..host.end);
        let mut origins = words.map(|(_, word)| word.origin).filter(Origin::is_likely_used);
        origins.nth(host.len() / WORD / 2)
    }

    /// A transfer has copied `from` to the address `to`, and has set the states there.
    pub(super) fn carry_derived(&mut self, from: &Span, to: usize) {
        self.review_derived(from);
        let marked = self.derived.bytes(from).filter(|(addr, _)| is_derived(shadow::at(*addr)));
        let marked: Vec<_> = marked.map(|(addr, word)| (addr, *word)).collect();
        for &(addr, Word { bits, value, origin }) in &marked {
            self.mark(
                to + (addr - from.start),
                self.is_device(to),
                value[addr % WORD],
                bits[addr % WORD],
                origin,
            );
        }
        if !marked.is_empty() {
            self.watch_frame(&(to..to + from.len()));
        }
    }

    /// A routine is about to copy what `read` names to the address `to`. That is no use of bad
    /// bytes, unless they cannot be followed there.
    pub fn copy(&mut self, read: &Access, to: usize) {
        let write = Access { what: Use::Write, span: to..to + read.span.len(), ..read.clone() };
        if read.side == Side::Device && !self.is_device(to) && !self.is_kernels(to) {
            // `firstprivate` copies a whole array, whether or not the private one is then read.
            let is_whole = read.span == self.bounds(read.span.start) && read.span.len() > WIDEST;
            match is_whole && shadow::is_all(&read.span, device::UNSET) {
                true => self.admit(read),
                false => self.access(read),
            }
            return self.admit(&write);
        }
        self.admit(read);
        let pieces = self.bad_pieces(read);
        self.admit(&write);
        self.store_pieces(read, pieces, to);
    }

    /// Marks the copy at `to` of those pieces.
    pub(super) fn store_pieces(&mut self, read: &Access, pieces: Vec<(Span, Bad)>, to: usize) {
        for (piece, bad) in pieces {
            // SAFETY: they are bytes that a routine copies.
            self.store(
                read.side,
                to + (piece.start - read.span.start),
                unsafe { shadow::memory(&piece) },
                &bad,
            );
        }
    }

    /// The bad bits of an admitted read of any length.
    pub(super) fn bad_pieces(&mut self, read: &Access) -> Vec<(Span, Bad)> {
        let on_device = self.is_device(read.span.start);
        let has_bad = |part: &Span| shadow::first(part, |state| is_bad(state, on_device)).is_some();
        let pages = shadow::pages(read.span.clone()).filter(has_bad);
        let pieces = pages.flat_map(|page| {
            page.clone().step_by(WIDEST).map(move |at| at..page.end.min(at + WIDEST))
        });
        pieces
            .filter(has_bad)
            .filter_map(|piece| Some((piece.clone(), self.load(read, &piece, WIDEST as u64)?)))
            .collect()
    }
}
