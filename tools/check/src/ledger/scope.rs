//! Local variables that stay mapped after their function has returned.
//!
//! A program may still end such a mapping by its address, or leave it be. The harm is done when a
//! construct takes it for the mapping of the variable that has the address now.

use lighter_core::{Entry, MapType};

use super::Ledger;
use super::pairs::{Pair, Watch};
use crate::report::{Label, Step};

/// The `version` field of flang's descriptors, old and new, and where it lies in one.
const DESCRIPTOR_VERSIONS: [u32; 2] = [20180515, 20240719];
const VERSION_AT: usize = 16;

/// Whether an entry asks for a copy between host memory and a mapping.
pub fn copies(entry: &Entry) -> bool {
    entry.size > 0
        && entry.map.intersects(MapType::TO | MapType::FROM)
        && !entry.map.intersects(MapType::LITERAL | MapType::PRIVATE | MapType::ATTACH)
}

/// flang builds descriptors on the stack and leaves them mapped, which is no fault of the user's.
fn is_descriptor(pair: &Pair) -> bool {
    let version = pair.seen.get(VERSION_AT..).and_then(<[u8]>::first_chunk);
    version.is_some_and(|bytes| DESCRIPTOR_VERSIONS.contains(&u32::from_le_bytes(*bytes)))
}

impl Ledger {
    /// Reports the entries whose copy would be left out because of such a mapping.
    pub fn check_scopes(&mut self, device: usize, step: Step, entries: &[Entry]) {
        for entry in entries.iter().filter(|it| copies(it) && !it.map.contains(MapType::ALWAYS)) {
            let host = entry.begin.0..entry.begin.0.saturating_add(entry.size);
            if self.stack_at(host.start).is_none() {
                continue;
            }
            for (_, copy) in self.mappings_in(&host) {
                let is_left = |pair: &&mut Box<Pair>| {
                    pair.watch == Watch::OutOfScope
                        && pair.label.device == device
                        && !is_descriptor(pair)
                };
                if let Some(pair) = self.pairs.at_mut(copy).filter(is_left)
                    && self.arena.is_constructs(copy)
                {
                    // Its old values need no report of their own.
                    pair.watch = Watch::Off;
                    let left = pair.subject();
                    let successor = self.label_of_entry(device, entry, entries);
                    self.reports.outlived_scope(&left, &successor, step);
                }
            }
        }
    }

    pub(super) fn label_of_entry(&mut self, device: usize, entry: &Entry, all: &[Entry]) -> Label {
        let name = self.reports.name(entry.name, &|visit| all.iter().copied().for_each(visit));
        let host = entry.begin.0..entry.begin.0.saturating_add(entry.size);
        Label {
            name: name.unwrap_or_default(),
            device,
            base: entry.base.0,
            host,
            ..Label::default()
        }
    }
}
