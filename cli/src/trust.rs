//! Whether another user could change what a path names.

use std::fs::Metadata;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use rustix::fs::Mode;

/// Those who may supply code: root, the user, and whoever can already replace this executable.
pub struct Trust {
    owners: [u32; 3],
    /// The group that may write the executable, which counts for nothing if it is `hidden`.
    group: Option<u32>,
    hidden: bool,
    above_executable: PathBuf,
}

impl Trust {
    /// `executable` is canonical.
    pub fn of(executable: &Path) -> Result<Self> {
        let file = metadata(executable)?;
        Ok(Self {
            owners: [0, rustix::process::geteuid().as_raw(), file.uid()],
            group: Mode::from(file.mode()).contains(Mode::WGRP).then(|| file.gid()),
            hidden: is_hidden(executable),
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
        let harmless = || self.group == Some(file.gid()) && (!self.hidden || is_hidden(path));
        let open = mode.contains(Mode::WOTH) || mode.contains(Mode::WGRP) && !harmless();
        // In a sticky folder, others can add entries but cannot replace ours.
        let guarded = on_the_way && mode.contains(Mode::SVTX);
        ensure!(!open || guarded, "other users can write to {path:?}");
        Ok(())
    }
}

/// Whether it lies below a folder that only the owner can enter.
fn is_hidden(path: &Path) -> bool {
    let mut folders = path.ancestors().skip(1).filter_map(|folder| folder.metadata().ok());
    folders.any(|folder| !Mode::from(folder.mode()).intersects(Mode::XGRP | Mode::XOTH))
}

fn metadata(path: &Path) -> Result<Metadata> {
    path.symlink_metadata().with_context(|| format!("cannot read {path:?}"))
}

#[cfg(test)]
mod tests {
    use std::fs;
    use std::os::unix::fs::PermissionsExt;

    use super::*;

    #[test]
    fn a_group_that_cannot_reach_the_executable_may_supply_nothing() {
        let top = tempfile::tempdir_in("/tmp").unwrap();
        let make = |path: &str, mode| {
            let path = top.path().join(path);
            fs::create_dir_all(&path).unwrap();
            fs::set_permissions(&path, fs::Permissions::from_mode(mode)).unwrap();
            path
        };
        let [_, executable, inside, outside] =
            [("", 0o755), ("home/bin/lighter", 0o775), ("home/cache", 0o775), ("cache", 0o775)]
                .map(|(path, mode)| make(path, mode));
        let accepts = |path| Trust::of(&executable).unwrap().check(path).is_ok();
        make("home", 0o755);
        assert_eq!([accepts(&inside), accepts(&outside)], [true, true]);
        make("home", 0o700);
        assert_eq!([accepts(&inside), accepts(&outside)], [true, false]);
    }
}
