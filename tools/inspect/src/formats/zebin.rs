//! Intel's zebin, whose `.ze_info` section describes its kernels in YAML.

use std::borrow::Cow;

use lighter_image::{ImageError, elf};
use object::{Object, ObjectSection};
use saphyr_parser::{Event, Parser};

use super::symbols;
use crate::{Contents, Kernel, Resources, Result};

const NOTE_PRODUCT_FAMILY: u32 = 1;
const NOTE_IP_VERSION: u32 = 6;
/// `ocloc`'s names for product families.
const PRODUCTS: [(u32, &str); 5] =
    [(29, "tgllp"), (1210, "dg1"), (1270, "dg2"), (1271, "pvc"), (1272, "mtl")];

pub(crate) fn contents(elf: &elf::File<'_>) -> Result<Contents> {
    let missing = || ImageError("an image for an Intel GPU without a .ze_info section".into());
    let section = elf.section_by_name(".ze_info").ok_or_else(missing)?;
    let (start, _) = section.file_range().unwrap_or_default();
    let mut kernels = kernels(elf::data(&section)?)
        .map_err(|(at, problem)| ImageError::at(".ze_info", start + at as u64, problem))?;
    let code_sizes = symbols::code_sizes(elf);
    for kernel in &mut kernels {
        kernel.resources.code_bytes = code_sizes.get(&*kernel.name).copied();
    }
    Ok(Contents { arch: arch(elf)?, kernels, globals: symbols::globals(elf) })
}

fn arch(elf: &elf::File<'_>) -> Result<Option<String>> {
    let note = |kind| {
        let notes = elf::notes(elf, ".note.intelgt.compat", b"IntelGT", kind)?;
        let value = notes.first().and_then(|note| note.first_chunk().copied());
        Ok(value.map(u32::from_le_bytes).filter(|&value| value != 0))
    };
    let (family, version) = (note(NOTE_PRODUCT_FAMILY)?, note(NOTE_IP_VERSION)?);
    let product = PRODUCTS.iter().find(|product| Some(product.0) == family);
    Ok(match (product, version) {
        (Some((_, name)), _) => Some((*name).into()),
        (None, Some(ip)) => Some(format!("{}.{}.{}", ip >> 22, ip >> 14 & 0xff, ip & 0x3f)),
        (None, None) => family.map(|family| format!("product family {family}")),
    })
}

/// An open YAML collection.
enum Level<'a> {
    Sequence,
    /// With the key whose value is being read.
    Mapping(Option<Cow<'a, str>>),
}

/// Streams through the text, which holds far more than is wanted. An error has its offset.
fn kernels(yaml: &[u8]) -> std::result::Result<Vec<Kernel>, (usize, String)> {
    let text =
        str::from_utf8(yaml).map_err(|error| (error.valid_up_to(), "is not UTF-8".into()))?;
    let (mut kernels, mut entry, mut levels) = (Vec::new(), Entry::default(), Vec::new());
    for event in Parser::new_from_str(text.trim_end_matches('\0')) {
        let (event, span) = event
            .map_err(|error| (error.marker().index(), format!("is not YAML: {}", error.info())))?;
        match (event, levels.last_mut()) {
            (Event::MappingStart(..), _) => levels.push(Level::Mapping(None)),
            (Event::SequenceStart(..), _) => levels.push(Level::Sequence),
            (Event::Scalar(text, ..), Some(Level::Mapping(key @ None))) => *key = Some(text),
            (Event::Scalar(value, ..), _) => {
                entry.set(&path(&levels), &value).map_err(|error| (span.start.index(), error))?;
                end_value(&mut levels);
            }
            (Event::MappingEnd | Event::SequenceEnd, _) => {
                levels.pop();
                if levels.len() == 2 && path(&levels) == ["kernels", "", ""] {
                    kernels.push(std::mem::take(&mut entry).into_kernel());
                }
                end_value(&mut levels);
            }
            _ => {}
        }
    }
    Ok(kernels)
}

/// The three outermost keys.
fn path<'a>(levels: &'a [Level<'_>]) -> [&'a str; 3] {
    let mut keys = levels.iter().filter_map(|level| match level {
        Level::Mapping(key) => key.as_deref(),
        Level::Sequence => None,
    });
    std::array::from_fn(|_| keys.next().unwrap_or_default())
}

fn end_value(levels: &mut [Level<'_>]) {
    if let Some(Level::Mapping(key)) = levels.last_mut() {
        *key = None;
    }
}

/// One item of `kernels`.
#[derive(Default)]
struct Entry {
    name: String,
    resources: Resources,
    block: Vec<u32>,
    /// What the memory buffer that is being read is for.
    usage: String,
    /// Older compilers give sizes only as buffers, and private memory perhaps for one lane.
    spill_buffer: Option<u64>,
    private_buffer: Option<u64>,
    private_is_per_lane: bool,
}

impl Entry {
    fn set(&mut self, path: &[&str; 3], value: &str) -> std::result::Result<(), String> {
        const ENVIRONMENT: &str = "execution_env";
        const BUFFERS: &str = "per_thread_memory_buffers";
        let &["kernels", group, key] = path else { return Ok(()) };
        let number = || value.parse::<u32>().map_err(|_| format!("has {value} for {key}"));
        let size = || number().map(|size| Some(size.into()));
        match (group, key, &*self.usage) {
            ("name", ..) => self.name = value.into(),
            (ENVIRONMENT, "grf_count", _) => self.resources.registers = size()?,
            (ENVIRONMENT, "simd_size", _) => self.resources.simd_width = size()?,
            (ENVIRONMENT, "slm_size", _) => self.resources.shared_bytes = size()?,
            (ENVIRONMENT, "private_size", _) => self.resources.stack_bytes = size()?,
            (ENVIRONMENT, "spill_size", _) => self.resources.spill_bytes = size()?,
            (ENVIRONMENT, "required_work_group_size", _) => self.block.push(number()?),
            (BUFFERS, "usage", _) => self.usage = value.into(),
            (BUFFERS, "size", "spill_fill_space") => self.spill_buffer = size()?,
            (BUFFERS, "size", "private_space") => self.private_buffer = size()?,
            (BUFFERS, "is_simt_thread", "private_space") => {
                self.private_is_per_lane = value == "true"
            }
            _ => {}
        }
        Ok(())
    }

    /// The format leaves out what is zero.
    fn into_kernel(self) -> Kernel {
        let mut kernel = Kernel { resources: self.resources, ..Kernel::new(&self.name) };
        kernel.limit_threads(&self.block);
        let lanes = self.resources.simd_width.filter(|_| self.private_is_per_lane).unwrap_or(1);
        kernel.resources.stack_bytes.get_or_insert(self.private_buffer.unwrap_or(0) * lanes);
        kernel.resources.spill_bytes.get_or_insert(self.spill_buffer.unwrap_or(0));
        kernel.resources.shared_bytes.get_or_insert(0);
        kernel
    }
}
