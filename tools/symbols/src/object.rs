//! A loaded executable, library or image, and what its file says about an address.

use std::cell::OnceCell;
use std::sync::Arc;

use addr2line::Context;
use gimli::{Dwarf, UnitRef};
use lighter_core::text::source::Text;
use lighter_image::elf;
use object::{Object as _, ObjectSymbol, SymbolIndex, SymbolKind};

use crate::{Placed, Reader, Span, dwarf, names};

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
}

impl Object {
    /// Maps its file.
    pub fn open(placed: Placed) -> std::io::Result<Self> {
        let (linked, debug, functions) = Default::default();
        Ok(Self { file: dwarf::map(&placed.path)?, placed, linked, debug, functions })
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

    /// The line of `pc`, and that of each call that it is inlined in.
    pub fn lines(&self, pc: usize) -> impl Iterator<Item = Line> {
        let find = |(_, context): &DebugData| {
            let mut frames = context.find_frames(self.offset(pc)).skip_all_loads().ok()?;
            let places = std::iter::from_fn(|| frames.next().ok()?).filter_map(|f| f.location);
            let line = |at: addr2line::Location<'_>| {
                let line = at.line.filter(|&line| line > 0)?;
                Some(Line { path: at.file?.into(), line, column: at.column.unwrap_or(0) })
            };
            Some(places.filter_map(line).collect::<Vec<_>>())
        };
        self.debug().and_then(find).into_iter().flatten()
    }

    /// The first of those that is the user's own, or else the first.
    pub fn line(&self, pc: usize) -> Option<Line> {
        self.lines(pc).min_by_key(|line| !line.is_own())
    }

    /// `main+0x1c`, or the file's name and an offset if no symbol holds `pc`.
    pub fn symbol(&self, pc: usize) -> String {
        let (name, start) = self.function(pc).unwrap_or_else(|| {
            let path = self.placed.path.canonicalize().unwrap_or(self.placed.path.clone());
            (path.file_name().unwrap_or_default().to_string_lossy().into(), self.placed.bias)
        });
        format!("{}+{:#x}", Text(name.as_bytes()), pc - start)
    }

    fn function(&self, pc: usize) -> Option<(String, usize)> {
        let elf = elf::File::parse(&**self.debug_file()).ok()?;
        let functions = self.functions.get_or_init(|| {
            let code = elf::symbols(&elf).filter(|s| s.kind() == SymbolKind::Text && s.size() > 0);
            let mut all: Vec<_> =
                code.map(|s| (self.placed.span(s.address(), s.size()), s.index())).collect();
            all.sort_unstable_by_key(|(span, _)| span.start);
            all
        });
        let started = &functions[..functions.partition_point(|(span, _)| span.start <= pc)];
        let (span, index) = started.last().filter(|(span, _)| span.contains(&pc))?;
        let table = elf.symbol_table().or(elf.dynamic_symbol_table())?;
        let symbol = object::ObjectSymbolTable::symbol_by_index(&table, *index).ok()?;
        Some((names::short(symbol.name().ok()?), span.start))
    }
}
