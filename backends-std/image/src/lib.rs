//! Reads the device images that OpenMP compilers embed in a program.
//!
//! [`Image::parse`] reads headers only, since every program start calls it. All else is read
//! when it is asked for, and borrows from the image.

#![forbid(unsafe_code)]

pub mod amd;
pub mod bitstream;
pub mod container;
pub mod counters;
pub mod dump;
pub mod elf;
mod environment;
pub mod intel;
pub mod lines;
mod reader;
mod relocate;
pub mod spirv;
mod target;

use object::{Object, ObjectSection, ObjectSymbol};

pub use environment::{EnvironmentLayout, KernelEnvironment};
pub use reader::Reader;
pub use target::{Family, Target};

/// Why an image cannot be read, as a phrase for the user.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct ImageError(pub String);

/// One device image, without its container.
#[derive(Debug)]
pub struct Image<'a> {
    bytes: &'a [u8],
    target: Target,
    elf: Option<elf::File<'a>>,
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
        let elf = bytes.starts_with(elf::MAGIC).then(|| elf::parse(bytes)).transpose()?;
        let target = match &elf {
            Some(elf) => Target::of_elf(elf),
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

    /// Its tables, if it is an ELF file.
    pub fn elf(&self) -> Option<&elf::File<'a>> {
        self.elf.as_ref()
    }

    /// The symbols that it defines, if it is an ELF file.
    pub fn symbols(&self) -> impl Iterator<Item = Symbol<'a>> {
        self.elf.iter().flat_map(|elf| {
            elf::symbols(elf).filter_map(|symbol| {
                let section = elf.section_by_index(symbol.section_index()?).ok()?;
                let data = section.data_range(symbol.address(), symbol.size()).ok()?;
                Some(Symbol { name: symbol.name().ok()?, data: data.unwrap_or_default() })
            })
        })
    }

    /// The name of each kernel that has an environment among those symbols, and its bytes.
    pub fn environments(&self) -> impl Iterator<Item = (&'a str, &'a [u8])> {
        let kernel = |name: &'a str| name.strip_suffix(KernelEnvironment::SUFFIX);
        self.symbols().filter_map(move |symbol| Some((kernel(symbol.name)?, symbol.data)))
    }

    /// Where a part of the image starts.
    pub fn offset_of(&self, part: &[u8]) -> u64 {
        part.as_ptr().addr().wrapping_sub(self.bytes.as_ptr().addr()) as u64
    }
}
