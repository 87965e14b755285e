//! The counters of an image that was built with `-fprofile-generate` or `-fprofile-instr-generate`.
//!
//! Device code cannot write files. So when an image is done with, its counters are fetched and
//! handed to the profile library in the host program, which writes `<triple>.default.profraw`.

mod profile;

use std::ffi::{CStr, CString};

use lighter_core::device::{Batch, Transfer};
use lighter_core::{DeviceAddr, DeviceRange, HostAddr};
use lighter_device_api::{Accelerator, Error, Kernel, Module};
use lighter_image::{Image, Target};
use lighter_os::log;
use object::{Object, ObjectSection};

use self::profile::{Profile, WORD};

/// From LLVM 23 on, the variable that says where the parts of the profile are on the device.
const TABLE: &CStr = c"__llvm_profile_sections";
/// The format of LLVM 19 to 22, whose images state it only if they add flags to it.
const RAW_VERSION: u64 = 10;
/// Where a record has its distance to its counters, and in LLVM 23 to its uniform counters.
const COUNTERS_FIELD: usize = 16;
const UNIFORM_FIELD: usize = 24;

/// Returns a module that also writes its counters when it is destructed, if the image has any.
pub fn attach(
    module: Box<dyn Module>,
    image: &Image<'_>,
    device: &'static dyn Accelerator,
) -> Box<dyn Module> {
    let Some(source) = Source::of(image) else { return module };
    let triple = CString::new(image.target().triple()).unwrap_or_default();
    Box::new(Instrumented { module, device, source, triple })
}

/// How an image shows its profile.
enum Source {
    /// By [`TABLE`].
    Table,
    /// Up to LLVM 22: by two symbols for each function, of which only the counters change.
    Symbols { functions: Vec<Function>, names: Vec<u8>, version: u64 },
}

struct Function {
    record: Vec<u8>,
    counters: CString,
}

impl Source {
    fn of(image: &Image<'_>) -> Option<Self> {
        let table = TABLE.to_str().ok()?;
        let symbol = |name| image.symbols().find(|symbol| symbol.name == name);
        let has_table = match image.target() {
            Target::Ptx(_) => str::from_utf8(image.bytes()).is_ok_and(|ptx| ptx.contains(table)),
            _ => symbol(table).is_some(),
        };
        if has_table {
            return Some(Self::Table);
        }
        let names = image.elf()?.section_by_name("__llvm_prf_names")?.data().ok()?.to_vec();
        let function = |symbol: lighter_image::Symbol<'_>| {
            let counters = format!("__profc_{}", symbol.name.strip_prefix("__profd_")?);
            let record = symbol.data.get(..COUNTERS_FIELD + WORD).and(Some(symbol.data))?.to_vec();
            Some(Function { record, counters: CString::new(counters).ok()? })
        };
        let functions: Vec<_> = image.symbols().filter_map(function).collect();
        let stated = symbol("__llvm_profile_raw_version").and_then(|it| it.data.try_into().ok());
        let version = stated.map_or(RAW_VERSION, u64::from_le_bytes);
        (!functions.is_empty()).then_some(Self::Symbols { functions, names, version })
    }
}

struct Instrumented {
    module: Box<dyn Module>,
    device: &'static dyn Accelerator,
    source: Source,
    triple: CString,
}

impl Module for Instrumented {
    fn kernel(&self, name: &CStr) -> Result<Kernel, Error> {
        self.module.kernel(name)
    }

    fn global(&self, name: &CStr) -> Result<Option<DeviceRange>, Error> {
        self.module.global(name)
    }

    fn construct(&self) -> Result<(), Error> {
        self.module.construct()
    }

    fn destruct(&self) -> Result<(), Error> {
        let destructed = self.module.destruct();
        if let Err(error) = self.fetch().and_then(|profile| profile.write(&self.triple)) {
            log::warning(format_args!("the profile counters of device code are lost: {error}"));
        }
        destructed
    }
}

impl Instrumented {
    fn fetch(&self) -> Result<Profile, Error> {
        let Source::Symbols { functions, names, version } = &self.source else {
            return self.fetch_by_table();
        };
        let mut profile = Profile { version: *version, ..Profile::default() };
        profile.records =
            profile.push(&functions.iter().flat_map(|f| &f.record).copied().collect::<Vec<_>>());
        let mut record = profile.records.start;
        for function in functions {
            let counters = profile.push(&self.read_global(&function.counters)?);
            *profile.field(record + COUNTERS_FIELD) = (counters.start - record).to_le_bytes();
            record += function.record.len();
        }
        profile.counters = profile.records.end..profile.bytes.len();
        profile.names = profile.push(names);
        Ok(profile)
    }

    fn fetch_by_table(&self) -> Result<Profile, Error> {
        let table = self.read_global(TABLE)?;
        let words: Vec<_> = table.as_chunks().0.iter().copied().map(usize::from_le_bytes).collect();
        let (&[names, counters, records, uniform], &[version]) = words.as_chunks::<2>() else {
            return Err(Error::Other(format!("{TABLE:?} has a size that lighter does not know")));
        };
        let mut profile = Profile::default();
        let mut fetch = |bounds| self.read(bounds).map(|bytes| profile.push(&bytes));
        let parts = (fetch(records)?, fetch(counters)?, Some(fetch(uniform)?), fetch(names)?);
        let stated = fetch([version, version + WORD])?;
        (profile.records, profile.counters, profile.uniform, profile.names) = parts.clone();
        profile.version = u64::from_le_bytes(*profile.field(stated.start));
        profile.rebase(COUNTERS_FIELD, parts.1.start, counters[0].wrapping_sub(records[0]));
        if let Some(here) = parts.2.filter(|here| !here.is_empty()) {
            profile.rebase(UNIFORM_FIELD, here.start, uniform[0].wrapping_sub(records[0]));
        }
        Ok(profile)
    }

    fn read_global(&self, name: &CStr) -> Result<Vec<u8>, Error> {
        let missing = || Error::Other(format!("the image has no global {name:?}"));
        let range = self.module.global(name)?.ok_or_else(missing)?;
        self.read([range.begin.0, range.end.0])
    }

    fn read(&self, [start, end]: [usize; 2]) -> Result<Vec<u8>, Error> {
        let mut bytes = vec![0; end.saturating_sub(start)];
        if !bytes.is_empty() {
            let host = HostAddr(bytes.as_mut_ptr().expose_provenance());
            let transfer = Transfer { host, device: DeviceAddr(start), size: bytes.len() };
            self.device.run(&Batch { downloads: &[transfer], ..Batch::default() })?;
        }
        Ok(bytes)
    }
}
