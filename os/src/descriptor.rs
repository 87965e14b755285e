//! Files that stay open inside a program that knows nothing of them.
//!
//! The program may close any descriptor, by `closefrom` or `dup2`, and get its number for a file of
//! its own. To write to that number, or to close it, would then lose the program's data.

use std::fs::{File, Metadata};
use std::io;
use std::mem::ManuallyDrop;
use std::os::fd::{AsRawFd, FromRawFd, RawFd};
use std::os::unix::fs::MetadataExt;
use std::time::SystemTime;

/// A descriptor number that a program is unlikely to reach, and that is still cheap.
const HIGH: u64 = 1000;

/// What tells a file from every other, under any of its names.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct FileId {
    device: u64,
    inode: u64,
    /// A new file may get the inode of one that was removed.
    created: Option<SystemTime>,
}

impl From<&Metadata> for FileId {
    fn from(file: &Metadata) -> Self {
        Self { device: file.dev(), inode: file.ino(), created: file.created().ok() }
    }
}

/// An open file that is used, and closed, only while its number still leads to it.
#[derive(Debug)]
pub struct Descriptor {
    file: ManuallyDrop<File>,
    id: FileId,
}

impl Descriptor {
    /// Takes the file under the number that it has.
    pub fn new(file: File) -> io::Result<Self> {
        let id = FileId::from(&file.metadata()?);
        Ok(Self { file: ManuallyDrop::new(file), id })
    }

    /// Takes the file under a high number, if one is free. That leaves the low ones to the program.
    pub fn high(file: File) -> io::Result<Self> {
        let least = HIGH.min(limit() / 8 * 7) as RawFd;
        // SAFETY: the file is open, and the descriptor is new.
        let copy = unsafe { adopt(libc::fcntl(file.as_raw_fd(), libc::F_DUPFD_CLOEXEC, least)) };
        Self::new(copy.unwrap_or(file))
    }

    /// The file that was opened.
    pub fn id(&self) -> FileId {
        self.id
    }

    /// The file; `None` if the program has closed it.
    pub fn file(&self) -> Option<&File> {
        self.file.metadata().is_ok_and(|now| FileId::from(&now) == self.id).then_some(&self.file)
    }
}

impl AsRawFd for Descriptor {
    fn as_raw_fd(&self) -> RawFd {
        self.file.as_raw_fd()
    }
}

impl Drop for Descriptor {
    fn drop(&mut self) {
        if self.file().is_some() {
            // SAFETY: it is not used again.
            unsafe { ManuallyDrop::drop(&mut self.file) };
        }
    }
}

/// How many descriptors the process may have.
pub fn limit() -> u64 {
    let mut limit = libc::rlimit { rlim_cur: 0, rlim_max: 0 };
    // SAFETY: it only fills in the structure.
    unsafe { libc::getrlimit(libc::RLIMIT_NOFILE, &mut limit) };
    limit.rlim_cur
}

/// The result of a call that opens a file.
///
/// # Safety
/// The descriptor is new, or negative after a failed call.
pub unsafe fn adopt(descriptor: RawFd) -> io::Result<File> {
    // SAFETY: the caller's promise.
    (descriptor >= 0)
        .then(|| unsafe { File::from_raw_fd(descriptor) })
        .ok_or_else(io::Error::last_os_error)
}
