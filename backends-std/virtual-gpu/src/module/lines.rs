//! From lines of PTX to lines of source. The tables are read when a report first needs them.

use lighter_image::elf;
use lighter_image::lines::{LineTable, SourceLine};
use rustc_hash::FxHashMap;

use super::{Module, Unit};
use crate::ptx::{Item, Parser, Position, Statement};

/// The source of some lines of PTX, in order.
pub type Lines = Vec<(u32, SourceLine)>;

impl Module {
    /// The source of a line of PTX in a function. Code that is inlined from a system header is put
    /// down to the last of the user's own lines before it.
    pub fn source(&self, function: u32, line: u32) -> Option<SourceLine> {
        let (unit, start) = self.functions[function as usize].definition?;
        let unit = &self.units[unit];
        let lines = super::once(&unit.lines, || self.read_lines(unit));
        let before = &lines[..lines.partition_point(|&(at, _)| at <= line)];
        let inside = before.iter().rev().take_while(|&&(at, _)| at >= start.line);
        let mut sources = inside.map(|(_, source)| source);
        let nearest = sources.clone().next();
        sources.find(|source| lighter_symbols::is_own(&source.file)).or(nearest).cloned()
    }

    fn read_lines(&self, unit: &Unit) -> Lines {
        let mut lines = match (&self.cubin, &unit.section) {
            (Some(cubin), Some(section)) => from_cubin(cubin, section).unwrap_or_default(),
            _ => from_text(&unit.text),
        };
        lines.sort_by_key(|&(line, _)| line);
        lines.dedup_by_key(|&mut (line, _)| line);
        lines
    }
}

/// A cubin's PTX has lost its `.loc` directives. One table takes a machine address to a line of
/// PTX, with the section for a file, and another takes it to a line of source.
fn from_cubin(cubin: &[u8], section: &str) -> Option<Lines> {
    let (elf, all) = (elf::parse(cubin).ok()?, || std::iter::once(0..=u64::MAX).collect());
    let ptx = LineTable::read_section(&elf, ".nv_debug_line_sass", all()).ok()?;
    let source = LineTable::read(&elf, all()).ok()?;
    let own = ptx.lines().filter(|(_, at)| at.file == section);
    Some(own.filter_map(|(address, at)| Some((at.line, source.last_in(0..=address)?))).collect())
}

fn from_text(text: &str) -> Lines {
    let mut parser = Parser::at(text, Position::START);
    let (mut files, mut places) = (FxHashMap::default(), Vec::new());
    _ = parser.header();
    while let Ok(Some(item)) = parser.item() {
        match item {
            Item::File(number, path) => _ = files.insert(number, path),
            Item::Function(function) => {
                places.extend(function.body.into_iter().flatten().filter_map(|it| {
                    if let Statement::Location(at, place) = it { Some((at, place)) } else { None }
                }))
            }
            _ => {}
        }
    }
    let source = |(at, [file, line, column]): (u32, [u64; 3])| {
        let (file, column) = (files.get(&file)?.clone(), (column > 0).then_some(column as u32));
        (line > 0).then_some((at, SourceLine { file, line: line as u32, column }))
    };
    places.into_iter().filter_map(source).collect()
}
