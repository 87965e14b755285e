//! The files that reports go to. A slip on the command line must not cost the user a file.

use std::ffi::{OsStr, OsString};
use std::fs::{self, File, Metadata};
use std::io::{self, Read, Write};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, RawFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{FileExt, MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use crate::descriptor::{Descriptor, FileId};

/// How an executable or a library, an archive and a script begin.
const PROGRAM_MAGICS: [&[u8]; 3] = [&object::elf::ELFMAG, b"!<arch>\n", b"#!"];

/// A file that is added to. It is opened again if the program closes its descriptor.
#[derive(Debug)]
pub struct Output {
    /// Absolute, since the program may change its folder.
    path: PathBuf,
    descriptor: Descriptor,
    replaceable: bool,
}

impl Output {
    /// Opens or makes the file, and leaves its contents. It refuses a program or a library, the
    /// standard input, and a file that a word of `command_line` names.
    pub fn open(path: &Path, command_line: &[OsString]) -> io::Result<Self> {
        let path = std::path::absolute(path)?;
        let existed = path.symlink_metadata().is_ok();
        let opened = File::options().append(true).create(true).open(&path);
        // If stdin or stdout is closed, the file must not stay under its number.
        let opened = opened.and_then(Descriptor::high);
        // A reason says more than the system's refusal of a program that is running.
        let found = path.metadata().ok().filter(Metadata::is_file);
        if let Some(why) = found.as_ref().and_then(|found| objection(&path, found, command_line)) {
            if !existed {
                fs::remove_file(&path)?;
            }
            return Err(io::Error::other(why));
        }
        // After `-o /dev/stdout > log`, the program and the report must share one file position.
        let stream = found.as_ref().and_then(|found| standard_output(found.into()));
        let replaceable = found.is_some() && stream.is_none();
        Ok(Self { path, descriptor: stream.map_or(opened, Descriptor::high)?, replaceable })
    }

    /// [Opens](Self::open) a file for a report on this very process.
    pub fn for_this_process(path: &Path) -> io::Result<Self> {
        Self::open(path, &Vec::from_iter(std::env::args_os()))
    }

    /// The file that stderr is now, whatever the program does with descriptor 2 later.
    pub(crate) fn stderr() -> io::Result<Self> {
        let descriptor = Descriptor::high(io::stderr().as_fd().try_clone_to_owned()?.into())?;
        let path = fs::read_link("/proc/self/fd/2").unwrap_or_default();
        Ok(Self { path, descriptor, replaceable: false })
    }

    /// Lends a descriptor for the file, if that can still be reached. It takes no lock.
    pub(crate) fn with_descriptor(&self, work: impl FnOnce(RawFd)) {
        if let Some(file) = self.descriptor.file() {
            work(file.as_raw_fd());
        } else if let Ok(file) = self.reopen() {
            work(file.as_raw_fd());
        }
    }

    /// Its absolute path.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Refuses it if it is one plain file with any of the `others`.
    pub fn differs_from<'a>(&self, others: impl IntoIterator<Item = &'a Self>) -> io::Result<()> {
        let is_same =
            |other: &Self| other.replaceable && other.descriptor.id() == self.descriptor.id();
        match others.into_iter().any(is_same) {
            true => Err(io::Error::other("it is named for two outputs")),
            false => Ok(()),
        }
    }

    /// The file, if it is this output's alone: no pipe or device, nor where stdout or stderr goes.
    pub fn replaceable(&self) -> Option<&File> {
        self.descriptor.file().filter(|_| self.replaceable)
    }

    /// Empties it, if it is [replaceable](Self::replaceable).
    pub fn clear(&self) -> io::Result<()> {
        self.replaceable().map_or(Ok(()), |file| file.set_len(0))
    }

    /// Adds to its end.
    pub fn write(&mut self, bytes: &[u8]) -> io::Result<()> {
        if let Some(mut file) = self.descriptor.file() {
            return file.write_all(bytes);
        }
        self.descriptor = Descriptor::high(self.reopen()?)?;
        self.descriptor.file().ok_or_else(closed)?.write_all(bytes)
    }

    /// Replaces its text by what `edit` makes of it, while other processes that do so wait. False
    /// if it is not [replaceable](Self::replaceable), or its path no longer leads to it.
    pub fn rewrite(&self, edit: impl FnOnce(&str) -> io::Result<String>) -> io::Result<bool> {
        let is_there =
            || self.path.metadata().is_ok_and(|now| FileId::from(&now) == self.descriptor.id());
        if !self.replaceable || !is_there() {
            return Ok(false);
        }
        // A descriptor that came through a `fork` would share its lock with the parent's.
        let mut file = File::options().read(true).write(true).open(&self.path)?;
        // Some parallel file systems have no locks.
        while file.lock().is_err_and(|error| error.kind() == io::ErrorKind::Interrupted) {}
        let mut old = String::new();
        file.read_to_string(&mut old)?;
        let new = edit(&old)?;
        let kept = old.bytes().zip(new.bytes()).take_while(|(old, new)| old == new).count();
        file.write_all_at(&new.as_bytes()[kept..], kept as u64)?;
        file.set_len(new.len() as u64).map(|()| true)
    }

    /// A path such as `/dev/fd/3` may lead to another file by now.
    fn reopen(&self) -> io::Result<File> {
        let id = self.descriptor.id();
        if let Some(stream) = standard_output(id) {
            return Ok(stream);
        }
        if !self.path.metadata().is_ok_and(|now| FileId::from(&now) == id) {
            return Err(closed());
        }
        // A named pipe that has lost its reader would block the call.
        let file = File::options().append(true).custom_flags(libc::O_NONBLOCK).open(&self.path)?;
        // SAFETY: the file is open, and this only takes the flag away again.
        unsafe { libc::fcntl(file.as_raw_fd(), libc::F_SETFL, libc::O_APPEND) };
        Ok(file)
    }
}

fn closed() -> io::Error {
    io::Error::other("the program has closed it")
}

/// Why a plain file must not take a report.
fn objection(path: &Path, found: &Metadata, command_line: &[OsString]) -> Option<String> {
    let id = FileId::from(found);
    let is_it = |name: &OsStr| fs::metadata(name).is_ok_and(|named| FileId::from(&named) == id);
    let names_it = |word: &&OsString| is_it(word) || option_value(word).is_some_and(is_it);
    if is_program(path, found) {
        Some("it is a program or a library".into())
    } else if copy_of(io::stdin().as_fd(), id).is_some() {
        Some("it is the standard input".into())
    } else {
        command_line.iter().find(names_it).map(|word| format!("the argument {word:?} names it too"))
    }
}

/// The `FILE` of `--input=FILE`.
fn option_value(word: &OsStr) -> Option<&OsStr> {
    word.as_bytes().splitn(2, |&byte| byte == b'=').nth(1).map(OsStr::from_bytes)
}

fn is_program(path: &Path, found: &Metadata) -> bool {
    let mut head = Vec::new();
    _ = File::open(path).and_then(|file| file.take(8).read_to_end(&mut head));
    // A file system that has no permissions shows all of them for every file.
    let is_executable = found.mode() & 0o111 != 0 && found.mode() & 0o777 != 0o777;
    is_executable && found.len() > 0 || PROGRAM_MAGICS.iter().any(|magic| head.starts_with(magic))
}

/// A copy of stdout or stderr, if one of them is this file.
fn standard_output(id: FileId) -> Option<File> {
    copy_of(io::stdout().as_fd(), id).or_else(|| copy_of(io::stderr().as_fd(), id))
}

fn copy_of(stream: BorrowedFd<'_>, id: FileId) -> Option<File> {
    let copy = File::from(stream.try_clone_to_owned().ok()?);
    (FileId::from(&copy.metadata().ok()?) == id).then_some(copy)
}
