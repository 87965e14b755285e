//! Where an original function is patched to jump to its copy.

use iced_x86::{Code, FlowControl, Instruction};

use super::assembler::Assembler;
use super::{is_call, jump_target};
use crate::object::Function;
use crate::shadow::{self, Span};

/// The sizes of the two jumps, and how far the short one goes.
const LONG: usize = 5;
const SHORT: usize = 2;
const SHORT_REACH: usize = 120;

pub struct Plan {
    start: usize,
    /// Which of the function's bytes are patched, or must stay.
    taken: Vec<bool>,
    /// Each way in, and where its long jump is. If that is elsewhere, a short jump leads there.
    jumps: Vec<(usize, usize)>,
}

impl Plan {
    /// `None` for a function that has to run as it is. `entries` is sorted.
    pub fn new(function: &Function, code: &[Instruction], entries: &[usize]) -> Option<Self> {
        let Span { start, end } = function.code;
        let from_outside = entries[entries.partition_point(|&addr| addr < start)..].iter();
        let mut ways: Vec<_> = from_outside.copied().take_while(|&addr| addr < end).collect();
        ways.extend(code.iter().filter(|at| is_call(at)).map(|call| call.next_ip() as usize));
        ways.extend(function.landing_pads.iter().chain([&start]));
        ways.retain(|addr| function.code.contains(addr));
        ways.sort_unstable();
        ways.dedup();
        let inner = code.iter().filter_map(jump_target).filter(|to| function.code.contains(to));
        let is_start = |addr| code.binary_search_by_key(&(addr as u64), Instruction::ip).is_ok();
        if !code.iter().all(can_move) || !inner.chain(ways.iter().copied()).all(is_start) {
            return None;
        }
        let limit = end + function.padding;
        let mut plan = Self { start, taken: vec![false; limit - start], jumps: Vec::new() };
        let ends = ways.iter().skip(1).chain([&limit]);
        let rooms: Vec<_> = ways.iter().zip(ends).map(|(&way, &next)| (way, next - way)).collect();
        for &(way, room) in &rooms {
            plan.bytes(way, if room >= LONG { LONG } else { room.min(SHORT) }).fill(true);
        }
        // A lone instruction of one byte stays, and runs on into the next way in.
        for (way, room) in rooms.into_iter().filter(|&(_, room)| room >= SHORT) {
            let jump = if room >= LONG { way } else { plan.take_near(way)? };
            plan.jumps.push((way, jump));
        }
        Some(plan)
    }

    fn bytes(&mut self, addr: usize, size: usize) -> &mut [bool] {
        &mut self.taken[addr - self.start..][..size]
    }

    fn take_near(&mut self, way: usize) -> Option<usize> {
        let mut near = way.saturating_sub(SHORT_REACH).max(self.start)..way + SHORT_REACH;
        let found = near.find(|&addr| self.is_intact(addr, LONG))?;
        self.bytes(found, LONG).fill(true);
        Some(found)
    }

    /// Whether the patches leave these bytes alone.
    pub fn is_intact(&self, addr: usize, size: usize) -> bool {
        self.taken
            .get(addr - self.start..addr - self.start + size)
            .is_some_and(|bytes| !bytes.contains(&true))
    }

    /// Patches the function.
    ///
    /// # Safety
    /// It is writable, no thread is running it, and its copy is installed.
    pub unsafe fn apply(&self, copy_of: impl Fn(usize) -> usize) {
        let (mut assembler, mut bytes) = (Assembler::new(), Vec::new());
        let mut patch = |code, from: usize, to: usize| {
            bytes.clear();
            assembler
                .append(&mut bytes, Instruction::with_branch(code, to.wrapping_sub(from) as u64));
            // SAFETY: the patch lies in the function or its padding, which the caller lets it change.
            unsafe { shadow::memory_mut(&(from..from + bytes.len())) }.copy_from_slice(&bytes);
        };
        for &(way, jump) in &self.jumps {
            patch(Code::Jmp_rel32_64, jump, copy_of(way));
            if jump != way {
                patch(Code::Jmp_rel8_64, way, jump);
            }
        }
    }
}

fn can_move(instruction: &Instruction) -> bool {
    match instruction.flow_control() {
        FlowControl::ConditionalBranch => instruction.is_jcc_short_or_near(),
        FlowControl::IndirectBranch => instruction.is_jmp_near_indirect(),
        FlowControl::IndirectCall => instruction.is_call_near_indirect(),
        FlowControl::XbeginXabortXend => false,
        _ => !instruction.is_invalid(),
    }
}
