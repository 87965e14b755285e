//! Finds the runtime library, and keeps a folder of links to it under libomptarget's names.

use std::fs::{self, DirBuilder};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::{self, ErrorKind};
use std::os::unix::fs::{DirBuilderExt, symlink};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, bail, ensure};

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

/// Which of the two libraries.
#[derive(Clone, Copy)]
pub enum Linkage {
    Shared,
    Static,
}

impl Linkage {
    /// The library's file, the folder of links beside it, and the links.
    fn names(self) -> (&'static str, &'static str, &'static [&'static str]) {
        match self {
            Self::Shared => ("liblighter_abi.so", "lighter-shared", &SONAMES),
            Self::Static => ("liblighter_abi.a", "lighter-static", &["libomptarget.a"]),
        }
    }
}

/// A folder in which the library has libomptarget's names, and whose path needs no quoting.
/// It is beside the library if it can be, and otherwise in the user's cache.
pub fn folder(linkage: Linkage) -> Result<String> {
    let (file, beside, names) = linkage.names();
    let executable = std::env::current_exe().context("cannot find the lighter executable")?;
    let library = find(&executable, file)?;
    let trust = Trust::of(&executable)?;
    trust.check(&library).with_context(|| format!("will not load {library:?}"))?;

    let links = Links { library: &library, names, trust };
    // Relative links survive a move of the installation.
    let relative = Path::new("..").join(library.file_name().unwrap_or_default());
    links.make(&library.with_file_name(beside), &relative).or_else(|first| {
        cache(&library).and_then(|folder| links.make(&folder, &library)).map_err(|second| {
            anyhow!(
                "no place for the links to {file}: {first:#}, and {second:#}; \
                 set XDG_CACHE_HOME to a private folder with a plain path"
            )
        })
    })
}

fn find(executable: &Path, file: &str) -> Result<PathBuf> {
    let places = ["", "../lib/lighter"].map(|place| executable.with_file_name(place));
    let found = places.iter().find_map(|place| place.join(file).canonicalize().ok());
    found.with_context(|| {
        let [built, installed] = &places;
        format!("{file} is in neither {built:?} nor {installed:?}; `cargo build` makes it")
    })
}

/// A folder in the user's cache that no other copy of lighter uses.
fn cache(library: &Path) -> Result<PathBuf> {
    let set = std::env::var_os("XDG_CACHE_HOME").map(PathBuf::from).filter(|at| at.is_absolute());
    let cache = set.or_else(|| Some(std::env::home_dir()?.join(".cache")));
    let mut hasher = DefaultHasher::new();
    library.hash(&mut hasher);
    Ok(cache.context("there is no home folder")?.join(format!("lighter/{:016x}", hasher.finish())))
}

struct Links<'a> {
    library: &'a Path,
    names: &'a [&'a str],
    trust: Trust,
}

impl Links<'_> {
    /// Makes whatever is missing. Each step is atomic and may be done first by another process.
    fn make(&self, folder: &Path, target: &Path) -> Result<String> {
        plain(folder)?;
        let made = DirBuilder::new().recursive(true).mode(0o755).create(folder);
        let folder = (made.and_then(|()| folder.canonicalize()))
            .with_context(|| format!("cannot make {folder:?}"))?;
        self.trust.check(&folder)?;
        for name in self.names {
            let link = folder.join(name);
            let named =
                follow_or_make(&link, target).with_context(|| format!("cannot make {link:?}"))?;
            ensure!(named == self.library, "{link:?} is not a link to {:?}", self.library);
        }
        plain(&folder).map(str::to_owned)
    }
}

/// The file that `link` names, once it is there.
fn follow_or_make(link: &Path, target: &Path) -> io::Result<PathBuf> {
    fs::canonicalize(link).or_else(|_| match symlink(target, link) {
        Err(error) if error.kind() != ErrorKind::AlreadyExists => Err(error),
        _ => fs::canonicalize(link),
    })
}

fn plain(path: &Path) -> Result<&str> {
    let text = path.to_str().with_context(|| format!("{path:?} is not UTF-8"))?;
    match text.chars().find(|&letter| letter.is_whitespace() || UNSAFE_IN_A_LIST.contains(letter)) {
        Some(letter) => bail!("a search path cannot hold the {letter:?} in {path:?}"),
        None => Ok(text),
    }
}
