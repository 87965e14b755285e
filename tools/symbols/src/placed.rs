//! The executable and the libraries of this process.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use lighter_os::dynamic_loader;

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
    extent: Span,
}

/// Every loaded object, the executable first.
pub fn placed() -> Vec<Placed> {
    let mut all = Vec::new();
    dynamic_loader::find_map(|object| {
        let is_executable = all.is_empty();
        let path = if is_executable { c"/proc/self/exe" } else { object.path };
        all.push(Placed {
            path: OsStr::from_bytes(path.to_bytes()).into(),
            is_executable,
            bias: object.bias,
            segments: object.segments(libc::PT_LOAD).collect(),
            sealed: object.segments(libc::PT_GNU_RELRO).next().unwrap_or_default().0,
            extent: object.extent(),
        });
        None::<()>
    });
    all
}

impl Placed {
    /// Whether `addr` is in one of its segments.
    pub fn holds(&self, addr: usize) -> bool {
        self.segments.iter().any(|(span, _)| span.contains(&addr))
    }

    /// From its first segment to its last.
    pub fn extent(&self) -> Span {
        self.extent.clone()
    }

    /// Where a part of its file lies in memory.
    pub fn span(&self, addr: u64, size: u64) -> Span {
        let start = self.bias.wrapping_add(addr as usize);
        start..start + size as usize
    }

    /// What a report calls it. An image has no file of its own.
    pub fn file_name(&self) -> String {
        if self.path.starts_with("/proc") && !self.is_executable {
            return "image".into();
        }
        let target = self.is_executable.then(|| self.path.read_link().ok()).flatten();
        target.as_ref().unwrap_or(&self.path).file_name().unwrap_or_default().display().to_string()
    }

    /// Whether its file's name starts with any of these.
    pub fn is_named(&self, prefixes: &[&str]) -> bool {
        let name = self.path.file_name().unwrap_or_default().as_bytes();
        prefixes.iter().any(|prefix| name.starts_with(prefix.as_bytes()))
    }
}
