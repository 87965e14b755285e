//! DWARF line tables.
//!
//! They are read straight from `.debug_line`: an optimised cubin has no `.debug_info` to lead there.

use std::borrow::Cow;
use std::collections::HashMap;
use std::path::PathBuf;

use gimli::{AttributeValue, DebugLineOffset, EndianSlice, LineProgramHeader, LittleEndian};
use lighter_image::{ImageError, elf};
use object::{Object, ObjectSection, ObjectSymbol, RelocationFlags, RelocationTarget};
use serde::Serialize;

use crate::{Result, code};

type Slice<'a> = EndianSlice<'a, LittleEndian>;

/// A place in the source.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct SourceLine {
    /// The file, as the compiler knew it.
    pub file: String,
    /// The line, from 1.
    pub line: u32,
    /// The column, from 1.
    pub column: Option<u32>,
}

/// Rows in order of their [flat addresses](crate::code).
#[derive(Debug, Default)]
pub(crate) struct LineTable {
    rows: Vec<Row>,
    files: Vec<String>,
}

#[derive(Clone, Copy, Debug)]
struct Row {
    address: u64,
    /// An index into the table's files; `None` where a sequence ends.
    file: Option<u32>,
    line: u32,
    column: u32,
}

impl LineTable {
    /// Reads the rows whose addresses are wanted.
    pub(crate) fn read(elf: &elf::File<'_>, wanted: impl Fn(u64) -> bool) -> Result<Self> {
        let programs = relocated(elf, ".debug_line")?;
        let line_strings = relocated(elf, ".debug_line_str")?;
        let (mut table, mut offset) = (Self::default(), 0);
        while offset < programs.len() {
            let damaged = |cause| {
                ImageError::at(".debug_line's table", offset as u64, format!("is damaged: {cause}"))
            };
            offset += table.add(&programs, offset, &line_strings, &wanted).map_err(damaged)?;
        }
        table.rows.sort_by_key(|row| (row.address, row.file.is_some()));
        Ok(table)
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.rows.is_empty()
    }

    /// The line of the instruction that covers `address`.
    pub(crate) fn at(&self, address: u64) -> Option<SourceLine> {
        self.line(self.rows[..self.rows.partition_point(|row| row.address <= address)].last()?)
    }

    /// The first of the lines that start at `address`.
    pub(crate) fn first_at(&self, address: u64) -> Option<SourceLine> {
        let rows = &self.rows[self.rows.partition_point(|row| row.address < address)..];
        rows.iter().take_while(|row| row.address == address).find_map(|row| self.line(row))
    }

    fn line(&self, row: &Row) -> Option<SourceLine> {
        let file = self.files[row.file.filter(|_| row.line != 0)? as usize].clone();
        Some(SourceLine { file, line: row.line, column: Some(row.column).filter(|&at| at != 0) })
    }

    /// Adds the rows of the program at `offset`, and returns its size.
    fn add(
        &mut self,
        programs: &[u8],
        offset: usize,
        line_strings: &[u8],
        wanted: impl Fn(u64) -> bool,
    ) -> gimli::Result<usize> {
        let section = gimli::DebugLine::new(programs, LittleEndian);
        let program = section.program(DebugLineOffset(offset), 8, None, None)?;
        let header = program.header();
        let size = usize::from(header.format().initial_length_size()) + header.unit_length();
        let (mut rows, mut files) = (program.rows(), HashMap::new());
        let mut sequence_start = self.rows.len();
        while let Some((header, row)) = rows.next_row()? {
            let address = row.address();
            if row.end_sequence() {
                // A row at the very end of a sequence covers nothing.
                let covering =
                    self.rows[sequence_start..].partition_point(|at| at.address < address);
                self.rows.truncate(sequence_start + covering);
                self.rows.extend(wanted(address).then_some(Row {
                    address,
                    file: None,
                    line: 0,
                    column: 0,
                }));
                sequence_start = self.rows.len();
            } else if wanted(address) {
                let file = *files.entry(row.file_index()).or_insert_with(|| {
                    self.files.push(path(header, row.file_index(), line_strings));
                    self.files.len() as u32 - 1
                });
                self.rows.push(Row::new(row, file));
            }
        }
        Ok(size)
    }
}

impl Row {
    fn new(row: &gimli::LineRow, file: u32) -> Self {
        let column = match row.column() {
            gimli::ColumnType::LeftEdge => 0,
            gimli::ColumnType::Column(column) => column.get() as u32,
        };
        let line = row.line().map_or(0, |line| line.get() as u32);
        Self { address: row.address(), file: Some(file), line, column }
    }
}

/// A file's name below its folders, where the first folder is the one that the compiler ran in.
fn path(header: &LineProgramHeader<Slice<'_>>, index: u64, line_strings: &[u8]) -> String {
    let Some(file) = header.file(index) else { return format!("file {index}") };
    let folder = file.directory(header).filter(|_| file.directory_index() != 0);
    let parts = [header.directory(0), folder, Some(file.path_name())].into_iter().flatten();
    let strings = gimli::DebugLineStr::new(line_strings, LittleEndian);
    let parts = parts.filter_map(|part| match part {
        AttributeValue::String(text) => Some(text),
        AttributeValue::DebugLineStrRef(offset) => strings.get_str(offset).ok(),
        _ => None,
    });
    let path: PathBuf = parts.map(|text| text.to_string_lossy().into_owned()).collect();
    path.display().to_string()
}

/// A section's bytes, uncompressed and with its relocations applied; empty if there is none.
fn relocated<'a>(elf: &elf::File<'a>, name: &str) -> Result<Cow<'a, [u8]>> {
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
            let by_index = || code::address(elf, symbol.section_index()?, symbol.address());
            (8, by_name.or_else(by_index).unwrap_or(0))
        } else {
            (4, symbol.address())
        };
        let field = bytes.to_mut().get_mut(offset as usize..).and_then(|at| at.get_mut(..width));
        let field = field.ok_or_else(bad)?;
        let mut value = base.wrapping_add_signed(relocation.addend());
        if relocation.has_implicit_addend() {
            value = value
                .wrapping_add(lighter_image::Reader::new(field, 0).number(name, width as u64)?);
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
        Some((name, code::address(elf, section.index(), section.address())?))
    };
    elf.sections().filter_map(start).collect()
}
