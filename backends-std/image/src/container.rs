//! LLVM's offload container, versions 1 and 2, which puts a triple and an architecture on an image.

use crate::{ImageError, Reader};

/// The first bytes of a container.
pub const MAGIC: &[u8] = b"\x10\xff\x10\xad";

const HEADER_SIZE: u64 = 32;
const ENTRY_SIZE: u64 = 40;
/// Marks an entry that has strings and no image.
const ONLY_METADATA: u32 = 1;
/// Limits far above real use, where an entry has up to five strings with keys of a word or two.
const MOST_STRINGS: u64 = 256;
const LONGEST_KEY: usize = 256;
const LONGEST_VALUE: usize = 1 << 16;

/// A container's entries.
#[derive(Clone, Debug)]
pub struct Container<'a> {
    /// The container's size in bytes. Another may follow it.
    pub size: usize,
    /// The entries that have an image.
    pub entries: Vec<Entry<'a>>,
}

/// An image and what the compiler says about it. A string that is not given is empty.
#[derive(Clone, Copy, Debug, Default)]
pub struct Entry<'a> {
    /// The image.
    pub image: &'a [u8],
    /// Its target triple.
    pub triple: &'a str,
    /// Its processor, such as `sm_90`.
    pub arch: &'a str,
    /// Options for the driver's compiler.
    pub compile_options: &'a str,
    /// Options for the driver's linker.
    pub link_options: &'a str,
}

impl<'a> Container<'a> {
    /// Reads the container at the start of `bytes`. Offsets in errors count from there.
    pub fn parse(bytes: &'a [u8]) -> Result<Self, ImageError> {
        let mut header = Reader::new(bytes, 0);
        if header.bytes("container magic", 4)? != MAGIC {
            return Err(ImageError::at("container magic", 0, "is not 10 ff 10 ad"));
        }
        let version = header.u32("container version")?;
        if !matches!(version, 1 | 2) {
            return Err(ImageError::at(
                "container version",
                4,
                format!("is {version}, not 1 or 2"),
            ));
        }
        let size = header.u64("container size")?;
        if !(HEADER_SIZE..=bytes.len() as u64).contains(&size) {
            let problem = format!("is {size}, not between {HEADER_SIZE} and {}", bytes.len());
            return Err(ImageError::at("container size", 8, problem));
        }
        let bytes = &bytes[..size as usize];
        let mut table = Reader::new(bytes, header.u64("entry table offset")?);
        let count = match version {
            1 => 1,
            _ => header.count("entry count", 8, ENTRY_SIZE, table.rest().len())?,
        };
        let entries = (0..count).filter_map(|_| entry(bytes, &mut table, version).transpose());
        Ok(Self { size: bytes.len(), entries: entries.collect::<Result<_, _>>()? })
    }
}

fn entry<'a>(
    bytes: &'a [u8],
    table: &mut Reader<'a>,
    version: u32,
) -> Result<Option<Entry<'a>>, ImageError> {
    table.bytes("entry kind", 4)?;
    let flags = table.u32("entry flags")?;
    let mut strings = Reader::new(bytes, table.u64("string table offset")?);
    let (count_at, count) = (table.offset(), table.u64("string count")?);
    let (offset, size) = (table.u64("image offset")?, table.u64("image size")?);
    if version >= 2 && flags & ONLY_METADATA != 0 {
        return Ok(None);
    }
    if count > MOST_STRINGS {
        let problem = format!("is {count}; the limit is {MOST_STRINGS}");
        return Err(ImageError::at("string count", count_at, problem));
    }
    let image = Reader::new(bytes, offset).bytes("image", size)?;
    let mut entry = Entry { image, ..Entry::default() };
    for _ in 0..count {
        let key = Reader::new(bytes, strings.u64("key offset")?);
        let value = Reader::new(bytes, strings.u64("value offset")?);
        let size = (version >= 2).then(|| strings.u64("value size")).transpose()?;
        let slot = match text(key, "key", None, LONGEST_KEY)? {
            "triple" => &mut entry.triple,
            "arch" => &mut entry.arch,
            "compile-opts" => &mut entry.compile_options,
            "link-opts" => &mut entry.link_options,
            _ => continue,
        };
        *slot = text(value, "value", size, LONGEST_VALUE)?;
    }
    Ok(Some(entry))
}

/// Text of the given size, or else up to a NUL.
fn text<'a>(
    mut reader: Reader<'a>,
    field: &str,
    size: Option<u64>,
    longest: usize,
) -> Result<&'a str, ImageError> {
    let at = reader.offset();
    let nul = || reader.rest().iter().take(longest + 1).position(|&byte| byte == 0);
    let size = size.or_else(|| Some(nul()? as u64)).filter(|&size| size <= longest as u64);
    let endless = || ImageError::at(field, at, format!("does not end within {longest} bytes"));
    let bytes = reader.bytes(field, size.ok_or_else(endless)?)?;
    str::from_utf8(bytes).map_err(|_| ImageError::at(field, at, "is not UTF-8"))
}
