//! Finds the ways into code that has neither unwinding tables nor symbols.
//!
//! An assembly file may keep data among its code, and a patch there would change a result. So a
//! stretch is taken for code only if all of it looks like a compiler's.

use iced_x86::{Code, FlowControl, Instruction, Mnemonic};

use super::text::{Text, is_filling};
use super::{is_call, target};
use crate::shadow::Span;

/// Each place in `stretch` where a function may start. `None` if it may hold data.
pub fn entries(text: &Text, stretch: &Span) -> Option<Vec<usize>> {
    let (mut entries, mut has_ended) = (Vec::new(), true);
    for instruction in text.decode(stretch).filter(|at| !is_filling(at)) {
        if !is_plausible(&instruction, stretch) {
            return None;
        }
        entries.extend(has_ended.then_some(instruction.ip() as usize));
        has_ended = may_end_function(&instruction);
    }
    has_ended.then_some(entries)
}

fn may_end_function(instruction: &Instruction) -> bool {
    use FlowControl::*;
    matches!(instruction.flow_control(), Return | UnconditionalBranch | IndirectBranch | Exception)
        || instruction.mnemonic() == Mnemonic::Hlt
        || is_call(instruction)
}

fn is_plausible(instruction: &Instruction, stretch: &Span) -> bool {
    /// Random bytes give distances of up to 2 GiB.
    const FARTHEST: usize = 256 << 20;
    let are_zeros = instruction.code() == Code::Add_rm8_r8
        && instruction.memory_base() == iced_x86::Register::RAX
        && instruction.op1_register() == iced_x86::Register::AL;
    let is_odd_return =
        instruction.flow_control() == FlowControl::Return && instruction.code() != Code::Retnq;
    let reads_itself = instruction.mnemonic() != Mnemonic::Lea
        && instruction.is_ip_rel_memory_operand()
        && stretch.contains(&(instruction.ip_rel_memory_address() as usize));
    // The C library's `_start` ends in `hlt`.
    let is_privileged = instruction.is_privileged() && instruction.mnemonic() != Mnemonic::Hlt;
    let is_far = target(instruction).is_some_and(|to| to.abs_diff(stretch.start) > FARTHEST);
    !(instruction.is_invalid()
        || are_zeros
        || is_odd_return
        || reads_itself
        || is_privileged
        || is_far)
}
