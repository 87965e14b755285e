//! The counters of an image that was built with `-fprofile-generate` or `-fprofile-instr-generate`,
//! gathered into the raw profile that LLVM's profile library takes.

use std::ffi::{CStr, CString};
use std::ops::Range;

use object::{Object, ObjectSection};

use crate::{Image, ImageError, Symbol, Target};

const WORD: usize = size_of::<usize>();
/// From LLVM 23 on, the variable that says where the parts of the profile are on the device.
const TABLE: &CStr = c"__llvm_profile_sections";
/// The format of LLVM 19 to 22, whose images state it only if they add flags to it.
const RAW_VERSION: u64 = 10;
/// The size of a function's record in LLVM 23.
const RECORD_BYTES: usize = 72;
/// Where a record has its distance to its counters, and in LLVM 23 to its uniform counters.
const COUNTERS_FIELD: usize = 16;
const UNIFORM_FIELD: usize = 24;

/// How to find an image's counters.
pub struct Counters(Layout);

enum Layout {
    /// By [`TABLE`].
    Table,
    /// Up to LLVM 22: by two symbols for each function, of which only the counters change.
    Symbols { functions: Vec<Function>, names: Vec<u8>, version: u64 },
}

struct Function {
    record: Vec<u8>,
    counters: CString,
}

/// The memory of an image that a device has loaded.
pub trait LoadedImage {
    /// Why it cannot be read.
    type Error: From<ImageError>;

    /// The addresses of a global that it must have.
    fn locate(&self, name: &CStr) -> Result<Range<usize>, Self::Error>;

    /// The bytes at these addresses.
    fn read(&self, addresses: Range<usize>) -> Result<Vec<u8>, Self::Error>;
}

/// The parts of a profile in one buffer, since each record holds distances to its counters.
#[derive(Default)]
pub struct RawProfile {
    bytes: Vec<u8>,
    /// They come first.
    records: Range<usize>,
    counters: Range<usize>,
    /// `None` before LLVM 23.
    uniform: Option<Range<usize>>,
    names: Range<usize>,
    /// The format's version, with its flags.
    pub version: u64,
}

impl Counters {
    /// `None` if the image has none.
    pub fn of(image: &Image<'_>) -> Option<Self> {
        let table = TABLE.to_str().ok()?;
        let symbol = |name| image.symbols().find(|symbol| symbol.name == name);
        let has_table = match image.target() {
            Target::Ptx(_) => str::from_utf8(image.bytes()).is_ok_and(|ptx| ptx.contains(table)),
            _ => symbol(table).is_some(),
        };
        if has_table {
            return Some(Self(Layout::Table));
        }
        let names = image.elf()?.section_by_name("__llvm_prf_names")?.data().ok()?.to_vec();
        let function = |symbol: Symbol<'_>| {
            let counters = format!("__profc_{}", symbol.name.strip_prefix("__profd_")?);
            let record = symbol.data.get(..COUNTERS_FIELD + WORD).and(Some(symbol.data))?.to_vec();
            Some(Function { record, counters: CString::new(counters).ok()? })
        };
        let functions: Vec<_> = image.symbols().filter_map(function).collect();
        let stated = symbol("__llvm_profile_raw_version").and_then(|it| it.data.try_into().ok());
        let version = stated.map_or(RAW_VERSION, u64::from_le_bytes);
        (!functions.is_empty()).then_some(Self(Layout::Symbols { functions, names, version }))
    }

    /// Reads them as they are now.
    pub fn fetch<I: LoadedImage>(&self, image: &I) -> Result<RawProfile, I::Error> {
        let Layout::Symbols { functions, names, version } = &self.0 else {
            return fetch_by_table(image);
        };
        let mut profile = RawProfile { version: *version, ..RawProfile::default() };
        functions.iter().for_each(|function| profile.bytes.extend(&function.record));
        profile.records = 0..profile.bytes.len();
        let mut record = 0;
        for function in functions {
            let counters = profile.push(&image.read(image.locate(&function.counters)?)?);
            *profile.field(record + COUNTERS_FIELD) = (counters.start - record).to_le_bytes();
            record += function.record.len();
        }
        profile.counters = profile.records.end..profile.bytes.len();
        profile.names = profile.push(names);
        Ok(profile)
    }
}

fn fetch_by_table<I: LoadedImage>(image: &I) -> Result<RawProfile, I::Error> {
    let table = image.read(image.locate(TABLE)?)?;
    let words: Vec<_> = table.as_chunks().0.iter().copied().map(usize::from_le_bytes).collect();
    let (&[names, counters, records, uniform], &[version]) = words.as_chunks::<2>() else {
        return Err(ImageError(format!("{TABLE:?} has a size that lighter does not know")).into());
    };
    let read = |[start, end]: [usize; 2]| image.read(start..end);
    let mut profile = RawProfile::default();
    profile.records = profile.push(&read(records)?);
    profile.counters = profile.push(&read(counters)?);
    profile.rebase(COUNTERS_FIELD, profile.counters.start, counters[0].wrapping_sub(records[0]));
    let uniform_here = profile.push(&read(uniform)?);
    if !uniform_here.is_empty() {
        profile.rebase(UNIFORM_FIELD, uniform_here.start, uniform[0].wrapping_sub(records[0]));
    }
    profile.uniform = Some(uniform_here);
    profile.names = profile.push(&read(names)?);
    let stated = profile.push(&read([version, version + WORD])?);
    profile.version = u64::from_le_bytes(*profile.field(stated.start));
    Ok(profile)
}

impl RawProfile {
    /// Its records, counters and names, and from LLVM 23 on its uniform counters.
    pub fn parts(&self) -> ([&[u8]; 3], Option<&[u8]>) {
        let part = |range: &Range<usize>| &self.bytes[range.clone()];
        ([&self.records, &self.counters, &self.names].map(part), self.uniform.as_ref().map(part))
    }

    fn push(&mut self, part: &[u8]) -> Range<usize> {
        self.bytes.extend(part);
        self.bytes.len() - part.len()..self.bytes.len()
    }

    fn field(&mut self, at: usize) -> &mut [u8; WORD] {
        self.bytes[at..].first_chunk_mut().expect("a field lies within its part")
    }

    /// Corrects a field of each record for a part that starts `here` bytes after the records, and
    /// `on_device` bytes after them there.
    fn rebase(&mut self, field: usize, here: usize, on_device: usize) {
        for record in 0..self.records.len() / RECORD_BYTES {
            let field = self.field(record * RECORD_BYTES + field);
            let distance = usize::from_le_bytes(*field).wrapping_sub(on_device).wrapping_add(here);
            *field = distance.to_le_bytes();
        }
    }
}
