//! What Level Zero is given from an image for an Intel GPU.

use object::{Object, ObjectSection};

use crate::container::{self, Container};
use crate::{Image, ImageError, Target, elf, spirv};

/// The first bytes of a little-endian SPIR-V module.
pub const SPIRV_MAGIC: &[u8] = b"\x03\x02\x23\x07";

/// The section that marks an ELF file as a wrapper.
pub(crate) const NOTE_SECTION: &str = ".note.inteloneompoffload";
/// The wrapper names its sections by this, a number, and maybe `_` and the number of a part.
const SECTION_PREFIX: &str = "__openmp_offload_spirv_";
/// Holds `<number>\0<format>\0<compile options>\0<link options>`.
const NOTE_AUXILIARY: u32 = 3;

/// One argument of `zeModuleCreate`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Module<'a> {
    /// Its code.
    pub bytes: &'a [u8],
    /// The form of the code.
    pub format: Format,
    /// Modules with one number are parts of one program; programs are alternatives.
    pub program: u32,
    /// Options for the driver's compiler.
    pub compile_options: &'a str,
    /// Options for the driver's linker.
    pub link_options: &'a str,
}

/// The forms of a module.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    /// SPIR-V, which the driver compiles.
    SpirV,
    /// Machine code for one kind of GPU.
    Native,
}

impl<'a> Module<'a> {
    fn new(bytes: &'a [u8], program: usize, options: (&'a str, &'a str)) -> Self {
        let format = if bytes.starts_with(SPIRV_MAGIC) { Format::SpirV } else { Format::Native };
        let (compile_options, link_options) = options;
        Self { bytes, format, program: program as u32, compile_options, link_options }
    }
}

impl<'a> Image<'a> {
    /// The modules of a [`Target::SpirV`] or [`Target::Zebin`] image, without any wrapper.
    /// There is at least one.
    pub fn intel_modules(&self) -> Result<Vec<Module<'a>>, ImageError> {
        let modules = match (&self.target, &self.elf) {
            (Target::SpirV, Some(wrapper)) => self.wrapped_modules(wrapper)?,
            (Target::SpirV, _) if self.bytes.starts_with(container::MAGIC) => {
                let entries = Container::parse(self.bytes)?.entries.into_iter().enumerate();
                let module = |(number, entry): (usize, container::Entry<'a>)| {
                    Module::new(entry.image, number, (entry.compile_options, entry.link_options))
                };
                entries.map(module).collect()
            }
            (Target::SpirV | Target::Zebin, _) => vec![Module::new(self.bytes, 0, ("", ""))],
            _ => Vec::new(),
        };
        if modules.is_empty() {
            return Err(ImageError("an image with no module for an Intel GPU".into()));
        }
        Ok(modules)
    }

    /// The symbols of a [`Target::SpirV`] image; none for any other. Its programs are alternatives,
    /// so those of the first will do.
    pub fn spirv_symbols(&self) -> Result<Vec<String>, ImageError> {
        let mut modules = if self.target == Target::SpirV { self.intel_modules()? } else { vec![] };
        modules.retain(|module| module.format == Format::SpirV);
        let first = modules.iter().map(|module| module.program).min();
        let parts = modules.iter().filter(|module| Some(module.program) == first);
        Ok(parts.map(|part| spirv::exports(part.bytes)).collect::<Result<Vec<_>, _>>()?.concat())
    }

    fn wrapped_modules(&self, wrapper: &elf::File<'a>) -> Result<Vec<Module<'a>>, ImageError> {
        let mut options = std::collections::BTreeMap::new();
        for note in elf::notes(wrapper, NOTE_SECTION, b"INTELONEOMPOFFLOAD", NOTE_AUXILIARY)? {
            let problem = "is not a number, a format and two strings of options";
            let error = || ImageError::at("Intel image note", self.offset_of(note), problem);
            options.extend([auxiliary(note).ok_or_else(error)?]);
        }
        let mut modules = Vec::new();
        for section in wrapper.sections() {
            if let Some(program) = section.name().ok().and_then(program_of) {
                let options = options.get(&program).copied().unwrap_or_default();
                modules.push(Module::new(elf::data(&section)?, program, options));
            }
        }
        Ok(modules)
    }
}

fn program_of(section: &str) -> Option<usize> {
    section.strip_prefix(SECTION_PREFIX)?.split('_').next()?.parse().ok()
}

fn auxiliary(note: &[u8]) -> Option<(usize, (&str, &str))> {
    let mut fields = str::from_utf8(note).ok()?.split('\0');
    Some((fields.next()?.parse().ok()?, (fields.nth(1)?, fields.next()?)))
}
