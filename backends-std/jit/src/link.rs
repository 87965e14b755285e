//! Turns an x86-64 object into the shared library that the simulator loads.

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use lighter_device_api::Error;
use lighter_image::elf;
use object::{Object, ObjectKind};

/// The C compiler. Unlike a bare linker, it adds the start-up files that run destructors when the
/// library is closed, and binds libc's functions to their current versions.
pub fn driver() -> Result<PathBuf, Error> {
    which::which("cc").map_err(|_| {
        Error::Other(
            "bitcode for the simulator is linked by `cc`, which is not on the PATH; \
             install a C compiler (on Debian: apt install gcc)"
                .into(),
        )
    })
}

/// Links `code`, unless it is linked already. What it imports from libomp or the C++ library is
/// left for the loader to find in the program.
pub fn shared_library(code: Vec<u8>) -> Result<Vec<u8>, Error> {
    if elf::parse(&code)?.kind() == ObjectKind::Dynamic {
        return Ok(code);
    }
    let driver = driver()?;
    let link = || {
        let folder = tempfile::Builder::new().prefix("lighter-jit-").tempdir()?;
        let (input, output) = (folder.path().join("image.o"), folder.path().join("image.so"));
        fs::write(&input, &code)?;
        let mut command = Command::new(&driver);
        command.args(["-shared", "-Wl,-Bsymbolic,-z,noexecstack", "-o"]).args([&output, &input]);
        let ran = command.args(["-Wl,--as-needed", "-lm"]).env_remove("LD_PRELOAD").output();
        // A program that ignores SIGCHLD leaves no status to wait for, so the file decides.
        fs::read(output).or_else(|_| {
            Err(std::io::Error::other(String::from_utf8_lossy(&ran?.stderr).trim().to_owned()))
        })
    };
    link().map_err(|error| Error::Other(format!("cannot link it with {driver:?}: {error}")))
}
