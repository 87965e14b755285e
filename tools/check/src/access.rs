//! One access of memory, as the rewritten code and the hooks describe it.

use lighter_device_api::accesses::KernelThread;
use lighter_symbols::unwind::Registers;

use crate::shadow::Span;

/// Whose code it is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Side {
    Host,
    Device,
}

/// The most bytes that one instruction accesses, and that a register holds.
pub const WIDEST: usize = 64;

/// What is done with the bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Use {
    Write,
    /// They are one value.
    Value,
    /// A routine takes them all. They may hold a structure's padding.
    Copy,
    /// They are a vector, of which perhaps only some lanes count.
    Pick,
    /// They are a return address: the frame below them ends.
    Return,
    /// They are a vector, of which a mask says which lanes are read or written.
    Masked,
}

impl Use {
    const ALL: [Self; 6] =
        [Self::Write, Self::Value, Self::Copy, Self::Pick, Self::Return, Self::Masked];

    pub fn reads(self) -> bool {
        !matches!(self, Self::Write | Self::Return)
    }
}

#[derive(Clone, Debug)]
pub struct Access {
    pub side: Side,
    pub what: Use,
    pub span: Span,
    /// An address within the instruction.
    pub pc: usize,
    /// `None` for what the runtime does on the program's behalf.
    pub frame: Option<Frame>,
    /// Who makes it and where, in a kernel that is interpreted. `pc` is then zero.
    pub thread: Option<Box<KernelThread>>,
}

/// The registers from which a function's caller is found.
#[derive(Clone, Copy, Debug)]
pub struct Frame {
    pub sp: usize,
    pub bp: usize,
}

/// What a check has put on the stack to make room for itself, from the top down.
#[derive(Clone, Copy)]
pub struct Spill {
    pub skips_red_zone: bool,
    pub saves_rax: bool,
    pub saves_flags: bool,
}

/// The bytes below the stack pointer that a function without calls may use.
pub const RED_ZONE: i32 = 128;

impl Spill {
    /// How far it moves the stack.
    pub fn depth(self) -> i32 {
        RED_ZONE * i32::from(self.skips_red_zone)
            + 8 * (i32::from(self.saves_rax) + i32::from(self.saves_flags))
    }

    pub fn unpack(packed: u32) -> Self {
        let [skips_red_zone, saves_rax, saves_flags] =
            [24, 25, 26].map(|bit| packed >> bit & 1 != 0);
        Self { skips_red_zone, saves_rax, saves_flags }
    }
}

/// The part of an [`Access`] that is known before it runs. The size is the low byte.
pub fn pack(side: Side, what: Use, size: usize, spill: Spill) -> u32 {
    let Spill { skips_red_zone, saves_rax, saves_flags } = spill;
    let spill = u8::from(skips_red_zone) | u8::from(saves_rax) << 1 | u8::from(saves_flags) << 2;
    u32::from_le_bytes([size as u8, what as u8, side as u8, spill])
}

impl Access {
    /// One with no frame.
    pub fn new(side: Side, what: Use, span: Span, pc: usize) -> Self {
        Self { side, what, span, pc, frame: None, thread: None }
    }

    /// The reverse of [`pack`].
    pub fn unpack(packed: u32, addr: usize, pc: usize, frame: Frame) -> Self {
        let [size, what, side, _] = packed.to_le_bytes().map(usize::from);
        let depth = Spill::unpack(packed).depth() as usize;
        Self {
            side: [Side::Host, Side::Device][side],
            what: Use::ALL[what],
            span: addr..addr + size,
            pc,
            frame: Some(Frame { sp: frame.sp + depth, ..frame }),
            thread: None,
        }
    }

    pub fn registers(&self) -> Option<Registers> {
        self.frame.map(|Frame { sp, bp }| Registers { pc: self.pc, sp, bp })
    }

    pub fn verb(&self) -> &'static str {
        if self.what == Use::Write { "writes" } else { "reads" }
    }
}
