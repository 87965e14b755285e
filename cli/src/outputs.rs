//! The files that a command's options name for its reports.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use lighter_os::output::Output;
use rustix::fs::Access;

/// Makes a file for each path and, if all may be written, empties them.
pub fn prepare(paths: impl IntoIterator<Item = PathBuf>, command_line: &[OsString]) -> Result<()> {
    let mut outputs = Vec::<Output>::new();
    for path in paths {
        let failed = || format!("cannot write {}", path.display());
        // A pipe is not opened: closing it would end its reader.
        if is_stream(&path) {
            rustix::fs::access(&path, Access::WRITE_OK).with_context(failed)?;
            continue;
        }
        let output = Output::open(&path, command_line).with_context(failed)?;
        let clashes = outputs.iter().any(|other| other.clashes_with(&output));
        ensure!(!clashes, "{path:?} is named for two outputs");
        outputs.push(output);
    }
    Ok(outputs.iter().try_for_each(Output::clear)?)
}

/// Whether it is a pipe or a device.
pub fn is_stream(path: &Path) -> bool {
    path.metadata().is_ok_and(|found| !found.is_file() && !found.is_dir())
}
