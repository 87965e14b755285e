//! Where things are.

use std::env;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::OnceLock;

use tempfile::TempDir;

/// A path relative to `tests/`. An absolute one stays as it is.
pub fn source(path: impl AsRef<Path>) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

/// Where the set-up scripts put the toolchains that they download.
pub fn tools() -> PathBuf {
    let set = |name| env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from);
    let cache = || set("XDG_CACHE_HOME").unwrap_or_else(|| env::home_dir().unwrap().join(".cache"));
    set("LIGHTER_TOOLS").unwrap_or_else(|| cache().join("lighter-tools"))
}

/// An empty folder that goes away with the value.
pub fn scratch() -> TempDir {
    TempDir::with_prefix("lighter-test-").expect("a temporary folder")
}

/// Cargo's target folder: the running test is `<target>/<profile>/deps/<name>`.
pub(crate) fn target() -> PathBuf {
    env::current_exe().unwrap().ancestors().nth(3).unwrap().into()
}

/// A file of the release build, such as `lighter`. The first call brings that build up to date.
/// With `LIGHTER_TEST_PROFILE=dev` it is the debug build, which is quicker to make.
pub fn built(file: &str) -> PathBuf {
    static FOLDER: OnceLock<Option<PathBuf>> = OnceLock::new();
    FOLDER.get_or_init(build).as_ref().expect("the workspace builds").join(file)
}

fn build() -> Option<PathBuf> {
    let profile = env::var("LIGHTER_TEST_PROFILE").unwrap_or("release".into());
    let mut cargo = Command::new(env!("CARGO"));
    cargo.args(["build", "--quiet", "--profile", &profile, "--target-dir"]).arg(target());
    // Build scripts watch what cargo sets for this test, and would run again.
    for (name, _) in env::vars_os() {
        if ["CARGO_PKG_", "CARGO_MANIFEST_"]
            .iter()
            .any(|set| name.to_string_lossy().starts_with(set))
        {
            cargo.env_remove(name);
        }
    }
    let status = cargo.current_dir(source("..")).status().ok()?;
    status.success().then(|| target().join(if profile == "dev" { "debug" } else { &profile }))
}
