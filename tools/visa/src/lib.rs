//! The vISA debug data that Intel's graphics compiler (IGC) dumps for each kernel.
//!
//! vISA is the compiler's virtual instruction set and Gen is the machine code. A [`Blob`] maps
//! one to the other for a kernel and for each function that it calls through the stack.

#![forbid(unsafe_code)]

mod decode;
mod lookup;
mod tables;

use serde::Serialize;

pub use lookup::{Index, Position};
pub use tables::TableDump;

/// The first bytes of a blob.
pub const MAGIC: &[u8] = b"\x10\xd0\xad\xde";

/// The debug data of one kernel.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Blob {
    /// How it was encoded.
    pub layout: Layout,
    /// The kernel, then the functions that it calls through the stack.
    pub objects: Vec<Object>,
}

/// The encodings, which share one magic number.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub enum Layout {
    /// IGC 1.0.5884 to 1.0.17657.
    A,
    /// IGC 1.0.17791 to 2.1: the count of caller saves has four bytes.
    B,
    /// From IGC 2.2.1: a frame also has a slot for the execution mask.
    C,
}

/// A kernel or a stack-call function. Its Gen offsets count from `base`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Object {
    /// Its name.
    pub name: String,
    /// Where it starts in the kernel's code.
    pub base: u32,
    /// Gen offsets by vISA byte offset.
    pub offset_map: Vec<Row>,
    /// Gen offsets by vISA index, in ascending order. The last row marks the end of the code.
    pub index_map: Vec<Row>,
    /// Its virtual registers.
    pub variables: Vec<Variable>,
    /// The functions compiled into it.
    pub subroutines: Vec<Subroutine>,
    /// Its stack frame.
    pub frame: Frame,
}

/// The start of the machine code for a vISA instruction.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub struct Row {
    /// The instruction.
    pub visa: u32,
    /// The Gen offset.
    pub offset: u32,
}

/// A virtual register.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Variable {
    /// Its name.
    pub name: String,
    /// Where it is kept, by vISA index.
    pub ranges: Vec<LiveRange>,
}

/// A function that is called without a stack frame.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Subroutine {
    /// Its name.
    pub name: String,
    /// Its first vISA index.
    pub first: u32,
    /// Its last vISA index.
    pub last: u32,
    /// Where its return address is kept, by vISA index.
    pub return_address: Vec<LiveRange>,
}

/// How to unwind an object. Its ranges are Gen offsets; `None` is a value that it does not keep.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Frame {
    /// Its bytes.
    pub size: u16,
    /// Where the frame pointer is kept.
    pub frame_pointer: Option<Vec<LiveRange>>,
    /// Where the caller's frame pointer is kept.
    pub caller_frame_pointer: Option<Vec<LiveRange>>,
    /// Where the return address is kept.
    pub return_address: Option<Vec<LiveRange>>,
    /// Where the execution mask is kept, in layout C.
    pub mask: Option<MaskSlot>,
    /// Registers that it saves for its caller.
    pub callee_saves: Vec<SavePoint>,
    /// Registers that it saves around calls.
    pub caller_saves: Vec<SavePoint>,
}

/// The saved execution mask.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub struct MaskSlot {
    /// Its offset from the frame pointer.
    pub slot: u16,
    /// The Gen offset at which it is stored.
    pub offset: u16,
}

/// Where a value is for a stretch of code.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub struct LiveRange {
    /// Where the stretch starts.
    pub start: u32,
    /// Where it ends.
    pub end: u32,
    /// The kind of register that the value was declared as.
    pub declared: RegisterFile,
    /// Where it is.
    pub place: Place,
}

/// The kinds of register.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum RegisterFile {
    /// Address registers.
    Address,
    /// Flag registers.
    Flag,
    /// General registers (GRF).
    General,
}

/// A register or a place in memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Place {
    /// A register.
    Register {
        /// Its kind.
        file: RegisterFile,
        /// Its number.
        number: u16,
        /// The part of it; in bytes for a general register.
        sub: u16,
    },
    /// An offset in scratch memory.
    Absolute(i32),
    /// An offset from the frame pointer.
    Frame(i32),
}

/// The registers that are saved from one instruction on.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct SavePoint {
    /// The instruction's Gen offset.
    pub offset: u32,
    /// The registers; none once they are restored.
    pub saves: Vec<Save>,
}

/// Saved bytes of the general registers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub struct Save {
    /// Their offset in the register file.
    pub source: u16,
    /// How many.
    pub size: u16,
    /// Where they are.
    pub place: Place,
}
