//! A function as the scheduler runs it: basic blocks of operations.

use std::ops::Range;

use crate::machine::{Constants, Flag, Machine, Source, Step};

/// Does one instruction, or a part of one, for the active lanes of a warp.
pub type Op = Box<dyn Fn(&mut Machine<'_>) -> Step + Send + Sync>;

/// The index of a basic block.
pub type Label = u32;

/// Where a parameter lies in its function's frame of local memory. It is whole words.
pub type Parameter = Range<u32>;

pub struct Code {
    /// The entry comes first, and lanes converge soonest if the lowest label always runs next.
    pub blocks: Vec<BasicBlock>,
    /// Computes what a kernel's threads find the same in every block. Registers keep that from one
    /// block to the next, so it runs once for each of a core's warps.
    pub prologue: Vec<Op>,
    pub register_bytes: usize,
    pub frame: FrameLayout,
    /// What its operands point into.
    pub _constants: Constants,
}

/// A call's local memory: results, parameters, the arguments of its own calls, and then variables.
#[derive(Default)]
pub struct FrameLayout {
    pub results: Vec<Parameter>,
    pub parameters: Vec<Parameter>,
    pub variables: Range<u32>,
    pub align: u32,
}

#[derive(Default)]
pub struct BasicBlock {
    pub ops: Vec<Op>,
    /// The PTX line of each operation, and then that of the exit.
    pub lines: Vec<u32>,
    pub exit: Exit,
    /// Where lanes go on, unless the exit sends them elsewhere.
    pub next: Label,
}

/// How a basic block ends.
#[derive(Default)]
#[repr(u8)]
pub enum Exit {
    Jump,
    /// Lanes whose flag is set go to the label.
    Branch(Flag, Label),
    /// Each lane goes to the label that its index picks.
    Switch(Source<u32>, Box<[Label]>),
    Call(Box<Call>),
    #[default]
    Return,
    /// The threads end.
    End,
    Barrier(Box<Barrier>),
    /// Lanes wait for the other members of their masks, and then all do the operation.
    Collective(Source<u32>, Option<Op>),
    /// The other warps of the block run first.
    Yield,
}

pub struct Call {
    /// The function's address.
    pub callee: Source<u64>,
    pub arguments: Vec<Parameter>,
    pub results: Vec<Parameter>,
}

pub struct Barrier {
    pub number: Source<u32>,
    /// How many threads take part; `None` for all.
    pub threads: Option<Source<u32>>,
    /// What `bar.red` counts.
    pub vote: Option<Flag>,
    /// False for `bar.arrive`.
    pub waits: bool,
}

impl BasicBlock {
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

    pub fn exit_line(&self) -> u32 {
        self.lines[self.ops.len()]
    }
}
