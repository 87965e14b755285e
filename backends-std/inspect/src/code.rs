//! From a function and an offset to an address, and from there to a source line.
//!
//! Cubins and zebins put each function in a section that starts at 0. Here each such section has
//! a range of addresses of its own, so that all formats have one flat address space.

use std::cmp::Reverse;
use std::collections::HashMap;

use lighter_image::{Image, ImageError, elf};
use object::{Object, ObjectSection, ObjectSymbol, SectionIndex, SymbolKind};
use serde::Serialize;

use crate::lines::{LineTable, SourceLine};
use crate::{Result, names};

/// How many symbols an error lists for a name that fits several.
const CANDIDATES_OFFERED: usize = 10;

#[derive(Clone, Copy, Debug)]
pub(crate) struct Function<'a> {
    pub(crate) name: &'a str,
    pub(crate) size: u64,
    address: u64,
}

/// An image's machine code, sorted so that a look-up by symbol takes logarithmic time.
#[derive(Debug)]
pub struct Code<'a> {
    /// By address, and the enclosing one first.
    functions: Vec<Function<'a>>,
    by_symbol: HashMap<&'a str, Function<'a>>,
    lines: LineTable,
}

/// Where an offset is.
#[derive(Clone, Debug, Serialize)]
pub struct Location {
    /// The symbol that the offset counts from.
    pub symbol: String,
    /// The demangled function that holds it, which can be one that the kernel calls.
    pub function: String,
    /// Its source line; `None` for code that the compiler gave none.
    pub source: Option<SourceLine>,
}

impl<'a> Code<'a> {
    /// Reads an image's symbols and DWARF line tables.
    pub fn read(image: &Image<'a>) -> Result<Self> {
        let no_code = || ImageError(format!("{} is not machine code", image.target()));
        let has_code = *image.target() != lighter_image::Target::SpirV;
        let elf = image.elf().filter(|_| has_code).ok_or_else(no_code)?;
        let mut functions: Vec<_> = functions(elf).collect();
        functions.sort_by_key(|function| (function.address, Reverse(function.size)));
        let by_symbol = functions.iter().map(|function| (function.name, *function)).collect();
        Ok(Self { functions, by_symbol, lines: LineTable::read(elf, |_| true)? })
    }

    /// What lies `offset` bytes into the function that [answers to](crate::answers_to) `name`.
    pub fn at(&self, name: &str, offset: u64) -> Result<Location> {
        let function = self.function(name)?;
        if offset >= function.size {
            let size = function.size;
            return Err(ImageError(format!(
                "{name} has {size:#x} bytes of code, so no {offset:#x}"
            )));
        }
        if self.lines.is_empty() {
            return Err(ImageError("the image has no DWARF line table; build it with -g".into()));
        }
        let address = function.address.wrapping_add(offset);
        let started = self.functions.partition_point(|each| each.address <= address);
        let inner = self.functions[..started]
            .last()
            .filter(|last| last.address > function.address && address - last.address < last.size);
        Ok(Location {
            symbol: function.name.into(),
            function: names::origin(inner.unwrap_or(&function).name).0,
            source: self.lines.at(address),
        })
    }

    fn function(&self, name: &str) -> Result<Function<'a>> {
        if let Some(&function) = self.by_symbol.get(name) {
            return Ok(function);
        }
        let fits = self.functions.iter().filter(|function| names::answers_to(function.name, name));
        let (kernels, others): (Vec<&Function<'a>>, _) =
            fits.partition(|function| function.name.starts_with(names::KERNEL_PREFIX));
        match if kernels.is_empty() { &others[..] } else { &kernels[..] } {
            [] => Err(ImageError(format!("no kernel or function is named {name}"))),
            [only] => Ok(**only),
            several => {
                let symbols = several.iter().take(CANDIDATES_OFFERED).map(|each| each.name);
                let (count, symbols) = (several.len(), symbols.collect::<Vec<_>>().join(", "));
                Err(ImageError(format!("{name} fits {count} symbols; name one: {symbols}")))
            }
        }
    }
}

/// The line that each of these functions starts on. Only those rows are kept in memory.
pub(crate) fn entry_lines(
    elf: &elf::File<'_>,
    symbols: &[&str],
) -> Result<Vec<Option<SourceLine>>> {
    let addresses: HashMap<_, _> = functions(elf).map(|each| (each.name, each.address)).collect();
    let entries = symbols.iter().map(|symbol| addresses.get(symbol).copied());
    let mut sorted: Vec<_> = entries.clone().flatten().collect();
    sorted.sort_unstable();
    let lines = LineTable::read(elf, |address| sorted.binary_search(&address).is_ok())?;
    Ok(entries.map(|address| lines.first_at(address?)).collect())
}

/// The functions that a file defines. A zebin repeats each kernel as `_entry`.
pub(crate) fn functions<'a>(elf: &elf::File<'a>) -> impl Iterator<Item = Function<'a>> {
    let symbols = elf::symbols(elf).filter(|symbol| symbol.kind() == SymbolKind::Text);
    symbols.filter_map(|symbol| {
        let name = symbol.name().ok().filter(|&name| name != "_entry")?;
        let address = address(elf, symbol.section_index()?, symbol.address())?;
        Some(Function { name, address, size: symbol.size() })
    })
}

/// The flat address of a symbol's value.
pub(crate) fn address(elf: &elf::File<'_>, section: SectionIndex, value: u64) -> Option<u64> {
    let is_placed = elf.section_by_index(section).ok()?.address() != 0;
    Some(if is_placed { value } else { value.wrapping_add((section.0 as u64) << 32) })
}
