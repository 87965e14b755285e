//! DWARF line tables.
//!
//! They are read straight from `.debug_line`: an optimised cubin has no `.debug_info` to lead there.

use std::collections::HashMap;
use std::ops::{Range, RangeInclusive};
use std::path::PathBuf;

use gimli::{AttributeValue, DebugLineOffset, EndianSlice, LineProgramHeader, LittleEndian};
use lighter_core::text::source::Text;
use object::Object;
use serde::Serialize;

use crate::relocate::relocated;
use crate::{ImageError, elf};

type Result<T> = std::result::Result<T, ImageError>;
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

impl std::fmt::Display for SourceLine {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}:{}", Text(self.file.as_bytes()), self.line)?;
        self.column.map_or(Ok(()), |column| write!(f, ":{column}"))
    }
}

/// Rows in order of their [flat addresses](elf::flat_address).
#[derive(Debug, Default)]
pub struct LineTable {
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
    /// Reads the rows that start in these ranges of addresses.
    pub fn read(elf: &elf::File<'_>, wanted: Vec<RangeInclusive<u64>>) -> Result<Self> {
        Self::read_section(elf, ".debug_line", wanted)
    }

    /// The same from another section in that format.
    pub fn read_section(
        elf: &elf::File<'_>,
        section: &str,
        wanted: Vec<RangeInclusive<u64>>,
    ) -> Result<Self> {
        if wanted.is_empty() {
            return Ok(Self::default());
        }
        let mut wanted = Wanted::new(wanted);
        let programs = relocated(elf, section)?;
        let line_strings = relocated(elf, ".debug_line_str")?;
        let (mut table, mut offset) = (Self::default(), 0);
        while offset < programs.len() {
            let damaged = |cause| {
                let table = format!("{section}'s table");
                ImageError::at(&table, offset as u64, format!("is damaged: {cause}"))
            };
            offset += table.add(&programs, offset, &line_strings, &mut wanted).map_err(damaged)?;
        }
        table.rows.sort_by_key(|row| (row.address, row.file.is_some()));
        Ok(table)
    }

    /// Whether a file has source lines at all.
    pub fn is_in(elf: &elf::File<'_>) -> bool {
        elf.section_by_name(".debug_line").is_some()
    }

    /// Each line, with the address at which it starts.
    pub fn lines(&self) -> impl Iterator<Item = (u64, SourceLine)> {
        self.rows.iter().filter_map(|row| Some((row.address, self.line(row)?)))
    }

    /// The last line that starts in a range, which is that of the range's last byte.
    pub fn last_in(&self, range: RangeInclusive<u64>) -> Option<SourceLine> {
        let started = self.rows.partition_point(|row| row.address <= *range.end());
        self.line(self.rows[..started].last().filter(|row| range.contains(&row.address))?)
    }

    /// The first of the lines that start at `address`.
    pub fn first_at(&self, address: u64) -> Option<SourceLine> {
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
        wanted: &mut Wanted,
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
                self.rows.extend(wanted.contains(address).then_some(Row {
                    address,
                    file: None,
                    line: 0,
                    column: 0,
                }));
                sequence_start = self.rows.len();
            } else if wanted.contains(address) {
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

/// A set of addresses that is asked about millions of rows, in order for the most part.
struct Wanted {
    /// By their starts. Each ends no earlier than those before it.
    ranges: Vec<(u64, u64)>,
    /// The stretch between two ranges that was last asked about.
    gap: Range<u64>,
}

impl Wanted {
    fn new(mut ranges: Vec<RangeInclusive<u64>>) -> Self {
        ranges.sort_unstable_by_key(|range| *range.start());
        let ranges = ranges.iter().scan(0, |end, range| {
            *end = *range.end().max(end);
            Some((*range.start(), *end))
        });
        Self { ranges: ranges.collect(), gap: 0..0 }
    }

    fn contains(&mut self, address: u64) -> bool {
        if self.gap.contains(&address) {
            return false;
        }
        let next = self.ranges.get(self.ranges.partition_point(|&(_, end)| end < address));
        self.gap = address..next.map_or(u64::MAX, |&(start, _)| start);
        next.is_some_and(|&(start, _)| start <= address)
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
