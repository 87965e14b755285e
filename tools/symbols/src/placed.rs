//! The executable and the libraries of this process.

use std::ffi::{CStr, OsStr, c_int, c_void};
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use crate::Span;

/// What the dynamic loader says about an object.
#[derive(Clone, PartialEq, Eq)]
pub struct Placed {
    /// Its file.
    pub path: PathBuf,
    /// Whether it is the program itself.
    pub is_executable: bool,
    /// What is added to the addresses in its file.
    pub bias: usize,
    /// Its segments, each with its ELF flags.
    pub segments: Vec<(Span, u32)>,
    /// What is read-only once it has been relocated.
    pub sealed: Span,
}

/// Every loaded object, the executable first.
pub fn placed() -> Vec<Placed> {
    unsafe extern "C" fn visit(info: *mut libc::dl_phdr_info, _: usize, all: *mut c_void) -> c_int {
        // SAFETY: the loader describes an object, and passes on the pointer that it was given.
        let (info, all) = unsafe { (&*info, &mut *all.cast::<Vec<Placed>>()) };
        // SAFETY: the object has a name, and this many program headers.
        let (name, headers) = unsafe {
            (
                CStr::from_ptr(info.dlpi_name),
                std::slice::from_raw_parts(info.dlpi_phdr, info.dlpi_phnum.into()),
            )
        };
        let bias = info.dlpi_addr as usize;
        let of_type = |kind| {
            headers.iter().filter(move |header| header.p_type == kind).map(|header| {
                let start = bias.wrapping_add(header.p_vaddr as usize);
                (start..start + header.p_memsz as usize, header.p_flags)
            })
        };
        let is_executable = all.is_empty();
        let path =
            OsStr::from_bytes(if is_executable { b"/proc/self/exe" } else { name.to_bytes() })
                .into();
        let sealed = of_type(libc::PT_GNU_RELRO).next().unwrap_or_default().0;
        all.push(Placed {
            path,
            is_executable,
            bias,
            segments: of_type(libc::PT_LOAD).collect(),
            sealed,
        });
        0
    }

    let mut all = Vec::<Placed>::new();
    // SAFETY: `visit` takes a pointer to such a list.
    unsafe { libc::dl_iterate_phdr(Some(visit), (&raw mut all).cast()) };
    all
}

impl Placed {
    /// Whether `addr` is in one of its segments.
    pub fn holds(&self, addr: usize) -> bool {
        self.segments.iter().any(|(span, _)| span.contains(&addr))
    }

    /// From its first segment to its last.
    pub fn extent(&self) -> Span {
        let spans = self.segments.iter().map(|(span, _)| span.clone());
        spans.reduce(|first, last| first.start..last.end).unwrap_or_default()
    }

    /// Where a part of its file lies in memory.
    pub fn span(&self, addr: u64, size: u64) -> Span {
        let start = self.bias.wrapping_add(addr as usize);
        start..start + size as usize
    }

    /// Whether its file's name starts with any of these.
    pub fn is_named(&self, prefixes: &[&str]) -> bool {
        let name = self.path.file_name().unwrap_or_default().as_bytes();
        prefixes.iter().any(|prefix| name.starts_with(prefix.as_bytes()))
    }
}
