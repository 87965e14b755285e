//! Replaces this process with a program that runs on lighter, or says why it would not.

use std::convert::Infallible;
use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io::{self, ErrorKind};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, ExitCode};

use anyhow::{Result, bail};

use crate::library::{self, Linkage, SONAMES};
use crate::program::{self, Runtime};
use crate::sigpipe;

/// Commands that may start a program without this environment, here or on another machine.
const LAUNCHERS: [&str; 14] = [
    "mpirun", "mpiexec", "orterun", "prterun", "oshrun", "aprun", "jsrun", "srun", "sbatch", "ssh",
    "sudo", "su", "docker", "podman",
];

/// A program and its arguments, as every subcommand that runs one takes them.
#[derive(clap::Args)]
pub struct CommandLine {
    /// The program and its arguments
    #[arg(value_name = "PROGRAM", required = true, trailing_var_arg = true)]
    words: Vec<OsString>,
}

/// Why a program did not start.
#[derive(Debug, thiserror::Error)]
pub enum NotStarted {
    #[error(transparent)]
    Refused(#[from] anyhow::Error),
    #[error("cannot run {0:?}")]
    Exec(OsString, #[source] io::Error),
}

impl NotStarted {
    /// The statuses of `env`, which programs seldom use themselves.
    pub fn exit_code(&self) -> ExitCode {
        ExitCode::from(match self {
            Self::Refused(_) => 125,
            Self::Exec(_, error) if error.kind() == ErrorKind::NotFound => 127,
            Self::Exec(..) => 126,
        })
    }
}

impl CommandLine {
    /// Becomes the program, with these variables set. It returns only if that fails.
    pub fn exec(&self, settings: &[(&str, &OsStr)]) -> NotStarted {
        let Err(error) = self.try_exec(settings);
        error
    }

    fn try_exec(&self, settings: &[(&str, &OsStr)]) -> Result<Infallible, NotStarted> {
        let name = &self.words[0];
        let mut command = Command::new(name);
        command.args(&self.words[1..]).envs(settings.iter().copied());
        // If there is no such executable, `exec` says why.
        if let Ok(path) = which::which(name) {
            self.vet(&path)?;
        }
        redirect_loader(&mut command, &library::folder(Linkage::Shared)?);
        // SAFETY: `exec` does not fork, so the hook runs in this process, as any function does.
        unsafe {
            command.pre_exec(|| {
                sigpipe::restore();
                Ok(())
            });
        }
        Err(NotStarted::Exec(name.clone(), command.exec()))
    }

    /// Refuses a program that would stay on another runtime, and warns of one that might.
    fn vet(&self, path: &Path) -> Result<()> {
        const RELINK: &str = "link it with the flags that `lighter link-flags` prints";
        let runtime = File::open(path).map(Runtime::of);
        match (runtime, program::privilege(path)) {
            (Ok(Runtime::StaticLighter), _) => {}
            (Ok(Runtime::StaticOther), _) => {
                bail!("{path:?} has another offload runtime linked into it; {RELINK}")
            }
            (Ok(Runtime::Shared(name)), _) if !SONAMES.contains(&name.as_str()) => {
                bail!("{path:?} needs {name}, and lighter serves only {}", SONAMES.join(", "))
            }
            (Ok(Runtime::Shared(_)), Some(why)) => bail!(
                "{path:?} {why}, so the loader would not put it on lighter; {RELINK}, and run it \
                 directly"
            ),
            (Ok(Runtime::Shared(_)), None) => {}
            (_, Some(why)) => {
                warn(path, &format!("{why}, so what it loads or starts is not on lighter"))
            }
            (Err(error), None) => {
                warn(path, &format!("may have its own runtime; cannot read it: {error}"))
            }
            (Ok(Runtime::Unnamed), None) if self.may_drop_environment(path) => warn(
                path,
                "may start programs without lighter's environment, which leaves them on LLVM's \
                 runtime; to be sure, put `lighter run` directly before the program",
            ),
            (Ok(Runtime::Unnamed), None) => {}
        }
        Ok(())
    }

    fn may_drop_environment(&self, path: &Path) -> bool {
        // The stem, because Debian has `mpirun.openmpi` and its like.
        let command = path.file_stem().unwrap_or_default();
        let clears = |word: &OsString| {
            let word = word.to_string_lossy();
            matches!(&*word, "-" | "-i" | "--ignore-environment") || word.contains("LD_PRELOAD")
        };
        LAUNCHERS.iter().any(|&launcher| command == launcher)
            || command == "env" && self.words[1..].iter().any(clears)
    }
}

fn warn(path: &Path, text: &str) {
    eprintln!("lighter: warning: {path:?} {text}");
}

fn redirect_loader(command: &mut Command, folder: &str) {
    // The search path answers to every soname. The preload comes before a DT_RPATH, and before
    // whatever a script puts on the search path.
    prepend(command, "LD_LIBRARY_PATH", folder);
    prepend(command, "LD_PRELOAD", &format!("{folder}/{}", SONAMES[0]));
    // A shared AddressSanitizer insists on being loaded first, lest a library before it define
    // `malloc`. lighter does not.
    prepend(command, "ASAN_OPTIONS", "verify_asan_link_order=0");
}

/// An empty item would put the working directory on a search path, so none is added.
fn prepend(command: &mut Command, variable: &str, item: &str) {
    let mut list = OsString::from(item);
    if let Some(rest) = std::env::var_os(variable).filter(|rest| !rest.is_empty()) {
        list.extend([OsStr::new(":"), &rest]);
    }
    command.env(variable, list);
}
