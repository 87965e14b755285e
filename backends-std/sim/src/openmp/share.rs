//! Static schedules: which iterations of a loop fall to one team or thread.

use std::ops::Range;

use super::team;

/// One of several that divide a loop.
#[derive(Clone, Copy)]
pub struct Share {
    pub number: u64,
    pub count: u64,
}

impl Share {
    fn new(number: i32, count: i32) -> Self {
        Self { number: number as u64, count: count as u64 }
    }

    /// The calling team, in its league.
    #[inline]
    pub fn of_team() -> Self {
        let team = team::current();
        Self::new(team.number, team.count)
    }

    /// The calling thread, in its team.
    #[inline]
    pub fn of_thread() -> Self {
        if team::is_quiet() { Self::new(0, 1) } else { Self::of_thread_in_libomp() }
    }

    #[inline(never)]
    fn of_thread_in_libomp() -> Self {
        let (libomp, _) = team::open();
        Self::new((libomp.omp_get_thread_num)(), (libomp.omp_get_num_threads)())
    }

    /// Its part of the numbers below `trips`. Parts differ in size by at most one.
    #[inline]
    pub fn even_part(self, trips: u64) -> Range<u64> {
        let Self { number, count } = self;
        if count == 1 {
            return 0..trips;
        }
        let (each, extra) = (trips / count, trips % count);
        let start = number * each + number.min(extra);
        start..start + each + u64::from(number < extra)
    }

    /// Its runs of `all`: chunks that are dealt in turn or, if `chunk` is zero, one even part.
    #[inline]
    pub fn of(self, all: Range<u64>, chunk: u64) -> impl Iterator<Item = Range<u64>> {
        let Self { number, count } = self;
        let trips = all.end - all.start;
        let (offset, size, stride) = match chunk {
            0 => {
                let part = self.even_part(trips);
                (part.start, part.end - part.start, trips)
            }
            _ => (number.saturating_mul(chunk), chunk, count.saturating_mul(chunk)),
        };
        std::iter::successors(all.start.checked_add(offset), move |start| start.checked_add(stride))
            .map(move |start| start..start.saturating_add(size).min(all.end))
            .take_while(|run| !run.is_empty())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn runs(count: i32, all: Range<u64>, chunk: u64) -> Vec<Vec<(u64, u64)>> {
        let runs = |number| Share::new(number, count).of(all.clone(), chunk);
        (0..count).map(|number| runs(number).map(|run| (run.start, run.end)).collect()).collect()
    }

    #[test]
    fn even_parts_differ_by_at_most_one() {
        assert_eq!(runs(3, 10..18, 0), [[(10, 13)], [(13, 16)], [(16, 18)]]);
        assert_eq!(runs(3, 0..1, 0), [vec![(0, 1)], vec![], vec![]]);
        assert_eq!(runs(2, 5..5, 0), [[]; 2]);
    }

    #[test]
    fn chunks_are_dealt_in_turn() {
        assert_eq!(runs(2, 0..7, 3), [vec![(0, 3), (6, 7)], vec![(3, 6)]]);
        assert_eq!(runs(3, 1..u64::MAX, u64::MAX), [vec![(1, u64::MAX)], vec![], vec![]]);
    }
}
