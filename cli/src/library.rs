//! Finds or unpacks the runtime library, and keeps a folder of links to it under libomptarget's names.

use std::fs::{self, DirBuilder};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::os::unix::fs::{DirBuilderExt, symlink};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use lighter_carried::{LIBRARIES, Libraries};
use rustix::fs::StatVfsMountFlags;

use crate::store::{self, Life};
use crate::trust::Trust;

/// The names that programs know the runtime by.
pub const SONAMES: [&str; 8] = [
    "libomptarget.so",
    "libomptarget.so.19.1",
    "libomptarget.so.20.1",
    "libomptarget.so.21.1",
    "libomptarget.so.22.1",
    "libomptarget.so.23.1",
    "libLLVMOffload.so",
    "libLLVMOffload.so.22.1",
];

/// Beside white space, what the loader, `-Wl,` or a shell's `$(...)` would split or expand.
const UNSAFE_IN_A_LIST: &str = ":;,$*?[";

/// One of the two libraries, and what its folder holds.
pub struct Library {
    file: &'static str,
    carried: fn(&Libraries) -> &'static [u8],
    folder: &'static str,
    links: &'static [&'static str],
    /// A linker script that stands for the library: its name and text.
    script: Option<(&'static str, &'static str)>,
}

pub const SHARED: Library = Library {
    file: "liblighter_abi.so",
    carried: |libraries| libraries.shared,
    folder: "lighter-shared",
    links: &SONAMES,
    script: None,
};

pub const STATIC: Library = Library {
    file: "liblighter_abi.a",
    carried: |libraries| libraries.archive,
    folder: "lighter-static",
    links: &["libomptarget.a"],
    script: Some(("archive.ld", "INPUT(-l:libomptarget.a)\n")),
};

impl Library {
    /// A folder in which the library has libomptarget's names, and whose path needs no quoting.
    /// Each step of making it is atomic, and may be done first by another process.
    pub fn folder(&self) -> Result<(String, Life)> {
        let executable = std::env::current_exe().context("cannot find the lighter executable")?;
        let trust = Trust::of(&executable)?;
        match &LIBRARIES {
            Some(carried) => {
                store::fill_folder(carried.name, |folder| self.unpack(carried, folder, &trust))
                    .with_context(|| format!("no place for {}", self.file))
            }
            None => self.link_installed(&self.find(&executable)?, &trust),
        }
    }

    fn unpack(&self, carried: &Libraries, folder: &Path, trust: &Trust) -> Result<String> {
        plain(folder)?;
        let folder = make_folder(folder, trust)?;
        let runs_code = !rustix::fs::statvfs(&folder)?.f_flag.contains(StatVfsMountFlags::NOEXEC);
        ensure!(runs_code, "{folder:?} is mounted noexec");
        let library = store::write_once(&folder, self.file, (self.carried)(carried))?;
        trust.check(&library)?;
        self.link_beside(&library, trust)
    }

    fn find(&self, executable: &Path) -> Result<PathBuf> {
        let places = ["", "../lib/lighter"].map(|place| executable.with_file_name(place));
        let found = places.iter().find_map(|place| place.join(self.file).canonicalize().ok());
        found.with_context(|| {
            let (file, [built, installed]) = (self.file, &places);
            format!("{file} is in neither {built:?} nor {installed:?}; `cargo build` makes it")
        })
    }

    /// The links go beside the library if they can, or else in a folder named after its path.
    fn link_installed(&self, library: &Path, trust: &Trust) -> Result<(String, Life)> {
        trust.check(library).with_context(|| format!("will not load {library:?}"))?;
        self.link_beside(library, trust).map(|folder| (folder, Life::Lasting)).or_else(|first| {
            let mut hasher = DefaultHasher::new();
            library.hash(&mut hasher);
            store::fill_folder(&format!("{:016x}", hasher.finish()), |folder| {
                plain(folder)?;
                self.link(&make_folder(folder, trust)?, library, trust)
            })
            .with_context(|| format!("no place for the links to {}: {first:#}", self.file))
        })
    }

    /// The links are relative, and made whatever the path, so that the installation can be moved.
    fn link_beside(&self, library: &Path, trust: &Trust) -> Result<String> {
        let folder = make_folder(&library.with_file_name(self.folder), trust)?;
        ensure!(folder.parent() == library.parent(), "{folder:?} is not beside the library");
        let name = library.file_name().unwrap_or_default();
        self.link(&folder, &Path::new("..").join(name), trust)
    }

    fn link(&self, folder: &Path, target: &Path, trust: &Trust) -> Result<String> {
        for link in self.links.iter().map(|name| folder.join(name)) {
            let named = fs::read_link(&link).or_else(|_| {
                store::made_by_anyone(symlink(target, &link)).and_then(|()| fs::read_link(&link))
            });
            let named = named.with_context(|| format!("cannot make {link:?}"))?;
            ensure!(named == target, "{link:?} is not a link to {target:?}");
        }
        if let Some((name, text)) = self.script {
            trust.check(&store::write_once(folder, name, text.as_bytes())?)?;
        }
        plain(folder).map(str::to_owned)
    }
}

/// The canonical path of a folder that is there and that no other user can change.
fn make_folder(folder: &Path, trust: &Trust) -> Result<PathBuf> {
    let folder = folder.canonicalize().or_else(|_| {
        let made = DirBuilder::new().recursive(true).mode(0o755).create(folder);
        made.and_then(|()| folder.canonicalize()).with_context(|| format!("cannot make {folder:?}"))
    })?;
    trust.check(&folder)?;
    Ok(folder)
}

fn plain(path: &Path) -> Result<&str> {
    let text = path.to_str().with_context(|| format!("{path:?} is not UTF-8"))?;
    match text.chars().find(|&letter| letter.is_whitespace() || UNSAFE_IN_A_LIST.contains(letter)) {
        Some(letter) => bail!("a search path cannot hold the {letter:?} in {path:?}"),
        None => Ok(text),
    }
}
