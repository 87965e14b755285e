//! Links units of PTX by name, and gives their variables memory.

use super::cubin::Export;
use super::{Error, Function, Kernel, Module, SharedVariable, Symbol, Unit};
use crate::device::MAX_SHARED_BYTES;
use crate::machine::Slot;
use crate::memory::{Allocation, Kind};
use crate::ptx::{self, Item, Linkage, Parser, Position, Relocation, Space, Statement, Variable};

const PRELUDE: &str = include_str!("prelude.ptx");
/// That of a cubin's variable, whose symbol does not tell.
const ALIGNMENT: usize = 256;

/// `exports` supply what the PTX lacks.
pub fn link(mut units: Vec<Unit>, exports: &[Export<'_>]) -> Result<Module, Error> {
    units.push(Unit { text: PRELUDE.into(), ..Unit::default() });
    let texts: Vec<_> = units.iter_mut().map(|unit| std::mem::take(&mut unit.text)).collect();
    let mut linker = Linker { module: Module::default(), unit: 0, pending: Vec::new() };
    linker.module.units = units;
    for (unit, text) in texts.iter().enumerate() {
        linker.unit = unit;
        linker.add_unit(text)?;
    }
    exports.iter().try_for_each(|export| linker.add_export(export))?;
    linker.relocate()?;
    let mut module = linker.module;
    module.units.iter_mut().zip(texts).for_each(|(unit, text)| unit.text = text);
    Ok(module)
}

struct Linker<'a> {
    module: Module,
    /// The one that is being added.
    unit: usize,
    pending: Vec<Pending<'a>>,
}

/// An address that is stored once all names are known.
struct Pending<'a> {
    unit: usize,
    line: u32,
    variable: usize,
    relocation: Relocation<'a>,
}

impl<'a> Linker<'a> {
    fn add_unit(&mut self, text: &'a str) -> Result<(), Error> {
        let (mut parser, mut aliases) = (Parser::at(text, Position::START), Vec::new());
        parser.header()?;
        while let (position, Some(item)) = (parser.position(), parser.item()?) {
            match item {
                Item::Variable(variable) => self.add_variable(&variable)?,
                Item::Function(function) => self.add_function(&function, position)?,
                Item::Alias(name, function) => aliases.push((name, function, position.line)),
                Item::File(..) => {}
            }
        }
        aliases.into_iter().try_for_each(|(name, function, line)| {
            let symbol = self.find(self.unit, function, line)?;
            let is_exported = self.module.exported.contains_key(name);
            self.define(name, if is_exported { Linkage::Weak } else { Linkage::Local }, symbol);
            Ok(())
        })
    }

    /// Whether a definition would be the one that its name stands for.
    fn prevails(&self, name: &str, linkage: Linkage) -> bool {
        linkage == Linkage::Local
            || self.module.exported.get(name).is_none_or(|&(known, _)| known < linkage)
    }

    fn define(&mut self, name: &str, linkage: Linkage, symbol: Symbol) {
        if linkage == Linkage::Local {
            self.module.units[self.unit].symbols.insert(name.into(), symbol);
        } else if self.prevails(name, linkage) {
            self.module.exported.insert(name.into(), (linkage, symbol));
        }
    }

    fn find(&self, unit: usize, name: &str, line: u32) -> ptx::Result<Symbol> {
        let missing = || ptx::Error { line, message: format!("no PTX defines `{name}`") };
        self.module.symbol_in(unit, name).ok_or_else(missing)
    }

    fn add_variable(&mut self, variable: &Variable<'a>) -> Result<(), Error> {
        let Variable { name, linkage, space, .. } = *variable;
        if linkage == Linkage::Extern {
            if space == Space::Shared && variable.size == 0 {
                self.define(name, linkage, Symbol::Shared(Slot::Dynamic.number()));
            }
        } else if self.prevails(name, linkage) {
            let symbol = self.place(variable, None)?;
            self.define(name, linkage, symbol);
        }
        Ok(())
    }

    /// Gives a variable its memory. `kernel` is the one in whose body it stands.
    fn place(
        &mut self,
        variable: &Variable<'a>,
        kernel: Option<&mut Kernel>,
    ) -> Result<Symbol, Error> {
        let Variable { name, line, size, align, .. } = *variable;
        if variable.space == Space::Shared {
            return Ok(match kernel {
                Some(kernel) => share(variable, &mut kernel.shared, Slot::Kernel),
                None => share(variable, &mut self.module.shared, Slot::Module),
            }?);
        }
        let (address, unit) = (self.allocate(name, size, align, &variable.data)?, self.unit);
        let pending = |&relocation| Pending { unit, line, variable: address, relocation };
        self.pending.extend(variable.addresses.iter().map(pending));
        Ok(Symbol::Global(address, size))
    }

    fn allocate(
        &mut self,
        name: &str,
        size: usize,
        align: usize,
        data: &[u8],
    ) -> Result<usize, Error> {
        let new = Allocation::new(Kind::Variable(name.into()), size, align, None);
        let new = new.ok_or_else(|| Error::OutOfMemory(name.into()))?;
        let start = new.range.start;
        // SAFETY: the allocation is new, and has `size` bytes.
        unsafe { (start as *mut u8).copy_from(data.as_ptr(), data.len().min(size)) };
        self.module.variables.push(new);
        Ok(start)
    }

    fn add_function(&mut self, parsed: &ptx::Function<'a>, at: Position) -> Result<(), Error> {
        let mut function = Function { name: parsed.name.into(), ..Function::default() };
        let linkage = match (&parsed.body, parsed.linkage) {
            (None, Linkage::Local) => return Ok(()),
            (None, _) => Linkage::Extern,
            (Some(_), linkage) => linkage,
        };
        if !self.prevails(parsed.name, linkage) {
            return Ok(());
        }
        function.definition = parsed.body.as_ref().map(|_| (self.unit, at));
        function.kernel = parsed.is_kernel.then(|| kernel(parsed));
        for statement in parsed.body.iter().flatten() {
            if let Statement::Variable(variable) = statement
                && !matches!(variable.space, Space::Local | Space::Param)
            {
                let symbol = self.place(variable, function.kernel.as_mut())?;
                function.statics.push((variable.name.into(), symbol));
            }
        }
        if let Some(kernel) = &mut function.kernel {
            kernel.shared_bytes = kernel.shared.iter().map(|variable| variable.size).sum();
        }
        self.define_function(function, linkage);
        Ok(())
    }

    fn define_function(&mut self, function: Function, linkage: Linkage) {
        self.define(&function.name, linkage, Symbol::Function(self.module.functions.len() as u32));
        self.module.functions.push(function);
    }

    fn add_export(&mut self, export: &Export<'_>) -> Result<(), Error> {
        let (Export::Variable(name, ..) | Export::Kernel(name)) = *export;
        if !self.prevails(name, Linkage::Extern) {
            return Ok(());
        }
        if let Export::Variable(_, size, data) = *export {
            let address = self.allocate(name, size, ALIGNMENT, data)?;
            self.define(name, Linkage::Extern, Symbol::Global(address, size));
        } else {
            let (name, kernel) = (name.into(), Some(Kernel::default()));
            self.define_function(Function { name, kernel, ..Function::default() }, Linkage::Extern);
        }
        Ok(())
    }

    fn relocate(&self) -> ptx::Result {
        self.pending.iter().try_for_each(|&Pending { unit, line, variable, relocation }| {
            let Relocation { offset, size, symbol, addend, shift } = relocation;
            let address = self.find(unit, symbol, line)?.address().wrapping_add(addend);
            let bytes = u128::from(address >> shift).to_le_bytes();
            // SAFETY: the parser has checked that the initialiser fits its variable.
            unsafe { ((variable + offset) as *mut u8).copy_from(bytes.as_ptr(), size) };
            Ok(())
        })
    }
}

/// Adds a variable to a list of those in shared memory.
fn share(
    variable: &Variable<'_>,
    list: &mut Vec<SharedVariable>,
    slot: fn(usize) -> Slot,
) -> ptx::Result<Symbol> {
    let Variable { name, line, size, .. } = *variable;
    let message = if size > MAX_SHARED_BYTES {
        format!("`{name}` has {size} bytes, and shared memory has {MAX_SHARED_BYTES}")
    } else if list.len() >= Slot::MOST {
        format!("there are more than {} variables in shared memory", Slot::MOST)
    } else {
        list.push(SharedVariable { name: name.into(), size });
        return Ok(Symbol::Shared(slot(list.len() - 1).number()));
    };
    Err(ptx::Error { line, message })
}

fn kernel(parsed: &ptx::Function<'_>) -> Kernel {
    let parameters = crate::lower::pack(&parsed.parameters, 1, &mut 0);
    Kernel { parameters, max_threads: parsed.max_threads, ..Kernel::default() }
}
