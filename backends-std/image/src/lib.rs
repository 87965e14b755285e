//! Reads the device images that OpenMP compilers embed in a program.

#![forbid(unsafe_code)]

mod environment;
mod target;

use object::read::elf::ElfFile64;
use object::{LittleEndian, Object, ObjectSection, ObjectSymbol};

pub use environment::{EnvironmentLayout, KernelEnvironment};
pub use target::Target;

/// Why an image cannot be read, as a phrase for the user.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct ImageError(pub String);

/// One device image, without its container.
#[derive(Debug)]
pub struct Image<'a> {
    bytes: &'a [u8],
    target: Target,
    elf: Option<ElfFile64<'a, LittleEndian>>,
}

/// A symbol that an ELF image defines.
#[derive(Clone, Copy, Debug)]
pub struct Symbol<'a> {
    /// Its name.
    pub name: &'a str,
    /// Its initial bytes; empty if the file holds none for it.
    pub data: &'a [u8],
}

impl<'a> Image<'a> {
    /// Identifies an image and checks that it is whole.
    pub fn parse(bytes: &'a [u8]) -> Result<Self, ImageError> {
        let elf = bytes.starts_with(b"\x7fELF").then(|| parse_elf(bytes)).transpose()?;
        let target = match &elf {
            Some(elf) => Target::of_elf(elf.elf_header()),
            None => Target::of_other(bytes)?,
        };
        Ok(Self { bytes, target, elf })
    }

    /// The whole image.
    pub fn bytes(&self) -> &'a [u8] {
        self.bytes
    }

    /// What it was built for.
    pub fn target(&self) -> &Target {
        &self.target
    }

    /// The symbols that it defines, if it is an ELF file.
    pub fn symbols(&self) -> impl Iterator<Item = Symbol<'a>> {
        self.elf.iter().flat_map(|elf| {
            elf.symbols().filter_map(|symbol| {
                let section = elf.section_by_index(symbol.section_index()?).ok()?;
                let data = section.data_range(symbol.address(), symbol.size()).ok()?;
                Some(Symbol { name: symbol.name().ok()?, data: data.unwrap_or_default() })
            })
        })
    }
}

fn parse_elf(bytes: &[u8]) -> Result<ElfFile64<'_, LittleEndian>, ImageError> {
    let damaged = |error: &dyn std::fmt::Display| {
        ImageError(format!("a truncated or corrupt ELF image of {} bytes ({error})", bytes.len()))
    };
    let elf = ElfFile64::parse(bytes).map_err(|error| damaged(&error))?;
    let beyond = |header: &object::elf::ProgramHeader64<LittleEndian>| {
        let start = header.p_offset.get(LittleEndian);
        start.saturating_add(header.p_filesz.get(LittleEndian)) > bytes.len() as u64
    };
    if elf.elf_program_headers().iter().any(beyond) {
        return Err(damaged(&"a segment ends past the end of the image"));
    }
    Ok(elf)
}
