//! What lets a team gate CI on `lighter check`.

mod endings;
mod files;
mod merge;
mod processes;
mod silence;
mod suppressions;

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use lighter_tests::{Build, Finish, Outcome, built, command, lighter, scratch};
use serde_json::Value;
use tempfile::TempDir;

const SOURCE: &str = "fixtures/check/gate.c";
const LAUNCHER: &str = "mpirun.mpich -launcher fork -hosts localhost -n ";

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

    /// A shell's script, in which `lighter` is the command and `ranks N` is an MPI launcher.
    fn shell(&self, script: &str) -> Outcome {
        // A suite that runs in the background inherits SIGINT and SIGQUIT as ignored.
        let mut shell = command("env");
        shell.args(["--default-signal", "bash"]);
        let script = format!("PATH=${{0%/*}}:$PATH; {}", script.replace("ranks ", LAUNCHER));
        shell.current_dir(&self.0).env("TMPDIR", self.0.path());
        shell.args(["-c", &script]).arg(built("lighter")).finish()
    }

    /// The only run of a SARIF file: its number of results, and whether it was complete.
    fn sarif(&self, name: &str) -> (usize, bool) {
        let run = &self.json(name)["runs"][0];
        let mut invocations = run["invocations"].as_array().unwrap().iter();
        let is_complete = invocations.all(|each| each["executionSuccessful"] == true);
        (run["results"].as_array().unwrap().len(), is_complete)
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
