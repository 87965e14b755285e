//! The nodes of the range index: sorted keys with a value each.

use core::hint::black_box;

use crate::storage::{Arena, Capacity, Full};

pub const FANOUT: usize = 32;
/// The fewest keys in any node but the root.
pub const FEWEST: usize = FANOUT / 4;
/// Fills unused keys, so that a search need not know a node's length.
pub const BEYOND: usize = usize::MAX;
pub const NO_NODE: u32 = u32::MAX;

/// In a branch, each key bounds the keys of its child from above.
pub struct Node<V> {
    pub keys: [usize; FANOUT],
    pub values: [V; FANOUT],
    pub len: u32,
    /// The node to the right, on the same level.
    pub next: u32,
}

impl<V: Copy> Node<V> {
    pub fn empty(filler: V) -> Self {
        Self { keys: [BEYOND; FANOUT], values: [filler; FANOUT], len: 0, next: NO_NODE }
    }

    #[inline]
    pub fn len(&self) -> usize {
        self.len as usize
    }

    fn last_key(&self) -> usize {
        self.keys[self.len() - 1]
    }

    /// Asks for the values' cache lines while the keys are searched, which would miss them afterwards.
    #[inline]
    pub fn warm(&self, word: impl Fn(&V) -> usize) {
        black_box((0..FANOUT / 4).fold(0, |all, line| all | word(&self.values[4 * line])));
    }

    /// How many keys are at most `key`. It finds the group of four and then the place in that, by
    /// comparisons that neither branch nor wait for each other.
    #[inline]
    pub fn rank(&self, key: usize) -> usize {
        let is_below = |at: usize| usize::from(self.keys[at] <= key);
        let groups = if self.len <= 4 {
            0
        } else {
            (1..FANOUT / 4).map(|group| is_below(4 * group - 1)).sum()
        };
        4 * groups + (0..4).map(|at| is_below(4 * groups + at)).sum::<usize>()
    }

    #[cfg_attr(feature = "inline", inline(always))]
    pub fn insert(&mut self, at: usize, key: usize, value: V) {
        match self.len() - at {
            0 => {}
            1 => (self.keys[at + 1], self.values[at + 1]) = (self.keys[at], self.values[at]),
            _ => self.shift(at, at + 1),
        }
        (self.keys[at], self.values[at]) = (key, value);
        self.len += 1;
    }

    #[cfg_attr(feature = "inline", inline(always))]
    pub fn remove(&mut self, at: usize, count: usize) {
        let left = self.len() - count;
        match left - at {
            0 => {}
            1 => {
                (self.keys[at], self.values[at]) = (self.keys[at + count], self.values[at + count])
            }
            _ => self.shift(at + count, at),
        }
        match count {
            1 => self.keys[left] = BEYOND,
            _ => self.keys[left..left + count].fill(BEYOND),
        }
        self.len = left as u32;
    }

    /// Moves the entries from one position on to another.
    #[inline(never)]
    fn shift(&mut self, from: usize, to: usize) {
        let len = self.len();
        self.keys.copy_within(from..len, to);
        self.values.copy_within(from..len, to);
    }

    /// Moves entries to or from the right neighbour until `keep` are here.
    fn share(&mut self, right: &mut Self, keep: usize) {
        let (len, total) = (self.len(), self.len() + right.len());
        slide(&mut self.keys, &mut right.keys, [len, keep, total]);
        slide(&mut self.values, &mut right.values, [len, keep, total]);
        self.keys[keep..].fill(BEYOND);
        right.keys[total - keep..].fill(BEYOND);
        (self.len, right.len) = (keep as u32, (total - keep) as u32);
    }
}

/// Moves the boundary between two parts of one sequence of `total` elements from `old` to `new`.
fn slide<T: Copy>(left: &mut [T], right: &mut [T], [old, new, total]: [usize; 3]) {
    if new < old {
        right.copy_within(..total - old, old - new);
        right[..old - new].copy_from_slice(&left[new..old]);
    } else {
        left[old..new].copy_from_slice(&right[..new - old]);
        right.copy_within(new - old..total - old, 0);
    }
}

impl<C: Capacity, V: Copy> Arena<C, Node<V>> {
    fn pair(&mut self, left: u32, right: u32) -> [&mut Node<V>; 2] {
        self.slots().get_disjoint_mut([left as usize, right as usize]).expect("distinct nodes")
    }

    /// Splits a full node that `key` is about to enter. Returns its new bound and its new neighbour.
    #[cold]
    pub fn split(&mut self, index: u32, key: usize) -> Result<(usize, u32), Full> {
        let new = self.insert(Node::empty(self[index].values[0]))?;
        let [left, right] = self.pair(index, new);
        // Ranges that arrive in order leave fuller nodes behind.
        left.share(right, left.rank(key).clamp(FEWEST, FANOUT - FEWEST));
        (right.next, left.next) = (left.next, new);
        Ok((left.last_key(), new))
    }

    /// Evens out two neighbours and returns the left one's new bound, or merges them.
    #[cold]
    pub fn balance(&mut self, index: u32, neighbour: u32) -> Option<usize> {
        let [left, right] = self.pair(index, neighbour);
        let total = left.len() + right.len();
        if total >= FANOUT {
            left.share(right, total / 2);
            return Some(left.last_key());
        }
        left.share(right, total);
        left.next = right.next;
        self.remove(neighbour);
        None
    }
}
