//! What is taken from a cubin: the PTX that a build with line tables keeps, and its symbols.

use lighter_image::elf;
use object::read::elf::FileHeader;
use object::{LittleEndian, Object, ObjectSection, ObjectSymbol, SymbolKind};

use super::{Error, Unit};

/// How to make a cubin keep its PTX.
pub const ADVICE: &str = "Compile and link with -g or -gline-tables-only. With flang, use -g, and write \
    -O2 as `-Xflang -O2`";

/// nvlink adds a hash of each unit to this name.
const PTX_SECTION: &str = ".nv_debug_ptx_txt";
/// The bit in `st_other` that tells a kernel from another function.
const ENTRY: u8 = 0x10;
/// For sm_90, a kernel's section of shared memory begins with so much that is the driver's.
const RESERVED_SHARED_BYTES: usize = 1024;

/// Something that the cubin exports. Its PTX may be missing.
pub enum Export<'a> {
    /// Its name, its size and its first bytes.
    Variable(&'a str, usize, &'a [u8]),
    Kernel(&'a str),
}

/// The size of the ELF file that starts with this header. NVIDIA's tools put the tables last.
pub fn size_of_elf(header: &[u8; 64]) -> Option<usize> {
    let (header, e) = (object::elf::FileHeader64::parse(&header[..]).ok()?, LittleEndian);
    let end =
        |start: u64, count: u16, each: u16| start.checked_add(u64::from(count) * u64::from(each));
    let sections = end(header.e_shoff(e), header.e_shnum(e), header.e_shentsize(e))?;
    let segments = end(header.e_phoff(e), header.e_phnum(e), header.e_phentsize(e))?;
    Some(sections.max(segments) as usize)
}

pub fn units(elf: &elf::File<'_>) -> Result<Vec<Unit>, Error> {
    let mut units = Vec::new();
    for section in elf.sections() {
        let Some(name) = section.name().ok().filter(|name| name.starts_with(PTX_SECTION)) else {
            continue;
        };
        let text = String::from_utf8_lossy(elf::data(&section)?).replace('\0', "\n");
        let unit =
            |text: &str| Unit { text: text.into(), section: Some(name.into()), ..Unit::default() };
        units.extend(split_at_headers(&text).map(unit));
    }
    let has_code = || elf.symbols().any(|symbol| symbol.kind() == SymbolKind::Text);
    if units.is_empty() && has_code() { Err(Error::NoPtx) } else { Ok(units) }
}

/// Units with the same PTX, such as those with no device code, share a name and so a section.
fn split_at_headers(text: &str) -> impl Iterator<Item = &str> {
    let ends = text.match_indices("\n.version").skip(1).map(|(at, _)| at).chain([text.len()]);
    ends.scan(0, |start, end| Some(&text[std::mem::replace(start, end)..end]))
}

/// The static shared memory that nvlink has given each kernel that has any.
pub fn shared_bytes<'a>(elf: &'a elf::File<'a>) -> impl Iterator<Item = (&'a str, usize)> {
    elf.sections().filter_map(|section| {
        let kernel = section.name().ok()?.strip_prefix(".nv.shared.")?;
        Some((kernel, (section.size() as usize).saturating_sub(RESERVED_SHARED_BYTES)))
    })
}

pub fn symbols<'a>(elf: &elf::File<'a>) -> Vec<Export<'a>> {
    let relocated = relocated_places(elf);
    let export = |symbol: object::read::elf::ElfSymbol64<'a, '_, LittleEndian>| {
        let (name, index) = (symbol.name().ok()?, symbol.section_index()?);
        if symbol.kind() == SymbolKind::Text {
            return (symbol.elf_symbol().st_other.0 & ENTRY != 0).then_some(Export::Kernel(name));
        }
        let (section, start, size) =
            (elf.section_by_index(index).ok()?, symbol.address(), symbol.size());
        // A variable that holds addresses is of no use without its PTX.
        let next = relocated.get(relocated.partition_point(|&place| place < (index.0, start)));
        let is_plain = next.is_none_or(|&place| place >= (index.0, start.saturating_add(size)));
        let data = section.data_range(start, size).ok()?.unwrap_or_default();
        (is_data(&section) && is_plain).then_some(Export::Variable(name, size as usize, data))
    };
    elf.symbols().filter(|symbol| !symbol.is_local()).filter_map(export).collect()
}

/// Whether it holds variables of global or constant memory.
fn is_data(section: &elf::Section<'_, '_>) -> bool {
    section.name().is_ok_and(|name| name.starts_with(".nv.global") || name == ".nv.constant3")
}

/// The section and offset of each relocation in data, in order.
fn relocated_places(elf: &elf::File<'_>) -> Vec<(usize, u64)> {
    let mut places = Vec::new();
    for section in elf.sections().filter(is_data) {
        places.extend(section.relocations().map(|(offset, _)| (section.index().0, offset)));
    }
    places.sort_unstable();
    places
}
