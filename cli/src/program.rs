//! What an executable's file says about the runtime that it will get.

use std::fs::File;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use object::read::elf::ElfFile64;
use object::{Endianness, Object, ObjectSymbol, ReadCache};
use rustix::fs::{Mode, StatVfsMountFlags};
use rustix::process::{getgid, getuid};

/// A symbol that lighter defines and LLVM's runtime does not.
pub const MARK_OF_LIGHTER: &str = "__tgt_get_num_devices";

/// Every program with a device image calls this.
const REGISTER: &str = "__tgt_register_lib";

/// Sections that show offloading even in a stripped program.
const OFFLOAD_SECTIONS: [&str; 3] =
    [".llvm.offloading", "llvm_offload_entries", "omp_offloading_entries"];

/// Where an executable takes its offload runtime from.
#[derive(Debug, PartialEq, Eq)]
pub enum Runtime {
    /// The file does not say: it is a script, or any offloading is in libraries or children.
    Unnamed,
    /// The loader finds it under this name.
    Shared(String),
    /// lighter is linked in.
    StaticLighter,
    /// Another runtime is linked in.
    StaticOther,
}

impl Runtime {
    /// Reads only the headers and tables that it needs.
    pub fn of(file: File) -> Self {
        let data = ReadCache::new(file);
        let Ok(elf) = ElfFile64::<Endianness, _>::parse(&data) else { return Self::Unnamed };
        let exports = |name| {
            elf.dynamic_symbols().any(|symbol| symbol.is_definition() && symbol.name() == Ok(name))
        };
        let imports = |name| {
            elf.dynamic_symbols().any(|symbol| symbol.is_undefined() && symbol.name() == Ok(name))
        };
        let offloads = OFFLOAD_SECTIONS.iter().any(|name| elf.section_by_name(name).is_some());
        if exports(MARK_OF_LIGHTER) {
            Self::StaticLighter
        } else if exports(REGISTER) || offloads && !imports(REGISTER) {
            Self::StaticOther
        } else {
            needed_runtime(&elf).map_or(Self::Unnamed, Self::Shared)
        }
    }
}

/// Whether the executable itself registers device images when it starts.
pub fn has_image(path: &Path) -> bool {
    let Ok(data) = File::open(path).map(ReadCache::new) else { return false };
    ElfFile64::<Endianness, _>::parse(&data).is_ok_and(|elf| {
        elf.section_by_name(OFFLOAD_SECTIONS[0]).is_some()
            && elf.dynamic_symbols().any(|symbol| symbol.name() == Ok(REGISTER))
    })
}

fn needed_runtime<'a>(elf: &ElfFile64<'a, Endianness, &'a ReadCache<File>>) -> Option<String> {
    let table = elf.elf_dynamic_table().ok()?;
    let needed = table.iter().filter(|entry| entry.tag == object::elf::DT_NEEDED);
    let paths = needed.filter_map(|entry| str::from_utf8(table.string(entry).ok()?).ok());
    let mut names = paths.filter_map(|path| path.rsplit('/').next());
    names.find(|name| name.starts_with("libomptarget.so")).map(str::to_owned)
}

/// Why running `path` raises privileges, which makes the loader ignore its variables.
pub fn privilege(path: &Path) -> Option<&'static str> {
    let file = path.metadata().ok()?;
    let mode = Mode::from(file.mode());
    let has_capabilities =
        || rustix::fs::getxattr(path, "security.capability", &mut [0; 64]).is_ok();
    let reason = if mode.contains(Mode::SUID) && file.uid() != getuid().as_raw() {
        "is set-user-ID"
    } else if mode.contains(Mode::SGID | Mode::XGRP) && file.gid() != getgid().as_raw() {
        "is set-group-ID"
    } else if !getuid().is_root() && has_capabilities() {
        "has file capabilities"
    } else {
        return None;
    };
    let mount = rustix::fs::statvfs(path);
    (!mount.is_ok_and(|mount| mount.f_flag.contains(StatVfsMountFlags::NOSUID))).then_some(reason)
}
