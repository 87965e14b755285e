//! The paths of source files, in forms that do not depend on where a program ran.

use std::path::{Component, Path, PathBuf};

/// The path without links and `..`, as far as this machine can tell.
pub fn resolved(path: &Path) -> PathBuf {
    path.canonicalize().unwrap_or_else(|_| {
        let mut plain = PathBuf::new();
        for part in path.components() {
            match part {
                Component::ParentDir if plain.file_name().is_some() => _ = plain.pop(),
                _ => plain.push(part),
            }
        }
        plain
    })
}

/// The top of a file's Git work tree. A submodule belongs to the tree that holds `directory`.
pub fn work_tree<'a>(path: &'a Path, directory: &Path) -> Option<&'a Path> {
    let mut tops = path.ancestors().filter(|folder| folder.join(".git").exists());
    tops.clone().find(|top| directory.starts_with(top)).or_else(|| tops.next())
}

/// The end of a path that stays the same when its project moves. Without Git, the project is taken
/// to be the `directory` in which the program ran, or the one above.
pub fn within_project(path: &Path, directory: &Path) -> PathBuf {
    let path = resolved(path);
    let nearby = directory.ancestors().take(2).filter(|folder| folder.parent().is_some());
    let mut tops = work_tree(&path, directory).into_iter().chain(nearby).chain(path.parent());
    tops.find_map(|top| path.strip_prefix(top).ok()).unwrap_or(&path).into()
}
