//! An image on a device: its PTX, linked, and its variables.

mod cubin;
mod lines;
mod link;

use std::ops::Range;
use std::sync::{Arc, OnceLock, PoisonError, RwLock};

use lighter_image::ImageError;
use rustc_hash::FxHashMap;

pub use self::cubin::{ADVICE, size_of_elf};
use crate::code::Code;
use crate::memory::Allocation;
use crate::ptx::{self, Linkage, Position};
use crate::{lower, machine};

/// Why an image cannot be loaded.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Ptx(#[from] ptx::Error),
    #[error(transparent)]
    Image(#[from] ImageError),
    #[error("the cubin holds no PTX, which is what the virtual GPU runs. {ADVICE}")]
    NoPtx,
    #[error("there is no memory for the variable `{0}`")]
    OutOfMemory(String),
}

/// What a name outside any function stands for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Symbol {
    /// A variable in global or constant memory: its address and size.
    Global(usize, usize),
    /// A variable in shared memory: its slot.
    Shared(u32),
    /// A function: its index.
    Function(u32),
}

impl Symbol {
    /// Its generic address.
    pub fn address(self) -> u64 {
        match self {
            Self::Global(address, _) => address as u64,
            Self::Shared(slot) => machine::address_of_shared(slot),
            Self::Function(index) => machine::address_of_function(index),
        }
    }
}

#[derive(Default)]
pub struct Module {
    units: Vec<Unit>,
    /// The names that all units see.
    exported: FxHashMap<Box<str>, (Linkage, Symbol)>,
    pub functions: Vec<Function>,
    /// The variables in shared memory that are not one kernel's own.
    pub shared: Vec<SharedVariable>,
    variables: Vec<Arc<Allocation>>,
    /// Kept for its line tables.
    cubin: Option<Box<[u8]>>,
}

/// The PTX of one compilation.
#[derive(Default)]
struct Unit {
    text: String,
    /// The cubin's section that holds it, if one does.
    section: Option<String>,
    /// The names that only this unit sees.
    symbols: FxHashMap<Box<str>, Symbol>,
    lines: OnceLock<lines::Lines>,
}

pub struct SharedVariable {
    pub name: Box<str>,
    pub size: usize,
}

#[derive(Default)]
pub struct Function {
    pub name: Box<str>,
    /// Its unit and its place there; `None` if no PTX defines it.
    definition: Option<(usize, Position)>,
    pub kernel: Option<Kernel>,
    /// The variables in its body that are not in local memory.
    statics: Vec<(Box<str>, Symbol)>,
    /// Made at its first call. Most functions of a large program are never called in a run.
    code: OnceLock<ptx::Result<Code>>,
}

/// What only a kernel has.
#[derive(Default)]
pub struct Kernel {
    /// The bytes of each parameter among a launch's arguments.
    pub parameters: Vec<Range<usize>>,
    pub max_threads: Option<u64>,
    pub shared: Vec<SharedVariable>,
    /// The least static shared memory that it has. Only a cubin tells of the module's variables.
    pub shared_bytes: usize,
}

/// Shared by the threads that make what a module makes only when it is needed.
static MAKING: RwLock<()> = RwLock::new(());

/// No other thread is making any of that until the result is dropped.
pub fn freeze() -> impl Sized {
    MAKING.write().unwrap_or_else(PoisonError::into_inner)
}

#[inline]
fn once<T>(cell: &OnceLock<T>, make: impl FnOnce() -> T) -> &T {
    cell.get().unwrap_or_else(|| {
        let _making = MAKING.read().unwrap_or_else(PoisonError::into_inner);
        cell.get_or_init(make)
    })
}

impl Module {
    /// Loads a cubin or PTX.
    pub fn load(image: &[u8]) -> Result<Self, Error> {
        if !image.starts_with(lighter_image::elf::MAGIC) {
            let text = String::from_utf8_lossy(image).into_owned();
            return link::link(vec![Unit { text, ..Unit::default() }], &[]);
        }
        let elf = lighter_image::elf::parse(image)?;
        let mut module = link::link(cubin::units(&elf)?, &cubin::symbols(&elf))?;
        for (name, bytes) in cubin::shared_bytes(&elf) {
            if let Some(Symbol::Function(index)) = module.symbol(name)
                && let Some(kernel) = &mut module.functions[index as usize].kernel
            {
                kernel.shared_bytes = bytes;
            }
        }
        module.cubin = Some(image.into());
        Ok(module)
    }

    /// What the host finds under a name.
    pub fn symbol(&self, name: &str) -> Option<Symbol> {
        let local = || self.units.iter().find_map(|unit| unit.symbols.get(name).copied());
        self.exported.get(name).map(|&(_, symbol)| symbol).or_else(local)
    }

    fn symbol_in(&self, unit: usize, name: &str) -> Option<Symbol> {
        let exported = || self.exported.get(name).map(|&(_, symbol)| symbol);
        self.units[unit].symbols.get(name).copied().or_else(exported)
    }

    /// A function's code; `None` if no PTX defines it.
    #[inline]
    pub fn code(&self, index: u32) -> Option<&ptx::Result<Code>> {
        let function = &self.functions[index as usize];
        let (unit, position) = function.definition?;
        Some(once(&function.code, || self.lower(function, unit, position)))
    }

    #[cold]
    fn lower(&self, function: &Function, unit: usize, position: Position) -> ptx::Result<Code> {
        let parsed = ptx::Parser::at(&self.units[unit].text, position).item()?;
        let Some(ptx::Item::Function(parsed)) = parsed else { unreachable!("it was one before") };
        let symbol = |name: &str| {
            let own = function.statics.iter().find(|(other, _)| **other == *name);
            own.map(|&(_, symbol)| symbol).or_else(|| self.symbol_in(unit, name))
        };
        lower::function(parsed, position.line, &symbol)
    }
}

impl Drop for Module {
    fn drop(&mut self) {
        self.variables.iter().for_each(|variable| variable.unlist());
    }
}

/// Loads a cubin or PTX and lowers all of its functions, as running each of them would. Returns
/// how many there are, or what is wrong with the first that is refused.
pub fn validate(image: &[u8]) -> Result<usize, String> {
    let module = Module::load(image).map_err(|error| error.to_string())?;
    let all = (0..module.functions.len() as u32).filter_map(|index| module.code(index));
    all.map(|code| code.as_ref().map(|_| 1).map_err(ToString::to_string)).sum()
}
