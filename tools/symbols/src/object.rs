//! A loaded executable, library or image, and what its file says about an address.

use std::cell::{OnceCell, RefCell};
use std::collections::HashMap;
use std::sync::Arc;

use addr2line::Context;
use gimli::{Dwarf, UnitHeader, UnitRef, UnitSectionOffset};
use lighter_core::text::source::Text;
use lighter_image::elf;
use object::{Object as _, ObjectSymbol, SymbolIndex, SymbolKind};

use crate::types::Unit;
use crate::unwind::Registers;
use crate::volatiles::Activation;
use crate::{Declaration, Declarations, Placed, Reader, Span, dwarf, names};

/// A place in the source.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Line {
    /// The file, below the folder that it was compiled in.
    pub path: String,
    /// From 1.
    pub line: u32,
    /// From 1; zero if it is not known.
    pub column: u32,
}

impl Line {
    /// Whether it is in the user's own code, and not in a system header.
    pub fn is_own(&self) -> bool {
        is_own(&self.path)
    }
}

/// A function that is running at some address, perhaps inlined in another.
pub struct Frame {
    /// Its symbol.
    pub function: Option<String>,
    /// Where it is.
    pub line: Option<Line>,
}

/// Whether the executable or library that holds `addr` was built with `-g`. If none holds it, the
/// answer is the executable's.
pub fn has_lines(addr: usize) -> bool {
    let mut all = crate::placed();
    let holder = all.iter().position(|placed| placed.holds(addr)).unwrap_or(0);
    let has_units = |dwarf: &Dwarf<Reader>| dwarf.units().next().is_ok_and(|unit| unit.is_some());
    Object::open(all.swap_remove(holder)).is_ok_and(|object| object.dwarf().is_some_and(has_units))
}

/// Whether a source file is the user's own, and not a system header.
pub fn is_own(path: &str) -> bool {
    !path.starts_with("/usr/") && !path.contains("/include/c++/") && !path.contains("/lib/clang/")
}

/// How many functions without debug data may lie between one and the rest of its file.
const NEAR: usize = 4096;

type DebugData = (Arc<Dwarf<Reader>>, Context<Reader>);

/// Its debug data is read when it is first needed, and once.
pub struct Object {
    /// Where it is.
    pub placed: Placed,
    file: Reader,
    linked: OnceCell<Option<Reader>>,
    debug: OnceCell<Option<DebugData>>,
    /// By address.
    functions: OnceCell<Vec<(Span, SymbolIndex)>>,
    units: RefCell<HashMap<UnitSectionOffset, Option<Arc<Declarations>>>>,
}

impl Object {
    /// Maps its file.
    pub fn open(placed: Placed) -> std::io::Result<Self> {
        let (linked, debug, functions, units) = Default::default();
        Ok(Self { file: dwarf::map(&placed.path)?, placed, linked, debug, functions, units })
    }

    /// The tables of its file.
    pub fn elf(&self) -> Option<elf::File<'_>> {
        elf::File::parse(&*self.file).ok()
    }

    fn debug_file(&self) -> &Reader {
        let linked = self.linked.get_or_init(|| dwarf::linked(&self.placed.path, &self.elf()?));
        linked.as_ref().unwrap_or(&self.file)
    }

    fn debug(&self) -> Option<&DebugData> {
        let read = || {
            let dwarf = Arc::new(dwarf::load(self.debug_file())?);
            Some((dwarf.clone(), Context::from_arc_dwarf(dwarf).ok()?))
        };
        self.debug.get_or_init(read).as_ref()
    }

    /// Its debug data.
    pub fn dwarf(&self) -> Option<&Dwarf<Reader>> {
        Some(&self.debug()?.0)
    }

    /// The compilation unit that holds the code at `pc`.
    pub fn unit_at(&self, pc: usize) -> Option<UnitRef<'_, Reader>> {
        self.debug()?.1.find_dwarf_and_unit(self.offset(pc)).skip_all_loads()
    }

    fn offset(&self, pc: usize) -> u64 {
        pc.wrapping_sub(self.placed.bias) as u64
    }

    /// What the compilation unit of the code at `pc` declares.
    pub fn declarations_at(&self, pc: usize) -> Option<Arc<Declarations>> {
        self.declarations_of(self.unit_at(self.described(pc)?)?.header.clone())
    }

    /// Whether `addr` is in a `volatile` variable that a running function can see.
    pub fn is_volatile(&self, addr: usize, Registers { pc, sp, bp }: Registers) -> bool {
        let line = self.lines(pc).map(|at| at.line).min().unwrap_or(0);
        let at = Activation { pc: self.offset(pc), line, sp, bp, bias: self.placed.bias };
        let unit = self.declarations_at(pc);
        unit.is_some_and(|unit| unit.volatiles.iter().any(|it| it.holds(addr, &at)))
    }

    /// What each compilation unit declares.
    pub fn declarations(&self) -> impl Iterator<Item = Arc<Declarations>> {
        let mut headers = self.dwarf().map(Dwarf::units);
        std::iter::from_fn(move || headers.as_mut()?.next().ok()?)
            .filter_map(|header| self.declarations_of(header))
    }

    /// The variables that one of an image's kernels takes, in the order of its arguments. flang
    /// names them nowhere else, unless a clause does.
    pub fn parameters(&self, kernel: &str) -> Option<Vec<Declaration>> {
        let elf = self.elf()?;
        let symbol =
            elf.dynamic_symbols().find(|it| it.is_definition() && it.name() == Ok(kernel))?;
        self.declarations_at(self.placed.span(symbol.address(), 0).start)?.parameters(kernel)
    }

    fn declarations_of(&self, header: UnitHeader<Reader>) -> Option<Arc<Declarations>> {
        let (dwarf, offset) = (self.debug()?.0.clone(), header.offset());
        let read =
            || Some(Declarations::read(Unit { unit: dwarf.unit(header).ok()?, dwarf }).into());
        self.units.borrow_mut().entry(offset).or_insert_with(read).clone()
    }

    /// The function that holds `pc`, and each that it is inlined in.
    pub fn frames(&self, pc: usize) -> Vec<Frame> {
        let line = |at: addr2line::Location<'_>| {
            let line = at.line.filter(|&line| line > 0)?;
            Some(Line { path: at.file?.into(), line, column: at.column.unwrap_or(0) })
        };
        let frame = |frame: addr2line::Frame<'_, Reader>| Frame {
            function: frame.function.and_then(|name| Some(name.raw_name().ok()?.into())),
            line: frame.location.and_then(line),
        };
        let found = self.debug().map(|(_, context)| context.find_frames(self.offset(pc)));
        let mut frames = found.and_then(|found| found.skip_all_loads().ok());
        std::iter::from_fn(|| frames.as_mut()?.next().ok()?).map(frame).collect()
    }

    /// `pc`, or the next instruction that has a line if the optimizer has left it none. That is
    /// usually the one that takes what a load has loaded.
    pub fn with_line(&self, pc: usize) -> usize {
        let start = self.offset(pc);
        let rows = self.debug().and_then(|(_, it)| it.find_location_range(start, start + 64).ok());
        let next = rows.into_iter().flatten().find(|(.., at)| at.line.is_some_and(|line| line > 0));
        pc + next.map_or(0, |(address, ..)| address.saturating_sub(start) as usize)
    }

    /// The line of `pc`, and that of each call that it is inlined in.
    pub fn lines(&self, pc: usize) -> impl Iterator<Item = Line> + use<> {
        self.frames(pc).into_iter().filter_map(|frame| frame.line)
    }

    /// `pc`, or the nearest function of its file that has debug data. flang gives none to the
    /// functions that run deferred constructs, and puts them after those that were written.
    fn described(&self, pc: usize) -> Option<usize> {
        if !self.function(pc).is_some_and(|(name, _)| name.starts_with(names::TASK_PREFIX)) {
            return Some(pc);
        }
        let earlier = self.functions_up_to(pc)?.iter().rev().map(|(span, _)| span.start);
        earlier.take(NEAR).find(|&start| self.lines(start).next().is_some())
    }

    /// The source file of the function that holds `pc`.
    pub fn file(&self, pc: usize) -> Option<String> {
        // flang gives some calls no line, as at the end of a data region after a `taskwait`.
        let first = || self.lines(self.function(pc)?.1).last();
        Some(self.lines(self.described(pc)?).last().or_else(first)?.path)
    }

    /// Whether it has a Fortran main program.
    pub fn has_fortran_main(&self) -> bool {
        self.elf().is_some_and(|elf| elf.symbol_by_name(names::FORTRAN_MAIN).is_some())
    }

    /// Whether `pc` is in the C function that flang wraps a main program in. Its line is arbitrary.
    pub fn is_flangs_main(&self, pc: usize) -> bool {
        matches!(&self.frames(pc)[..], [only] if only.function.as_deref() == Some("main"))
            && self.has_fortran_main()
    }

    /// The first of those that is the user's own, or else the first.
    pub fn line(&self, pc: usize) -> Option<Line> {
        self.lines(pc).min_by_key(|line| !line.is_own())
    }

    /// `main+0x1c`, or the file's name and an offset if no symbol holds `pc`.
    pub fn symbol(&self, pc: usize) -> String {
        let function = self.function(pc).map(|(name, start)| (names::short(&name), start));
        let (name, start) = function.unwrap_or_else(|| (self.placed.file_name(), self.placed.bias));
        format!("{}+{:#x}", Text(name.as_bytes()), pc - start)
    }

    /// The symbol of the function that holds `pc`, and its address.
    pub fn function(&self, pc: usize) -> Option<(String, usize)> {
        let (span, index) =
            self.functions_up_to(pc)?.last().filter(|(span, _)| span.contains(&pc))?;
        let elf = elf::File::parse(&**self.debug_file()).ok()?;
        let table = elf.symbol_table().or(elf.dynamic_symbol_table())?;
        let symbol = object::ObjectSymbolTable::symbol_by_index(&table, *index).ok()?;
        Some((symbol.name().ok()?.into(), span.start))
    }

    fn functions_up_to(&self, pc: usize) -> Option<&[(Span, SymbolIndex)]> {
        let elf = elf::File::parse(&**self.debug_file()).ok()?;
        let functions = self.functions.get_or_init(|| {
            let code = elf::symbols(&elf).filter(|s| s.kind() == SymbolKind::Text && s.size() > 0);
            let mut all: Vec<_> =
                code.map(|s| (self.placed.span(s.address(), s.size()), s.index())).collect();
            all.sort_unstable_by_key(|(span, _)| span.start);
            all
        });
        Some(&functions[..functions.partition_point(|(span, _)| span.start <= pc)])
    }
}
