//! The files that a command's options name for its reports.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::{fs, io};

use anyhow::{Context, Result};
use lighter_check::Format;
use lighter_os::output::Output;
use rustix::fs::Access;

/// Makes a file for each path and, if all may be written, empties them. A file that has a format
/// must hold nothing else.
pub fn prepare(files: &[(PathBuf, Option<Format>)], command_line: &[OsString]) -> Result<()> {
    let failed = |path: &Path| format!("cannot write {}", path.display());
    let mut outputs = Vec::<Output>::new();
    for (path, _) in files {
        let output = open(path, command_line, &outputs).with_context(|| failed(path))?;
        outputs.extend(output);
    }
    let plain = files.iter().filter(|(path, _)| !is_stream(path));
    for ((path, format), output) in plain.zip(&outputs) {
        if let Some(format) = format.filter(|_| output.replaceable().is_some()) {
            fs::read(path).and_then(|old| format.recognize(&old)).with_context(|| failed(path))?;
        }
    }
    Ok(outputs.iter().try_for_each(Output::clear)?)
}

/// A pipe is not opened: closing it would end its reader.
fn open(path: &Path, command_line: &[OsString], others: &[Output]) -> io::Result<Option<Output>> {
    if is_stream(path) {
        return Ok(rustix::fs::access(path, Access::WRITE_OK).map(|()| None)?);
    }
    let output = Output::open(path, command_line)?;
    output.differs_from(others).map(|()| Some(output))
}

/// Whether it is a pipe or a device.
pub fn is_stream(path: &Path) -> bool {
    path.metadata().is_ok_and(|found| !found.is_file() && !found.is_dir())
}
