//! Replaces this process with a program that runs on lighter, or says why it would not.

use std::convert::Infallible;
use std::ffi::{OsStr, OsString};
use std::io::{self, ErrorKind};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, ExitCode};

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
        let Err(error) = self.try_exec(settings, outputs);
        error
    }

    fn try_exec(
        &self,
        settings: &[(&str, &str)],
        outputs: &[(&str, &Path)],
    ) -> Result<Infallible, NotStarted> {
        let name = &self.words[0];
        let mut command = Command::new(name);
        command.args(&self.words[1..]).envs(settings.iter().copied());
        command.envs(self.virtual_gpu.then_some((lighter_runtime::virtual_gpu::VARIABLE, "1")));
        for (variable, path) in outputs {
            // The program may change its folder, or start others elsewhere.
            command.env(variable, std::path::absolute(path).map_err(anyhow::Error::from)?);
        }
        let mut words = self.words.clone();
        // If there is no such executable, `exec` says why.
        if let Ok(path) = which::which(name) {
            vet(&path, &words)?;
            words[0] = path.into();
        }
        crate::outputs::prepare(outputs.iter().map(|&(_, path)| path), &words)?;
        redirect_loader(&mut command, &SHARED.folder()?.0);
        // SAFETY: `exec` does not fork, so the hook runs in this process, as any function does.
        unsafe {
            command.pre_exec(|| {
                sigpipe::restore();
                Ok(())
            });
        }
        Err(NotStarted::Exec(name.clone(), command.exec()))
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
