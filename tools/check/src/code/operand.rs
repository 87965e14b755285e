//! What an instruction does with its memory operand.

use iced_x86::{Instruction, InstructionInfoFactory, Mnemonic, OpAccess, OpKind, Register};

use crate::access::{Use, WIDEST};

/// The use and size of the operand, if it has one that can be checked. What masked, gathering and
/// string instructions write is noticed by its value, as a library's writes are.
pub fn classify(
    instruction: &Instruction,
    factory: &mut InstructionInfoFactory,
) -> Option<(Use, usize)> {
    let operand =
        memory_operand(instruction).filter(|_| is_plain(instruction) && !is_masked(instruction))?;
    let what = match factory.info(instruction).op_access(operand) {
        OpAccess::Write => Use::Write,
        OpAccess::Read | OpAccess::ReadWrite | OpAccess::ReadCondWrite => reading(instruction),
        _ => return None,
    };
    Some((what, instruction.memory_size().size()))
}

pub fn memory_operand(instruction: &Instruction) -> Option<u32> {
    (0..instruction.op_count()).find(|&at| instruction.op_kind(at) == OpKind::Memory)
}

/// Whether general registers alone say where the operand's bytes are.
pub fn is_plain(instruction: &Instruction) -> bool {
    use Mnemonic::{Bt, Btc, Btr, Bts, Pop};
    let plain = |register: Register| {
        matches!(register, Register::None | Register::RIP) || register.is_gpr64()
    };
    (1..=WIDEST).contains(&instruction.memory_size().size())
        && [instruction.memory_base(), instruction.memory_index()].into_iter().all(plain)
        && !matches!(instruction.memory_segment(), Register::FS | Register::GS)
        && !matches!(instruction.mnemonic(), Pop | Bt | Bts | Btr | Btc)
}

fn is_masked(instruction: &Instruction) -> bool {
    use Mnemonic::{Vmaskmovpd, Vmaskmovps, Vpmaskmovd, Vpmaskmovq};
    instruction.op_mask() != Register::None
        || matches!(instruction.mnemonic(), Vmaskmovps | Vmaskmovpd | Vpmaskmovd | Vpmaskmovq)
}

pub fn reading(instruction: &Instruction) -> Use {
    if instruction.memory_size().size() < 16 { Use::Value } else { Use::Pick }
}
