//! Turns the transfers of a batch into as few copies as are safe.

use lighter_core::device::{Patch, Transfer};
use lighter_core::{DeviceAddr, DeviceRange, HostAddr};

/// The most useless bytes that are moved to save a call: about what a call costs.
const MAX_GAP: usize = 16 << 10;

/// Host bytes and their place on the device.
#[derive(Clone, Copy, Debug)]
pub struct Piece {
    pub host: HostAddr,
    pub device: DeviceRange,
    /// Whether it goes on top of the pieces that it overlaps.
    pub is_patch: bool,
    /// The furthest end of this piece and those before it.
    reach: DeviceAddr,
}

/// One direction of a batch. It keeps its storage for the next one.
#[derive(Debug, Default)]
pub struct Plan {
    /// In the order of their device addresses.
    pieces: Vec<Piece>,
    /// Disjoint ranges that cover the pieces, each within one allocation.
    pub spans: Vec<DeviceRange>,
}

impl Plan {
    /// Starts anew. The patches are read from where they are, when their span is staged.
    pub fn collect(&mut self, transfers: &[Transfer], patches: &[Patch]) {
        let piece = |host, device: DeviceRange, is_patch| Piece {
            host,
            device,
            is_patch,
            reach: device.end,
        };
        self.spans.clear();
        self.pieces.clear();
        self.pieces.extend(transfers.iter().map(|t| piece(t.host, t.device.range(t.size), false)));
        self.pieces.extend(patches.iter().map(|patch| {
            let value = HostAddr((&raw const patch.value.0).expose_provenance());
            piece(value, patch.at.range(size_of::<usize>()), true)
        }));
        // Of two patches for one place, the later has the higher host address, and so it wins.
        self.pieces.sort_unstable_by_key(|piece| (piece.device.begin, piece.host));
    }

    /// Finds the spans. `joins` is given the last byte of a span, what follows it and the next
    /// piece as one range, and the size of the gap; it says whether one copy may cover that.
    pub fn join(&mut self, mut joins: impl FnMut(DeviceRange, usize) -> bool) {
        for piece in &mut self.pieces {
            let DeviceRange { begin, end } = piece.device;
            let mut continues = |span: DeviceRange| match begin.0.checked_sub(span.end.0) {
                None => true,
                Some(gap) => {
                    let begin = DeviceAddr(span.end.0 - 1);
                    gap <= MAX_GAP && joins(DeviceRange { begin, end }, gap)
                }
            };
            match self.spans.last_mut() {
                Some(span) if continues(*span) => {
                    span.end = span.end.max(end);
                    piece.reach = span.end;
                }
                _ => self.spans.push(piece.device),
            }
        }
    }

    /// The parts of the pieces that lie in `range`.
    pub fn within(&self, range: DeviceRange) -> impl Iterator<Item = Piece> + Clone {
        let first = self.pieces.partition_point(|piece| piece.reach <= range.begin);
        let near = self.pieces[first..].iter().take_while(move |p| p.device.begin < range.end);
        near.filter_map(move |piece| {
            let device = piece.device.intersection(range);
            let host = piece.host.offset(device.begin.since(piece.device.begin));
            (!device.is_empty()).then_some(Piece { host, device, ..*piece })
        })
    }

    /// The bytes of all spans.
    pub fn size(&self) -> usize {
        self.spans.iter().map(|span| span.size()).sum()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn plan(pieces: &[(usize, usize)], joins: impl FnMut(DeviceRange, usize) -> bool) -> Plan {
        let transfer = |&(at, size)| Transfer { host: HostAddr(at), device: DeviceAddr(at), size };
        let mut plan = Plan::default();
        plan.collect(&pieces.iter().map(transfer).collect::<Vec<_>>(), &[]);
        plan.join(joins);
        plan
    }

    fn bounds(ranges: impl IntoIterator<Item = DeviceRange>) -> Vec<(usize, usize)> {
        ranges.into_iter().map(|range| (range.begin.0, range.end.0)).collect()
    }

    #[test]
    fn only_overlaps_join_unasked() {
        let plan = plan(&[(40, 8), (8, 16), (16, 4), (20, 12), (32, 8)], |_, _| false);
        assert_eq!(bounds(plan.spans), [(8, 32), (32, 40), (40, 48)]);
    }

    #[test]
    fn a_wide_gap_is_not_worth_crossing() {
        let plan = plan(&[(8, 8), (16 + MAX_GAP, 8), (25 + 2 * MAX_GAP, 8)], |_, _| true);
        assert_eq!(bounds(plan.spans), [(8, 24 + MAX_GAP), (25 + 2 * MAX_GAP, 33 + 2 * MAX_GAP)]);
    }

    #[test]
    fn a_long_piece_is_found_behind_the_short_ones_that_it_covers() {
        let plan = plan(&[(0, 100), (10, 5), (20, 5), (60, 50)], |_, _| false);
        let found = plan.within(DeviceAddr(50).range(20)).map(|piece| piece.device);
        assert_eq!(bounds(found), [(50, 70), (60, 70)]);
    }
}
