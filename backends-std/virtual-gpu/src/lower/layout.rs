//! Puts the operations of a function's basic blocks in one list.
//!
//! Each block's end returns to the scheduler, which is slow. So a fork comes before it, and takes
//! lanes straight to a later block wherever the scheduler would only do the same.

use std::mem::take;

use super::draft::{Action, Draft};
use crate::code::{BasicBlock, Exit, Label};
use crate::machine::{Flag, Machine};
use crate::ops::{Next, Op, Ops};

/// The most operations that some lanes skip without leaving their group.
const SHORT_DETOUR: usize = 16;

struct Layout {
    drafts: Vec<Draft>,
    /// How many ways lead to each block. One that has become a detour has none.
    entries: Vec<u32>,
    /// Whether it follows a collective, and so has to be able to run by itself.
    is_collective: Vec<bool>,
    ops: Ops,
    /// The position of each fork, and the block that is a target of it.
    forks: Vec<(usize, Next, Label)>,
}

/// The blocks are [sorted](super::order).
pub fn lay_out(drafts: Vec<Draft>) -> (Ops, Vec<BasicBlock>) {
    let mut layout = Layout::new(drafts);
    let blocks: Vec<_> = (0..layout.drafts.len()).map(|label| layout.add(label)).collect();
    for (fork, next, label) in layout.forks {
        layout.ops.aim(fork, next, blocks[label as usize].start);
    }
    (layout.ops, blocks)
}

impl Layout {
    fn new(mut drafts: Vec<Draft>) -> Self {
        let (mut entries, mut is_collective) = (vec![0; drafts.len()], vec![false; drafts.len()]);
        entries[0] = 1;
        for draft in &mut drafts {
            draft.successors().for_each(|to| entries[*to as usize] += 1);
            if let Exit::Collective(_) = draft.exit {
                is_collective[draft.next as usize] = true;
            }
        }
        Self { drafts, entries, is_collective, ops: Ops::default(), forks: Vec::new() }
    }

    fn add(&mut self, label: usize) -> BasicBlock {
        let Draft { actions, mut exit, line, mut next } = take(&mut self.drafts[label]);
        let start = self.ops.position();
        for action in actions {
            self.ops.allow_break();
            action.add_to(&mut self.ops);
        }
        self.ops.allow_break();
        if let Exit::Branch(flag, taken) = exit
            && let Some(join) =
                self.detour(flag, taken, next).or_else(|| self.detour(!flag, next, taken))
        {
            (exit, next) = (Exit::Jump, join);
        }
        if self.entries[label] > 0 && !self.falls_through(label, &exit, next) {
            self.add_fork(&exit, next);
            self.ops.end(label as Label);
        }
        BasicBlock { start, exit, line, next }
    }

    /// Adds block `side`, for the lanes whose flag is set, if it is short and only leads to `join`.
    fn detour(&mut self, flag: Flag, side: Label, join: Label) -> Option<Label> {
        let draft = &mut self.drafts[side as usize];
        let leads_back = matches!(draft.exit, Exit::Jump) && draft.next == join;
        if !leads_back || self.entries[side as usize] != 1 || draft.actions.len() > SHORT_DETOUR {
            return None;
        }
        let actions: Vec<Action> = take(draft).actions;
        self.entries[side as usize] = 0;
        self.entries[join as usize] -= 1;
        let narrow = move |machine: &mut Machine<'_>| match machine.flag(flag) {
            0 => Next::First,
            lanes => {
                (machine.warp.sidelined, machine.active) = (machine.active & !lanes, lanes);
                Next::Following
            }
        };
        let fork = self.ops.push(Op::fork(narrow), 0);
        actions.into_iter().for_each(|action| action.add_to(&mut self.ops));
        let widen = Op::new(|machine| {
            machine.active |= take(&mut machine.warp.sidelined);
            Ok(())
        });
        let last = self.ops.push(widen, 0);
        self.ops.aim(fork, Next::First, last + 1);
        Some(join)
    }

    /// Whether the block that is added next is where lanes go, and no others can be waiting there.
    fn falls_through(&self, label: usize, exit: &Exit, next: Label) -> bool {
        let following = (label + 1..self.entries.len()).find(|&other| self.entries[other] > 0);
        matches!(exit, Exit::Jump)
            && following == Some(next as usize)
            && self.entries[next as usize] == 1
            && !self.is_collective[label]
    }

    fn add_fork(&mut self, exit: &Exit, next: Label) {
        let towards = |machine: &Machine<'_>, label: Label, target: Next| match label {
            _ if label < machine.horizon => target,
            _ => Next::Following,
        };
        let fork = match *exit {
            Exit::Jump => Op::fork(move |machine| towards(machine, next, Next::First)),
            Exit::Branch(flag, taken) => {
                self.forks.push((self.ops.position(), Next::Second, taken));
                Op::fork(move |machine| match machine.flag(flag) {
                    0 => towards(machine, next, Next::First),
                    lanes if lanes == machine.active => towards(machine, taken, Next::Second),
                    _ => Next::Following,
                })
            }
            Exit::Collective(_) => {
                Op::fork(|machine| match machine.active == machine.warp.living {
                    true => Next::First,
                    false => Next::Following,
                })
            }
            _ => return,
        };
        self.forks.push((self.ops.push(fork, 0), Next::First, next));
    }
}
