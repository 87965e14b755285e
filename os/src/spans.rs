//! Values for ranges of addresses that do not overlap.

use std::collections::BTreeMap;

type Span = std::ops::Range<usize>;

/// A map from such ranges.
pub struct Spans<T>(BTreeMap<usize, (usize, T)>);

impl<T> Default for Spans<T> {
    fn default() -> Self {
        Self(BTreeMap::new())
    }
}

impl<T> Spans<T> {
    /// The range that holds `addr`.
    pub fn at(&self, addr: usize) -> Option<(Span, &T)> {
        let (&start, (end, value)) = self.0.range(..=addr).next_back()?;
        (addr < *end).then_some((start..*end, value))
    }

    /// The value of the range that holds `addr`.
    pub fn at_mut(&mut self, addr: usize) -> Option<&mut T> {
        let (_, (end, value)) = self.0.range_mut(..=addr).next_back()?;
        (addr < *end).then_some(value)
    }

    /// The ranges that have an address in `span`, from the last to the first.
    pub fn overlapping<'a>(
        &'a self,
        span: &Span,
    ) -> impl Iterator<Item = (Span, &'a T)> + use<'a, T> {
        let first = span.start;
        let before =
            self.0.range(..span.end).rev().map(|(&start, (end, value))| (start..*end, value));
        before.take_while(move |(found, _)| found.end > first)
    }

    /// Every range, in order.
    pub fn values(&self) -> impl Iterator<Item = &T> {
        self.0.values().map(|(_, value)| value)
    }

    /// Adds a range, which must not overlap another.
    pub fn insert(&mut self, span: Span, value: T) {
        self.0.insert(span.start, (span.end, value));
    }

    /// Removes the range that starts at `start`.
    pub fn remove(&mut self, start: usize) -> Option<T> {
        self.0.remove(&start).map(|(_, value)| value)
    }

    /// Removes a range that has an address in `span`, whole.
    pub fn take(&mut self, span: &Span) -> Option<(Span, T)> {
        let start = self.overlapping(span).next()?.0.start;
        self.0.remove(&start).map(|(end, value)| (start..end, value))
    }

    /// Removes these addresses, and keeps what lies on either side of them.
    pub fn cut(&mut self, span: &Span)
    where
        T: Clone,
    {
        while !span.is_empty()
            && let Some((found, value)) = self.take(span)
        {
            for rest in [found.start..span.start, span.end..found.end] {
                if !rest.is_empty() {
                    self.insert(rest, value.clone());
                }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_cut_keeps_both_sides() {
        let mut spans = Spans::default();
        spans.insert(10..20, 'a');
        spans.insert(20..30, 'b');
        spans.insert(40..50, 'c');
        spans.cut(&(15..45));
        spans.cut(&(11..12));
        let left: Vec<_> = spans.overlapping(&(0..99)).collect();
        assert_eq!(left, [(45..50, &'c'), (12..15, &'a'), (10..11, &'a')]);
        assert_eq!((spans.at(15), spans.at(45)), (None, Some((45..50, &'c'))));
    }
}
