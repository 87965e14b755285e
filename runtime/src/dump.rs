//! Saves images to files, for the `BinaryDump` debug topic.

use std::fs;
use std::hash::{DefaultHasher, Hasher};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use lighter_core::text::source::Text;
use lighter_os::log::{self, Component, Topic};
use lighter_os::settings;

use crate::library::Contents;

/// How far an image has come.
#[derive(Clone, Copy)]
pub enum Stage {
    /// As it was registered.
    Input,
    /// As the JIT made it from bitcode.
    Jitted,
    /// As the device gets it.
    Loaded,
}

/// Saves a device's image number `index`, if the filter selects that. It never fails the program.
pub fn image(stage: Stage, index: usize, bytes: &[u8]) {
    let (stage, level) = match stage {
        Stage::Input => ("input", 3),
        Stage::Jitted => ("jitted", 3),
        Stage::Loaded => ("loaded", 1),
    };
    if !log::selected(Component::Omptarget, Topic::BinaryDump, level) {
        return;
    }
    let program = std::env::current_exe().ok();
    let mut stem =
        program.as_deref().and_then(Path::file_name).unwrap_or("unknown".as_ref()).to_owned();
    stem.push(format!("_{stage}_image{index}"));
    let outcome = match save(stem.into(), bytes) {
        Ok(path) => format!("Saved {stage} image to {}", path.display()),
        Err(error) => format!("Error saving {stage} image : {error}"),
    };
    log::debug(Component::Omptarget, outcome);
}

/// Writes `<stem>.bin`, or `<stem>.<hash>.bin` if that holds other bytes. Other devices and ranks
/// may do the same at once, so a file gets its name only when it is whole.
fn save(stem: PathBuf, bytes: &[u8]) -> io::Result<PathBuf> {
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

/// Lists a library's entries when it loads on the device that `OMPTARGET_DUMP_OFFLOAD_ENTRIES` names.
pub fn entries(device: usize, contents: &Contents) {
    if settings::mask("OMPTARGET_DUMP_OFFLOAD_ENTRIES") != Some(device as u32) {
        return;
    }
    log::line(format_args!("Device {device} offload entries:"));
    let kernels = contents.kernels.iter().map(|(_, name)| ("kernel", name));
    for (kind, name) in
        kernels.chain(contents.globals.iter().map(|(_, name)| ("global var.", name)))
    {
        log::line(format_args!("  {kind:>11}: {}", Text(name.to_bytes())));
    }
}
