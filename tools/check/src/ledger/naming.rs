//! Finds the name and the layout of a mapping, where the compiler has given it none of its own.

use std::sync::Arc;

use lighter_core::{Entry, MapType, Mapping};
use lighter_symbols::descriptor::Descriptor;
use lighter_symbols::names;

use super::Ledger;
use crate::report::{Label, Layout, NameId, Step};
use crate::shadow::{self, Span};

/// The descriptor at `addr`, which is the address of a pointer or of mapped data.
fn descriptor_at(addr: usize) -> Option<Descriptor> {
    let page = shadow::page_of(addr);
    Descriptor::read(addr, |at| match page.contains(&at) && at.is_multiple_of(8) {
        // SAFETY: it is in the page of a pointer that the runtime has just read.
        true => Some(unsafe { (at as *const usize).read() }),
        false => shadow::word(at),
    })
}

/// The layout of the array at `base`, if a descriptor of it lies at `addr`.
pub(super) fn elements(addr: usize, base: usize) -> Option<Arc<Layout>> {
    let descriptor = descriptor_at(addr).filter(|found| found.base == base)?;
    Some(Arc::new(Layout::Elements(descriptor)))
}

/// Whether an entry leads through a pointer or a descriptor, at its `base`.
fn is_indirect(entry: &Entry) -> bool {
    entry.map & (MapType::PTR_AND_OBJ | MapType::LITERAL) == MapType::PTR_AND_OBJ
        && entry.base.0 != 0
}

/// Whether these bytes are a descriptor and no more.
fn is_descriptor(host: &Span, entries: &[Entry]) -> bool {
    entries.iter().any(|entry| is_indirect(entry) && entry.base.0 == host.start)
        && descriptor_at(host.start).is_some_and(|found| host.end <= found.own.end)
}

/// The engine makes two items of an indirect entry: the pointer, and then its target with the
/// pointer's value for a base. This joins them again.
pub fn rejoined(items: &[Entry]) -> Vec<Entry> {
    let mut entries = Vec::<Entry>::with_capacity(items.len());
    for &item in items {
        let is_pointer = |last: &mut Entry| {
            item.map.contains(MapType::PTR_AND_OBJ)
                && last.name.0 == 0
                && last.size == size_of::<usize>()
                && last.base == last.begin
        };
        let pointer = entries.pop_if(is_pointer);
        entries.push(Entry { base: pointer.map_or(item.base, |pointer| pointer.begin), ..item });
    }
    entries
}

fn span_of(entry: &Entry) -> Span {
    entry.begin.0..entry.begin.0 + entry.size
}

impl Ledger {
    /// `entries` are those of the construct that has made the mapping.
    pub(super) fn label(
        &mut self,
        device: usize,
        mapping: &Mapping,
        entries: &[Entry],
        step: Step,
    ) -> Label {
        let host = mapping.host.begin.0..mapping.host.end.0;
        let name = self.reports.name(mapping.name, &|_| ()).unwrap_or_default();
        let mut label = Label { name, device, base: mapping.base.0, host, ..Label::default() };
        match entries.iter().find(|entry| is_indirect(entry) && entry.begin == mapping.host.begin) {
            Some(entry) => self.label_target(&mut label, entry, entries, step),
            None => self.label_members(&mut label, entries),
        }
        if is_descriptor(&label.host, entries) {
            label.layout = Some(Arc::new(Layout::Descriptor));
        }
        if label.name == NameId::default() {
            label.name = self.name_of_static(label.host.start);
        }
        label
    }

    /// Labels what the pointer or the descriptor of `entry` leads to.
    fn label_target(&mut self, label: &mut Label, entry: &Entry, entries: &[Entry], step: Step) {
        if label.layout.is_none() {
            label.layout = elements(entry.base.0, label.base);
        }
        if label.name == NameId::default() {
            let holder = self.pair_of(label.device, entry.base.0).map(|pair| pair.label.clone());
            let name = self.reports.spelling(entry, entries);
            let name = name.or_else(|| self.reports.pointer_in(&holder?, entry.base.0, step));
            label.name = name.unwrap_or_default();
        }
    }

    fn label_members(&mut self, label: &mut Label, entries: &[Entry]) {
        let mut members = Vec::new();
        for entry in entries.iter().filter(|entry| entry.map.contains(MapType::MEMBER)) {
            let pointer = entry.base.0..entry.base.0 + size_of::<usize>();
            let span = if is_indirect(entry) { pointer } else { span_of(entry) };
            let is_inside = !span.is_empty() && shadow::common(&span, &label.host) == span;
            let name = is_inside.then(|| self.reports.name(entry.name, &|_| ())).flatten();
            members.extend(name.map(|name| (span, name)));
        }
        // A compiler may give the span from the first member to the last the structure's name.
        let reaches = |edge: fn(&Span) -> usize| {
            members.iter().any(|(span, _)| edge(span) == edge(&label.host))
        };
        let is_span = label.name == NameId::default()
            || reaches(|span| span.start)
                && reaches(|span| span.end)
                && members.iter().all(|&(_, name)| name != label.name);
        if let Some(&(_, first)) = members.first().filter(|_| is_span) {
            (label.name, label.layout) = (first, Some(Arc::new(Layout::Members(members))));
        }
    }

    /// The symbol at this address, for a program without debug data.
    pub(super) fn name_of_static(&mut self, addr: usize) -> NameId {
        let name = self.variables.at(addr).map(|(_, symbol)| names::variable(symbol));
        name.map(|name| self.reports.symbol(&name)).unwrap_or_default()
    }

    /// A kernel's variables name the mappings that no clause has, and its descriptors give bounds.
    pub fn label_arguments(&mut self, device: usize, step: Step, kernel: &str, entries: &[Entry]) {
        let is_whole_descriptor = |entry: &Entry| is_descriptor(&span_of(entry), entries);
        let arguments = self.reports.launching(step, kernel, entries, is_whole_descriptor).to_vec();
        for argument in arguments {
            let label = self.pair_of(device, argument.begin).map(|pair| &mut pair.label);
            let is_it = |label: &&mut Label| {
                label.name == NameId::default() && label.host.start == argument.begin
            };
            label.filter(is_it).into_iter().for_each(|label| label.name = argument.name);
        }
        for entry in entries.iter().filter(|entry| is_indirect(entry)) {
            let Some(pair) = self.pair_of(device, entry.begin.0) else { continue };
            let mut label = pair.label.clone();
            self.label_target(&mut label, entry, entries, step);
            self.pair_of(device, entry.begin.0)
                .into_iter()
                .for_each(|pair| pair.label = label.clone());
        }
    }
}

/// The end of the last member in a structure's mapping, if that starts within the structure. From
/// there, flang maps as many bytes as the whole structure has, and so what happens to follow it.
pub(super) fn end_of_members(mapping: &Mapping, entries: &[Entry]) -> Option<usize> {
    let host = mapping.host.begin.0..mapping.host.end.0;
    let is_whole = |entry: &Entry| !entry.map.contains(MapType::MEMBER) && span_of(entry) == host;
    let parent = entries.iter().position(is_whole).filter(|_| mapping.base < mapping.host.begin)?;
    let moves = entries[parent].map.intersects(MapType::TO | MapType::FROM);
    let members = entries[parent + 1..]
        .iter()
        .take_while(|entry| !moves && entry.map.contains(MapType::MEMBER));
    let ends = members.map(|entry| match is_indirect(entry) {
        true => entry.base.0..entry.base.0 + size_of::<usize>(),
        false => span_of(entry),
    });
    ends.filter(|span| host.contains(&span.start)).map(|span| span.end.min(host.end)).max()
}
