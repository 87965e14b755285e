//! From addresses and directives to source lines.

use std::io::{BufRead, BufReader};
use std::path::Path;

use gimli::{EndianSlice, LittleEndian};
use lighter_core::text::source::Text;
use object::{Object as _, ObjectSection, SymbolKind};
use serde::Serialize;

use super::{Reports, Step};
use crate::object::Object;

/// The most lines of one directive, and bytes of one line, that are shown.
const LINES: usize = 12;
const LINE_BYTES: usize = 400;

pub type Slice<'a> = EndianSlice<'a, LittleEndian>;

/// A place in the program.
#[derive(Clone, Default, PartialEq, Serialize)]
pub struct Place {
    pub file: Option<String>,
    pub line: Option<u32>,
    pub column: Option<u32>,
    /// The text of the line, and of those that continue it.
    pub source: Option<String>,
    /// The function and the offset in it, where there is no line.
    pub symbol: Option<String>,
}

impl Place {
    fn at(path: &Path, line: u32, column: u32, lines: usize) -> Self {
        let here = std::env::current_dir().unwrap_or_default();
        let file = Text(path.strip_prefix(here).unwrap_or(path).as_os_str().as_encoded_bytes())
            .to_string();
        let (column, source) = ((column != 0).then_some(column), source(path, line, lines));
        Self { file: Some(file), line: Some(line), column, source, symbol: None }
    }
}

fn source(path: &Path, line: u32, most: usize) -> Option<String> {
    let file = std::fs::File::open(Some(path).filter(|path| path.is_file())?).ok()?;
    let mut lines = Vec::new();
    for bytes in BufReader::new(file).split(b'\n').skip(line.checked_sub(1)? as usize).take(most) {
        let bytes = bytes.ok()?;
        let text = bytes[..bytes.len().min(LINE_BYTES)].trim_ascii_end();
        let pieces: Vec<_> =
            text.split(|&byte| byte == b'\t').map(|piece| Text(piece).to_string()).collect();
        lines.push(pieces.join("\t"));
        if !matches!(text.last(), Some(b'\\' | b'&')) {
            break;
        }
    }
    (!lines.is_empty()).then(|| lines.join("\n"))
}

pub fn dwarf(object: &Object) -> Option<gimli::Dwarf<Slice<'_>>> {
    let elf = object.elf()?;
    let section = |id: gimli::SectionId| {
        elf.section_by_name(id.name()).and_then(|section| section.data().ok())
    };
    gimli::Dwarf::load(|id| {
        Ok::<_, ()>(EndianSlice::new(section(id).unwrap_or_default(), LittleEndian))
    })
    .ok()
}

/// The file, line and column of `pc` and of each call that it is inlined in, innermost first.
fn frames(object: &Object, pc: usize) -> Option<Vec<(String, u32, u32)>> {
    let context = addr2line::Context::from_dwarf(dwarf(object)?).ok()?;
    let mut frames =
        context.find_frames(pc.wrapping_sub(object.placed.bias) as u64).skip_all_loads().ok()?;
    let locations = std::iter::from_fn(|| frames.next().ok()?).filter_map(|frame| frame.location);
    Some(
        locations
            .filter_map(|at| Some((at.file?.into(), at.line?, at.column.unwrap_or(0))))
            .collect(),
    )
}

impl Reports {
    pub fn object_at(&self, pc: usize) -> Option<&Object> {
        self.objects.iter().rev().find(|object| object.placed.holds(pc)).map(AsRef::as_ref)
    }

    /// The user's own line, where `pc` is in an inlined function of a system header.
    pub(super) fn place_of_code(&self, pc: usize) -> Option<Place> {
        let object = self.object_at(pc)?;
        let frames = frames(object, pc).unwrap_or_default();
        let own = frames
            .iter()
            .find(|(file, ..)| !file.starts_with("/usr/") && !file.contains("/include/c++/"));
        if let Some((file, line, column)) = own.or(frames.first()) {
            return Some(Place::at(file.as_ref(), *line, *column, 1));
        }
        let function =
            object.symbols(SymbolKind::Text).into_iter().find(|(span, _)| span.contains(&pc));
        let (start, name) = function
            .map_or((object.placed.bias, "address 0".into()), |(span, name)| (span.start, name));
        Some(Place {
            symbol: Some(format!("{}+{:#x}", Text(name.as_bytes()), pc - start)),
            ..Place::default()
        })
    }

    pub(super) fn place_of(&self, step: Step) -> Option<Place> {
        let origin = self.origin(step)?;
        // flang 22 puts a data construct in a file that it calls `FIRModule`.
        let Some((file, line, column)) =
            origin.written.as_ref().filter(|(file, ..)| file != "FIRModule")
        else {
            return self.place_of_code(origin.caller);
        };
        // The directive's path is as the compiler was given it. Debug data has the whole of it.
        let frames = self
            .object_at(origin.caller)
            .and_then(|object| frames(object, origin.caller))
            .unwrap_or_default();
        let whole = frames
            .iter()
            .map(|(path, ..)| Path::new(path))
            .find(|path| path.file_name() == file.file_name() && path.is_file());
        Some(Place::at(whole.unwrap_or(file), *line, *column, LINES))
    }
}
