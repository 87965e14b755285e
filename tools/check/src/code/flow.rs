//! Which registers and flags a check may destroy before each instruction.

use iced_x86::{FlowControl, Instruction, InstructionInfoFactory, Mnemonic, OpAccess, Register};

use super::{is_call, jump_target};
use crate::access::Side;

/// A bit for each general register by its number, and then for each arithmetic flag.
#[derive(Clone, Copy, Default)]
pub struct Live(u32);

const REGISTERS: u32 = 0xffff;
const FLAGS: u32 = 0x3f << 16;
const RSP: u32 = 1 << 4;
const R11: u32 = 1 << 11;

impl Live {
    pub fn flags(self) -> bool {
        self.0 & FLAGS != 0
    }

    /// A register whose value is not needed.
    pub fn spare(self) -> Option<Register> {
        let spare = REGISTERS & !(self.0 | RSP);
        (spare != 0).then(|| Register::RAX + spare.trailing_zeros())
    }
}

/// What is live before each instruction of a function.
pub fn live(code: &[Instruction], side: Side, factory: &mut InstructionInfoFactory) -> Vec<Live> {
    // LLVM, which compiles every image, keeps nothing in r11 across a call. GCC may.
    let at_call = if side == Side::Device { REGISTERS & !R11 } else { REGISTERS };
    let index = |addr: usize| code.binary_search_by_key(&(addr as u64), Instruction::ip).ok();
    let effects: Vec<_> =
        code.iter().map(|at| (effect(at, factory), jump_target(at).map(index))).collect();
    let mut live = vec![Live(0); code.len()];
    let mut changed = true;
    while std::mem::take(&mut changed) {
        for (at, (instruction, &((reads, kills), target))) in
            code.iter().zip(&effects).enumerate().rev()
        {
            let before = |at: Option<usize>| {
                at.and_then(|at| live.get(at)).map_or(REGISTERS | FLAGS, |live| live.0)
            };
            let after = match instruction.flow_control() {
                FlowControl::Next => before(Some(at + 1)),
                FlowControl::ConditionalBranch => before(Some(at + 1)) | before(target.flatten()),
                FlowControl::UnconditionalBranch => before(target.flatten()),
                FlowControl::Return => at_call,
                _ if is_call(instruction) => at_call,
                _ => REGISTERS | FLAGS,
            };
            let now = reads | after & !kills;
            changed |= std::mem::replace(&mut live[at].0, now) != now;
        }
    }
    live
}

/// What an instruction reads, and what it is sure to replace.
fn effect(instruction: &Instruction, factory: &mut InstructionInfoFactory) -> (u32, u32) {
    let (mut reads, mut kills) =
        (instruction.rflags_read() << 16 & FLAGS, instruction.rflags_modified() << 16 & FLAGS);
    for used in
        factory.info(instruction).used_registers().iter().filter(|used| used.register().is_gpr())
    {
        let bit = 1 << used.register().full_register().number();
        match used.access() {
            OpAccess::Write if used.register().size() >= 4 => kills |= bit,
            _ => reads |= bit,
        }
    }
    // With a zero operand or count, these leave their results as they were.
    let scans = matches!(instruction.mnemonic(), Mnemonic::Bsf | Mnemonic::Bsr | Mnemonic::Tzcnt);
    let counted = (1..instruction.op_count()).any(|at| instruction.op_register(at) == Register::CL);
    (reads, if scans || counted || instruction.is_string_instruction() { 0 } else { kills })
}
