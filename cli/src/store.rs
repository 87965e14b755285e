//! Where the command may keep files for this user, and how it writes them.

use std::env;
use std::fs::{File, Permissions};
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow};
use tempfile::NamedTempFile;

/// How long a folder stays.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Life {
    Lasting,
    /// It is on this machine alone, and once it is cleared away another user can take its name.
    Temporary,
}

/// Tries `fill` on a folder of this name in the user's cache, and then among the temporary files.
pub fn fill_folder<T>(name: &str, fill: impl Fn(&Path) -> Result<T>) -> Result<(T, Life)> {
    let in_cache = cache().and_then(|cache| fill(&cache.join(name)));
    in_cache.map(|filled| (filled, Life::Lasting)).or_else(|first| {
        let filled = fill(&temporary().join(name)).map_err(|second| {
            anyhow!(
                "{first:#}, and {second:#}; set XDG_CACHE_HOME to a private folder with a plain path"
            )
        })?;
        Ok((filled, Life::Temporary))
    })
}

fn cache() -> Result<PathBuf> {
    let home = || env::home_dir().filter(|home| home.is_absolute() && home.is_dir());
    let cache = folder_in("XDG_CACHE_HOME").or_else(|| Some(home()?.join(".cache")));
    Ok(cache.context("there is no home folder")?.join("lighter"))
}

fn temporary() -> PathBuf {
    let user = rustix::process::geteuid().as_raw();
    folder_in("TMPDIR").unwrap_or("/tmp".into()).join(format!("lighter-{user}"))
}

fn folder_in(variable: &str) -> Option<PathBuf> {
    env::var_os(variable).map(PathBuf::from).filter(|folder| folder.is_absolute())
}

/// Makes a file whose name stands for its bytes, unless it is there at its full length. The name
/// appears only when the bytes are on disk. A whole file is never replaced: over NFS that would take
/// it from the programs that have it mapped.
pub fn write_once(folder: &Path, name: &str, bytes: &[u8]) -> Result<PathBuf> {
    let path = folder.join(name);
    let is_whole = || path.symlink_metadata().map(|file| file.len() == bytes.len() as u64).ok();
    let write = || -> io::Result<()> {
        // The lock only spares a job's ranks from writing a copy each; some file systems have none.
        let _turn = File::open(folder).and_then(|turn| turn.lock().map(|()| turn));
        let named = match is_whole() {
            Some(true) => return Ok(()),
            Some(false) => draft(folder, bytes)?.persist(&path),
            None => draft(folder, bytes)?.persist_noclobber(&path),
        };
        made_by_anyone(named.map(drop).map_err(Into::into))
    };
    if is_whole() != Some(true) {
        write().with_context(|| format!("cannot write {path:?}"))?;
    }
    Ok(path)
}

fn draft(folder: &Path, bytes: &[u8]) -> io::Result<NamedTempFile> {
    let mut draft = NamedTempFile::new_in(folder)?;
    draft.write_all(bytes)?;
    draft.as_file().set_permissions(Permissions::from_mode(0o644))?;
    draft.as_file().sync_all()?;
    Ok(draft)
}

/// It is no failure that another process made the file first.
pub fn made_by_anyone(made: io::Result<()>) -> io::Result<()> {
    made.or_else(|error| if error.kind() == ErrorKind::AlreadyExists { Ok(()) } else { Err(error) })
}
