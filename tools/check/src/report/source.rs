//! From addresses and directives to source lines.

use std::io::{BufRead, BufReader};
use std::path::Path;

use lighter_core::text::source::Text;
use lighter_device_api::accesses::KernelThread;
use lighter_image::lines::SourceLine;
use lighter_symbols::Line;
use lighter_symbols::names::Region;

use super::{Place, Reports, Step};
use crate::access::Access;

/// The most lines of one directive, and bytes of one line, that are shown.
const LINES: usize = 12;
const LINE_BYTES: usize = 400;

impl Place {
    fn at(Line { path, line, column }: Line, lines: usize) -> Self {
        let (path, here) = (Path::new(&path), std::env::current_dir().unwrap_or_default());
        let file = Text(path.strip_prefix(here).unwrap_or(path).as_os_str().as_encoded_bytes())
            .to_string();
        let (column, source) = ((column != 0).then_some(column), source(path, line, lines));
        Self { file: Some(file), line: Some(line), column, source, symbol: None }
    }

    fn of_thread(KernelThread { lines, function, .. }: &KernelThread) -> Self {
        let line = lines.iter().map(|SourceLine { file, line, column }| Line {
            path: file.clone(),
            line: *line,
            column: column.unwrap_or(0),
        });
        let bare =
            || Self { symbol: Some(Text(function.as_bytes()).to_string()), ..Self::default() };
        line.min_by_key(|line| !line.is_own()).map_or_else(bare, |line| Self::at(line, 1))
    }
}

fn source(path: &Path, line: u32, most: usize) -> Option<String> {
    let file = std::fs::File::open(Some(path).filter(|path| path.is_file())?).ok()?;
    let (mut file, mut lines) = (BufReader::with_capacity(64 << 10, file), Vec::new());
    (1..line).try_for_each(|_| file.skip_until(b'\n').ok().filter(|&size| size > 0).map(drop))?;
    for bytes in file.split(b'\n').take(most) {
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

impl Reports {
    fn place_of_code(&self, pc: usize) -> Option<Place> {
        let object = self.object_at(pc)?;
        let bare = || Place { symbol: Some(object.symbol(pc)), ..Place::default() };
        Some(object.line(pc).map_or_else(bare, |line| Place::at(line, 1)))
    }

    /// The user's own line, also where that has called a template or Fortran's run-time library.
    pub(super) fn place_of_access(&self, access: &Access) -> Option<Place> {
        if let Some(thread) = &access.thread {
            return Some(Place::of_thread(thread));
        }
        let own = |pc| self.object_at(pc)?.lines(pc).find(Line::is_own);
        let line = own(access.pc).or_else(|| self.callers(access).find_map(own));
        line.map(|line| Place::at(line, 1)).or_else(|| self.place_of_code(access.pc))
    }

    /// The line of the `target` construct whose body holds `pc`.
    pub fn line_of_kernel(&self, pc: usize) -> Option<u32> {
        Region::of(&self.object_at(pc)?.symbol(pc)).map(|region| region.line)
    }

    pub fn line_of(&self, step: Step) -> Option<u32> {
        Some(self.origin(step)?.written.as_ref()?.line)
    }

    pub(super) fn place_of(&self, step: Step) -> Option<Place> {
        let origin = self.origin(step)?;
        let (written, pc) = (origin.written.clone(), origin.caller);
        let whole = written.and_then(|written| {
            // The directive's path is as the compiler was given it. Debug data has the whole of it.
            let name = Path::new(&written.path).file_name();
            let is_it = |path: &Path| name.is_none() || path.file_name() == name && path.is_file();
            let mut lines = self.object_at(pc).into_iter().flat_map(|object| object.lines(pc));
            let path = lines.find(|line| is_it(line.path.as_ref())).map(|line| line.path);
            Some(Line { path: path.or(name.map(|_| written.path.clone()))?, ..written })
        });
        whole.map(|line| Place::at(line, LINES)).or_else(|| self.place_of_code(pc))
    }
}
