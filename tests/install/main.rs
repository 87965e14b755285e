//! Installs lighter in each way that a user can, into a scratch folder, and uses it from there as a
//! user who is not root. It takes a second release build, so only `make test-install` runs it.

mod cargo;
mod package;

use std::ffi::OsStr;
use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use lighter_tests::{Finish, HOST_OFFLOAD, Outcome, command, scratch};
use tempfile::TempDir;

/// The ids of someone who is not root, since root ignores modes.
fn ids() -> (u32, u32) {
    match rustix::process::getuid().as_raw() {
        0 => (65534, 65534),
        user => (user, rustix::process::getgid().as_raw()),
    }
}

/// An ordinary user with a `home`, a `tmp` and a `work` folder, all new.
struct User(TempDir);

impl User {
    fn new() -> Self {
        let user = Self(open_scratch());
        for folder in ["home", "tmp", "work"].map(|name| user.path(name)) {
            fs::create_dir(&folder).unwrap();
            chmod(&folder, 0o755);
            std::os::unix::fs::chown(folder, Some(ids().0), Some(ids().1)).unwrap();
        }
        user
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().canonicalize().unwrap().join(name)
    }

    /// Only lighter can have seven devices.
    fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = command(program);
        command.uid(ids().0).gid(ids().1).current_dir(self.path("work"));
        command.env("HOME", self.path("home")).env("TMPDIR", self.path("tmp"));
        command.env_remove("XDG_CACHE_HOME").env("LIGHTER_SIM_DEVICES", "7");
        command
    }

    /// Builds the example from `source`, with more flags as a shell would split them.
    fn build(&self, source: &Path, flags: &str) -> PathBuf {
        let mut clang = self.command("clang-22");
        clang.args(["-O2", "-fopenmp", HOST_OFFLOAD, "-o", "heat"]).arg(source).arg("-lm");
        clang.args(flags.split_whitespace()).finish().succeeds();
        self.path("work/heat")
    }
}

/// A scratch folder that every user can read.
fn open_scratch() -> TempDir {
    let folder = scratch();
    chmod(folder.path(), 0o755);
    folder
}

fn chmod(path: &Path, mode: u32) {
    fs::set_permissions(path, Permissions::from_mode(mode)).unwrap();
}

#[track_caller]
fn solves_on_lighter(example: &mut Command) -> Outcome {
    let outcome = example.env("OMP_NUM_THREADS", "1").finish().succeeds().is_quiet();
    outcome.prints("on device 0 of 7$").prints("^every cell is within")
}
