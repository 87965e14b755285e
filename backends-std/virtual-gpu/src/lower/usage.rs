//! What becomes of each register: how long it lives, and what a value in it is for.

use lighter_host::accesses::Purpose;

use super::names::{Body, Entry, Instruction, Name, Operand};
use crate::ptx::Literal;

/// The instructions whose first operand is a register that they read.
const READS_FIRST: [&str; 6] = ["bar", "barrier", "brx", "call", "nanosleep", "stackrestore"];
/// The instructions that only compute, and take any operands.
const PURE: [&str; 21] = [
    "abs", "add", "and", "bfe", "cvt", "cvta", "div", "fma", "mad", "max", "min", "mov", "mul",
    "neg", "not", "or", "selp", "setp", "shl", "shr", "sub",
];
/// How many instructions after a load are searched for the store of a bit-field.
const LOOK_AHEAD: usize = 16;

#[derive(Clone, Copy, Default)]
struct Register {
    /// The positions of its first and last mention, and of the first instruction that reads it.
    span: Option<(usize, usize)>,
    first_read: Option<usize>,
    /// Whether it is written before it is read, with no label between its mentions. It can then
    /// share its row with others.
    is_temporary: bool,
    /// Whether anything reads it but to store it.
    is_computed_on: bool,
    /// Whether it is some address with its low bits cleared.
    is_rounded_down: bool,
    /// How many instructions write it.
    definitions: u32,
    /// Whether it is of a kernel, and a thread computes the same for it in every block.
    is_invariant: bool,
    /// The variable and the offset whose address it always holds, if it does.
    points_at: Option<(Name, u64)>,
}

pub struct Usage<'a> {
    body: &'a Body<'a>,
    registers: Vec<Register>,
    pub moves_stack_pointer: bool,
}

fn registers_in(operand: &Operand) -> impl Iterator<Item = usize> {
    operand.names().filter_map(|name| match name {
        Name::Register(index) => Some(*index as usize),
        _ => None,
    })
}

/// The operand that an instruction writes, if there is one, and those that it reads.
fn split<'a>(instruction: &'a Instruction<'_>) -> (&'a [Operand], &'a [Operand]) {
    let writes = match instruction.operands.first() {
        None | Some(Operand::Address(..)) => false,
        Some(_) => !READS_FIRST.contains(&instruction.mnemonic()),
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
                register.is_computed_on |= !is_stored;
            }
        }
        let clears_low_bits = Operand::Literal(Literal::Integer(-4i64 as u64));
        let is_rounded_down = mnemonic == "and" && read.contains(&clears_low_bits);
        for register in written.iter().flat_map(registers_in) {
            let is_set = instruction.guard.is_none();
            let register = self.mention(register, position, is_set, last_label);
            register.is_rounded_down = is_rounded_down;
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

    pub fn is_rounded_down(&self, address: &Operand) -> bool {
        registers_in(address).any(|index| self.registers[index].is_rounded_down)
    }

    fn instructions_from(
        &self,
        position: usize,
    ) -> impl Iterator<Item = &'a Instruction<'a>> + use<'a> {
        self.body.entries[position..].iter().filter_map(|entry| match entry {
            Entry::Instruction(instruction) => Some(instruction),
            Entry::Label(_) => None,
        })
    }

    pub fn purpose_of_load(&self, position: usize) -> Purpose {
        let load = self.instructions_from(position).next().map(|load| &load.operands[..]);
        let Some([loaded, address, ..]) = load else { return Purpose::Value };
        let registers = || registers_in(loaded).map(|index| self.registers[index]);
        if !loaded.elements().iter().all(|element| self.is_read(element)) {
            Purpose::Part
        } else if !registers().any(|register| register.is_computed_on) {
            Purpose::Copy
        } else if registers().any(|register| self.is_merged_into(register, address, position)) {
            Purpose::Write
        } else {
            Purpose::Value
        }
    }

    /// Whether a loaded value has bits set or cleared, and is stored again.
    fn is_merged_into(&self, register: Register, address: &Operand, load: usize) -> bool {
        let user = register.first_read.and_then(|at| self.instructions_from(at).next());
        let masks = user.is_some_and(|user| {
            let by_literal = matches!(user.operands.last(), Some(Operand::Literal(_)));
            matches!(user.mnemonic(), "and" | "or") && by_literal
        });
        let mut later = self.instructions_from(load).take(LOOK_AHEAD);
        masks
            && later
                .any(|store| store.mnemonic() == "st" && store.operands.first() == Some(address))
    }
}
