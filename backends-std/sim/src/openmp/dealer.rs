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
    /// The teams of one turn.
    at_once: u32,
    /// Whether the blocks get the teams in rotation, so that a race detector sees neighbours on
    /// different threads. A turn is then one team.
    is_interleaved: bool,
    /// One for each block.
    dealt: SmallVec<[Dealt; 8]>,
}

/// How many of a block's teams have been dealt. It has a cache line to itself, which stays with the
/// block's thread until another comes to help.
#[repr(align(64))]
struct Dealt(AtomicU32);

impl Dealer {
    /// For at most as many `threads` as `teams`.
    pub fn new(teams: u32, threads: u32, is_interleaved: bool) -> Self {
        let at_once = if is_interleaved { 1 } else { (teams / threads / TURNS).max(1) };
        // Each first turn is reserved, so that the earliest thread cannot run every team.
        Self {
            teams,
            at_once,
            is_interleaved,
            dealt: (0..threads).map(|_| Dealt(at_once.into())).collect(),
        }
    }

    /// The turns of one of the `threads` that libomp has granted, which may be fewer than the blocks.
    pub fn turns(&self, thread: usize, threads: usize) -> impl Iterator<Item = Range<u32>> {
        let blocks = self.dealt.len();
        let firsts = (thread..blocks).step_by(threads).map(|block| self.turn(block, 0));
        let later = move |block: usize| {
            let take = move || self.dealt[block].0.fetch_add(self.at_once, Relaxed);
            let turns = std::iter::repeat_with(move || self.turn(block, take()));
            turns.take_while(|turn| !turn.is_empty())
        };
        firsts.chain((thread..blocks).chain(0..thread).flat_map(later))
    }

    /// The turn that follows the `dealt` teams of a block.
    fn turn(&self, block: usize, dealt: u32) -> Range<u32> {
        let blocks = self.dealt.len() as u32;
        if self.is_interleaved {
            let team = dealt * blocks + block as u32;
            return team..(team + 1).min(self.teams);
        }
        let share = Share { number: block as u64, count: blocks.into() };
        let teams = share.even_part(self.teams.into());
        let first = teams.start as u32 + dealt;
        first..(first + self.at_once).min(teams.end as u32)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The teams of each thread, if each runs to its end before the next starts.
    fn deal(teams: u32, asked: u32, granted: usize, is_interleaved: bool) -> Vec<Vec<u32>> {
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
    fn the_largest_league_does_not_overflow() {
        let teams = i32::MAX as u32;
        assert_eq!(
            Dealer::new(teams, 1, false).turns(0, 1).map(|turn| turn.len()).sum::<usize>(),
            teams as usize
        );
    }
}
