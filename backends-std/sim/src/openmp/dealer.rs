//! Deals the teams of a league to its threads.
//!
//! Each thread has a block of consecutive teams, the same in every launch, so its data stays in its
//! processor's cache. It takes them some at a time, and then helps with the other blocks.

use std::ops::Range;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use smallvec::SmallVec;

use super::share::Share;

/// About how many turns a block takes. One team at a time would cost a small team more than its
/// work does.
const TURNS: u32 = 8;

pub struct Dealer {
    teams: u32,
    /// Whether the blocks get the teams in rotation, so that a race detector sees neighbours on
    /// different threads. A turn is then one team.
    is_interleaved: bool,
    /// One for each block, and spare ones if libomp grants fewer threads.
    dealt: SmallVec<[Dealt; 8]>,
}

/// How many of a block's turns have been dealt. It has a cache line to itself, which stays with the
/// block's thread until another comes to help.
#[repr(align(64))]
struct Dealt(AtomicU32);

impl Dealer {
    /// For at most as many `threads` as `teams`.
    pub fn new(teams: u32, threads: u32, is_interleaved: bool) -> Self {
        // Each first turn is reserved, so that the earliest thread cannot run every team.
        Self { teams, is_interleaved, dealt: (0..threads).map(|_| Dealt(1.into())).collect() }
    }

    /// The turns of one of the `threads` that libomp has granted. There is a block for each of
    /// those, so a team may wait for an earlier one: that is never left behind a later one.
    pub fn turns(&self, thread: u32, threads: u32) -> impl Iterator<Item = Range<u32>> {
        let later = move |block| {
            let (turn, Dealt(dealt)) = (self.turns_of(block, threads), &self.dealt[block as usize]);
            std::iter::from_fn(move || {
                // Every thread looks at every block, and a load leaves the line with the others.
                turn(dealt.load(Relaxed))?;
                turn(dealt.fetch_add(1, Relaxed))
            })
        };
        let first = self.turns_of(thread, threads)(0);
        first.into_iter().chain((thread..threads).chain(0..thread).flat_map(later))
    }

    /// Gives the teams of a block's turn from its number, or `None` if the block has ended.
    fn turns_of(&self, block: u32, blocks: u32) -> impl Fn(u32) -> Option<Range<u32>> {
        let (teams, step, at_once) = if self.is_interleaved {
            (block..self.teams, blocks, 1)
        } else {
            let share = Share { number: block.into(), count: blocks.into() };
            let teams = share.even_part(self.teams.into());
            let at_once = (self.teams / blocks / TURNS).max(1);
            (teams.start as u32..teams.end as u32, at_once, at_once)
        };
        move |number| {
            let first = teams.start + number * step;
            (first < teams.end).then(|| first..(first + at_once).min(teams.end))
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The teams of each thread, if each runs to its end before the next starts.
    fn deal(teams: u32, asked: u32, granted: u32, is_interleaved: bool) -> Vec<Vec<u32>> {
        let dealer = Dealer::new(teams, asked, is_interleaved);
        (0..granted).map(|thread| dealer.turns(thread, granted).flatten().collect()).collect()
    }

    #[test]
    fn an_early_thread_takes_all_but_the_first_turns_of_the_others() {
        assert_eq!(deal(7, 3, 3, false), [vec![0, 1, 2, 4, 6], vec![3], vec![5]]);
        assert_eq!(deal(7, 3, 3, true), [vec![0, 3, 6, 4, 5], vec![1], vec![2]]);
    }

    #[test]
    fn each_team_is_dealt_once_however_many_threads_come() {
        for (teams, asked, granted) in [(2, 2, 2), (200, 2, 2), (200, 2, 1), (1001, 12, 5)] {
            for is_interleaved in [false, true] {
                let mut all = deal(teams, asked, granted, is_interleaved).concat();
                all.sort_unstable();
                assert_eq!(all, Vec::from_iter(0..teams));
            }
        }
    }

    #[test]
    fn a_lone_thread_takes_the_teams_in_order() {
        for is_interleaved in [false, true] {
            assert_eq!(deal(200, 4, 1, is_interleaved), [Vec::from_iter(0..200)]);
        }
    }

    #[test]
    fn the_largest_league_does_not_overflow() {
        let teams = i32::MAX as u32;
        assert_eq!(
            Dealer::new(teams, 1, false).turns(0, 1).map(|turn| turn.len()).sum::<usize>(),
            teams as usize
        );
    }
}
