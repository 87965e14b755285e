//! The two reference counts of a mapping.

use core::fmt;

use crate::{Directive, MapType};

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

    /// Adds an item's part, and returns whether it counts. A data construct changes a count once,
    /// however many of its items share the mapping. A `target` gives back all that it takes, so
    /// there each item but a member counts.
    #[cfg_attr(feature = "inline", inline(always))]
    pub fn count(&mut self, map: MapType, directive: Directive) -> bool {
        let special = MapType::HOLD | MapType::MEMBER | MapType::LOOKUP | MapType::PRIVATE;
        if directive == Directive::Target && !map.intersects(special) {
            self.dynamic += 1;
            return true;
        }
        let amount = self.select(map.contains(MapType::HOLD));
        let counts = !map.intersects(MapType::LOOKUP | MapType::PRIVATE)
            && match directive {
                Directive::Target => *amount == 0 || !map.contains(MapType::MEMBER),
                Directive::Enter | Directive::Exit => *amount == 0,
                Directive::Update => false,
            };
        *amount += u32::from(counts);
        if directive == Directive::Exit && map.contains(MapType::DELETE) {
            *amount = Self::ALL;
        }
        counts
    }
}

/// The counts as a record keeps them. A permanent mapping counts too, to no effect, so that
/// counting needs no branch.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Tally {
    pub dynamic: u32,
    pub hold: u32,
    pub permanent: bool,
}

impl Tally {
    #[cfg_attr(feature = "inline", inline(always))]
    pub fn is_zero(self) -> bool {
        self.dynamic | self.hold | u32::from(self.permanent) == 0
    }

    #[cfg_attr(feature = "inline", inline(always))]
    pub fn add(&mut self, share: Share) {
        self.dynamic = self.dynamic.saturating_add(share.dynamic);
        // Holds nest, so there are never many.
        self.hold += share.hold;
    }

    /// Whether taking `share` would leave nothing.
    pub fn ends_with(mut self, share: Share) -> bool {
        self.take(share);
        self.is_zero()
    }

    /// Lowers each count, but not below zero. Returns what was taken.
    #[cfg_attr(feature = "inline", inline(always))]
    pub fn take(&mut self, share: Share) -> Share {
        let taken =
            Share { dynamic: share.dynamic.min(self.dynamic), hold: share.hold.min(self.hold) };
        self.dynamic -= taken.dynamic;
        self.hold -= taken.hold;
        taken
    }
}

impl From<Tally> for Counts {
    fn from(Tally { dynamic, hold, permanent }: Tally) -> Self {
        Self { dynamic: if permanent { Count::Infinite } else { Count::Finite(dynamic) }, hold }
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
