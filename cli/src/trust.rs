//! Whether another user could change what a path names.

use std::fs::Metadata;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use rustix::fs::Mode;

/// Those who may supply code: root, the user, and whoever can already replace this executable.
pub struct Trust {
    owners: [u32; 3],
    group: Option<u32>,
    above_executable: PathBuf,
}

impl Trust {
    /// `executable` is canonical.
    pub fn of(executable: &Path) -> Result<Self> {
        let file = metadata(executable)?;
        Ok(Self {
            owners: [0, rustix::process::geteuid().as_raw(), file.uid()],
            group: Mode::from(file.mode()).contains(Mode::WGRP).then(|| file.gid()),
            above_executable: executable.ancestors().nth(2).unwrap_or(Path::new("/")).into(),
        })
    }

    /// Checks a canonical path and the folders that lead to it.
    pub fn check(&self, path: &Path) -> Result<()> {
        self.check_one(path, false)?;
        let mut folders = path.ancestors().skip(1);
        folders.try_for_each(|folder| {
            let leads_to_executable = self.above_executable.starts_with(folder);
            if leads_to_executable { Ok(()) } else { self.check_one(folder, true) }
        })
    }

    fn check_one(&self, path: &Path, on_the_way: bool) -> Result<()> {
        let file = metadata(path)?;
        ensure!(self.owners.contains(&file.uid()), "{path:?} belongs to user {}", file.uid());
        let mode = Mode::from(file.mode());
        let open = mode.contains(Mode::WOTH)
            || mode.contains(Mode::WGRP) && self.group != Some(file.gid());
        // In a sticky folder, others can add entries but cannot replace ours.
        let guarded = on_the_way && mode.contains(Mode::SVTX);
        ensure!(!open || guarded, "other users can write to {path:?}");
        Ok(())
    }
}

fn metadata(path: &Path) -> Result<Metadata> {
    path.symlink_metadata().with_context(|| format!("cannot read {path:?}"))
}
