//! The two reference counts of a mapping.

use core::fmt;

use crate::MapType;

/// The dynamic count.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Count {
    /// Constructs that have entered and not left.
    Finite(u32),
    /// A global or an associated pointer, which no construct unmaps.
    Infinite,
}

/// A mapping lives while either count is above zero.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Counts {
    /// What ordinary map clauses change.
    pub dynamic: Count,
    /// What `ompx_hold` changes, and so what no `exit data` can take away.
    pub hold: u32,
}

/// The dynamic count and the hold count, as the table keeps them. A permanent mapping counts too,
/// to no effect, so that counting needs no branch.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct RefCounts(u64);

impl RefCounts {
    /// Where the count lies that an item of this type changes.
    #[inline]
    fn shift(map: MapType) -> u32 {
        if map.contains(MapType::HOLD) { 32 } else { 0 }
    }

    #[inline]
    pub fn selected(self, map: MapType) -> u32 {
        (self.0 >> Self::shift(map)) as u32
    }

    /// A count that is full stays so.
    #[inline]
    pub fn raise(&mut self, map: MapType, amount: u32) {
        if self.selected(map).checked_add(amount).is_some() {
            self.0 += u64::from(amount) << Self::shift(map);
        }
    }

    /// `amount` is at most the count.
    #[inline]
    pub fn lower(&mut self, map: MapType, amount: u32) {
        self.0 -= u64::from(amount) << Self::shift(map);
    }

    #[inline]
    pub fn is_zero(self) -> bool {
        self.0 == 0
    }

    pub fn is_one(self) -> bool {
        self.0 == 1 || self.0 == 1 << 32
    }

    pub fn to_counts(self, permanent: bool) -> Counts {
        let (dynamic, hold) = (self.selected(MapType::empty()), self.selected(MapType::HOLD));
        Counts { dynamic: if permanent { Count::Infinite } else { Count::Finite(dynamic) }, hold }
    }
}

impl fmt::Display for Count {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Finite(count) => count.fmt(f),
            Self::Infinite => f.pad("INF"),
        }
    }
}
