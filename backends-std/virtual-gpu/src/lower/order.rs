//! Sorts basic blocks so that divergent lanes meet again.
//!
//! The scheduler always runs the lanes with the lowest label. So each block must come after all
//! that lead to it, but for a loop's way back, and a loop's exits must come after all of the loop.
//! Compilers lay blocks out for other ends.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use super::draft::Draft;
use crate::code::{Exit, Label};

/// The longest chain of empty blocks that a branch is led past. It may be a circle.
const LONGEST_CHAIN: usize = 16;
/// Loops inside so many others count as no deeper, which keeps the work linear.
const DEEPEST_NEST: u32 = 64;

/// The blocks that the first leads to, in that order.
pub fn sorted(mut blocks: Vec<Draft>) -> Vec<Draft> {
    skip_empty_blocks(&mut blocks);
    let successors =
        blocks.iter_mut().map(|block| block.successors().map(|to| *to as usize).collect());
    let order = Graph::new(successors.collect()).order();
    let mut labels = vec![0; blocks.len()];
    order.iter().zip(0..).for_each(|(&old, new)| labels[old] = new);
    let relabel = |old: usize| {
        let mut block = std::mem::take(&mut blocks[old]);
        block.successors().for_each(|label| *label = labels[*label as usize]);
        block
    };
    order.into_iter().map(relabel).collect()
}

fn skip_empty_blocks(blocks: &mut [Draft]) {
    let leads_to = |&label: &Label| {
        let block = &blocks[label as usize];
        (block.actions.is_empty() && matches!(block.exit, Exit::Jump)).then_some(block.next)
    };
    let end = |label| std::iter::successors(Some(label), leads_to).take(LONGEST_CHAIN).last();
    let ends: Vec<_> = (0..blocks.len() as Label).filter_map(end).collect();
    let others = blocks.iter_mut().filter(|block| !matches!(block.exit, Exit::Collective(_)));
    others.flat_map(Draft::successors).for_each(|to| *to = ends[*to as usize]);
}

struct Graph {
    successors: Vec<Vec<usize>>,
    /// Only those that can be reached.
    predecessors: Vec<Vec<usize>>,
    /// When a depth-first search entered each block, and when it left it.
    visits: Vec<Option<(usize, usize)>>,
}

impl Graph {
    fn new(successors: Vec<Vec<usize>>) -> Self {
        let (mut predecessors, mut visits) =
            (vec![Vec::new(); successors.len()], vec![None; successors.len()]);
        let (mut path, mut time) = (vec![(0, 0, successors[0].iter())], 0);
        visits[0] = Some((0, 0));
        while let Some((block, entered, rest)) = path.last_mut() {
            time += 1;
            let Some(&next) = rest.next() else {
                visits[*block] = Some((*entered, time));
                path.pop();
                continue;
            };
            predecessors[next].push(*block);
            if visits[next].is_none() {
                visits[next] = Some((time, time));
                path.push((next, time, successors[next].iter()));
            }
        }
        Self { successors, predecessors, visits }
    }

    /// Whether the search came to `block` through `ancestor`. An edge to an ancestor closes a loop.
    fn descends(&self, block: usize, ancestor: usize) -> bool {
        let visits = self.visits[block].zip(self.visits[ancestor]);
        visits.is_some_and(|(inner, outer)| outer.0 <= inner.0 && inner.1 <= outer.1)
    }

    /// How many loops each block is in.
    fn loop_depths(&self) -> Vec<u32> {
        let (mut depths, mut last_loop) =
            (vec![0; self.visits.len()], vec![None; self.visits.len()]);
        let mut outermost_first: Vec<_> = (0..self.visits.len()).collect();
        outermost_first.sort_unstable_by_key(|&block| self.visits[block]);
        for header in outermost_first {
            if depths[header] >= DEEPEST_NEST {
                continue;
            }
            let inside = |block: usize| {
                self.predecessors[block].iter().filter(move |&&from| self.descends(from, header))
            };
            let mut unseen: Vec<usize> = inside(header).copied().collect();
            while let Some(block) = unseen.pop() {
                if last_loop[block].replace(header) != Some(header) {
                    depths[block] += 1;
                    unseen.extend(inside(block));
                }
            }
        }
        depths
    }

    /// A topological order that takes the deepest block of those that are ready.
    fn order(&self) -> Vec<usize> {
        let forward =
            |to: usize| self.predecessors[to].iter().filter(move |&&from| !self.descends(from, to));
        let mut waiting: Vec<_> = (0..self.visits.len()).map(|to| forward(to).count()).collect();
        let (depths, mut order) = (self.loop_depths(), Vec::new());
        let mut ready = BinaryHeap::from([(0, Reverse(0))]);
        while let Some((_, Reverse(block))) = ready.pop() {
            order.push(block);
            for &next in self.successors[block].iter().filter(|&&to| !self.descends(block, to)) {
                waiting[next] -= 1;
                if waiting[next] == 0 {
                    ready.push((depths[next], Reverse(next)));
                }
            }
        }
        order
    }
}

#[cfg(test)]
mod tests {
    use super::Graph;

    #[test]
    fn a_loop_comes_whole_before_its_exit() {
        // 2 is the header, 3 leaves for 1, and 5 is the latch.
        let successors = vec![vec![2], vec![], vec![3, 4], vec![1, 5], vec![5], vec![2], vec![0]];
        assert_eq!(Graph::new(successors).order(), [0, 2, 3, 4, 5, 1]);
    }
}
