//! A function as the scheduler runs it: basic blocks of operations.

use std::ops::Range;

use crate::machine::{Constants, Flag, Source};
use crate::ops::Ops;

/// The index of a basic block.
pub type Label = u32;

/// Where a parameter lies in its function's frame of local memory. It is whole words.
pub type Parameter = Range<u32>;

pub struct Code {
    /// Those of all its blocks. Each end has the label of the block whose exit lanes have come to.
    pub ops: Ops,
    /// The entry comes first, and lanes converge soonest if the lowest label always runs next.
    pub blocks: Vec<BasicBlock>,
    /// Computes what a kernel's threads find the same in every block. Registers keep that from one
    /// block to the next, so it runs once for each of a core's warps.
    pub prologue: Ops,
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

pub struct BasicBlock {
    /// The position of its first operation.
    pub start: usize,
    pub exit: Exit,
    /// The exit's line of PTX.
    pub line: u32,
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
    /// `bar.sync 0`, which is nearly every barrier.
    Synchronise,
    Barrier(Box<Barrier>),
    /// Lanes wait for the other members of their masks. Then all go through the next basic block
    /// before any goes further. Nothing else leads to that, and it ends in a jump.
    Collective(Source<u32>),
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
