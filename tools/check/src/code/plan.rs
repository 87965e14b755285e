//! Where an original function is patched to jump to its copy.
//!
//! Under a debugger each place where it may put a breakpoint is a way in as well, and the copy goes
//! back to the original there. So breakpoints are met, and never fall in the middle of a patch.

use iced_x86::{FlowControl, Instruction, Mnemonic, OpKind};

use super::functions::Function;
use super::patches::{LONG, Patch, Patches, SHORT};
use super::text::Text;
use super::{is_call, jump_target, sets_frame_pointer, target};
use crate::shadow::Span;

/// Why a function, or a part of it, runs as it is.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Refusal {
    MayBeData,
    UnknownHandlers,
    Immovable,
    Overlapping,
    NoRoom,
    DenseLines,
}

impl Refusal {
    pub fn text(self) -> &'static str {
        match self {
            Self::MayBeData => "it has no unwinding table or symbol with a size, and may be data",
            Self::UnknownHandlers => "its table of exception handlers is of an unknown form",
            Self::Immovable => "it has an instruction that is unknown or cannot be moved",
            Self::Overlapping => "it is entered in the middle of an instruction",
            Self::NoRoom => "it has no room for a jump to its checks",
            Self::DenseLines => "some of its lines have no room for both a breakpoint and a check",
        }
    }
}

/// The places that control reaches from outside their functions. Both lists are sorted.
pub struct Arrivals {
    /// The targets of calls, and of jumps to other functions or their cold parts.
    targets: Vec<usize>,
    /// Where a debugger may stop, if there is one.
    stops: Option<Vec<usize>>,
}

impl Arrivals {
    pub fn new<'a>(
        code: impl Iterator<Item = (&'a Text, &'a Vec<Function>)>,
        stops: Option<Vec<usize>>,
    ) -> Self {
        let mut targets = Vec::new();
        for (text, functions) in code {
            for Function { code, entries, .. } in functions {
                let is_outward =
                    |at: &Instruction| jump_target(at).is_none_or(|to| !code.contains(&to));
                if entries.as_ref().err() != Some(&Refusal::MayBeData) {
                    targets
                        .extend(text.decode(code).filter(is_outward).filter_map(|at| target(&at)));
                }
            }
        }
        targets.sort_unstable();
        targets.dedup();
        targets.shrink_to_fit();
        Self { targets, stops }
    }
}

fn within<'a>(sorted: &'a [usize], span: &Span) -> &'a [usize] {
    let count = |limit| sorted.partition_point(|&addr| addr < limit);
    &sorted[count(span.start)..count(span.end)]
}

fn index(code: &[Instruction], addr: usize) -> Result<usize, usize> {
    code.binary_search_by_key(&(addr as u64), Instruction::ip)
}

pub struct Plan {
    /// The function with its padding.
    extent: Span,
    /// Where control arrives in the original, in order.
    ways: Vec<usize>,
    /// The ways from which the original runs on to the next, unpatched.
    kept: Vec<usize>,
    is_debugged: bool,
    skips_checks: bool,
}

impl Plan {
    /// Adds the function's patches to `patches`, unless it has to run as it is.
    pub fn new(
        function: &Function,
        code: &[Instruction],
        arrivals: &Arrivals,
        patches: &mut Patches,
    ) -> Result<Self, Refusal> {
        let mut plan = Self {
            extent: function.code.start..function.code.end + function.padding,
            ways: ways(function, code, arrivals)?,
            kept: Vec::new(),
            is_debugged: arrivals.stops.is_some(),
            skips_checks: false,
        };
        loop {
            plan.keep_short_stretches(code);
            let Err(stretch) = plan.patch(patches) else { return Ok(plan) };
            if !plan.is_debugged || !plan.keep(&stretch, code) {
                return Err(Refusal::NoRoom);
            }
            plan.skips_checks = true;
        }
    }

    pub fn is_way(&self, addr: usize) -> bool {
        self.ways.binary_search(&addr).is_ok()
    }

    /// Guards the calls that the copy now relies on against later patches.
    pub fn finish(self, code: &[Instruction], patches: &mut Patches) -> Result<(), Refusal> {
        for call in code.iter().filter(|at| is_call(at)) {
            patches.set_free(&(call.ip() as usize..call.next_ip() as usize), false);
        }
        if self.skips_checks { Err(Refusal::DenseLines) } else { Ok(()) }
    }

    /// From each way that is to be patched to the next way.
    fn stretches(&self) -> impl Iterator<Item = Span> {
        self.all_stretches().filter(|stretch| !self.is_kept(stretch))
    }

    fn all_stretches(&self) -> impl Iterator<Item = Span> {
        let ends = self.ways.iter().skip(1).chain([&self.extent.end]);
        self.ways.iter().zip(ends).map(|(&way, &next)| way..next)
    }

    /// A lone instruction of one byte always stays.
    fn is_kept(&self, stretch: &Span) -> bool {
        stretch.len() < SHORT || self.kept.binary_search(&stretch.start).is_ok()
    }

    /// Under a debugger room is scarce, so none is sought for what has nothing to check.
    fn keep_short_stretches(&mut self, code: &[Instruction]) {
        let is_idle = |it: &Span| it.len() < LONG && !part(code, it).iter().any(may_be_checked);
        while self.is_debugged {
            let idle: Vec<_> = self.stretches().filter(is_idle).collect();
            if idle.iter().filter(|stretch| self.keep(stretch, code)).count() == 0 {
                break;
            }
        }
    }

    /// Lets a stretch run in place, and makes ways of the places that it jumps to.
    fn keep(&mut self, stretch: &Span, code: &[Instruction]) -> bool {
        let code = part(code, stretch);
        if code.iter().any(Instruction::is_jmp_near_indirect) {
            return false;
        }
        insert(&mut self.kept, stretch.start);
        let targets = code.iter().filter_map(jump_target).filter(|to| self.extent.contains(to));
        targets.for_each(|to| insert(&mut self.ways, to));
        true
    }

    /// Fails, and changes nothing, with a stretch for whose jump there is no room.
    fn patch(&self, patches: &mut Patches) -> Result<(), Span> {
        let before = patches.count();
        patches.set_free(&self.extent, true);
        for stretch in self.all_stretches() {
            let jump = if stretch.len() >= LONG { LONG } else { SHORT };
            let size = if self.is_kept(&stretch) { stretch.len() } else { jump };
            patches.set_free(&(stretch.start..stretch.start + size), false);
        }
        for stretch in self.stretches() {
            let way = stretch.start;
            let jump =
                if stretch.len() >= LONG { Some(way) } else { self.springboard(way, patches) };
            let Some(jump) = jump else {
                patches.undo(before);
                patches.set_free(&self.extent, false);
                return Err(stretch);
            };
            patches.add(Patch { way, jump });
        }
        Ok(())
    }

    /// Room for a long jump, within reach of a short one at `way`.
    fn springboard(&self, way: usize, patches: &Patches) -> Option<usize> {
        const REACH: usize = 120;
        let (reach, start) = (way.saturating_sub(REACH)..way + REACH, self.extent.start);
        let is_free = |&addr: &usize| patches.is_free(&(addr..addr + LONG));
        // A debugger that steps through it should find itself in the same line, or one that is past.
        let nearest = (reach.start.max(start)..way).rev().take_while(|_| self.is_debugged);
        nearest.chain(reach.start.max(start)..reach.end).chain(reach.start..start).find(is_free)
    }
}

fn ways(
    function: &Function,
    code: &[Instruction],
    arrivals: &Arrivals,
) -> Result<Vec<usize>, Refusal> {
    let mut ways = function.entries.clone()?;
    if !code.iter().all(can_move) {
        return Err(Refusal::Immovable);
    }
    let is_start = |addr: &usize| index(code, *addr).is_ok();
    ways.extend(within(&arrivals.targets, &function.code).iter().chain([&function.code.start]));
    ways.extend(code.iter().filter(|at| is_call(at)).map(|call| call.next_ip() as usize));
    if let Some(stops) = &arrivals.stops {
        ways.extend(within(stops, &function.code).iter().copied().filter(is_start));
        // With no lines to go by, a debugger stops after the instructions that make the frame.
        let opens =
            |at: &&Instruction| sets_frame_pointer(at) || at.mnemonic() == Mnemonic::Endbr64;
        ways.extend(code.iter().take(3).filter(opens).map(|at| at.next_ip() as usize));
    }
    ways.retain(|addr| function.code.contains(addr));
    ways.sort_unstable();
    ways.dedup();
    let mut inner = code.iter().filter_map(jump_target).filter(|to| function.code.contains(to));
    let is_aligned = inner.all(|to| is_start(&to)) && ways.iter().all(is_start);
    if is_aligned { Ok(ways) } else { Err(Refusal::Overlapping) }
}

fn insert(sorted: &mut Vec<usize>, addr: usize) {
    if let Err(at) = sorted.binary_search(&addr) {
        sorted.insert(at, addr);
    }
}

fn part<'a>(code: &'a [Instruction], stretch: &Span) -> &'a [Instruction] {
    let at = |addr| index(code, addr).unwrap_or_else(|at| at);
    &code[at(stretch.start)..at(stretch.end)]
}

fn may_be_checked(instruction: &Instruction) -> bool {
    let addresses_only = matches!(instruction.mnemonic(), Mnemonic::Lea | Mnemonic::Nop);
    instruction.flow_control() == FlowControl::Return
        || !addresses_only && instruction.op_kinds().any(|kind| kind == OpKind::Memory)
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
