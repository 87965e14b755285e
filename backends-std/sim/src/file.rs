//! The file from which the dynamic loader reads an image.

use std::ffi::{CString, OsString};
use std::fs::{self, File};
use std::io::{self, Write};
use std::mem::MaybeUninit;
use std::os::fd::{AsRawFd, RawFd};
use std::os::unix::ffi::OsStringExt;
use std::path::PathBuf;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Mutex, PoisonError};

use lighter_os::descriptor::{self, Descriptor, adopt};

use crate::{module, tools};

/// The most files that stay open in case a debugger attaches.
const MOST_KEPT: u64 = 16;

static KEPT: AtomicU64 = AtomicU64::new(0);

/// Debuggers and sanitizers read an image's symbols through its path, which lasts only while the
/// file is open. Descriptors are scarce, so only some files are kept.
pub struct ImageFile {
    /// No loaded library has this path.
    pub path: CString,
    held: Mutex<(Option<Descriptor>, Option<Temporary>)>,
    is_kept: bool,
}

impl ImageFile {
    pub fn new(bytes: &[u8]) -> io::Result<Self> {
        // These two go by the name that the kernel has for a mapping, and a memory file has none.
        let is_under_perf = tools::is_under_perf();
        let (mut file, name) = match (is_under_perf || tools::is_under_valgrind()).then(on_disk) {
            // `perf` reads symbols after the program has ended, so its file is left behind.
            Some(Some((file, name))) => (file, (!is_under_perf).then(|| Temporary(name))),
            _ => (in_memory()?, None),
        };
        file.write_all(bytes)?;
        let is_kept = has_room(KEPT.load(Relaxed));
        // Once a high number is closed, a debugger that follows the image's path finds nothing,
        // rather than one of the program's files or pipes.
        let file = if is_kept { Descriptor::new(file) } else { Descriptor::high(file) }?;
        let path = unused_path(file.as_raw_fd())?;
        KEPT.fetch_add(is_kept.into(), Relaxed);
        Ok(Self { path, held: Mutex::new((Some(file), name)), is_kept })
    }

    /// Lets go of what is not kept, once the loader and lighter's own tools have read the file.
    pub fn release(&self) {
        let (file, name) = &mut *self.held.lock().unwrap_or_else(PoisonError::into_inner);
        *name = None;
        file.take_if(|_| !self.is_kept);
    }
}

/// The name of a file, which is removed when this is dropped.
struct Temporary(PathBuf);

impl Drop for Temporary {
    fn drop(&mut self) {
        _ = fs::remove_file(&self.0);
    }
}

impl Drop for ImageFile {
    fn drop(&mut self) {
        KEPT.fetch_sub(self.is_kept.into(), Relaxed);
    }
}

fn has_room(kept: u64) -> bool {
    let limit = descriptor::limit();
    kept < MOST_KEPT.min(limit / 16) || kept < limit / 2 && tools::read_symbols()
}

fn in_memory() -> io::Result<File> {
    // SAFETY: the name is a C string, and the descriptor is new.
    unsafe { adopt(libc::memfd_create(c"lighter-image".as_ptr(), libc::MFD_CLOEXEC)) }
}

/// A new file in the temporary folder, if code may run from there.
fn on_disk() -> Option<(File, PathBuf)> {
    let folder = std::env::temp_dir().into_os_string().into_vec();
    let mut system = MaybeUninit::zeroed();
    // SAFETY: the path is a C string, and the structure is valid as zeros.
    let flags = unsafe {
        libc::statvfs(CString::new(&*folder).ok()?.as_ptr(), system.as_mut_ptr());
        system.assume_init().f_flag
    };
    if flags & libc::ST_NOEXEC != 0 {
        return None;
    }
    let mut name = [&folder[..], b"/lighter-image-XXXXXX\0"].concat();
    // SAFETY: the name is a C string that may be changed, and the descriptor is new.
    let file = unsafe { adopt(libc::mkostemp(name.as_mut_ptr().cast(), libc::O_CLOEXEC)) }.ok()?;
    name.pop();
    Some((file, OsString::from_vec(name).into()))
}

/// The loader goes by name, and an earlier image may have had this descriptor's number. Then the
/// path gets a serial number, written in binary with `./` and `/`, which change nothing.
fn unused_path(descriptor: RawFd) -> io::Result<CString> {
    static SERIAL: AtomicU64 = AtomicU64::new(1);
    // With the process's number in it, the path means the same to a debugger.
    let (process, mut padding) = (fs::read_link("/proc/self")?, String::new());
    loop {
        let path = CString::new(format!("/proc/{}/fd/{padding}{descriptor}", process.display()))?;
        if !module::is_loaded(&path) {
            return Ok(path);
        }
        padding =
            format!("{:b}", SERIAL.fetch_add(1, Relaxed)).replace('0', "/").replace('1', "./");
    }
}
