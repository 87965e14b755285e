//! Finds the host's copy of Fortran's input and output routines.
//!
//! flang links its whole runtime into each image. With units and buffers of its own, a kernel's
//! output would come out of order with the host's, or overwrite it in a file.

use std::ffi::{CStr, OsStr};
use std::fs::File;
use std::os::unix::ffi::OsStrExt;

use lighter_image::elf;
use lighter_os::dynamic_loader;
use object::{Object, ObjectSymbol};
use rustc_hash::FxHashMap;

/// The prefixes of the routines that use units, including those that flush them at the end.
const ROUTINES: [&str; 6] = [
    "_FortranAio",
    "_FortranAExit",
    "_FortranAFlush",
    "_FortranAPauseStatement",
    "_FortranAStopStatement",
    "_ZN7Fortran7runtime2io18FlushOutputOnCrash",
];

pub fn uses_units(name: &[u8]) -> bool {
    ROUTINES.iter().any(|prefix| name.starts_with(prefix.as_bytes()))
}

/// The routines in the executable or library that holds an image.
#[derive(Default)]
pub struct HostRoutines(FxHashMap<Box<[u8]>, usize>);

impl HostRoutines {
    pub fn beside(image: &[u8]) -> Self {
        Self::read(image.as_ptr().addr()).unwrap_or_default()
    }

    /// An executable exports few of them, so its file's symbol table is read too.
    fn read(addr: usize) -> Option<Self> {
        let (path, bias) = dynamic_loader::find_map(|object| {
            object.extent().contains(&addr).then(|| (object.path.to_owned(), object.bias))
        })?;
        let path = if path.is_empty() { c"/proc/self/exe" } else { &path };
        let file = File::open(OsStr::from_bytes(path.to_bytes())).ok()?;
        // SAFETY: the process runs this file's code, so it must not change in any case.
        let bytes = unsafe { memmap2::Mmap::map(&file) }.ok()?;
        let elf = elf::File::parse(&*bytes).ok()?;
        let defined = elf.symbols().chain(elf.dynamic_symbols()).filter(|at| at.is_definition());
        let routines = defined.filter_map(|symbol| {
            let name = symbol.name_bytes().ok().filter(|name| uses_units(name))?;
            Some((name.into(), bias + symbol.address() as usize))
        });
        Some(Self(routines.collect()))
    }

    /// The one that the host's code calls: a global symbol comes before a library's own.
    pub fn find(&self, name: &CStr) -> Option<usize> {
        // SAFETY: the name is a C string.
        let global = unsafe { libc::dlsym(libc::RTLD_DEFAULT, name.as_ptr()) };
        (!global.is_null()).then(|| global.addr()).or_else(|| self.0.get(name.to_bytes()).copied())
    }
}
