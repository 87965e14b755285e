//! Encodes the instructions that the checker adds to a program.

use iced_x86::{Code, Encoder, IcedError, Instruction, MemoryOperand, Register};
use rustc_hash::FxHashMap;

/// An instruction, as iced-x86's constructors return it.
pub type Built = Result<Instruction, IcedError>;

/// An operand whose distance is filled in later.
pub const RELATIVE: MemoryOperand = MemoryOperand::with_base(Register::RIP);

/// The instructions that recur. A large program needs millions of them, so each is encoded once.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Op {
    Push(Register),
    Pop(Register),
    PushFlags,
    /// In the flags just pushed. It is set while a debugger steps, and must not come back later.
    ClearTrapFlag,
    PopFlags,
    PushNumber(i32),
    /// `lea rsp, [rsp + bytes]`, which leaves the flags alone.
    MoveStack(i32),
    /// `btc register, bit`
    FlipBit(Register, u8),
    /// `cmp [register + offset], value`, in the form that the code names.
    Compare(Code, Register, i32, i8),
    /// A jump whose distance is filled in later.
    Jump(Code),
    /// An instruction on `[rip + distance]`, which is filled in later.
    Relative(Code),
    /// An instruction on `[rsp + offset]`.
    OnStack(Code, i32),
    /// `lea register, [rip + distance]`, which is filled in later.
    Address(Register),
}

impl Op {
    fn build(self) -> Built {
        let at = |base, offset: i32| MemoryOperand::with_base_displ(base, offset.into());
        let stack = |offset| at(Register::RSP, offset);
        match self {
            Self::Push(register) => Instruction::with1(Code::Push_r64, register),
            Self::Pop(register) => Instruction::with1(Code::Pop_r64, register),
            Self::PushFlags => Ok(Instruction::with(Code::Pushfq)),
            Self::ClearTrapFlag => Instruction::with2(Code::And_rm8_imm8, stack(1), 0xfe),
            Self::PopFlags => Ok(Instruction::with(Code::Popfq)),
            Self::PushNumber(number) => Instruction::with1(Code::Pushq_imm32, number),
            Self::MoveStack(by) => Instruction::with2(Code::Lea_r64_m, Register::RSP, stack(by)),
            Self::FlipBit(of, bit) => Instruction::with2(Code::Btc_rm64_imm8, of, i32::from(bit)),
            Self::Compare(code, base, offset, value) => {
                Instruction::with2(code, at(base, offset), i32::from(value))
            }
            Self::Jump(code) => Instruction::with_branch(code, 0),
            Self::Relative(code) => Instruction::with1(code, RELATIVE),
            Self::OnStack(code, offset) => Instruction::with1(code, stack(offset)),
            Self::Address(register) => Instruction::with2(Code::Lea_r64_m, register, RELATIVE),
        }
    }
}

pub struct Assembler {
    encoder: Encoder,
    encoded: FxHashMap<Op, Vec<u8>>,
}

impl Assembler {
    pub fn new() -> Self {
        Self { encoder: Encoder::new(64), encoded: FxHashMap::default() }
    }

    /// Adds an instruction to `code`. A branch's target counts from the start of the branch.
    pub fn append(&mut self, code: &mut Vec<u8>, instruction: Built) {
        self.encoder.set_buffer(std::mem::take(code));
        let instruction = instruction.as_ref().expect("its operands are of its kinds");
        self.encoder.encode(instruction, 0).expect("its operands are in range");
        *code = self.encoder.take_buffer();
    }

    #[inline]
    pub fn append_op(&mut self, code: &mut Vec<u8>, op: Op) {
        if let Some(bytes) = self.encoded.get(&op) {
            return code.extend_from_slice(bytes);
        }
        let start = code.len();
        self.append(code, op.build());
        self.encoded.insert(op, code[start..].into());
    }
}
