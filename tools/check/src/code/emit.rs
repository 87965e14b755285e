//! Writes the copies of functions.

use iced_x86::{
    Code, Decoder, DecoderOptions, FlowControl, Instruction, InstructionInfoFactory, MemoryOperand,
    OpKind, Register,
};

use super::assembler::{Assembler, Built, Op, RELATIVE};
use super::flow::{self, Live};
use super::functions::Function;
use super::layout::{FunctionCopy, Home, Layout};
use super::patches::Patches;
use super::plan::Plan;
use super::text::Text;
use super::{debugger, is_call, jump_target, operand, route, sets_frame_pointer, trap};
use crate::access::{self, RED_ZONE, Side, Spill, Use};
use crate::shadow::{self, Span, device};

/// The places of the words that precede the code.
const ROUTER: usize = 0;
const TRAP: usize = 8;

const REP_PREFIX: u8 = 0xf3;

/// Where four bytes of code lead.
#[derive(Clone, Copy)]
enum Target {
    /// To the copy of this instruction, if it has one.
    Copy(usize),
    /// To this very address.
    Original(usize),
}

/// A distance to fill in. A large program has millions.
#[repr(C, packed)]
struct Link {
    at: u32,
    /// It counts from so many bytes after `at`.
    lead: u8,
    is_copy: bool,
    to: usize,
}

/// A check whose failing path is yet to be written.
struct Detour {
    /// The ends of the jumps that take it. The check resumes after the last.
    jumps: Vec<usize>,
    register: Register,
    packed: u32,
    pc: usize,
}

pub struct Emitter<'a> {
    side: Side,
    text: &'a Text,
    is_debugged: bool,
    constants: &'a [Span],
    code: Vec<u8>,
    /// For each byte of the text, where its instruction's copy is; zero if nowhere.
    offsets: Vec<u32>,
    functions: Vec<FunctionCopy>,
    links: Vec<Link>,
    detours: Vec<Detour>,
    factory: InstructionInfoFactory,
    assembler: Assembler,
}

impl<'a> Emitter<'a> {
    pub fn new(side: Side, text: &'a Text, constants: &'a [Span]) -> Self {
        let header = [route::route as *const () as usize, trap::failed as *const () as usize];
        let (code, offsets) = (header.map(usize::to_le_bytes).concat(), vec![0; text.span.len()]);
        let (factory, assembler) = (InstructionInfoFactory::new(), Assembler::new());
        let (functions, links, detours) = Default::default();
        let is_debugged = debugger::is_expected();
        Self {
            side,
            text,
            is_debugged,
            constants,
            code,
            offsets,
            functions,
            links,
            detours,
            factory,
            assembler,
        }
    }

    /// The bytes that [`install`](Self::install) needs: a [`route::Table`], the offsets, the code.
    pub fn size(&self) -> usize {
        self.code_start() + self.code.len()
    }

    fn code_start(&self) -> usize {
        (size_of::<route::Table>() + size_of_val(&self.offsets[..])).next_multiple_of(64)
    }

    /// Puts it all in `home`. Fails if a distance is too great.
    ///
    /// # Safety
    /// `home` is new, writable, aligned to a page, and of [`size`](Self::size) bytes at least.
    pub unsafe fn install(self, home: Home) -> Option<Layout> {
        let code = home.0.start + self.code_start()..home.0.start + self.size();
        let Self { text, code: mut bytes, offsets, functions, links, .. } = self;
        let (text, table) = (text.span.clone(), home.0.start as *mut route::Table);
        // SAFETY: `home` is new, aligned and large enough for the table, the offsets and the code.
        let (installed, room) = unsafe {
            table.write(route::Table { text: text.start, size: text.len(), code: code.start });
            let installed = std::slice::from_raw_parts_mut(table.add(1).cast(), text.len());
            (installed, shadow::memory_mut(&code))
        };
        hand_over(offsets, installed);
        let layout = Layout { home, text: text.start, offsets: installed, code, functions };
        for Link { at, lead, is_copy, to } in links {
            let (at, to) =
                (at as usize, if is_copy { layout.copy_of(to).unwrap_or(to) } else { to });
            let distance =
                to.wrapping_sub(layout.code.start + at + usize::from(lead)).cast_signed();
            bytes[at..at + 4].copy_from_slice(&i32::try_from(distance).ok()?.to_le_bytes());
        }
        hand_over(bytes, room);
        Some(layout)
    }

    pub fn function(
        &mut self,
        function: &Function,
        code: &[Instruction],
        plan: &Plan,
        patches: &Patches,
    ) {
        let (extent, start) = (function.code.clone(), self.code.len());
        let live = flow::live(code, self.side, &mut self.factory);
        let is_single = function.is_single();
        let red_zone = if is_single && code.iter().any(is_call) { 0 } else { RED_ZONE };
        let framed = is_single && code.iter().take(4).any(sets_frame_pointer);
        for (at, instruction) in code.iter().enumerate() {
            let ip = instruction.ip() as usize;
            self.offsets[ip - self.text.span.start] = self.code.len() as u32;
            if self.is_debugged && plan.is_way(ip) {
                // A breakpoint may be there. The patch leads back to just after this jump.
                self.jump(Code::Jmp_rel32_64, Target::Original(ip));
            }
            if !self.is_harmless(instruction, framed)
                && let Some((what, size)) = operand::classify(instruction, &mut self.factory)
            {
                self.check(instruction, what, size, live[at], red_zone);
            }
            if self.side == Side::Host && may_end_frame(instruction, &extent) {
                let mut top = Instruction::default();
                top.set_memory_base(Register::RSP);
                top.set_ip(instruction.ip());
                self.check(&top, Use::Return, 1, live[at], RED_ZONE);
            }
            self.relocate(instruction, patches);
        }
        self.jump(Code::Jmp_rel32_64, Target::Copy(extent.end));
        let body = start..self.code.len();
        std::mem::take(&mut self.detours).into_iter().for_each(|detour| self.detour(&detour));
        self.functions.push(FunctionCopy { original: extent, body, end: self.code.len() });
    }

    /// A constant is never wrong, and nor is a kernel's own frame.
    fn is_harmless(&self, instruction: &Instruction, framed: bool) -> bool {
        match instruction.memory_base() {
            Register::RIP => {
                let addr = instruction.ip_rel_memory_address() as usize;
                self.constants.iter().any(|span| span.contains(&addr))
            }
            Register::RSP => self.side == Side::Device,
            Register::RBP => self.side == Side::Device && framed,
            _ => false,
        }
    }

    fn check(
        &mut self,
        instruction: &Instruction,
        what: Use,
        size: usize,
        live: Live,
        red_zone: i32,
    ) {
        // An unwinder may need `rbp` after its last use, and a debugger any register.
        let spare = live.spare().filter(|&spare| spare != Register::RBP && !self.is_debugged);
        let (register, spills) = (spare.unwrap_or(Register::RAX), spare.is_none());
        let skipped = if spills || live.flags() { red_zone } else { 0 };
        let spill =
            Spill { skips_red_zone: skipped != 0, saves_rax: spills, saves_flags: live.flags() };
        self.move_stack(-skipped);
        if spills {
            self.emit(Op::Push(register));
        }
        if live.flags() {
            self.emit(Op::PushFlags);
            if self.is_debugged {
                self.emit(Op::ClearTrapFlag);
            }
        }
        self.with_operand(instruction, spill.depth(), |at| {
            Instruction::with2(Code::Lea_r64_m, register, at)
        });
        self.emit(Op::FlipBit(register, shadow::bit()));
        let mut jumps = Vec::new();
        let mut done = 0;
        while done < size {
            let width = 1 << (size - done).min(8).ilog2();
            self.compare(register, done, width);
            jumps.push(self.emit(Op::Jump(Code::Jne_rel32_64)));
            done += width;
        }
        let packed = access::pack(self.side, what, size, spill);
        self.detours.push(Detour { jumps, register, packed, pc: instruction.ip() as usize });
        if live.flags() {
            self.pop_flags();
        }
        if spills {
            self.emit(Op::Pop(register));
        }
        self.move_stack(skipped);
    }

    /// After a debugger has stepped over `popf`, Linux leaves the trap flag set for good. So under
    /// one the flags come back through `rax`, which is then always saved.
    fn pop_flags(&mut self) {
        if !self.is_debugged {
            self.emit(Op::PopFlags);
            return;
        }
        /// The overflow flag, within the flags' second byte.
        const OVERFLOW: i32 = 8;
        self.emit(Op::Pop(Register::RAX));
        let steps = [
            Instruction::with2(Code::Xchg_rm8_r8, Register::AL, Register::AH),
            Instruction::with2(Code::And_AL_imm8, Register::AL, OVERFLOW),
            Instruction::with2(Code::Add_AL_imm8, Register::AL, i32::from(i8::MAX)),
            Ok(Instruction::with(Code::Sahf)),
        ];
        steps.into_iter().for_each(|step| self.assembler.append(&mut self.code, step));
    }

    /// Compares `width` bytes of the shadow with the state that lets this side's code run on.
    fn compare(&mut self, register: Register, offset: usize, width: usize) {
        let code = match width {
            1 => Code::Cmp_rm8_imm8,
            2 => Code::Cmp_rm16_imm8,
            4 => Code::Cmp_rm32_imm8,
            _ => Code::Cmp_rm64_imm8,
        };
        let state = if self.side == Side::Host { 0 } else { device::VALID };
        self.emit(Op::Compare(code, register, (shadow::SKEW + offset) as i32, state.cast_signed()));
    }

    /// Calls [`trap::failed`].
    fn detour(&mut self, &Detour { ref jumps, register, packed, pc }: &Detour) {
        jumps.iter().for_each(|&end| self.aim(end, self.code.len()));
        self.move_stack(-RED_ZONE);
        self.emit(Op::Push(register));
        self.emit(Op::PushNumber(packed.cast_signed()));
        // This pushes `pc`, counted from the return address of the call.
        let pushed = self.emit(Op::PushNumber(0));
        self.within(Op::Relative(Code::Call_rm64), TRAP);
        self.add_link(pushed - 4, Target::Original(pc));
        self.move_stack(RED_ZONE + 24);
        self.within(Op::Jump(Code::Jmp_rel32_64), jumps[jumps.len() - 1]);
    }

    fn relocate(&mut self, instruction: &Instruction, patches: &Patches) {
        let (ip, size) = (instruction.ip() as usize, instruction.len());
        match instruction.flow_control() {
            _ if is_call(instruction) && patches.is_free(&(ip..ip + size)) => {
                self.jump(Code::Jmp_rel32_64, Target::Original(ip))
            }
            _ if is_call(instruction) => self.imitate_call(instruction),
            FlowControl::UnconditionalBranch | FlowControl::ConditionalBranch => {
                let target = Target::Copy(instruction.near_branch_target() as usize);
                self.jump(instruction.code().as_near_branch(), target);
            }
            FlowControl::IndirectBranch => {
                self.move_stack(-RED_ZONE);
                self.push_operand(instruction, RED_ZONE);
                self.emit(Op::Push(Register::RAX));
                let table = self.code_start().wrapping_neg();
                self.within(Op::Address(Register::RAX), table);
                self.within(Op::Relative(Code::Jmp_rm64), ROUTER);
            }
            // gdb disregards the unwinding tables at a bare `ret`. The prefix changes nothing else.
            FlowControl::Return if self.is_debugged && size == 1 => {
                self.code.push(REP_PREFIX);
                self.copy(instruction);
            }
            _ => self.copy(instruction),
        }
    }

    fn copy(&mut self, instruction: &Instruction) {
        let bytes = self.text.bytes(&(instruction.ip() as usize..instruction.next_ip() as usize));
        let start = self.code.len();
        self.code.extend_from_slice(bytes);
        if instruction.is_ip_rel_memory_operand() {
            let mut decoder = Decoder::new(64, bytes, DecoderOptions::NONE);
            let again = decoder.decode();
            let at = start + decoder.get_constant_offsets(&again).displacement_offset();
            let target = Target::Original(instruction.ip_rel_memory_address() as usize);
            self.add_link(at, target);
        }
    }

    /// Pushes the original return address and jumps, for a call that a patch has overwritten.
    fn imitate_call(&mut self, call: &Instruction) {
        let push_return = Op::Relative(Code::Push_rm64);
        let pushed;
        if call.is_call_near() {
            pushed = self.emit(push_return);
            self.jump(Code::Jmp_rel32_64, Target::Copy(call.near_branch_target() as usize));
        } else {
            // The target waits just below the return address.
            self.push_operand(call, 0);
            self.emit(Op::OnStack(Code::Pop_rm64, -16));
            pushed = self.emit(push_return);
            self.emit(Op::OnStack(Code::Jmp_rm64, -8));
        }
        // The address is the operand of an instruction that never runs, so that all of a copy decodes.
        let holder = Instruction::with2(Code::Mov_r64_imm64, Register::RAX, call.next_ip());
        self.assembler.append(&mut self.code, holder);
        self.aim(pushed, self.code.len() - 8);
    }

    /// Pushes the target of an indirect jump or call.
    fn push_operand(&mut self, instruction: &Instruction, depth: i32) {
        if instruction.op0_kind() == OpKind::Register {
            self.emit(Op::Push(instruction.op0_register()));
        } else {
            self.with_operand(instruction, depth, |at| Instruction::with1(Code::Push_rm64, at));
        }
    }

    /// An instruction with another's memory operand, when the stack is `depth` bytes deeper.
    fn with_operand(
        &mut self,
        other: &Instruction,
        depth: i32,
        build: impl Fn(MemoryOperand) -> Built,
    ) {
        let (base, segment_prefix) = (other.memory_base(), other.segment_prefix());
        if other.is_ip_rel_memory_operand() {
            let operand = MemoryOperand { segment_prefix, ..RELATIVE };
            self.assembler.append(&mut self.code, build(operand));
            let target = Target::Original(other.ip_rel_memory_address() as usize);
            return self.add_link(self.code.len() - 4, target);
        }
        let extra = if base == Register::RSP { depth } else { 0 };
        let offset = other.memory_displacement32().cast_signed().wrapping_add(extra);
        let (index, scale) = (other.memory_index(), other.memory_index_scale());
        let plain = MemoryOperand::with_base_displ(base, offset.into());
        let operand = MemoryOperand { segment_prefix, index, scale, ..plain };
        self.assembler.append(&mut self.code, build(operand));
    }

    fn move_stack(&mut self, bytes: i32) {
        if bytes != 0 {
            self.emit(Op::MoveStack(bytes));
        }
    }

    /// Returns where the instruction ends.
    fn emit(&mut self, op: Op) -> usize {
        self.assembler.append_op(&mut self.code, op);
        self.code.len()
    }

    fn jump(&mut self, code: Code, target: Target) {
        let end = self.emit(Op::Jump(code));
        self.add_link(end - 4, target);
    }

    /// The distance `at` a place counts from the end of the code so far.
    fn add_link(&mut self, at: usize, target: Target) {
        let (Target::Copy(to) | Target::Original(to)) = target;
        let (lead, is_copy) = ((self.code.len() - at) as u8, matches!(target, Target::Copy(_)));
        self.links.push(Link { at: at as u32, lead, is_copy, to });
    }

    /// An instruction that ends in the distance to a place in the code.
    fn within(&mut self, op: Op, offset: usize) {
        let end = self.emit(op);
        self.aim(end, offset);
    }

    /// Makes the distance with which an instruction ends lead to a place in the code.
    fn aim(&mut self, end: usize, offset: usize) {
        self.code[end - 4..end].copy_from_slice(&(offset.wrapping_sub(end) as u32).to_le_bytes());
    }
}

/// Copies a list from its end and shrinks it as it goes, so that it is never in memory twice.
fn hand_over<T: Copy>(mut list: Vec<T>, room: &mut [T]) {
    for part in room.rchunks_mut(1 << 20) {
        let rest = list.len() - part.len();
        part.copy_from_slice(&list[rest..]);
        list.truncate(rest);
        list.shrink_to_fit();
    }
}

/// A return, or what may be a tail call.
fn may_end_frame(instruction: &Instruction, function: &Span) -> bool {
    match instruction.flow_control() {
        FlowControl::Return | FlowControl::IndirectBranch => true,
        _ => jump_target(instruction).is_some_and(|to| !function.contains(&to)),
    }
}
