//! Replaces this process with a program that runs on lighter, or says why it would not.

use std::ffi::{OsStr, OsString};
use std::io::{self, ErrorKind};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode};

use lighter_check::options;
use lighter_tool_api::rank;

use crate::library::{SHARED, SONAMES};
use crate::sigpipe;
use crate::vet::vet;

/// A program and its arguments, as every subcommand that runs one takes them.
#[derive(clap::Args)]
pub struct CommandLine {
    /// Run the program's NVIDIA code on the virtual GPU; it must be built with -g
    #[arg(long)]
    virtual_gpu: bool,
    /// The program and its arguments
    #[arg(value_name = "PROGRAM", required = true, trailing_var_arg = true)]
    #[arg(value_hint = clap::ValueHint::CommandWithArguments)]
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
            Self::Refused(_) => lighter_tool_api::refusal::STATUS,
            Self::Exec(_, error) if error.kind() == ErrorKind::NotFound => 127,
            Self::Exec(..) => 126,
        })
    }
}

impl CommandLine {
    /// Becomes the program, with variables set to these values and to the paths of these outputs.
    /// It returns only if that fails.
    pub fn exec(&self, settings: &[(&str, &str)], outputs: &[(&str, &Path)]) -> NotStarted {
        self.command(settings, &[], outputs)
            .map_or_else(NotStarted::Refused, |command| self.replace_with(command))
    }

    /// Becomes the [command](Self::command). It returns only if that fails.
    pub fn replace_with(&self, mut command: Command) -> NotStarted {
        self.not_started(command.exec())
    }

    pub fn not_started(&self, error: io::Error) -> NotStarted {
        NotStarted::Exec(self.name().into(), error)
    }

    pub fn name(&self) -> &OsStr {
        &self.words[0]
    }

    /// The executable, if there is one. The default for `PATH` is that of `exec`.
    pub fn find(&self) -> Option<PathBuf> {
        let folders = std::env::var_os("PATH").unwrap_or("/bin:/usr/bin".into());
        which::which_in(self.name(), Some(folders), std::env::current_dir().unwrap_or(".".into()))
            .ok()
    }

    /// All its words, for a report.
    pub fn line(&self) -> String {
        self.words.join(OsStr::new(" ")).to_string_lossy().into()
    }

    /// The command that runs it on lighter. If the executable exists the outputs are emptied, unless
    /// one is an input.
    pub fn command(
        &self,
        settings: &[(&str, &str)],
        inputs: &[(&str, &Path)],
        outputs: &[(&str, &Path)],
    ) -> anyhow::Result<Command> {
        let mut command = Command::new(self.name());
        command.args(&self.words[1..]).envs(settings.iter().copied());
        command.envs(self.virtual_gpu.then_some((lighter_runtime::virtual_gpu::VARIABLE, "1")));
        for (variable, path) in inputs.iter().chain(outputs) {
            // The program may change its folder, or start others elsewhere.
            command.env(variable, std::path::absolute(path)?);
        }
        // If there is no such executable, `exec` says why.
        if let Some(path) = self.find() {
            vet(&path, &self.words)?;
            let mut words = [&[path.into()], &self.words[1..]].concat();
            words.extend(inputs.iter().map(|(_, path)| path.into()));
            let file = |(variable, path): &(&str, &Path)| {
                (rank::own_path(path), options::format_of(variable))
            };
            crate::outputs::prepare(&Vec::from_iter(outputs.iter().map(file)), &words)?;
        }
        redirect_loader(&mut command, &SHARED.folder()?.0);
        // SAFETY: the hook only makes a system call.
        unsafe {
            command.pre_exec(|| {
                sigpipe::restore();
                Ok(())
            });
        }
        Ok(command)
    }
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
