//! Debug sections as a linker would leave them, with [flat addresses](elf::flat_address).

use std::borrow::Cow;
use std::collections::HashMap;

use object::{Object, ObjectSection, ObjectSymbol, RelocationFlags, RelocationTarget};

use crate::{ImageError, Reader, elf};

type Result<T> = std::result::Result<T, ImageError>;

/// A section's bytes, uncompressed and with its relocations applied; empty if there is none.
pub(crate) fn relocated<'a>(elf: &elf::File<'a>, name: &str) -> Result<Cow<'a, [u8]>> {
    let Some(section) = elf.section_by_name(name) else { return Ok(Cow::Borrowed(&[])) };
    let mut bytes = uncompressed(&section)?;
    let mut text_sections = None;
    for (offset, relocation) in section.relocations() {
        let (RelocationTarget::Symbol(symbol), RelocationFlags::Elf { r_type }) =
            (relocation.target(), relocation.flags())
        else {
            continue;
        };
        let bad = || ImageError::at(&format!("{name}'s relocation"), offset, "is out of range");
        let symbol = elf.symbol_by_index(symbol).map_err(|_| bad())?;
        let (width, base) = if is_address(elf, r_type.0) {
            // A zebin gives these symbols the wrong section, and the right one's name.
            let named = text_sections.get_or_insert_with(|| sections_by_name(elf));
            let by_name = symbol.name().ok().and_then(|name| named.get(name)).copied();
            let by_index = || elf::flat_address(elf, symbol.section_index()?, symbol.address());
            (8, by_name.or_else(by_index).unwrap_or(0))
        } else {
            (4, symbol.address())
        };
        let field = bytes.to_mut().get_mut(offset as usize..).and_then(|at| at.get_mut(..width));
        let field = field.ok_or_else(bad)?;
        let mut value = base.wrapping_add_signed(relocation.addend());
        if relocation.has_implicit_addend() {
            value = value.wrapping_add(Reader::new(field, 0).number(name, width as u64)?);
        }
        field.copy_from_slice(&value.to_le_bytes()[..width]);
    }
    Ok(bytes)
}

fn uncompressed<'a>(section: &elf::Section<'a, '_>) -> Result<Cow<'a, [u8]>> {
    /// Line tables shrink about fourfold, and zlib cannot do better than this.
    const BEST_RATIO: u64 = 1032;
    let (name, at) =
        (section.name().unwrap_or_default(), section.file_range().unwrap_or_default().0);
    let damaged = |cause| ImageError::at(name, at, format!("is damaged: {cause}"));
    let data = section.compressed_data().map_err(damaged)?;
    if data.uncompressed_size / BEST_RATIO > data.data.len() as u64 {
        return Err(ImageError::at(name, at, format!("claims {} bytes", data.uncompressed_size)));
    }
    data.decompress().map_err(damaged)
}

/// Whether a relocation is of a 64-bit address. The others here are of 32-bit offsets.
fn is_address(elf: &elf::File<'_>, kind: u32) -> bool {
    match elf.elf_header().e_machine.get(object::LittleEndian) {
        object::elf::EM_CUDA => kind == 2,
        object::elf::EM_AMDGPU => kind == 3,
        _ => kind == 1,
    }
}

/// The flat address of each `.text.<function>` section.
fn sections_by_name<'a>(elf: &elf::File<'a>) -> HashMap<&'a str, u64> {
    let start = |section: elf::Section<'a, '_>| {
        let name = section.name().ok().filter(|name| name.starts_with(".text."))?;
        Some((name, elf::flat_address(elf, section.index(), section.address())?))
    };
    elf.sections().filter_map(start).collect()
}
