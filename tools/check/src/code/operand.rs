//! What an instruction does with its memory operand.

use iced_x86::{Instruction, InstructionInfoFactory, Mnemonic, OpAccess, OpKind, Register};

use crate::access::{Use, WIDEST};

/// The use and size of the operand, if it has one that can be checked. What scattering and string
/// instructions write is noticed by its value, as a library's writes are.
pub fn classify(
    instruction: &Instruction,
    factory: &mut InstructionInfoFactory,
) -> Option<(Use, usize)> {
    let operand = memory_operand(instruction).filter(|_| is_plain(instruction))?;
    let what = match factory.info(instruction).op_access(operand) {
        _ if mask(instruction).is_some() => masks_memory(instruction).then_some(Use::Masked)?,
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

/// The register that says which lanes it works on: by its bits, or by the signs of its own lanes.
pub fn mask(instruction: &Instruction) -> Option<Register> {
    use Mnemonic::{Vmaskmovpd, Vmaskmovps, Vpmaskmovd, Vpmaskmovq};
    match instruction.mnemonic() {
        Vmaskmovps | Vmaskmovpd | Vpmaskmovd | Vpmaskmovq => Some(instruction.op1_register()),
        _ => Some(instruction.op_mask()).filter(|&mask| mask != Register::None),
    }
}

/// Whether each lane of its mask stands for the same lane in memory, as it does not in a shuffle.
fn masks_memory(instruction: &Instruction) -> bool {
    let stems = ["maskmov", "pmaskmov", "mov", "pmov", "extract"];
    let is_lanewise = is_one_of(instruction, &stems) || is_arithmetic(instruction);
    is_lanewise
        && !instruction.is_broadcast()
        && !is_one_of(instruction, &["movddup", "movsl", "movsh"])
}

/// By its values alone, adding zero, multiplying by one or widening a real would pass for a move.
pub fn is_arithmetic(instruction: &Instruction) -> bool {
    let stems = ["add", "sub", "mul", "div", "imul", "fm", "fnm", "padd", "psub", "pmul", "cvt"];
    is_one_of(instruction, &stems)
}

pub fn compares_lanes(instruction: &Instruction) -> bool {
    let has_vectors =
        instruction.op0_register().is_vector_register() || instruction.op0_register().is_k();
    has_vectors && is_one_of(instruction, &["pcmp", "cmp"]) && instruction.rflags_modified() == 0
}

/// Whether its mnemonic, without AVX's `v`, starts with any of these.
fn is_one_of(instruction: &Instruction, stems: &[&str]) -> bool {
    let name = format!("{:?}", instruction.mnemonic()).to_lowercase();
    stems.iter().any(|stem| name.trim_start_matches('v').starts_with(stem))
}

pub fn reading(instruction: &Instruction) -> Use {
    if instruction.memory_size().size() < 16 { Use::Value } else { Use::Pick }
}
