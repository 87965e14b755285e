//! What the tracker needs to know of an instruction. It is worked out once.

use std::ops::Range;

use iced_x86::{
    Code, ConditionCode, FlowControl, Instruction, InstructionInfoFactory, MemoryOperand, Mnemonic,
    OpAccess, OpKind, Register, RflagsBits,
};

use super::taint::Holder;
use super::{FRAME_BYTES, Machine};
use crate::access::{RED_ZONE, Side, Use, WIDEST};
use crate::code::operand;
use crate::shadow::{self, Span};

/// The arithmetic flags, as iced-x86 numbers them and as the processor does.
const FLAGS: [(u32, u64); 6] = [
    (RflagsBits::CF, CARRY),
    (RflagsBits::PF, PARITY),
    (RflagsBits::AF, 1 << 4),
    (RflagsBits::ZF, ZERO),
    (RflagsBits::SF, SIGN),
    (RflagsBits::OF, OVERFLOW),
];
const CARRY: u64 = 1;
const PARITY: u64 = 1 << 2;
pub const ZERO: u64 = 1 << 6;
const SIGN: u64 = 1 << 7;
const OVERFLOW: u64 = 1 << 11;

/// The processor's bits for a set of flags.
pub fn flag_bits(set: u32) -> u64 {
    FLAGS.iter().filter(|(flag, _)| set & flag != 0).map(|(_, bit)| bit).sum()
}

pub struct Stepped {
    pub original: Instruction,
    pub side: Side,
    /// Its copy, where the thread goes on at full speed.
    pub copy: usize,
    /// Code that comes back to the tracker before it.
    pub entry: usize,
    pub control: Control,
    pub memory: Option<Memory>,
    pub operands: Vec<Operand>,
    /// Code that runs it on a set of values; `None` if it cannot be run so.
    pub trial: Option<usize>,
    pub is_arithmetic: bool,
    pub compares_lanes: bool,
    /// Whether it is the `mov al, 2` that comes before a variadic call.
    pub counts_vector_arguments: bool,
}

#[derive(Clone, Copy)]
pub enum Control {
    /// It is no branch. The code here runs it, and comes back.
    Next(usize),
    Jump,
    Call,
    Return,
    Unknown,
}

/// A register that holds data for an instruction, and not part of an address.
pub struct Operand {
    pub holder: Holder,
    /// Which of its bytes are read.
    pub read: Range<usize>,
    /// The size of the value that is written; zero if none is.
    pub written: usize,
}

pub struct Memory {
    /// An instruction that has the operand.
    of: Instruction,
    /// How it is read, if it is and a check sees that.
    pub reading: Option<Use>,
    pub writes: bool,
    has_check: bool,
}

impl Memory {
    /// `None` also for an operand whose address is not known: a thread's own variable, or a gather.
    pub fn of(instruction: &Instruction, factory: &mut InstructionInfoFactory) -> Option<Self> {
        let index =
            operand::memory_operand(instruction).filter(|_| operand::is_plain(instruction))?;
        let access = factory.info(instruction).op_access(index);
        let has_check = operand::classify(instruction, factory).is_some();
        let reading = (has_check && reads(access)).then(|| operand::reading(instruction));
        (reads(access) || writes(access)).then_some(Self {
            of: *instruction,
            reading,
            writes: writes(access),
            has_check,
        })
    }

    pub fn registers(&self) -> impl Iterator<Item = Holder> {
        [self.of.memory_base(), self.of.memory_index()]
            .into_iter()
            .filter(|register| register.is_gpr())
            .map(Holder::of)
    }

    pub fn is_indexed(&self) -> bool {
        self.of.memory_index() != Register::None
    }

    pub fn span(&self, machine: &Machine<'_>) -> Span {
        let value =
            |register: Register| if register.is_gpr() { machine.general(register) } else { 0 };
        let index = value(self.of.memory_index()).wrapping_mul(self.of.memory_index_scale().into());
        let start = value(self.of.memory_base())
            .wrapping_add(index)
            .wrapping_add(self.of.memory_displacement64()) as usize;
        start..start.saturating_add(self.of.memory_size().size())
    }

    pub fn is_masked(&self) -> bool {
        operand::mask(&self.of).is_some()
    }

    /// The parts of its `span` that are accessed: all of it, or each lane that its mask selects.
    pub fn parts(&self, machine: &Machine<'_>, span: &Span) -> impl Iterator<Item = Span> + use<> {
        let mask = operand::mask(&self.of).map(|mask| (mask.is_k(), machine.bytes(mask)));
        let size = mask.map_or(span.len(), |_| self.of.memory_size().element_size());
        let is_selected = move |lane: usize| match mask {
            Some((true, bits)) => bits[lane / 8] >> (lane % 8) & 1 != 0,
            Some((false, lanes)) => lanes[(lane + 1) * size - 1].cast_signed() < 0,
            None => true,
        };
        let starts = span.clone().step_by(size).enumerate();
        starts
            .filter(move |&(lane, _)| is_selected(lane))
            .map(move |(_, start)| start..start + size)
    }

    pub fn is_in_frame(&self, machine: &Machine<'_>, span: &Span) -> bool {
        matches!(self.of.memory_base(), Register::RSP | Register::RBP)
            && span.start.wrapping_sub(machine.sp() - RED_ZONE as usize) < FRAME_BYTES
    }

    /// Whether the instruction's copy checks it. A kernel's own frames are left out.
    pub fn is_checked(&self, side: Side, machine: &Machine<'_>, span: &Span) -> bool {
        self.has_check && (side == Side::Host || !self.is_in_frame(machine, span))
    }
}

fn reads(access: OpAccess) -> bool {
    matches!(
        access,
        OpAccess::Read | OpAccess::CondRead | OpAccess::ReadWrite | OpAccess::ReadCondWrite
    )
}

fn writes(access: OpAccess) -> bool {
    matches!(
        access,
        OpAccess::Write | OpAccess::CondWrite | OpAccess::ReadWrite | OpAccess::ReadCondWrite
    )
}

/// `push` and `pop` as the moves that they make. Any other instruction stays as it is.
pub fn as_move(instruction: &Instruction) -> Instruction {
    let stack = |offset| MemoryOperand::with_base_displ(Register::RSP, offset);
    let register = instruction.op0_register();
    let moved = match instruction.code() {
        Code::Push_r64 => Instruction::with2(Code::Mov_rm64_r64, stack(-8), register),
        Code::Pop_r64 => Instruction::with2(Code::Mov_r64_rm64, register, stack(0)),
        _ => Ok(*instruction),
    };
    moved.unwrap_or(*instruction)
}

/// The registers that an instruction takes data from or writes.
pub fn operands(instruction: &Instruction, factory: &mut InstructionInfoFactory) -> Vec<Operand> {
    let mut bare = *instruction;
    if instruction.mnemonic() != Mnemonic::Lea {
        bare.set_memory_base(Register::None);
        bare.set_memory_index(Register::None);
    }
    let mut all = Vec::<Operand>::new();
    for used in factory
        .info(&bare)
        .used_registers()
        .iter()
        .filter(|used| !used.register().is_segment_register())
    {
        let (register, holder) = (used.register(), Holder::of(used.register()));
        if !all.iter().any(|known| known.holder == holder) {
            all.push(Operand { holder, read: 0..0, written: 0 });
        }
        let Some(operand) = all.iter_mut().find(|known| known.holder == holder) else { continue };
        if reads(used.access()) {
            operand.read = bytes_read(instruction, register);
        }
        if writes(used.access()) {
            operand.written = size_written(instruction, register);
        }
    }
    let (read, written) =
        (flag_bits(instruction.rflags_read()), flag_bits(instruction.rflags_modified()));
    if read | written != 0 {
        all.push(Operand {
            holder: Holder::Flags,
            read: 0..if read != 0 { 8 } else { 0 },
            written: 8 * usize::from(written != 0),
        });
    }
    all
}

fn bytes_read(instruction: &Instruction, register: Register) -> Range<usize> {
    match register {
        Register::AH | Register::BH | Register::CH | Register::DH => 1..2,
        _ if register.is_vector_register() && instruction.rflags_modified() != 0 => {
            0..instruction.memory_size().size().min(WIDEST)
        }
        _ => 0..register.size().min(WIDEST),
    }
}

fn size_written(instruction: &Instruction, register: Register) -> usize {
    let named = Some(instruction.op0_register())
        .filter(|named| named.full_register() == register.full_register());
    match instruction.mnemonic() {
        _ if !register.is_vector_register() => named.unwrap_or(register).size(),
        Mnemonic::Cvtss2sd | Mnemonic::Vcvtss2sd | Mnemonic::Cvtsi2sd | Mnemonic::Vcvtsi2sd => 8,
        Mnemonic::Cvtsd2ss | Mnemonic::Vcvtsd2ss | Mnemonic::Cvtsi2ss | Mnemonic::Vcvtsi2ss => 4,
        _ if instruction.memory_size().size() == 4 => 4,
        _ => 8,
    }
}

pub fn control(instruction: &Instruction) -> Option<Control> {
    Some(match instruction.flow_control() {
        FlowControl::Next => return None,
        FlowControl::UnconditionalBranch
        | FlowControl::ConditionalBranch
        | FlowControl::IndirectBranch => Control::Jump,
        _ if instruction.is_call_near() || instruction.is_call_near_indirect() => Control::Call,
        _ if instruction.code() == Code::Retnq => Control::Return,
        _ => Control::Unknown,
    })
}

pub fn counts_vector_arguments(instruction: &Instruction) -> bool {
    matches!(instruction.op0_register(), Register::AL | Register::EAX)
        && matches!(instruction.code(), Code::Mov_r8_imm8 | Code::Mov_r32_imm32)
        && instruction.immediate(1) <= 8
}

impl Stepped {
    /// A conditional move counts, since it may leave the register as it is.
    pub fn may_read(&self, holder: Holder) -> bool {
        let is_conditional = self.original.condition_code() != ConditionCode::None;
        let is_read = |operand: &Operand| is_conditional || !operand.read.is_empty();
        let address = [self.original.memory_base(), self.original.memory_index()];
        self.operands.iter().any(|operand| operand.holder == holder && is_read(operand))
            || address.map(Holder::of).contains(&holder)
    }

    pub fn writes(&self, holder: Holder) -> bool {
        self.operands.iter().any(|operand| operand.holder == holder && operand.written > 0)
    }

    /// The bits that decide where a branch leads.
    pub fn deciders(&self) -> impl Iterator<Item = (Holder, u64)> {
        let target = Some(self.original.op0_register()).filter(|register| register.is_gpr());
        let address = self.memory.iter().flat_map(Memory::registers);
        let registers = target.map(Holder::of).into_iter().chain(address);
        registers
            .map(|holder| (holder, u64::MAX))
            .chain([(Holder::Flags, flag_bits(self.original.rflags_read()))])
    }

    /// Where a branch leads.
    pub fn target(&self, machine: &Machine<'_>) -> Option<usize> {
        let branch = &self.original;
        match (self.control, &self.memory) {
            (Control::Return, _) => {
                // SAFETY: it is the word that the return is about to take.
                Some(unsafe { (machine.sp() as *const usize).read_unaligned() })
            }
            (_, Some(memory)) => shadow::word(memory.span(machine).start),
            _ if branch.op0_kind() == OpKind::Register => {
                Some(machine.general(branch.op0_register()) as usize)
            }
            _ if branch.op0_kind() == OpKind::Memory => None,
            _ if holds(branch.condition_code(), machine.flags()) => {
                Some(branch.near_branch_target() as usize)
            }
            _ => Some(branch.next_ip() as usize),
        }
    }
}

fn holds(condition: ConditionCode, flags: u64) -> bool {
    use ConditionCode as C;
    let is = |flag| flags & flag != 0;
    let (is_below_or_equal, is_less) = (is(CARRY) || is(ZERO), is(SIGN) != is(OVERFLOW));
    match condition {
        C::None => true,
        C::o | C::no => is(OVERFLOW) == (condition == C::o),
        C::b | C::ae => is(CARRY) == (condition == C::b),
        C::e | C::ne => is(ZERO) == (condition == C::e),
        C::be | C::a => is_below_or_equal == (condition == C::be),
        C::s | C::ns => is(SIGN) == (condition == C::s),
        C::p | C::np => is(PARITY) == (condition == C::p),
        C::l | C::ge => is_less == (condition == C::l),
        C::le | C::g => (is_less || is(ZERO)) == (condition == C::le),
    }
}
