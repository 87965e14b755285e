//! The files that a command's options name for its reports.

use std::ffi::OsString;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use lighter_os::output::Output;
use lighter_tool_api::rank;
use rustix::fs::Access;

/// Makes this rank's file for each path and, if all may be written, empties them.
pub fn prepare<'a>(
    paths: impl IntoIterator<Item = &'a Path>,
    command_line: &[OsString],
) -> Result<()> {
    let mut outputs = Vec::<Output>::new();
    for path in paths.into_iter().map(rank::own_path) {
        let failed = || format!("cannot write {}", path.display());
        // A pipe is not opened: closing it would end its reader.
        if path.metadata().is_ok_and(|found| !found.is_file() && !found.is_dir()) {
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
