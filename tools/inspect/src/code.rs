//! From a function and an offset to an address, and from there to a source line.

use std::cmp::Reverse;
use std::collections::HashMap;

use lighter_image::lines::{LineTable, SourceLine};
use lighter_image::{Image, ImageError, Target, elf};
use object::{ObjectSymbol, SymbolKind};
use serde::Serialize;

use crate::{Result, names};

/// How many symbols an error lists for a name that fits several.
const CANDIDATES_OFFERED: usize = 10;

#[derive(Clone, Copy, Debug)]
pub(crate) struct Function<'a> {
    pub(crate) name: &'a str,
    pub(crate) size: u64,
    address: u64,
}

/// An image's functions, sorted so that a look-up by symbol takes logarithmic time.
struct Functions<'a> {
    /// By address, and the enclosing one first.
    sorted: Vec<Function<'a>>,
    by_symbol: HashMap<&'a str, Function<'a>>,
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

/// What lies at each offset in the function that [answers to](crate::answers_to) each name.
///
/// The line tables are read once, and only the rows of those functions are kept.
pub fn locate(image: &Image<'_>, places: &[(&str, u64)]) -> Result<Vec<Result<Location>>> {
    let no_code = || ImageError(format!("{} is not machine code", image.target()));
    let elf = image.elf().filter(|_| *image.target() != Target::SpirV).ok_or_else(no_code)?;
    let functions = Functions::read(elf);
    let places: Vec<_> =
        places.iter().map(|&(name, offset)| functions.place(name, offset)).collect();
    let ranges = places.iter().flatten().map(|(function, address)| function.address..=*address);
    let lines = LineTable::read(elf, ranges.collect())?;
    let locate = |(function, address): (Function<'_>, u64)| {
        if !LineTable::is_in(elf) {
            return Err(ImageError("the image has no DWARF line table; build it with -g".into()));
        }
        Ok(Location {
            symbol: function.name.into(),
            function: names::origin(functions.innermost(function, address).name).0,
            source: lines.last_in(function.address..=address),
        })
    };
    Ok(places.into_iter().map(|place| place.and_then(locate)).collect())
}

impl<'a> Functions<'a> {
    fn read(elf: &elf::File<'a>) -> Self {
        let mut sorted: Vec<_> = functions(elf).collect();
        sorted.sort_by_key(|function| (function.address, Reverse(function.size)));
        Self { by_symbol: sorted.iter().map(|each| (each.name, *each)).collect(), sorted }
    }

    /// The function of this name, and the address of an offset in it.
    fn place(&self, name: &str, offset: u64) -> Result<(Function<'a>, u64)> {
        let function @ Function { size, .. } = self.function(name)?;
        let address = function.address.checked_add(offset).filter(|_| offset < size);
        let past = || ImageError(format!("past the end of {name}, which has {size:#x} bytes"));
        Ok((function, address.ok_or_else(past)?))
    }

    /// On NVIDIA's and Intel's GPUs, a kernel's code can enclose the functions that it calls.
    fn innermost(&self, outer: Function<'a>, address: u64) -> Function<'a> {
        let started = &self.sorted[..self.sorted.partition_point(|each| each.address <= address)];
        let holds = |last: &Function<'_>| {
            last.address > outer.address && address - last.address < last.size
        };
        started.last().copied().filter(holds).unwrap_or(outer)
    }

    fn function(&self, name: &str) -> Result<Function<'a>> {
        if let Some(&function) = self.by_symbol.get(name) {
            return Ok(function);
        }
        let fits = self.sorted.iter().filter(|function| names::answers_to(function.name, name));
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
    let lines = LineTable::read(elf, entries.clone().flatten().map(|at| at..=at).collect())?;
    Ok(entries.map(|address| lines.first_at(address?)).collect())
}

/// The functions that a file defines. A zebin repeats each kernel as `_entry`.
pub(crate) fn functions<'a>(elf: &elf::File<'a>) -> impl Iterator<Item = Function<'a>> {
    let symbols = elf::symbols(elf).filter(|symbol| symbol.kind() == SymbolKind::Text);
    symbols.filter_map(|symbol| {
        let name = symbol.name().ok().filter(|&name| name != "_entry")?;
        let address = elf::flat_address(elf, symbol.section_index()?, symbol.address())?;
        Some(Function { name, address, size: symbol.size() })
    })
}
