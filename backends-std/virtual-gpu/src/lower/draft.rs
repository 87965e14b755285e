//! A basic block while its function is being lowered.

use crate::code::{Exit, Label};
use crate::ops::{Next, Op, Ops};

/// An operation, and the line of PTX that it is for.
pub struct Action {
    /// A fork that does the usual case more quickly, and then takes its first target.
    pub shortcut: Option<Op>,
    pub op: Op,
    pub line: u32,
}

impl Action {
    pub fn add_to(self, ops: &mut Ops) {
        let shortcut = self.shortcut.map(|shortcut| ops.push(shortcut, self.line));
        let position = ops.push(self.op, self.line);
        shortcut.into_iter().for_each(|fork| ops.aim(fork, Next::First, position + 1));
    }
}

/// The fields but the first are those of a [`BasicBlock`](crate::code::BasicBlock).
#[derive(Default)]
pub struct Draft {
    pub actions: Vec<Action>,
    pub exit: Exit,
    pub line: u32,
    pub next: Label,
}

impl Draft {
    /// The labels that lanes may go to.
    pub fn successors(&mut self) -> impl Iterator<Item = &mut Label> {
        let (others, goes_on) = match &mut self.exit {
            Exit::Branch(_, taken) => (std::slice::from_mut(taken), true),
            Exit::Switch(_, labels) => (&mut labels[..], false),
            Exit::Return | Exit::End => (&mut [][..], false),
            _ => (&mut [][..], true),
        };
        others.iter_mut().chain(goes_on.then_some(&mut self.next))
    }
}
