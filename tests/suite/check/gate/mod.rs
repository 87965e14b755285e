//! What lets a team gate CI on `lighter check`.

mod endings;
mod files;
mod merge;
mod silence;
mod suppressions;

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use lighter_tests::{Build, Finish, Outcome, lighter, scratch};
use serde_json::Value;
use tempfile::TempDir;

const SOURCE: &str = "fixtures/check/gate.c";

fn program() -> PathBuf {
    Build::new(SOURCE).flags(["-std=gnu11"]).depends_on("fixtures/check/cases.h").compile()
}

/// A folder in which `./gate` is the program.
struct Project(TempDir);

impl Project {
    fn new() -> Self {
        let folder = scratch();
        std::os::unix::fs::symlink(program(), folder.path().join("gate")).unwrap();
        Self(folder)
    }

    /// `lighter WORDS`
    fn command(&self, words: &str) -> Command {
        let mut command = lighter();
        command.current_dir(&self.0).args(words.split(' '));
        command
    }

    fn run(&self, words: &str) -> Outcome {
        self.command(words).finish()
    }

    /// `lighter check OPTIONS sh -c SCRIPT`
    fn script(&self, options: &str, script: &str) -> Outcome {
        self.command(&format!("check {options} sh -c")).arg(script).finish()
    }

    fn write(&self, name: &str, text: impl AsRef<[u8]>) {
        fs::write(self.0.path().join(name), text).unwrap();
    }

    fn read(&self, name: &str) -> String {
        fs::read_to_string(self.0.path().join(name)).unwrap()
    }

    fn json(&self, name: &str) -> Value {
        serde_json::from_str(&self.read(name)).unwrap()
    }
}
