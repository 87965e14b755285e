//! What happened when, in bounded memory: as a run goes on, short neighbours become one span.

use std::ops::Range;

use lighter_core::event::Direction;
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use crate::report::Tally;
use crate::table::RowId;

/// The most spans, and the most memory levels.
const CAPACITY: usize = 1 << 13;

/// What a device is busy with.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Activity {
    Kernel,
    ToDevice,
    FromDevice,
    Across,
    Allocate,
}

impl From<Direction> for Activity {
    fn from(direction: Direction) -> Self {
        if direction == Direction::ToDevice { Self::ToDevice } else { Self::FromDevice }
    }
}

/// One operation, or several close together.
#[derive(Debug, Serialize)]
pub struct Span {
    pub device: usize,
    pub activity: Activity,
    /// `None` if its operations belong to several.
    pub row: Option<RowId>,
    pub time: Range<u64>,
    pub cost: Tally,
}

/// A device's bytes in use from a moment on: at their highest, and after the changes in a grain.
#[derive(Debug, Serialize)]
pub struct Level {
    device: usize,
    time: u64,
    highest: u64,
    last: u64,
}

/// Times count from the start of the profile.
#[derive(Default, Serialize)]
pub struct Timeline {
    spans: Vec<Span>,
    levels: Vec<Level>,
    #[serde(skip)]
    origin: u64,
    /// What lies within so many nanoseconds is one.
    #[serde(skip)]
    grain: u64,
    #[serde(skip)]
    last_span: FxHashMap<(usize, Activity), usize>,
    #[serde(skip)]
    last_level: FxHashMap<usize, usize>,
}

impl Timeline {
    pub fn new(origin: u64) -> Self {
        Self { origin, ..Self::default() }
    }

    pub fn add(&mut self, span: Span) {
        let Range { start, end } = span.time;
        self.put_span(Span { time: start - self.origin..end - self.origin, ..span });
        self.make_room();
    }

    pub fn level(&mut self, device: usize, time: u64, bytes: u64) {
        self.put_level(Level { device, time: time - self.origin, highest: bytes, last: bytes });
        self.make_room();
    }

    fn put_span(&mut self, span: Span) {
        let index = self.last_span.entry((span.device, span.activity)).or_insert(usize::MAX);
        let whole =
            |last: &Span| last.time.start.min(span.time.start)..last.time.end.max(span.time.end);
        match self.spans.get_mut(*index) {
            Some(last) if whole(last).end - whole(last).start < self.grain => {
                last.time = whole(last);
                last.row = last.row.filter(|_| last.row == span.row);
                last.cost += span.cost;
            }
            _ => {
                *index = self.spans.len();
                self.spans.push(span);
            }
        }
    }

    fn put_level(&mut self, level: Level) {
        let index = self.last_level.entry(level.device).or_insert(usize::MAX);
        match self.levels.get_mut(*index) {
            Some(last) if level.time.abs_diff(last.time) < self.grain => {
                (last.highest, last.last) = (last.highest.max(level.highest), level.last);
            }
            _ => {
                *index = self.levels.len();
                self.levels.push(level);
            }
        }
    }

    fn make_room(&mut self) {
        while self.spans.len().max(self.levels.len()) > CAPACITY {
            let coarser = Self { grain: (2 * self.grain).max(256), ..Self::new(self.origin) };
            let Self { spans, levels, .. } = std::mem::replace(self, coarser);
            spans.into_iter().for_each(|span| self.put_span(span));
            levels.into_iter().for_each(|level| self.put_level(level));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_run_fits_and_loses_no_operation_and_no_peak() {
        let mut timeline = Timeline::new(0);
        for step in 0..50_000 {
            let (time, cost) = (step * 100..step * 100 + 40, Tally { count: 1, bytes: 8, ns: 40 });
            timeline.add(Span { device: 0, activity: Activity::Kernel, row: Some(3), time, cost });
            timeline.level(0, step * 100, if step == 777 { 99 } else { 1 });
        }
        assert!((CAPACITY / 4..=CAPACITY).contains(&timeline.spans.len()));
        assert_eq!(timeline.spans.iter().map(|span| span.cost.count).sum::<u64>(), 50_000);
        assert_eq!(timeline.levels.iter().map(|level| level.highest).max(), Some(99));
    }
}
