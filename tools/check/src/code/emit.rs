//! Writes the copies of functions.

use iced_x86::{
    Decoder, DecoderOptions, FlowControl, Instruction, InstructionInfoFactory, OpKind, Register,
};

use super::flow::{self, Live};
use super::plan::Plan;
use super::{is_call, jump_target, operand, trap};
use crate::access::{self, Side, Use};
use crate::shadow::{self, Span, device};

/// The bytes below the stack pointer that a function without calls may use.
pub const RED_ZONE: i32 = 128;
const RSP: u8 = 4;

/// The places of the words that precede the code.
const ROUTER: usize = 0;
const TRAP: usize = 8;

/// Where four bytes of code lead.
#[derive(Clone, Copy)]
enum Target {
    /// To the copy of this instruction, if it has one.
    Copy(usize),
    /// To this very address.
    Original(usize),
}

/// A distance to fill in. A large program has millions.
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
    register: u8,
    packed: u32,
    pc: usize,
}

pub struct Emitter<'a> {
    side: Side,
    text: Span,
    constants: &'a [Span],
    code: Vec<u8>,
    /// For each byte of the text, where its instruction's copy is; zero if nowhere.
    offsets: Vec<u32>,
    links: Vec<Link>,
    detours: Vec<Detour>,
    factory: InstructionInfoFactory,
}

impl<'a> Emitter<'a> {
    pub fn new(side: Side, text: Span, constants: &'a [Span]) -> Self {
        let header = [trap::route as *const () as usize, trap::failed as *const () as usize];
        let (code, offsets) = (header.map(usize::to_le_bytes).concat(), vec![0; text.len()]);
        let factory = InstructionInfoFactory::new();
        Self { side, text, constants, code, offsets, links: vec![], detours: vec![], factory }
    }

    /// The bytes that [`install`](Self::install) needs: a [`trap::Table`], the offsets, the code.
    pub fn size(&self) -> usize {
        self.code_start() + self.code.len()
    }

    fn code_start(&self) -> usize {
        (size_of::<trap::Table>() + size_of_val(&self.offsets[..])).next_multiple_of(64)
    }

    /// Puts it all in `home`, and returns what gives the address of an instruction's copy there.
    /// Fails if a distance is too great.
    pub fn install(self, home: &Span) -> Option<impl Fn(usize) -> usize + use<>> {
        let base = home.start + self.code_start();
        let Self { text, mut code, offsets, links, .. } = self;
        let start = home.start as *mut trap::Table;
        // SAFETY: `home` is new, aligned and large enough for the table and the offsets.
        let installed = unsafe {
            start.write(trap::Table { text: text.start, size: text.len(), code: base });
            std::slice::from_raw_parts_mut(start.add(1).cast::<u32>(), text.len())
        };
        let copy_of = move |offsets: &[u32], addr: usize| {
            let offset = offsets.get(addr.wrapping_sub(text.start)).filter(|&&offset| offset != 0);
            offset.map_or(addr, |&offset| base + offset as usize)
        };
        for Link { at, lead, is_copy, to } in links {
            let (at, to) = (at as usize, if is_copy { copy_of(&offsets, to) } else { to });
            let distance = to.wrapping_sub(base + at + usize::from(lead)).cast_signed();
            code[at..at + 4].copy_from_slice(&i32::try_from(distance).ok()?.to_le_bytes());
        }
        hand_over(offsets, installed);
        let room = shadow::memory(&(base..base + code.len()));
        hand_over(code, room);
        Some(move |addr| copy_of(installed, addr))
    }

    pub fn function(&mut self, code: &[Instruction], plan: &Plan) {
        let (Some(first), Some(last)) = (code.first(), code.last()) else { return };
        let extent = first.ip() as usize..last.next_ip() as usize;
        let live = flow::live(code, self.side, &mut self.factory);
        let red_zone = if code.iter().any(is_call) { 0 } else { RED_ZONE };
        let framed = code.iter().take(4).any(sets_frame_pointer);
        for (at, instruction) in code.iter().enumerate() {
            self.offsets[instruction.ip() as usize - self.text.start] = self.code.len() as u32;
            if !self.is_harmless(instruction, framed)
                && let Some((what, size)) = operand::classify(&code[at..], &mut self.factory)
            {
                self.check(instruction, what, size, live[at], red_zone);
            }
            if self.side == Side::Host && may_end_frame(instruction, &extent) {
                let mut top = Instruction::default();
                top.set_memory_base(Register::RSP);
                top.set_ip(instruction.ip());
                self.check(&top, Use::Return, 1, live[at], RED_ZONE);
            }
            self.relocate(instruction, plan);
        }
        self.link(&[0xe9], Target::Copy(extent.end));
        std::mem::take(&mut self.detours).into_iter().for_each(|detour| self.detour(&detour));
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
        let (register, spills) = (live.spare().unwrap_or(0), live.spare().is_none());
        let skipped = if spills || live.flags() { red_zone } else { 0 };
        let saved =
            [(spills, 0x50, 0x58), (live.flags(), 0x9c, 0x9d)].into_iter().filter(|save| save.0);
        self.move_stack(-skipped);
        // push rax; pushfq
        self.code.extend(saved.clone().map(|(_, push, _)| push));
        let depth = skipped + 8 * saved.clone().count() as i32;
        // lea register, [operand]; btc register, bit
        self.with_operand(0x48, 0x8d, register, instruction, depth);
        self.code.extend([0x48 | register >> 3, 0x0f, 0xba, 0xf8 | register & 7, shadow::bit()]);
        let mut jumps = Vec::new();
        let mut done = 0;
        while done < size {
            let width = 1 << (size - done).min(8).ilog2();
            self.compare(register, done, width);
            // jne
            self.code.extend([0x0f, 0x85, 0, 0, 0, 0]);
            jumps.push(self.code.len());
            done += width;
        }
        let packed = access::pack(self.side, what, size, depth);
        self.detours.push(Detour { jumps, register, packed, pc: instruction.ip() as usize });
        self.code.extend(saved.rev().map(|(_, _, pop)| pop));
        self.move_stack(skipped);
    }

    /// `cmp [register + SKEW + offset], state`, for the state that lets this side's code run on.
    fn compare(&mut self, register: u8, offset: usize, width: usize) {
        self.code.extend((width == 2).then_some(0x66));
        let rex = if width == 8 { 0x48 } else { 0x40 } | register >> 3;
        self.code.extend([rex, if width == 1 { 0x80 } else { 0x83 }, 0xb8 | register & 7]);
        self.code.extend((register & 7 == RSP).then_some(0x24));
        self.code.extend(((shadow::SKEW + offset) as u32).to_le_bytes());
        self.code.push(if self.side == Side::Host { 0 } else { device::VALID });
    }

    /// Calls [`trap::failed`].
    fn detour(&mut self, &Detour { ref jumps, register, packed, pc }: &Detour) {
        for &end in jumps {
            let distance = (self.code.len() - end) as u32;
            self.code[end - 4..end].copy_from_slice(&distance.to_le_bytes());
        }
        self.move_stack(-RED_ZONE);
        // push register; push packed; push (pc, counted from the return address); call [TRAP]
        self.code.extend([0x40 | register >> 3, 0x50 | register & 7, 0x68]);
        self.code.extend(packed.to_le_bytes());
        self.code.extend([0x68, 0, 0, 0, 0]);
        let distance = self.code.len() - 4;
        self.within(&[0xff, 0x15], TRAP);
        self.add_link(distance, Target::Original(pc));
        self.move_stack(RED_ZONE + 24);
        self.within(&[0xe9], jumps[jumps.len() - 1]);
    }

    fn relocate(&mut self, instruction: &Instruction, plan: &Plan) {
        let (ip, size) = (instruction.ip() as usize, instruction.len());
        let target = || Target::Copy(instruction.near_branch_target() as usize);
        match instruction.flow_control() {
            _ if is_call(instruction) && plan.is_intact(ip, size) => {
                self.link(&[0xe9], Target::Original(ip))
            }
            _ if is_call(instruction) => self.imitate_call(instruction),
            FlowControl::UnconditionalBranch => self.link(&[0xe9], target()),
            FlowControl::ConditionalBranch => {
                self.link(&[0x0f, 0x80 | (instruction.condition_code() as u8 - 1)], target());
            }
            FlowControl::IndirectBranch => {
                self.move_stack(-RED_ZONE);
                self.push_operand(instruction, RED_ZONE);
                // push rax; lea rax, [table]; jmp [ROUTER]
                self.code.push(0x50);
                self.within(&[0x48, 0x8d, 0x05], self.code_start().wrapping_neg());
                self.within(&[0xff, 0x25], ROUTER);
            }
            _ => self.copy(instruction),
        }
    }

    fn copy(&mut self, instruction: &Instruction) {
        let bytes = shadow::memory(&(instruction.ip() as usize..instruction.next_ip() as usize));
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
        if call.is_call_near() {
            // push [rip + 5]; jmp target
            self.code.extend([0xff, 0x35, 5, 0, 0, 0]);
            self.link(&[0xe9], Target::Copy(call.near_branch_target() as usize));
        } else {
            self.push_operand(call, 0);
            // pop [rsp - 16]; push [rip + 4]; jmp [rsp - 8]
            self.code
                .extend([0x8f, 0x44, 0x24, 0xf0, 0xff, 0x35, 4, 0, 0, 0, 0xff, 0x64, 0x24, 0xf8]);
        }
        self.code.extend(call.next_ip().to_le_bytes());
    }

    /// Pushes the target of an indirect jump or call.
    fn push_operand(&mut self, instruction: &Instruction, depth: i32) {
        if instruction.op0_kind() == OpKind::Register {
            let register = instruction.op0_register().number() as u8;
            return self.code.extend([0x40 | register >> 3, 0x50 | register & 7]);
        }
        self.code.extend((instruction.memory_segment() == Register::FS).then_some(0x64));
        self.with_operand(0x40, 0xff, 6, instruction, depth);
    }

    /// An instruction with another's memory operand, when the stack is `depth` bytes deeper.
    fn with_operand(&mut self, rex: u8, opcode: u8, register: u8, other: &Instruction, depth: i32) {
        let (rex, register) = (rex | register >> 3 << 2, (register & 7) << 3);
        if other.is_ip_rel_memory_operand() {
            let target = Target::Original(other.ip_rel_memory_address() as usize);
            return self.link(&[rex, opcode, register | 5], target);
        }
        let number =
            |register: Register| (register != Register::None).then(|| register.number() as u8);
        let (base, index) =
            (number(other.memory_base()), number(other.memory_index()).unwrap_or(RSP));
        let (mode, base) = base.map_or((0, 5), |base| (0x80, base));
        let scale = other.memory_index_scale().ilog2() as u8;
        let rex = rex | index >> 3 << 1 | base >> 3;
        self.code.extend([
            rex,
            opcode,
            mode | register | 4,
            scale << 6 | (index & 7) << 3 | base & 7,
        ]);
        let extra = if base == RSP { depth } else { 0 };
        self.code.extend(other.memory_displacement32().wrapping_add_signed(extra).to_le_bytes());
    }

    /// `lea rsp, [rsp + bytes]`
    fn move_stack(&mut self, bytes: i32) {
        if bytes != 0 {
            self.code.extend([0x48, 0x8d, 0xa4, 0x24].into_iter().chain(bytes.to_le_bytes()));
        }
    }

    /// An instruction that ends in the distance to `target`.
    fn link(&mut self, opcode: &[u8], target: Target) {
        self.code.extend(opcode.iter().chain(&[0; 4]));
        self.add_link(self.code.len() - 4, target);
    }

    /// The distance `at` a place counts from the end of the code so far.
    fn add_link(&mut self, at: usize, target: Target) {
        let (Target::Copy(to) | Target::Original(to)) = target;
        let (lead, is_copy) = ((self.code.len() - at) as u8, matches!(target, Target::Copy(_)));
        self.links.push(Link { at: at as u32, lead, is_copy, to });
    }

    /// An instruction that ends in the distance to a place in the code.
    fn within(&mut self, opcode: &[u8], offset: usize) {
        let distance = offset.wrapping_sub(self.code.len() + opcode.len() + 4) as u32;
        self.code.extend(opcode.iter().chain(&distance.to_le_bytes()));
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

fn sets_frame_pointer(instruction: &Instruction) -> bool {
    instruction.mnemonic() == iced_x86::Mnemonic::Mov
        && (instruction.op0_register(), instruction.op1_register())
            == (Register::RBP, Register::RSP)
}

/// A return, or what may be a tail call.
fn may_end_frame(instruction: &Instruction, function: &Span) -> bool {
    match instruction.flow_control() {
        FlowControl::Return | FlowControl::IndirectBranch => true,
        _ => jump_target(instruction).is_some_and(|to| !function.contains(&to)),
    }
}
