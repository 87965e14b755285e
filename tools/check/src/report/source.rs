//! From addresses and directives to source lines.

use std::ffi::OsStr;
use std::io::{BufRead, BufReader};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use lighter_core::Entry;
use lighter_core::text::source::{Text, Variable, is_fortran};
use lighter_device_api::accesses::KernelThread;
use lighter_image::lines::SourceLine;
use lighter_symbols::names::{self, Region};
use lighter_symbols::{Line, item};
use lighter_tool_api::source as token;

use super::{Place, Reports, Step};
use crate::access::Access;

/// The most lines of one directive, and bytes of one line, that are shown.
const LINES: usize = 12;
const LINE_BYTES: usize = 400;

/// A list item as a program could write it. One without a line is a global's symbol.
pub(super) fn as_written(Variable { expression, declared }: &Variable<'_>) -> String {
    let item = expression.to_string();
    match declared.line {
        0 if !item.contains(['[', '(', '%']) => names::variable(&item),
        _ if is_fortran(declared.path.0) => item::without_kinds(&item),
        _ => item,
    }
}

/// The name that is written where flang says that an entry's variable is declared, and that line.
/// For some dummy arguments flang gives the start of a statement, which has no such name.
pub(super) fn name_at_declaration(entry: &Entry) -> Option<(String, u32)> {
    // SAFETY: the runtime has just given the entry.
    let at = unsafe { token::variable(entry.name) }.declared;
    let line = lines(Path::new(OsStr::from_bytes(at.path.0)), at.line)?.next()?;
    let (before, rest) = line.split_at_checked((at.column as usize).checked_sub(1)?)?;
    let name = rest.split(|c| !item::is_in_name(c)).next().filter(|name| !name.is_empty())?;
    before.contains("::").then(|| (name.to_lowercase(), at.line))
}

pub(super) fn line_of_thread(SourceLine { file, line, column }: &SourceLine) -> Line {
    Line { path: file.clone(), line: *line, column: column.unwrap_or(0) }
}

impl Place {
    /// Without the text of the line.
    pub(super) fn bare(Line { path, line, column }: Line) -> Self {
        let (path, here) = (Path::new(&path), std::env::current_dir().unwrap_or_default());
        let file = Text(path.strip_prefix(here).unwrap_or(path).as_os_str().as_encoded_bytes())
            .to_string();
        let column = (column != 0).then_some(column);
        Self { file: Some(file), line: Some(line), column, ..Self::default() }
    }

    fn at(line: Line, lines: usize) -> Self {
        Self { source: source(line.path.as_ref(), line.line, lines), ..Self::bare(line) }
    }

    fn of_thread(KernelThread { lines, function, .. }: &KernelThread) -> Self {
        let line = lines.iter().map(line_of_thread);
        let bare =
            || Self { symbol: Some(Text(function.as_bytes()).to_string()), ..Self::default() };
        line.min_by_key(|line| !line.is_own()).map_or_else(bare, |line| Self::at(line, 1))
    }
}

/// The lines of a file as text, from number `first` on.
pub(super) fn lines(path: &Path, first: u32) -> Option<impl Iterator<Item = String> + use<>> {
    let file = std::fs::File::open(Some(path).filter(|path| path.is_file())?).ok()?;
    let mut file = BufReader::with_capacity(64 << 10, file);
    (1..first).try_for_each(|_| file.skip_until(b'\n').ok().filter(|&size| size > 0).map(drop))?;
    Some(file.split(b'\n').map_while(Result::ok).map(|bytes| {
        let text = bytes[..bytes.len().min(LINE_BYTES)].trim_ascii_end();
        let pieces = text.split(|&byte| byte == b'\t').map(|piece| Text(piece).to_string());
        pieces.collect::<Vec<_>>().join("\t")
    }))
}

/// A line, and those that continue it.
fn source(path: &Path, line: u32, most: usize) -> Option<String> {
    let mut is_wanted = true;
    let continues = |line: &String| std::mem::replace(&mut is_wanted, line.ends_with(['\\', '&']));
    let lines: Vec<_> = lines(path, line)?.take(most).take_while(continues).collect();
    (!lines.is_empty()).then(|| lines.join("\n"))
}

impl Reports {
    fn place_of_code(&self, pc: usize) -> Option<Place> {
        let object = self.object_at(pc)?;
        let bare = || Place { symbol: Some(object.symbol(pc)), ..Place::default() };
        Some(object.line(pc).map_or_else(bare, |line| Place::at(line, 1)))
    }

    /// The instruction whose line stands for an access. A call without one is left without.
    pub(super) fn pc_with_line(&self, access: &Access) -> usize {
        let object = self.object_at(access.pc).filter(|_| access.frame.is_some());
        object.map_or(access.pc, |object| object.with_line(access.pc))
    }

    /// The user's own line, also where that has called a template or Fortran's run-time library.
    pub(super) fn place_of_access(&self, access: &Access) -> Option<Place> {
        if let Some(thread) = &access.thread {
            return Some(Place::of_thread(thread));
        }
        let own = |pc| {
            let object = self.object_at(pc).filter(|object| !object.is_flangs_main(pc))?;
            object.lines(pc).find(Line::is_own)
        };
        let line = own(self.pc_with_line(access))
            .or_else(|| self.callers(access).into_iter().find_map(own));
        line.map(|line| Place::at(line, 1)).or_else(|| self.place_of_code(access.pc))
    }

    /// The line of the `target` construct whose body holds `pc`.
    pub fn line_of_kernel(&self, pc: usize) -> Option<u32> {
        Region::of(&self.object_at(pc)?.symbol(pc)).map(|region| region.line)
    }

    pub fn line_of(&self, step: Step) -> Option<u32> {
        self.origin(step)?.written.as_ref().map(|at| at.line).or_else(|| self.line_in_symbol(step))
    }

    /// Where a directive is written. flang says so only of data constructs, and without the file.
    pub(super) fn directive_at(&self, step: Step) -> Option<Line> {
        let origin = self.origin(step)?;
        let (pc, line) = (origin.caller, self.line_of(step)?);
        let written =
            origin.written.clone().unwrap_or(Line { path: String::new(), line, column: 0 });
        // The directive's path is as the compiler was given it. Debug data has the whole of it.
        let name = Path::new(&written.path).file_name();
        let is_it = |path: &Path| name.is_none() || path.file_name() == name && path.is_file();
        let object = self.object_at(pc);
        let call = object
            .into_iter()
            .flat_map(|object| object.lines(pc))
            .find(|at| is_it(at.path.as_ref()));
        let column = call.as_ref().filter(|at| at.line == line && written.column == 0);
        let column = column.map_or(written.column, |at| at.column);
        let path = call.map(|at| at.path).or(name.map(|_| written.path.clone()));
        Some(Line { path: path.or_else(|| object?.file(pc))?, line, column })
    }

    pub(super) fn place_of(&self, step: Step) -> Option<Place> {
        let written = self.directive_at(step).map(|line| Place::at(line, LINES));
        written.or_else(|| self.place_of_code(self.origin(step)?.caller))
    }

    /// Whether a step is written in Fortran. Without lines, its program's `main` decides.
    pub(super) fn is_fortran(&self, step: Step, place: Option<&Place>) -> bool {
        let by_symbols =
            || self.object_at(self.caller(step)).is_some_and(|it| it.has_fortran_main());
        place
            .and_then(|place| place.file.as_deref())
            .map_or_else(by_symbols, |file| is_fortran(file.as_bytes()))
    }
}
