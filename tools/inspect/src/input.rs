//! Finds the device images in a file.

use std::cell::Cell;
use std::fmt::Display;
use std::fs;
use std::path::{Path, PathBuf};

use lighter_image::container::{self, Container, Entry};
use lighter_image::{Family, Image, ImageError, Target, bitstream, elf, intel};
use memmap2::{Mmap, UncheckedAdvice};
use object::read::archive::ArchiveFile;
use object::{LittleEndian, Object, ObjectKind, ObjectSection};
use serde::Serialize;

use crate::formats::{bitcode, host};
use crate::{Result, other};

/// How far reading moves through a file before its pages are handed back.
const RESIDENT_BYTES: usize = 16 << 20;

/// A file, mapped so that only the parts that are read take memory.
#[derive(Debug)]
pub struct Input {
    path: PathBuf,
    map: Mmap,
    /// Where reading was when pages were last handed back.
    released_at: Cell<usize>,
}

/// The kinds of file.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
#[allow(missing_docs)]
pub enum Kind {
    Executable,
    SharedLibrary,
    Object,
    Archive,
    Container,
    Image,
}

/// An image in a file.
#[derive(Clone, Copy, Debug)]
pub struct Found<'a> {
    /// Its bytes, and what its container says if it has one.
    pub entry: Entry<'a>,
    /// The archive member that holds it.
    pub member: Option<&'a str>,
    /// Whether it is in an object file, and so an input to the linker and not to a device.
    pub unlinked: bool,
}

type Visit<'v> = &'v mut dyn FnMut(Found<'_>);

impl Input {
    /// Maps a regular file.
    pub fn open(path: &Path) -> Result<Self> {
        let failed = |error: std::io::Error| ImageError(error.to_string());
        match fs::metadata(path).map_err(failed)? {
            file if file.is_dir() => return Err(ImageError("a directory, not a file".into())),
            file if !file.is_file() => return Err(ImageError("not a regular file".into())),
            _ => {}
        }
        let file = fs::File::open(path).map_err(failed)?;
        // SAFETY: the map is only read. As for any tool that maps its input, the file must not be
        // rewritten in place meanwhile.
        let map = unsafe { Mmap::map(&file) }.map_err(failed)?;
        Ok(Self { path: path.into(), map, released_at: Cell::new(0) })
    }

    /// The file's contents, if they are vISA debug data.
    pub fn visa_debug_data(&self) -> Option<&[u8]> {
        self.map.starts_with(lighter_visa::MAGIC).then_some(&self.map)
    }

    /// Shows each image to `visit`, and says what kind of file this is.
    pub fn images(&self, visit: Visit<'_>) -> Result<Kind> {
        let bytes = &self.map[..];
        let mut visit = |found: Found<'_>| {
            visit(found);
            self.passed(found.entry.image);
        };
        if bytes.starts_with(&object::archive::MAGIC)
            || bytes.starts_with(&object::archive::THIN_MAGIC)
        {
            return self.archive(&mut visit).map(|()| Kind::Archive);
        }
        if let Some(error) = other::relative(bytes) {
            return Err(error);
        }
        file(bytes, &mut visit)?.ok_or_else(|| other::unknown(bytes))
    }

    fn archive(&self, visit: Visit<'_>) -> Result<()> {
        let bytes = &self.map[..];
        let damaged =
            |at, cause| ImageError::at("the archive member", at, format!("is damaged: {cause}"));
        let mut next = object::archive::MAGIC.len() as u64;
        for member in ArchiveFile::parse(bytes).map_err(|cause| damaged(next, cause))?.members() {
            let member = member.map_err(|cause| damaged(next, cause))?;
            let name = String::from_utf8_lossy(member.name());
            let mut visit = |found: Found<'_>| visit(Found { member: Some(&name), ..found });
            let (offset, size) = member.file_range();
            let mut read = || {
                if member.is_thin() {
                    let folder = self.path.parent().unwrap_or(Path::new(""));
                    return file(&Self::open(&folder.join(&*name))?.map, &mut visit);
                }
                let data = lighter_image::Reader::new(bytes, offset).bytes("its data", size)?;
                next = (offset + size).next_multiple_of(2);
                file(data, &mut visit).inspect(|_| self.passed(data))
            };
            read().map_err(|error| within(format_args!("member {name}"), error))?;
        }
        Ok(())
    }

    /// Keeps memory flat: the kernel maps far more than each header that is read.
    fn passed(&self, part: &[u8]) {
        let offset = part.as_ptr_range().end.addr().wrapping_sub(self.map.as_ptr().addr());
        if offset <= self.map.len() && offset.abs_diff(self.released_at.get()) > RESIDENT_BYTES {
            self.released_at.set(offset);
            // SAFETY: the map is a read-only view of a file, so its pages come back unchanged.
            // If the advice is not taken, nothing is lost but memory.
            let _ = unsafe { self.map.unchecked_advise(UncheckedAdvice::DontNeed) };
        }
    }
}

/// Visits anything but an archive; `None` if it is of no known kind.
fn file(bytes: &[u8], visit: Visit<'_>) -> Result<Option<Kind>> {
    if bytes.starts_with(container::MAGIC) {
        return containers(bytes, 0, false, visit).map(|()| Some(Kind::Container));
    }
    let magics = [elf::MAGIC, bitstream::MAGIC, intel::SPIRV_MAGIC];
    let image = match Image::parse(bytes) {
        Ok(image) => image,
        Err(error) if magics.iter().any(|magic| bytes.starts_with(magic)) => return Err(error),
        Err(_) => return Ok(None),
    };
    let on_gpu = image.target().family().is_some_and(|family| family != Family::X86_64);
    let host_kind = match (image.target(), image.elf()) {
        _ if on_gpu => None,
        (Target::Bitcode(_), _) => host_bitcode(bytes, visit)?,
        (_, elf) => elf.map(|elf| host_elf(elf, visit)).transpose()?.flatten(),
    };
    if host_kind.is_none() {
        let entry = Entry { image: bytes, ..Entry::default() };
        visit(Found { entry, member: None, unlinked: false });
    }
    Ok(Some(host_kind.unwrap_or(Kind::Image)))
}

/// Visits the images of a host's file; `None` if the file is itself an image for the host.
fn host_elf(elf: &elf::File<'_>, visit: Visit<'_>) -> Result<Option<Kind>> {
    let is_loader = |header: &object::elf::ProgramHeader64<_>| {
        header.p_type.get(LittleEndian) == object::elf::PT_INTERP
    };
    let kind = match elf.kind() {
        ObjectKind::Relocatable => Kind::Object,
        ObjectKind::Dynamic if !elf.elf_program_headers().iter().any(is_loader) => {
            Kind::SharedLibrary
        }
        ObjectKind::Dynamic | ObjectKind::Executable => Kind::Executable,
        _ => return Err(other::unknown(elf.data())),
    };
    let is_offloading = |name: &str| name.starts_with(".llvm.offloading");
    let mut sections =
        elf.sections().filter(|each| each.name().is_ok_and(is_offloading)).peekable();
    if sections.peek().is_none() && host::has_kernels(elf) {
        return Ok(None);
    }
    for section in sections {
        // `clang -r` links the images of an object file, and then has them loaded with it.
        let flags = section.elf_section_header().sh_flags.get(LittleEndian);
        let unlinked = !flags.contains(object::elf::SHF_ALLOC);
        let (offset, _) = section.file_range().unwrap_or_default();
        containers(elf::data(&section)?, offset, unlinked, visit)?;
    }
    Ok(Some(kind))
}

/// The same for a host's object file that `-flto` has left as bitcode.
fn host_bitcode(bytes: &[u8], visit: Visit<'_>) -> Result<Option<Kind>> {
    let module = bitcode::Module::parse(bytes)?;
    if module.has_kernels() {
        return Ok(None);
    }
    module.containers().try_for_each(|bytes| containers(bytes, 0, true, visit))?;
    Ok(Some(Kind::Object))
}

/// Visits containers that follow one another, perhaps with zeros between them.
fn containers(bytes: &[u8], file_offset: u64, unlinked: bool, visit: Visit<'_>) -> Result<()> {
    let mut at = 0;
    while let Some(padding) = bytes[at..].iter().position(|&byte| byte != 0) {
        at += padding;
        let start = file_offset + at as u64;
        let container = Container::parse(&bytes[at..])
            .map_err(|error| within(format_args!("the container at {start:#x}"), error))?;
        container.entries.iter().for_each(|&entry| visit(Found { entry, member: None, unlinked }));
        at += container.size;
    }
    Ok(())
}

fn within(place: impl Display, error: ImageError) -> ImageError {
    ImageError(format!("in {place}: {error}"))
}
