//! Finds the ways in which a command would stay on another runtime.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::fs::File;
use std::io::Read;
use std::path::Path;

use anyhow::{Result, bail};

use crate::library::SONAMES;
use crate::program::{self, Runtime};
use crate::warn;

/// Commands that may start a program without this environment, here or on another machine.
const LAUNCHERS: [&str; 14] = [
    "mpirun", "mpiexec", "orterun", "prterun", "oshrun", "aprun", "jsrun", "srun", "sbatch", "ssh",
    "sudo", "su", "docker", "podman",
];

/// How much of a script is read.
const SCRIPT_BYTES: u64 = 1 << 20;

/// Refuses a program that would not run on lighter, and warns of one that may start such a program.
pub fn vet(path: &Path, command_line: &[OsString]) -> Result<()> {
    match (File::open(path).map(Runtime::of), program::privilege(path)) {
        (Ok(Runtime::Unnamed) | Err(_), Some(why)) => {
            warn(format!("{path:?} {why}, so what it loads or starts is not on lighter"));
        }
        (Err(error), None) => warn(format!("cannot read {path:?} to see its runtime: {error}")),
        (Ok(Runtime::Unnamed), None) => vet_wrapper(path, command_line),
        (Ok(runtime), _) => vet_program(path, &runtime)?,
    }
    Ok(())
}

fn vet_program(path: &Path, runtime: &Runtime) -> Result<()> {
    const RELINK: &str = "link it with the flags that `lighter link-flags` prints";
    match (runtime, program::privilege(path)) {
        (Runtime::StaticOther, _) => {
            bail!("{path:?} has another offload runtime linked into it; {RELINK}")
        }
        (Runtime::Shared(name), _) if !SONAMES.contains(&name.as_str()) => {
            bail!("{path:?} needs {name}, and lighter serves only {}", SONAMES.join(", "))
        }
        (Runtime::Shared(_), Some(why)) => {
            bail!(
                "{path:?} {why}, so the loader would not redirect it; {RELINK} and run it directly"
            )
        }
        _ => Ok(()),
    }
}

/// What a script or a command such as `time` will start shows only in its words.
fn vet_wrapper(path: &Path, command_line: &[OsString]) {
    let mut lines: Vec<_> = command_line.iter().map(|word| word.to_string_lossy()).collect();
    let script = script(path).unwrap_or_default();
    lines.extend(script.lines().filter(|line| !line.trim_start().starts_with('#')).map(Into::into));
    let is_separator = |letter: char| letter.is_whitespace() || "\"'`;&|()=".contains(letter);
    let words = lines.iter().flat_map(|line| line.split(is_separator));
    let words: Vec<_> = words.filter(|word| !word.is_empty()).collect();

    if let Some(cause) = drops_environment(&words) {
        warn(format!(
            "`{cause}` may start a program without lighter's environment, which leaves it on \
             LLVM's runtime; to be sure, put `lighter run` directly before the program"
        ));
    }
    let arguments = command_line[1..].iter().filter_map(|word| word.to_str());
    let paths = words.iter().copied().filter(|word| word.contains('/'));
    let named: BTreeSet<_> = arguments.chain(paths).collect();
    for program in named.into_iter().filter_map(|name| which::which(name).ok()) {
        let Ok(file) = File::open(&program) else { continue };
        if let Err(obstacle) = vet_program(&program, &Runtime::of(file)) {
            warn(obstacle.to_string());
        }
    }
}

fn script(path: &Path) -> Option<String> {
    let (mut file, mut text) = (File::open(path).ok()?.take(SCRIPT_BYTES), vec![0; 4]);
    file.read_exact(&mut text).ok().filter(|()| text != object::elf::ELFMAG)?;
    file.read_to_end(&mut text).ok()?;
    Some(String::from_utf8_lossy(&text).into_owned())
}

fn drops_environment<'a>(words: &[&'a str]) -> Option<&'a str> {
    words.iter().enumerate().find_map(|(at, &word)| {
        // The stem, because Debian has `mpirun.openmpi` and its like.
        let command = Path::new(word).file_stem()?.to_str()?;
        match (command, words.get(at + 1).copied()) {
            ("env", Some("-" | "-i" | "--ignore-environment")) => Some("env -i"),
            _ => (command == "LD_PRELOAD" || LAUNCHERS.contains(&command)).then_some(command),
        }
    })
}
