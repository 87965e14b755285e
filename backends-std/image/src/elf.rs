//! ELF files, read in place.

use object::read::elf::{ElfFile64, ElfSection64, ElfSymbolIterator64, FileHeader, SectionHeader};
use object::{LittleEndian, Object, ObjectSection, SectionIndex};

use crate::{ImageError, Reader};

/// The first bytes of an ELF file.
pub const MAGIC: &[u8] = b"\x7fELF";

/// A 64-bit little-endian ELF file, as every image and every host program is.
pub type File<'a> = ElfFile64<'a, LittleEndian>;
/// A section of one.
pub type Section<'a, 'file> = ElfSection64<'a, 'file, LittleEndian>;

/// Reads the tables of an ELF file, and checks that its segments are whole.
pub fn parse(bytes: &[u8]) -> Result<File<'_>, ImageError> {
    let checked = || {
        let elf = File::parse(bytes).map_err(|error| explain(bytes, error))?;
        for header in elf.elf_program_headers() {
            let mut segment = Reader::new(bytes, header.p_offset.get(LittleEndian));
            segment.bytes("a segment", header.p_filesz.get(LittleEndian))?;
        }
        Ok(elf)
    };
    checked().map_err(|ImageError(cause)| {
        ImageError(format!("a truncated or corrupt ELF image of {} bytes ({cause})", bytes.len()))
    })
}

/// Finds the part of the file that `object` refused, since its errors give no offset.
fn explain(bytes: &[u8], error: object::Error) -> ImageError {
    let located = || {
        let part = |field, offset, size| Reader::new(bytes, offset).bytes(field, size);
        if part("the ELF header", 0, 64)?[4..6] != [2, 1] {
            return Err(ImageError::at("the ELF class", 4, "is not 64-bit little-endian"));
        }
        let Ok(header) = object::elf::FileHeader64::parse(bytes) else { return Ok(()) };
        let e = LittleEndian;
        let size = |count: u16, each: u64| u64::from(count) * each;
        part("the program header table", header.e_phoff(e), size(header.e_phnum(e), 56))?;
        part("the section header table", header.e_shoff(e), size(header.e_shnum(e), 64))?;
        let sections = header.section_headers(e, bytes).unwrap_or_default();
        let mut ranges = sections.iter().filter_map(|section| section.file_range(e));
        ranges.try_for_each(|(offset, size)| part("a section", offset, size).map(drop))
    };
    located().err().unwrap_or_else(|| ImageError(error.to_string()))
}

/// All symbols, or the exported ones if the file is stripped.
pub fn symbols<'a, 'file>(elf: &'file File<'a>) -> ElfSymbolIterator64<'a, 'file, LittleEndian> {
    if elf.elf_symbol_table().is_empty() { elf.dynamic_symbols() } else { elf.symbols() }
}

/// The address of a symbol's value in one flat address space. Cubins and zebins put each function
/// in a section that starts at 0, so each such section gets a range of addresses of its own.
pub fn flat_address(elf: &File<'_>, section: SectionIndex, value: u64) -> Option<u64> {
    let is_placed = elf.section_by_index(section).ok()?.address() != 0;
    Some(if is_placed { value } else { value.wrapping_add((section.0 as u64) << 32) })
}

/// The bytes that the file holds for a section.
pub fn data<'a>(section: &Section<'a, '_>) -> Result<&'a [u8], ImageError> {
    let (offset, size) = section.file_range().unwrap_or_default();
    Reader::new(section.elf_file().data(), offset)
        .bytes(section.name().unwrap_or("a section"), size)
}

/// The contents of the notes with this owner and type, in the sections of this name.
pub fn notes<'a>(
    elf: &File<'a>,
    section: &str,
    owner: &[u8],
    kind: u32,
) -> Result<Vec<&'a [u8]>, ImageError> {
    let mut found = Vec::new();
    for each in elf.sections().filter(|each| each.name() == Ok(section)) {
        let header = each.elf_section_header();
        let at = header.sh_offset(LittleEndian);
        let error = |cause| ImageError::at(section, at, format!("is damaged: {cause}"));
        for note in header.notes(LittleEndian, elf.data()).map_err(error)?.into_iter().flatten() {
            let note = note.map_err(error)?;
            if note.name() == owner && note.n_type(LittleEndian).0 == kind {
                found.push(note.desc());
            }
        }
    }
    Ok(found)
}
