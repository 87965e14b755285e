//! Opens debug data: in place, compressed, or in the file that a debug link names.

use std::borrow::Cow;
use std::fs::File;
use std::ops::Deref;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::Arc;

use gimli::{CloneStableDeref, Dwarf, EndianReader, LittleEndian, SectionId, StableDeref};
use lighter_image::elf;
use object::{Object, ObjectSection};

/// A part of a file or of an unpacked section, which keeps the whole alive.
pub type Reader = EndianReader<LittleEndian, Shared>;

#[derive(Clone)]
pub struct Shared(Arc<dyn Deref<Target = [u8]> + Send + Sync>);

impl Deref for Shared {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &self.0
    }
}

impl std::fmt::Debug for Shared {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{} bytes", self.len())
    }
}

// SAFETY: it holds a map or a vector, whose bytes never move.
unsafe impl StableDeref for Shared {}
// SAFETY: clones share those bytes.
unsafe impl CloneStableDeref for Shared {}

fn reader(bytes: impl Deref<Target = [u8]> + Send + Sync + 'static) -> Reader {
    Reader::new(Shared(Arc::new(bytes)), LittleEndian)
}

pub fn map(path: &Path) -> std::io::Result<Reader> {
    // SAFETY: a program's files must not change while it runs.
    unsafe { memmap2::Mmap::map(&File::open(path)?) }.map(reader)
}

/// The file that `objcopy --add-gnu-debuglink` has named, beside the one at `path`.
pub fn linked(path: &Path, elf: &elf::File<'_>) -> Option<Reader> {
    let name = std::ffi::OsStr::from_bytes(elf.gnu_debuglink().ok()??.0);
    let path =
        Some(path.canonicalize().ok()?.with_file_name(name)).filter(|path| path.is_file())?;
    let file = map(&path).ok()?;
    (elf::File::parse(&*file).ok()?.build_id() == elf.build_id()).then_some(file)
}

pub fn load(file: &Reader) -> Option<Dwarf<Reader>> {
    let elf = elf::File::parse(&**file).ok()?;
    let section = |id: SectionId| {
        let section = elf.section_by_name(id.name())?;
        let start = section.file_range()?.0 as usize;
        Some(match section.uncompressed_data().ok()? {
            Cow::Borrowed(bytes) => file.range(start..start + bytes.len()),
            Cow::Owned(bytes) => reader(bytes),
        })
    };
    // Nobody asks where variables are, and that is much of the data.
    let wanted = |id| !matches!(id, SectionId::DebugLoc | SectionId::DebugLocLists);
    let section = |id| wanted(id).then(|| section(id)).flatten();
    Dwarf::load(|id| Ok::<_, ()>(section(id).unwrap_or(file.range(0..0)))).ok()
}
