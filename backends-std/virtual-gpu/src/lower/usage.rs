//! What becomes of each register: how long it lives, and what is known of its value.

use super::names::{Body, Entry, Instruction, Name, Operand};
use crate::ptx::Literal;

/// The instructions that only compute, and take any operands.
const PURE: [&str; 21] = [
    "abs", "add", "and", "bfe", "cvt", "cvta", "div", "fma", "mad", "max", "min", "mov", "mul",
    "neg", "not", "or", "selp", "setp", "shl", "shr", "sub",
];
/// Rounds an address down to that of its word of 4 bytes.
const WORD_MASK: u64 = !3;

#[derive(Clone, Copy, Default)]
struct Register {
    /// The positions of its first and last mention, and of the first instruction that reads it.
    span: Option<(usize, usize)>,
    first_read: Option<usize>,
    /// Whether it is written before it is read, with no label between its mentions. It can then
    /// share its row with others.
    is_temporary: bool,
    /// Whether it is read for any other purpose than to be stored.
    is_computed_on: bool,
    /// The register whose value it has, rounded down to a multiple of 4.
    rounded_from: Option<usize>,
    /// How many instructions write it.
    definitions: u32,
    /// How many read it.
    readers: u32,
    /// Whether its value does not depend on the block, so a kernel's prologue can compute it.
    is_invariant: bool,
    /// The variable and the offset whose address it always holds, if it does.
    points_at: Option<(Name, u64)>,
}

pub struct Usage<'a> {
    pub(super) body: &'a Body<'a>,
    registers: Vec<Register>,
    pub moves_stack_pointer: bool,
}

pub(super) fn registers_in(operand: &Operand) -> impl Iterator<Item = usize> {
    operand.names().filter_map(|name| match name {
        Name::Register(index) => Some(*index as usize),
        _ => None,
    })
}

/// The operand that an instruction writes, if there is one, and those that it reads.
pub(super) fn split<'a>(instruction: &'a Instruction<'_>) -> (&'a [Operand], &'a [Operand]) {
    let writes = match (instruction.mnemonic(), instruction.operands.first()) {
        (_, None | Some(Operand::Address(..))) => false,
        ("bar" | "barrier", _) => instruction.opcode.contains(".red"),
        ("call", Some(first)) => matches!(first, Operand::List(_)),
        (mnemonic, _) => !matches!(mnemonic, "brx" | "nanosleep" | "stackrestore"),
    };
    instruction.operands.split_at(writes.into())
}

impl<'a> Usage<'a> {
    pub fn of(body: &'a Body<'a>, is_kernel: bool) -> Self {
        let registers = vec![Register::default(); body.registers.len()];
        let mut usage = Self { body, registers, moves_stack_pointer: false };
        let mut last_label = None;
        for (position, entry) in body.entries.iter().enumerate() {
            match entry {
                Entry::Label(_) => last_label = Some(position),
                Entry::Instruction(instruction) => usage.add(instruction, position, last_label),
            }
        }
        usage.instructions_from(0).for_each(|instruction| _ = usage.follow_address(instruction));
        if is_kernel {
            usage.instructions_from(0).for_each(|instruction| usage.find_invariants(instruction));
        }
        usage
    }

    fn find_invariants(&mut self, instruction: &Instruction<'_>) {
        let ((written, read), opcode) = (split(instruction), instruction.opcode);
        let is_pure = match read {
            [Operand::Address(Some(Name::Argument(_)), _)] => opcode.starts_with("ld.param"),
            _ => PURE.contains(&instruction.mnemonic()) && !opcode.contains(".cc"),
        };
        let is_invariant = |name: &Name| match *name {
            Name::Register(index) => self.registers[index as usize].is_invariant,
            Name::Special(special) => special.is_invariant(),
            _ => true,
        };
        let results = || written.iter().flat_map(registers_in);
        if is_pure
            && instruction.guard.is_none()
            && read.iter().flat_map(Operand::names).all(is_invariant)
            && results().all(|index| self.registers[index].definitions == 1)
        {
            for index in results() {
                let register = &mut self.registers[index];
                (register.is_invariant, register.is_temporary) = (true, false);
            }
        }
    }

    /// Whether an instruction belongs in the kernel's prologue.
    pub fn is_invariant(&self, instruction: &Instruction<'_>) -> bool {
        split(instruction)
            .0
            .iter()
            .flat_map(registers_in)
            .any(|index| self.registers[index].is_invariant)
    }

    /// Unoptimised code reaches each variable through a register that is set once. Knowing that
    /// saves looking at all lanes' addresses.
    fn follow_address(&mut self, instruction: &Instruction<'_>) -> Option<()> {
        let (to, from, offset) = match (instruction.mnemonic(), &instruction.operands[..]) {
            ("mov" | "cvta", [to, from]) => (to, from, 0),
            ("add", [to, from, Operand::Literal(Literal::Integer(offset))]) => (to, from, *offset),
            _ => return None,
        };
        let (&Operand::Name(Name::Register(to), 0), &Operand::Name(from, start)) = (to, from)
        else {
            return None;
        };
        let (variable, start) = self.pointee(from, start);
        let is_variable = matches!(variable, Name::Symbol(_) | Name::Local(_));
        let is_whole =
            self.body.registers[to as usize].bits == 64 && instruction.opcode.ends_with("64");
        let register = &mut self.registers[to as usize];
        (is_variable && is_whole && register.definitions == 1 && instruction.guard.is_none())
            .then(|| register.points_at = Some((variable, start.wrapping_add(offset))))
    }

    /// The same address by a variable's name, if it is known to lie at one.
    pub fn pointee(&self, name: Name, offset: u64) -> (Name, u64) {
        let Name::Register(register) = name else { return (name, offset) };
        let known = self.registers[register as usize].points_at;
        known.map_or((name, offset), |(variable, start)| (variable, start.wrapping_add(offset)))
    }

    fn add(&mut self, instruction: &Instruction<'_>, position: usize, last_label: Option<usize>) {
        let (mnemonic, (written, read)) = (instruction.mnemonic(), split(instruction));
        self.moves_stack_pointer |= matches!(mnemonic, "alloca" | "stacksave" | "stackrestore");
        for operand in read.iter().chain(&instruction.guard) {
            let is_stored = mnemonic == "st" && !matches!(operand, Operand::Address(..));
            for register in registers_in(operand) {
                let register = self.mention(register, position, false, last_label);
                register.first_read.get_or_insert(position);
                register.readers += 1;
                register.is_computed_on |= !is_stored;
            }
        }
        // The access of a `char` in the word is checked too, so its address must live until then.
        if mnemonic == "atom"
            && let Some(exact) = read.first().and_then(|address| self.rounded_from(address))
        {
            self.mention(exact, position, false, last_label);
        }
        let rounded_from = match (mnemonic, read) {
            ("and", [from, Operand::Literal(Literal::Integer(WORD_MASK))]) => {
                registers_in(from).next()
            }
            _ => None,
        };
        for register in written.iter().flat_map(registers_in) {
            let is_set = instruction.guard.is_none();
            let register = self.mention(register, position, is_set, last_label);
            register.rounded_from = rounded_from;
            register.definitions += 1;
        }
    }

    fn mention(
        &mut self,
        register: usize,
        position: usize,
        is_set: bool,
        last_label: Option<usize>,
    ) -> &mut Register {
        let register = &mut self.registers[register];
        let first = register.span.map(|(first, _)| first);
        register.is_temporary = match first {
            None => is_set,
            Some(first) => register.is_temporary && last_label < Some(first),
        };
        register.span = Some((first.unwrap_or(position), position));
        register
    }

    /// The registers whose rows are free after the instruction at `position`.
    pub fn dying(
        &self,
        instruction: &'a Instruction<'_>,
        position: usize,
    ) -> impl Iterator<Item = usize> {
        let mentioned =
            instruction.operands.iter().chain(&instruction.guard).flat_map(registers_in);
        mentioned.filter(move |&index| {
            let Register { span, is_temporary, .. } = self.registers[index];
            is_temporary && span.is_some_and(|(_, last)| last == position)
        })
    }

    pub fn is_temporary(&self, register: usize) -> bool {
        self.registers[register].is_temporary
    }

    pub fn is_read(&self, operand: &Operand) -> bool {
        registers_in(operand).any(|index| self.registers[index].first_read.is_some())
    }

    /// Whether any register of an operand is read for another purpose than to be stored.
    pub(super) fn is_computed_on(&self, operand: &Operand) -> bool {
        registers_in(operand).any(|index| self.registers[index].is_computed_on)
    }

    /// The position of the first instruction that reads a register of an operand.
    pub(super) fn first_read(&self, operand: &Operand) -> Option<usize> {
        registers_in(operand).filter_map(|index| self.registers[index].first_read).min()
    }

    /// The positions of the one instruction that writes an operand and the one that reads it, if
    /// there are no others.
    pub(super) fn only_mentions(&self, operand: &Operand) -> Option<(usize, usize)> {
        let mut all = registers_in(operand).map(|index| {
            let Register { span, definitions, readers, .. } = self.registers[index];
            span.filter(|_| (definitions, readers) == (1, 1))
        });
        let first = all.next()?;
        first.filter(|_| all.all(|other| other == first))
    }

    /// The register that was rounded down to give this address, if one was.
    pub fn rounded_from(&self, address: &Operand) -> Option<usize> {
        registers_in(address).find_map(|index| self.registers[index].rounded_from)
    }

    /// The address before it was rounded down, if a register still holds that.
    pub fn exact_address(&self, address: &Operand) -> Option<Operand> {
        let Operand::Address(_, offset) = *address else { return None };
        let exact = self.rounded_from(address)?;
        let is_kept = self.registers[exact].definitions == 1;
        is_kept.then_some(Operand::Address(Some(Name::Register(exact as u32)), offset))
    }

    pub(super) fn instructions_from(
        &self,
        position: usize,
    ) -> impl Iterator<Item = &'a Instruction<'a>> + use<'a> {
        instructions(&self.body.entries[position..])
    }
}

pub(super) fn instructions<'a>(
    entries: &'a [Entry<'a>],
) -> impl DoubleEndedIterator<Item = &'a Instruction<'a>> {
    entries.iter().filter_map(|entry| match entry {
        Entry::Instruction(instruction) => Some(instruction),
        Entry::Label(_) => None,
    })
}
