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
pub(crate) struct RefCounts(pub [u32; 2]);

impl MapType {
    /// Which of the two counts an item of this type changes.
    #[inline]
    pub(crate) fn count_index(self) -> usize {
        usize::from(self.contains(Self::HOLD))
    }
}

impl RefCounts {
    #[inline]
    pub fn is_zero(self) -> bool {
        self.0[0] | self.0[1] == 0
    }

    pub fn to_counts(self, permanent: bool) -> Counts {
        let [dynamic, hold] = self.0;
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
