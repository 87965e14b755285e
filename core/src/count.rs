//! The two reference counts of a mapping.

use core::fmt;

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

/// An amount for each count.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Share {
    pub dynamic: u32,
    pub hold: u32,
}

impl Share {
    /// As much as any count can hold: what `delete` takes.
    pub const ALL: u32 = u32::MAX;

    /// The amount for the count that `hold` selects.
    #[inline]
    pub fn select(&mut self, hold: bool) -> &mut u32 {
        if hold { &mut self.hold } else { &mut self.dynamic }
    }
}

impl Counts {
    pub(crate) const ZERO: Self = Self { dynamic: Count::Finite(0), hold: 0 };
    pub(crate) const INFINITE: Self = Self { dynamic: Count::Infinite, hold: 0 };

    #[inline]
    pub(crate) fn is_zero(self) -> bool {
        self == Self::ZERO
    }

    #[inline]
    pub(crate) fn add(&mut self, share: Share) {
        if let Count::Finite(count) = &mut self.dynamic {
            *count = count.saturating_add(share.dynamic);
        }
        self.hold = self.hold.saturating_add(share.hold);
    }

    /// Lowers each count, but not below zero. Returns what was taken.
    #[inline]
    pub(crate) fn take(&mut self, share: Share) -> Share {
        let take = |count: &mut u32, amount: u32| {
            let taken = amount.min(*count);
            *count -= taken;
            taken
        };
        let dynamic = match &mut self.dynamic {
            Count::Finite(count) => take(count, share.dynamic),
            Count::Infinite => 0,
        };
        Share { dynamic, hold: take(&mut self.hold, share.hold) }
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
