//! NVIDIA's cubins. NVIDIA does not document the `.nv.info` sections; the tests hold what is read
//! from them against what `ptxas` reports.

use std::collections::HashMap;

use lighter_image::{Image, ImageError, Reader, elf};
use object::{Object, ObjectSection, ObjectSymbol, SymbolKind};

use super::symbols::{self, Environments};
use crate::{Contents, Kernel, Result};

/// The bit in `st_other` that tells a kernel from another function.
const ENTRY: u8 = 0x10;

const MAX_THREADS: u8 = 0x05;
const REQUIRED_THREADS: u8 = 0x10;
const FRAME_SIZE: u8 = 0x11;
const STACK_SIZE: u8 = 0x12;
const PARAMETER_SIZE: u8 = 0x19;
const REGISTERS: u8 = 0x2f;
/// The stack size of a kernel that can recurse.
const UNBOUNDED: u32 = u32::MAX;

struct Cubin<'a, 'file> {
    sections: HashMap<&'a str, elf::Section<'a, 'file>>,
    /// The values in `.nv.info`, by attribute and the function's symbol index.
    values: HashMap<(u8, usize), u32>,
}

pub(crate) fn contents(image: &Image<'_>, elf: &elf::File<'_>) -> Result<Contents> {
    let (cubin, environments) = (Cubin::new(elf)?, Environments::of(image));
    let entries = elf.symbols().filter(|symbol| {
        let is_entry = symbol.elf_symbol().st_other.0 & ENTRY != 0;
        is_entry && symbol.kind() == SymbolKind::Text && !symbol.is_undefined()
    });
    let kernels = entries.map(|symbol| {
        let mut kernel = environments.kernel(symbol.name().unwrap_or_default())?;
        kernel.resources.code_bytes = Some(symbol.size());
        cubin.add_resources(&mut kernel, symbol.index().0).map(|()| kernel)
    });
    let kernels = kernels.collect::<Result<_>>()?;
    Ok(Contents { arch: None, kernels, globals: symbols::globals(elf) })
}

impl<'a, 'file> Cubin<'a, 'file> {
    fn new(elf: &'file elf::File<'a>) -> Result<Self> {
        let named = elf.sections().filter_map(|section| Some((section.name().ok()?, section)));
        let mut cubin = Self { sections: named.collect(), values: HashMap::new() };
        for (attribute, words) in cubin.attributes(".nv.info")? {
            if let [symbol, value] = words[..] {
                cubin.values.insert((attribute, symbol as usize), value);
            }
        }
        Ok(cubin)
    }

    fn add_resources(&self, kernel: &mut Kernel, symbol: usize) -> Result<()> {
        let value = |attribute| self.values.get(&(attribute, symbol)).copied();
        let shared = self.sections.get(&*format!(".nv.shared.{}", kernel.name));
        let stack = value(STACK_SIZE).filter(|&size| size != UNBOUNDED).or(value(FRAME_SIZE));
        kernel.resources.registers = value(REGISTERS).map(u64::from);
        kernel.resources.shared_bytes = Some(shared.map_or(0, ObjectSection::size));
        kernel.resources.stack_bytes = stack.map(u64::from);
        kernel.resources.dynamic_stack = value(STACK_SIZE).map(|size| size == UNBOUNDED);
        for (attribute, words) in self.attributes(&format!(".nv.info.{}", kernel.name))? {
            match (attribute, &words[..]) {
                (MAX_THREADS | REQUIRED_THREADS, block) => kernel.limit_threads(block),
                (PARAMETER_SIZE, &[size]) => kernel.resources.argument_bytes = Some(size.into()),
                _ => {}
            }
        }
        Ok(())
    }

    /// Each record is a format, an attribute and two bytes: the value, or in format 4 the size of
    /// the words that follow.
    fn attributes(&self, section: &str) -> Result<Vec<(u8, Vec<u32>)>> {
        let Some(section) = self.sections.get(section) else { return Ok(Vec::new()) };
        let (start, _) = section.file_range().unwrap_or_default();
        let end = start as usize + elf::data(section)?.len();
        let mut reader = Reader::new(&section.elf_file().data()[..end], start);
        let mut attributes = Vec::new();
        while !reader.rest().is_empty() {
            let at = reader.offset();
            let (format, attribute) = (reader.u8("attribute format")?, reader.u8("attribute")?);
            let words = match (format, reader.u16("attribute size")?) {
                (1..=3, value) => vec![value.into()],
                (4, size) => {
                    let (words, _) = reader.bytes("attribute value", size.into())?.as_chunks();
                    words.iter().map(|&word| u32::from_le_bytes(word)).collect()
                }
                _ => return Err(ImageError::at("attribute format", at, format!("is {format}"))),
            };
            attributes.push((attribute, words));
        }
        Ok(attributes)
    }
}
