//! Turns a function's syntax tree into [`Code`].
//!
//! [`names`] finds what each name stands for, [`fusion`] joins instructions, and [`usage`] finds
//! what becomes of each register. Then the table of instructions adds each one's operations to a
//! [`Lowering`]. Last, [`order`] sorts the basic blocks, and [`layout`] joins them.

mod draft;
mod fusion;
mod layout;
mod names;
mod operands;
mod order;
mod purpose;
mod special;
mod usage;

use std::ops::Range;

use self::draft::{Action, Draft};
use self::names::{Body, Entry, Resolved};
pub use self::names::{Instruction, Name, Operand};
use self::operands::Registers;
use self::usage::Usage;
use crate::code::{Code, Exit, Label};
use crate::instructions;
use crate::machine::{Constants, Machine, Step};
use crate::module::Symbol;
use crate::ops::{Op, Ops};
use crate::ptx::{self, Type};

/// What is wrong with an instruction.
#[derive(Clone, Copy, Debug)]
pub enum Refusal {
    /// Its opcode, or one of its modifiers.
    Unsupported,
    Operands,
}

pub type Result<T = ()> = std::result::Result<T, Refusal>;

/// Lowers the function that starts on `line`. `symbol` looks up the names outside it.
pub fn function(
    function: ptx::Function<'_>,
    line: u32,
    symbol: &dyn Fn(&str) -> Option<Symbol>,
) -> ptx::Result<Code> {
    let is_kernel = function.is_kernel;
    let Resolved { mut body, frame } = names::resolve(function, line, symbol)?;
    fusion::fuse(&mut body);
    let usage = Usage::of(&body, is_kernel);
    let mut lowering = Lowering::new(&body, &usage, frame.variables.start, line);
    for (position, entry) in body.entries.iter().enumerate() {
        match entry {
            Entry::Label(label) => lowering.begin(*label),
            Entry::Instruction(instruction) => lowering.add(position, instruction)?,
        }
    }
    lowering.blocks[lowering.current as usize].line = lowering.line;
    let Lowering { blocks, prologue, registers, constants: _constants, .. } = lowering;
    let (ops, blocks) = layout::lay_out(order::sorted(blocks));
    Ok(Code { ops, blocks, prologue, register_bytes: registers.bytes(), frame, _constants })
}

/// Lays out variables from `end` on, each aligned and padded to `unit` at least.
pub fn pack(variables: &[ptx::Variable<'_>], unit: usize, end: &mut usize) -> Vec<Range<usize>> {
    let place = |variable: &ptx::Variable<'_>| {
        let start = end.next_multiple_of(variable.align.max(unit));
        // No frame or launch is so large, and sums stay far from overflow.
        *end = (start + variable.size.next_multiple_of(unit)).min(1 << 48);
        start..*end
    };
    variables.iter().map(place).collect()
}

/// A function that is being lowered, and the instruction that it has come to.
pub struct Lowering<'a> {
    body: &'a Body<'a>,
    usage: &'a Usage<'a>,
    /// Where the function's variables start in its frame.
    variables: u32,
    blocks: Vec<Draft>,
    current: Label,
    /// See [`Code::prologue`]. The instruction at hand goes there if it is invariant.
    prologue: Ops,
    is_invariant: bool,
    registers: Registers,
    pub constants: Constants,
    /// The instruction's index among the body's entries, and its line.
    position: usize,
    pub line: u32,
    /// Its modifiers that have not been taken yet.
    modifiers: Vec<&'a str>,
    operands: &'a [Operand],
    /// How many of those have been asked for.
    operands_used: usize,
    /// What moves its results into registers of another width.
    epilogue: Vec<Op>,
}

impl<'a> Lowering<'a> {
    fn new(body: &'a Body<'a>, usage: &'a Usage<'a>, variables: u32, line: u32) -> Self {
        let mut lowering = Self {
            body,
            usage,
            variables,
            blocks: (0..body.labels).map(|_| Draft::default()).collect(),
            current: 0,
            prologue: Ops::default(),
            is_invariant: false,
            registers: Registers::new(body.registers.len()),
            constants: Constants::default(),
            position: 0,
            line,
            modifiers: Vec::new(),
            operands: &[],
            operands_used: 0,
            epilogue: Vec::new(),
        };
        if usage.moves_stack_pointer {
            instructions::start_stack_pointer(&mut lowering);
        }
        lowering
    }

    fn add(&mut self, position: usize, instruction: &'a Instruction<'a>) -> ptx::Result {
        let Instruction { line, opcode, .. } = *instruction;
        (self.position, self.line) = (position, line);
        (self.operands, self.operands_used) = (&instruction.operands, 0);
        self.is_invariant = self.usage.is_invariant(instruction);
        self.modifiers.clear();
        self.modifiers.extend(opcode.split('.').skip(1));
        self.guarded(instruction).map_err(|refusal| {
            let message = match refusal {
                Refusal::Unsupported => format!("the instruction `{opcode}` is not supported"),
                Refusal::Operands => format!("`{opcode}` does not take these operands"),
            };
            ptx::Error { line, message }
        })?;
        self.release_registers(instruction);
        Ok(())
    }

    /// Lanes whose guard is false branch around the instruction.
    fn guarded(&mut self, instruction: &'a Instruction<'a>) -> Result {
        let guard = instruction.guard.as_ref().map(|guard| self.flag(guard)).transpose()?;
        let after = guard.map(|guard| {
            let after = self.new_block();
            self.end_block(Exit::Branch(!guard, after));
            after
        });
        instructions::lower(instruction.mnemonic(), self)?;
        std::mem::take(&mut self.epilogue).into_iter().for_each(|op| self.push(op));
        after.into_iter().for_each(|after| self.begin(after));
        if !self.modifiers.is_empty() {
            return Err(Refusal::Unsupported);
        }
        (self.operands_used == self.operands.len()).then_some(()).ok_or(Refusal::Operands)
    }

    fn new_block(&mut self) -> Label {
        self.blocks.push(Draft::default());
        self.blocks.len() as Label - 1
    }

    fn close(&mut self, exit: Exit, next: Label) {
        let block = &mut self.blocks[self.current as usize];
        (block.exit, block.next, block.line) = (exit, next, self.line);
    }

    /// Falls through to a label.
    fn begin(&mut self, label: Label) {
        self.close(Exit::Jump, label);
        self.current = label;
    }

    /// Ends the basic block. What is added next is where lanes go on.
    pub fn end_block(&mut self, exit: Exit) {
        let next = self.new_block();
        self.close(exit, next);
        self.current = next;
    }

    pub fn jump(&mut self, label: Label) {
        self.close(Exit::Jump, label);
        self.current = self.new_block();
    }

    /// Adds an operation, which must be `#[inline(always)]`.
    pub fn emit(&mut self, op: impl Fn(&mut Machine<'_>) -> Step + Send + Sync + 'static) {
        self.push(Op::new(op));
    }

    pub fn push(&mut self, op: Op) {
        self.push_with(None, op);
    }

    /// See [`Action::shortcut`].
    pub fn push_with(&mut self, shortcut: Option<Op>, op: Op) {
        let action = Action { shortcut, op, line: self.line };
        if self.is_invariant {
            self.prologue.allow_break();
            return action.add_to(&mut self.prologue);
        }
        self.blocks[self.current as usize].actions.push(action);
    }

    /// Takes the first modifier that `read` knows.
    pub fn take<T>(&mut self, mut read: impl FnMut(&'a str) -> Option<T>) -> Option<T> {
        let known = |(at, &modifier)| Some((at, read(modifier)?));
        let (at, value) = self.modifiers.iter().enumerate().find_map(known)?;
        self.modifiers.remove(at);
        Some(value)
    }

    /// Takes the first modifier that is one of these.
    pub fn one_of(&mut self, names: &[&str]) -> Option<&'a str> {
        self.take(|modifier| names.contains(&modifier).then_some(modifier))
    }

    /// Takes a modifier, if the instruction has it.
    pub fn has(&mut self, name: &str) -> bool {
        self.one_of(&[name]).is_some()
    }

    /// Takes the first type.
    pub fn ty(&mut self) -> Result<Type> {
        self.take(Type::named).ok_or(Refusal::Unsupported)
    }

    /// The first type, which stays among the modifiers.
    pub fn peek_type(&self) -> Result<Type> {
        self.modifiers.iter().find_map(|name| Type::named(name)).ok_or(Refusal::Unsupported)
    }

    pub fn operand_count(&self) -> usize {
        self.operands.len()
    }

    pub fn operand(&mut self, index: usize) -> Result<&'a Operand> {
        self.operands_used = self.operands_used.max(index + 1);
        self.operands.get(index).ok_or(Refusal::Operands)
    }

    /// The operand at `index`, if it is an integer.
    pub fn literal(&mut self, index: usize) -> Option<u64> {
        match self.operand(index) {
            Ok(&Operand::Literal(ptx::Literal::Integer(value))) => Some(value),
            _ => None,
        }
    }

    /// The labels of a `.branchtargets` list.
    pub fn targets(&self, list: u32) -> &'a [Label] {
        &self.body.target_lists[list as usize]
    }

    /// What the load at hand is for, which takes `size` bytes.
    pub fn purpose_of_load(&self, size: usize) -> lighter_device_api::accesses::Purpose {
        purpose::Load::purpose(self.usage, self.position, size)
    }

    /// The same for the store at hand.
    pub fn purpose_of_store(&self) -> lighter_device_api::accesses::Purpose {
        purpose::of_store(self.usage, self.position)
    }

    /// Whether the instruction's address is that of a word which holds something smaller.
    pub fn is_partial(&self, address: &Operand) -> bool {
        self.usage.rounded_from(address).is_some()
    }

    /// The address of that smaller thing, if the instruction at hand is an `atom` and it is known.
    pub fn exact_address(&self, address: &Operand) -> Option<Operand> {
        let instruction = self.usage.instructions_from(self.position).next()?;
        self.usage.exact_address(address).filter(|_| instruction.mnemonic() == "atom")
    }

    /// Whether anything reads the registers of an operand.
    pub fn is_read(&self, operand: &Operand) -> bool {
        self.usage.is_read(operand)
    }
}
