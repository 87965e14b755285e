//! An ordered index of disjoint address ranges: a B+ tree in two arenas, keyed by each range's end.
//!
//! With ends as keys, one descent finds the range that contains an address, or else the next one.

use core::hint::select_unpredictable;
use core::ops::Range;

use super::node::{BEYOND, FANOUT, FEWEST, NO_NODE, Node};
use crate::storage::{Arena, Capacity, Full, Storage};

/// A range and its value.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Span<V> {
    pub begin: usize,
    pub end: usize,
    pub value: V,
}

/// A leaf, and the addresses for which a descent ends there. Most accesses are near the last.
#[derive(Clone, Copy)]
struct Finger {
    leaf: u32,
    first: usize,
    count: usize,
}

impl Finger {
    const NONE: Self = Self { leaf: NO_NODE, first: 0, count: 0 };
}

/// Where a search ended, and a range would be inserted. It holds until the map changes.
#[derive(Clone, Copy)]
pub(crate) struct Gap {
    leaf: u32,
    at: usize,
}

pub(crate) struct RangeMap<S: Storage, V> {
    /// Each value has its range's beginning with it.
    leaves: Arena<S::Leaves, Node<(usize, V)>>,
    branches: Arena<S::Branches, Node<u32>>,
    root: u32,
    /// Levels of branches.
    height: u32,
    finger: Finger,
}

impl<S: Storage, V> Default for RangeMap<S, V> {
    fn default() -> Self {
        let (leaves, branches) = Default::default();
        Self { leaves, branches, root: NO_NODE, height: 0, finger: Finger::NONE }
    }
}

impl<S: Storage, V: Copy> RangeMap<S, V> {
    /// The range that contains `addr`, or else the nearest one above it.
    #[inline]
    pub fn at_or_after(&mut self, addr: usize) -> Option<Span<V>> {
        self.search(addr).1
    }

    /// The range that contains `addr`.
    #[inline]
    pub fn at(&mut self, addr: usize) -> Option<Span<V>> {
        self.at_or_after(addr).filter(|span| span.begin <= addr)
    }

    /// The lowest range that overlaps `begin..end`.
    #[cfg_attr(feature = "inline", inline(always))]
    pub fn overlapping(&mut self, begin: usize, end: usize) -> Option<Span<V>> {
        self.at_or_after(begin).filter(|span| span.begin < end)
    }

    /// As [`at_or_after`](Self::at_or_after), with the gap for a range that would begin at `addr`.
    #[cfg_attr(feature = "inline", inline(always))]
    pub fn search(&mut self, addr: usize) -> (Gap, Option<Span<V>>) {
        let nowhere = Gap { leaf: NO_NODE, at: 0 };
        let index = self.leaf_for(addr);
        let Some(leaf) = self.leaves.get(index) else { return (nowhere, None) };
        let span = |leaf: &Node<(usize, V)>, at: usize| {
            let (begin, value) = leaf.values[at % FANOUT];
            Span { begin, end: leaf.keys[at % FANOUT], value }
        };
        let gap = Gap { leaf: index, at: leaf.rank(addr) };
        if gap.at < leaf.len() {
            return (gap, Some(span(leaf, gap.at)));
        }
        match self.leaves.get(leaf.next) {
            // A new range may end on either side of the bound between the two leaves.
            Some(next) => (nowhere, Some(span(next, 0))),
            None => (gap, None),
        }
    }

    /// The space between ranges around `addr`, as far as one search shows it. It does not contain
    /// `addr` if a range does.
    pub fn space_around(&mut self, addr: usize) -> Range<usize> {
        let (Gap { leaf, at }, next) = self.search(addr);
        let start = match (self.leaves.get(leaf), at.checked_sub(1)) {
            (Some(leaf), Some(before)) => leaf.keys[before % FANOUT],
            (Some(_), None) => self.finger.first,
            (None, _) => addr,
        };
        start..next.map_or(BEYOND, |span| span.begin)
    }

    /// All ranges, in ascending order.
    pub fn spans(&mut self) -> impl Iterator<Item = Span<V>> {
        core::iter::successors(self.at_or_after(0), |span| self.at_or_after(span.end))
    }

    /// Adds a range that is not empty and overlaps no other.
    #[cfg_attr(feature = "inline", inline(always))]
    pub fn insert(&mut self, span: Span<V>) -> Result<(), Full> {
        let gap = self.search(span.begin).0;
        self.insert_at(gap, span)
    }

    /// As [`insert`](Self::insert), after a search for the range's beginning.
    #[cfg_attr(feature = "inline", inline(always))]
    pub fn insert_at(&mut self, Gap { leaf, at }: Gap, span: Span<V>) -> Result<(), Full> {
        match self.leaves.slots().get_mut(leaf as usize) {
            Some(leaf) if leaf.len() < FANOUT => {
                leaf.insert(at, span.end, (span.begin, span.value))
            }
            _ => self.insert_from_root(span)?,
        }
        Ok(())
    }

    /// Removes the range that ends at `end`, which must exist.
    #[cfg_attr(feature = "inline", inline(always))]
    pub fn remove(&mut self, end: usize) {
        let mut index = self.leaf_for(end - 1);
        if self.height() > 0 && self.leaves[index].len() <= FEWEST {
            index = self.make_spare(end);
        }
        let leaf = &mut self.leaves[index];
        let last = leaf.len().wrapping_sub(1) % FANOUT;
        leaf.remove(if leaf.keys[last] == end { last } else { leaf.rank(end - 1) }, 1);
    }

    /// Removes the range that starts at `begin`, if there is one.
    #[cfg_attr(feature = "inline", inline(always))]
    pub fn take(&mut self, begin: usize) -> Option<Span<V>> {
        let (Gap { leaf, at }, span) = self.search(begin);
        let (span, fewest) = (span.filter(|span| span.begin == begin)?, self.fewest());
        match self.leaves.get_mut(leaf).filter(|leaf| leaf.len() > fewest) {
            Some(leaf) => leaf.remove(at, 1),
            None => self.remove(span.end),
        }
        Some(span)
    }

    /// How few ranges a leaf may have.
    #[inline]
    fn fewest(&self) -> usize {
        if self.height() > 0 { FEWEST } else { 0 }
    }

    /// Removes every range that overlaps `begin..end`.
    pub fn clear(&mut self, begin: usize, end: usize) {
        while let (gap, Some(first)) = self.search(begin)
            && first.begin < end
        {
            let fewest = self.fewest();
            match self.leaves.slots().get_mut(gap.leaf as usize) {
                Some(leaf) if leaf.len() > fewest => {
                    let (at, len) = (gap.at, leaf.len());
                    let run =
                        leaf.values[at..len].iter().take_while(|(begin, _)| *begin < end).count();
                    let count = run.min(len - fewest);
                    leaf.remove(at, count);
                    if count == run && (at + run < len || leaf.next == NO_NODE) {
                        return;
                    }
                }
                _ => self.remove(first.end),
            }
        }
    }

    /// The first leaf whose bound is above `addr`.
    #[inline]
    fn leaf_for(&mut self, addr: usize) -> u32 {
        if addr.wrapping_sub(self.finger.first) >= self.finger.count {
            self.descend(addr);
        }
        self.finger.leaf
    }

    #[inline(never)]
    fn descend(&mut self, addr: usize) {
        let (mut index, mut first, mut bound) = (self.root, 0, BEYOND);
        for _ in 0..self.height() {
            let branch = &self.branches[index];
            let at = branch.rank(addr.min(BEYOND - 1)) % FANOUT;
            first = select_unpredictable(at > 0, branch.keys[at.wrapping_sub(1) % FANOUT], first);
            (index, bound) = (branch.values[at], branch.keys[at]);
        }
        if let Some(leaf) = self.leaves.get(index) {
            leaf.warm(|&(begin, _)| begin);
        }
        self.finger = Finger { leaf: index, first, count: bound - first };
    }

    /// Inserts after splitting each full node on the way down.
    #[inline(never)]
    fn insert_from_root(&mut self, Span { begin, end, value }: Span<V>) -> Result<(), Full> {
        self.finger = Finger::NONE;
        if self.root == NO_NODE {
            self.root = self.leaves.insert(Node::empty((begin, value)))?;
        }
        if self.len_of(self.root, self.height()) == FANOUT {
            self.grow(end)?;
        }
        let mut index = self.root;
        for level in (0..self.height()).rev() {
            if self.len_of(self.child(index, end).1, level) == FANOUT {
                self.split_child(index, end, level)?;
            }
            index = self.child(index, end).1;
        }
        let leaf = &mut self.leaves[index];
        leaf.insert(leaf.rank(end - 1), end, (begin, value));
        Ok(())
    }

    /// Gives each node on the way to `key` an entry to spare, and returns the leaf.
    #[inline(never)]
    fn make_spare(&mut self, key: usize) -> u32 {
        self.finger = Finger::NONE;
        (0..self.height()).rev().fold(self.root, |index, level| {
            let (at, child) = self.child(index, key);
            let lean = self.len_of(child, level) <= FEWEST;
            if lean { self.refill(index, at, key, level) } else { child }
        })
    }

    #[inline]
    fn height(&self) -> u32 {
        if S::Branches::NONE { 0 } else { self.height }
    }

    /// The position and the index of the child that `key` belongs in.
    #[inline]
    fn child(&self, branch: u32, key: usize) -> (usize, u32) {
        let branch = &self.branches[branch];
        let at = branch.rank(key - 1) % FANOUT;
        (at, branch.values[at])
    }

    #[inline]
    fn len_of(&self, index: u32, level: u32) -> usize {
        if level == 0 { self.leaves[index].len() } else { self.branches[index].len() }
    }

    /// Splits the root under a new one.
    #[cold]
    fn grow(&mut self, key: usize) -> Result<(), Full> {
        if S::Branches::NONE {
            return Err(Full);
        }
        let mut root = Node::empty(self.root);
        root.len = 1;
        let root = self.branches.insert(root)?;
        self.split_child(root, key, self.height).inspect_err(|_| self.branches.remove(root))?;
        (self.root, self.height) = (root, self.height + 1);
        Ok(())
    }

    #[cold]
    fn split_child(&mut self, parent: u32, key: usize, level: u32) -> Result<(), Full> {
        let (at, child) = self.child(parent, key);
        let (bound, right) = match level {
            0 => self.leaves.split(child, key)?,
            _ => self.branches.split(child, key)?,
        };
        let parent = &mut self.branches[parent];
        parent.values[at] = right;
        parent.insert(at, bound, child);
        Ok(())
    }

    /// Gives the child at `at` a key to spare. Returns the node that `key` is in afterwards.
    #[cold]
    fn refill(&mut self, parent: u32, at: usize, key: usize, level: u32) -> u32 {
        let at = at.min(self.branches[parent].len() - 2);
        let [left, right] = [at, at + 1].map(|at| self.branches[parent].values[at]);
        let bound = match level {
            0 => self.leaves.balance(left, right),
            _ => self.branches.balance(left, right),
        };
        let branch = &mut self.branches[parent];
        if let Some(bound) = bound {
            branch.keys[at] = bound;
            return if key <= bound { left } else { right };
        }
        branch.values[at + 1] = left;
        branch.remove(at, 1);
        if branch.len == 1 {
            self.branches.remove(parent);
            (self.root, self.height) = (left, self.height - 1);
        }
        left
    }
}

#[cfg(test)]
mod tests {
    use alloc::collections::BTreeMap;

    use super::*;
    use crate::storage::{Fixed, Growing};

    /// Fills and empties a map beside the standard one, visiting slots in the given order.
    fn compare<S: Storage>(slots: usize, mut next: impl FnMut(usize) -> usize) {
        let (mut map, mut model) = (RangeMap::<S, usize>::default(), BTreeMap::new());
        for step in 0..6 * slots {
            let begin = 8 * (next(step) % slots);
            let span = Span { begin, end: begin + 1 + begin % 7, value: step };
            let filling = step / slots % 3 != 2;
            if !filling && model.remove(&span.end).is_some() {
                map.remove(span.end);
            } else if filling && !model.contains_key(&span.end) {
                map.insert(span).unwrap();
                model.insert(span.end, span);
            }
            let probe = next(step) % (8 * slots);
            assert_eq!(map.at_or_after(probe), model.range(probe + 1..).next().map(|(_, &s)| s));
        }
    }

    #[test]
    fn agrees_with_the_standard_map_in_any_order() {
        let mut random = fastrand::Rng::with_seed(1);
        compare::<Growing>(30_000, |_| random.usize(..));
        compare::<Growing>(3000, |step| step);
        compare::<Growing>(3000, |step| usize::MAX - step);
        compare::<Fixed<0, 0, 25, 1>>(200, |_| random.usize(..));
    }

    #[test]
    fn clearing_removes_just_what_overlaps() {
        let mut map = RangeMap::<Growing, ()>::default();
        (0..2000)
            .for_each(|i| map.insert(Span { begin: 4 * i, end: 4 * i + 2, value: () }).unwrap());
        map.clear(401, 7001);
        let kept = (0..100).chain(1751..2000).map(|i| 4 * i);
        assert!(map.spans().map(|span| span.begin).eq(kept));
    }

    #[test]
    fn a_full_map_refuses_and_stays_whole() {
        let mut map = RangeMap::<Fixed<0, 0, 1, 1>, ()>::default();
        let mut add = |i| map.insert(Span { begin: i, end: i + 1, value: () });
        assert!((0..32).all(|i| add(i).is_ok()));
        assert_eq!([add(32), add(32)], [Err(Full); 2]);
        assert!((0..32).all(|i| map.overlapping(i, i + 1).is_some()));
        assert_eq!(map.at_or_after(usize::MAX), None);
    }
}
