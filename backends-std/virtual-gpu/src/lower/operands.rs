//! From an instruction's operands to the rows that its operations read and write.

use super::{Instruction, Lowering, Name, Operand, Refusal, Result};
use crate::machine::Word;
use crate::machine::{Address, Flag, FlagTarget, RegisterFile, Scalar, Source, Target, Window};
use crate::module::Symbol;
use crate::ops::Op;
use crate::ptx::{Kind, Literal, Space, Type};

/// Where a register is kept.
#[derive(Clone, Copy)]
enum Home {
    Flag(FlagTarget),
    Narrow(Target<u32>),
    Wide(Target<u64>),
    /// The low and the high half of 128 bits.
    Pair([Target<u64>; 2]),
}

/// Gives registers their rows. Temporaries reuse rows, so that a warp's stay in the cache.
pub struct Registers {
    file: RegisterFile,
    homes: Vec<Option<Home>>,
    idle_narrow: Vec<Target<u32>>,
    idle_wide: Vec<Target<u64>>,
    /// The rows that only the instruction at hand uses.
    scratch: Vec<Home>,
    carry: Option<Target<u64>>,
    stack_pointer: Option<Target<u64>>,
}

impl Registers {
    pub fn new(count: usize) -> Self {
        let (file, idle_narrow, idle_wide, scratch, carry, stack_pointer) = Default::default();
        Self {
            file,
            homes: vec![None; count],
            idle_narrow,
            idle_wide,
            scratch,
            carry,
            stack_pointer,
        }
    }

    pub fn bytes(&self) -> usize {
        self.file.bytes
    }

    fn new_home(&mut self, ty: Type, is_temporary: bool) -> Home {
        fn row<W: Word>(
            file: &mut RegisterFile,
            idle: &mut Vec<Target<W>>,
            reuse: bool,
        ) -> Target<W> {
            idle.pop_if(|_| reuse).unwrap_or_else(|| file.row())
        }
        match ty.bits {
            1 => Home::Flag(self.file.flag()),
            64 => Home::Wide(row(&mut self.file, &mut self.idle_wide, is_temporary)),
            128 => Home::Pair([self.file.row(), self.file.row()]),
            _ => Home::Narrow(row(&mut self.file, &mut self.idle_narrow, is_temporary)),
        }
    }

    fn release(&mut self, home: Home) {
        match home {
            Home::Narrow(row) => self.idle_narrow.push(row),
            Home::Wide(row) => self.idle_wide.push(row),
            Home::Flag(_) | Home::Pair(_) => {}
        }
    }
}

impl Home {
    /// Its row, if that has the words of `T`.
    fn row<T: Scalar>(self) -> Option<Target<T>> {
        match self {
            Self::Narrow(row) => row.cast(),
            Self::Wide(row) => row.cast(),
            Self::Flag(_) | Self::Pair(_) => None,
        }
    }
}

/// Copies a row into one with words of the other width.
fn resize<A: Word, B: Word>(from: Source<A>, to: Target<B>, is_signed: bool) -> Op {
    // The bit that is copied upwards, if any is.
    let sign = u64::from(is_signed) << 31;
    Op::new(
        #[inline(always)]
        move |machine| {
            let extend = |word: A| B::truncate((word.bits() ^ sign).wrapping_sub(sign));
            machine.compute(
                to,
                #[inline(always)]
                |machine, lane| extend(machine.get(from, lane)),
            );
            Ok(())
        },
    )
}

impl<'a> Lowering<'a> {
    fn home(&mut self, register: u32) -> Home {
        let (index, registers) = (register as usize, &mut self.registers);
        let home = registers.homes[index].unwrap_or_else(|| {
            registers.new_home(self.body.registers[index], self.usage.is_temporary(index))
        });
        *registers.homes[index].insert(home)
    }

    pub(super) fn release_registers(&mut self, instruction: &'a Instruction<'a>) {
        let registers = &mut self.registers;
        for index in self.usage.dying(instruction, self.position) {
            registers.scratch.extend(registers.homes[index].take());
        }
        while let Some(home) = registers.scratch.pop() {
            registers.release(home);
        }
    }

    /// A row that lives until the end of the instruction.
    pub fn scratch<T: Scalar>(&mut self) -> Target<T> {
        let ty = Type::new(Kind::Bits, 8 * size_of::<T::Word>() as u32);
        let home = self.registers.new_home(ty, true);
        self.registers.scratch.push(home);
        home.row().expect("it was made for these words")
    }

    /// The carry of `add.cc` and its kin.
    pub fn carry(&mut self) -> Target<u64> {
        let Registers { carry, file, .. } = &mut self.registers;
        *carry.get_or_insert_with(|| file.row())
    }

    /// The offset in local memory from which `alloca` takes.
    pub fn stack_pointer(&mut self) -> Target<u64> {
        let Registers { stack_pointer, file, .. } = &mut self.registers;
        *stack_pointer.get_or_insert_with(|| file.row())
    }

    /// Whether an operand is a register of 64 bits.
    pub fn is_wide(&self, operand: &Operand) -> bool {
        let is_wide = |index: u32| self.body.registers[index as usize].bits == 64;
        matches!(*operand, Operand::Name(Name::Register(index), _) if is_wide(index))
    }

    /// The operand at `index`, as a value of type `ty`.
    pub fn input<T: Scalar>(&mut self, index: usize, ty: Type) -> Result<Source<T>> {
        let operand = self.operand(index)?;
        self.source(operand, ty)
    }

    /// The first operand, as a register to write.
    pub fn output<T: Scalar>(&mut self) -> Result<Target<T>> {
        let operand = self.operand(0)?;
        self.target(operand)
    }

    /// A register of another width than `T` is cut, or filled with zeros.
    pub fn source<T: Scalar>(&mut self, operand: &Operand, ty: Type) -> Result<Source<T>> {
        match *operand {
            Operand::Literal(literal) => return Ok(self.constants.uniform(literal.bits(ty))),
            Operand::Name(Name::Register(index), 0) if let Some(row) = self.home(index).row() => {
                return Ok(row.source());
            }
            _ => {}
        }
        let row = self.scratch::<T::Word>();
        self.evaluate(operand, row)?;
        Ok(row.cast().expect("it has the words of T").source())
    }

    /// Puts in a row what a name stands for, if no row of that width holds it.
    pub fn evaluate<W: Word>(&mut self, operand: &Operand, to: Target<W>) -> Result {
        let Operand::Name(name, offset) = *operand else { return Err(Refusal::Operands) };
        match name {
            Name::Register(index) if offset == 0 => match self.home(index) {
                Home::Narrow(row) => self.push(resize(row.source(), to, false)),
                Home::Wide(row) => self.push(resize(row.source(), to, false)),
                Home::Flag(_) | Home::Pair(_) => return Err(Refusal::Operands),
            },
            Name::Special(special) if offset == 0 => self.read_special(special, to),
            _ => self.evaluate_address(name, offset, to)?,
        }
        Ok(())
    }

    /// A variable's address is one in its own state space. A parameter's is generic, since it may
    /// be used as one of local memory or of parameters.
    fn evaluate_address<W: Word>(&mut self, name: Name, offset: u64, to: Target<W>) -> Result {
        let is_own = matches!(name, Name::Symbol(Symbol::Shared(_)) | Name::Local(_));
        let keep = if is_own { u32::MAX.into() } else { u64::MAX };
        match self.address_of(name, offset)? {
            Address::Fixed(address) => self.fill(to, move |_| address & keep),
            Address::Frame(offset) => self.fill(to, move |machine| machine.in_frame(offset) & keep),
            Address::Register { .. } => return Err(Refusal::Operands),
        }
        Ok(())
    }

    /// A register of another width than `T` gets the value cut, or extended as `T` is.
    pub fn target<T: Scalar>(&mut self, operand: &Operand) -> Result<Target<T>> {
        let home = match *operand {
            Operand::Name(Name::Register(index), 0) => self.home(index),
            Operand::Name(Name::Sink, 0) => return Ok(self.scratch()),
            _ => return Err(Refusal::Operands),
        };
        if let Some(row) = home.row() {
            return Ok(row);
        }
        let row = self.scratch::<T::Word>();
        self.epilogue.push(match home {
            Home::Narrow(to) => resize(row.source(), to, false),
            Home::Wide(to) => resize(row.source(), to, T::IS_SIGNED),
            Home::Flag(_) | Home::Pair(_) => return Err(Refusal::Operands),
        });
        Ok(row.cast().expect("it has the words of T"))
    }

    /// The low and the high half of a register of 128 bits.
    pub fn pair(&mut self, operand: &Operand) -> Result<[Target<u64>; 2]> {
        match *operand {
            Operand::Name(Name::Register(index), 0) if let Home::Pair(rows) = self.home(index) => {
                Ok(rows)
            }
            Operand::Name(Name::Sink, 0) => Ok([self.scratch(), self.scratch()]),
            _ => Err(Refusal::Operands),
        }
    }

    pub fn flag(&mut self, operand: &Operand) -> Result<Flag> {
        match *operand {
            Operand::Literal(Literal::Integer(value)) => Ok(self.constants.flag(value != 0)),
            Operand::Not(name) => Ok(!self.flag_target(&Operand::Name(name, 0))?.flag()),
            _ => Ok(self.flag_target(operand)?.flag()),
        }
    }

    /// The operand at `index`, as a predicate.
    pub fn input_flag(&mut self, index: usize) -> Result<Flag> {
        let operand = self.operand(index)?;
        self.flag(operand)
    }

    /// The first operand, as a predicate to write.
    pub fn output_flag(&mut self) -> Result<FlagTarget> {
        let operand = self.operand(0)?;
        self.flag_target(operand)
    }

    pub fn flag_target(&mut self, operand: &Operand) -> Result<FlagTarget> {
        match *operand {
            Operand::Name(Name::Register(index), 0) if let Home::Flag(flag) = self.home(index) => {
                Ok(flag)
            }
            Operand::Name(Name::Sink, 0) => Ok(self.registers.file.flag()),
            _ => Err(Refusal::Operands),
        }
    }

    /// A memory operand of an instruction for `space`, or for generic addresses.
    pub fn address(&mut self, operand: &Operand, space: Option<Space>) -> Result<Address> {
        let Operand::Address(name, offset) = *operand else { return Err(Refusal::Operands) };
        let (keep, window) = Window::conversion(space);
        match name.map(|name| self.usage.pointee(name, offset)) {
            None => Ok(Address::Fixed(offset & keep | window)),
            Some((name @ Name::Register(_), offset)) => {
                let base = self.source(&Operand::Name(name, 0), Type::U64)?;
                Ok(Address::Register { base, offset, keep, window })
            }
            Some((name, offset)) => self.address_of(name, offset),
        }
    }

    fn address_of(&self, name: Name, offset: u64) -> Result<Address> {
        let frame = |start: u32| Address::Frame(start.wrapping_add(offset as u32));
        Ok(match name {
            Name::Symbol(symbol) => Address::Fixed(symbol.address().wrapping_add(offset)),
            Name::Argument(start) => {
                Address::Fixed(Window::Arguments.at(start).wrapping_add(offset))
            }
            Name::Local(start) => frame(self.variables + start),
            Name::Parameter(start, _) => frame(start),
            _ => return Err(Refusal::Operands),
        })
    }
}
