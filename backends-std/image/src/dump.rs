//! Saves images to files in the current folder.

use std::fs;
use std::hash::{DefaultHasher, Hasher};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

/// Writes `<stem>.bin`, or `<stem>.<hash>.bin` if that holds other bytes. Other devices and ranks
/// may do the same at once, so a file gets its name only when it is whole.
pub fn save(stem: &Path, bytes: &[u8]) -> io::Result<PathBuf> {
    let mut file = tempfile::Builder::new()
        .prefix(".lighter-")
        .make_in(".", |path| fs::File::create_new(path))?;
    io::Write::write_all(&mut file, bytes)?;
    let mut hash = DefaultHasher::new();
    hash.write(bytes);
    let hashed = stem.with_added_extension(format!("{:08x}.bin", hash.finish() as u32));
    for path in [stem.with_added_extension("bin"), hashed] {
        match file.persist_noclobber(&path) {
            Ok(_) => return Ok(path),
            Err(refused) if refused.error.kind() != ErrorKind::AlreadyExists => {
                return Err(refused.error);
            }
            Err(_) if fs::read(&path).is_ok_and(|there| there == bytes) => return Ok(path),
            Err(refused) => file = refused.file,
        }
    }
    Err(ErrorKind::AlreadyExists.into())
}
