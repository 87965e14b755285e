//! A kernel's streams and files. They are the host's own C streams, so that the kernel's output and
//! the host's stay in order.
//!
//! As in any C program, a kernel vouches for each stream that it names.

use std::ffi::{CStr, CString, c_char, c_int};
use std::ptr::{null_mut, with_exposed_provenance_mut};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Relaxed, Release};

use libc::FILE;

use super::fatal;
use super::ports::{Port, Result, Slot, bytes_of};

/// A handle is a host `FILE *`, unless it has one of these in its lowest two bits.
const STDIN: u64 = 1;
pub const STDOUT: u64 = 2;
pub const STDERR: u64 = 3;

unsafe extern "C" {
    static mut stdin: *mut FILE;
    static mut stdout: *mut FILE;
    static mut stderr: *mut FILE;
    fn flockfile(file: *mut FILE);
    fn funlockfile(file: *mut FILE);
}

/// The stream that a kernel has given to `call`.
fn file(handle: u64, call: &str) -> *mut FILE {
    // SAFETY: the C library has set these.
    unsafe {
        match handle & 3 {
            STDIN => stdin,
            STDOUT => stdout,
            STDERR => stderr,
            _ if handle == 0 => fatal(format_args!("a kernel's {call} is on a null stream")),
            _ => with_exposed_provenance_mut(handle as usize),
        }
    }
}

/// A stream for output.
pub struct Stream<'a> {
    file: *mut FILE,
    /// It is set after a write to `stdout`.
    has_printed: &'a AtomicBool,
}

impl<'a> Stream<'a> {
    /// # Safety
    /// `handle` is zero, names a standard stream, or is a stream that stays open during `'a`.
    pub unsafe fn new(handle: u64, has_printed: &'a AtomicBool) -> Self {
        Self { file: file(handle, "output"), has_printed }
    }

    /// Writes bytes in one piece, and returns how many were taken.
    pub fn write(&self, bytes: &[u8]) -> usize {
        // SAFETY: the stream is open, as `new` demands, and the slice has that many bytes.
        let written = unsafe { libc::fwrite(bytes.as_ptr().cast(), 1, bytes.len(), self.file) };
        if self.file == file(STDOUT, "output") {
            self.has_printed.store(true, Release);
        }
        written
    }
}

/// Writes out what kernels have printed, as NVIDIA's driver does when one ends.
pub fn flush_printed(has_printed: &AtomicBool) {
    let file = file(STDOUT, "output");
    // SAFETY: it is the C library's stream. Its lock keeps new text from coming in between.
    unsafe {
        flockfile(file);
        libc::fflush(file);
        has_printed.store(false, Relaxed);
        funlockfile(file);
    }
}

pub fn write(port: &mut Port<'_>, streams: &[Stream<'_>], ending: &[u8]) -> Result {
    let texts = port.receive_bytes()?;
    port.reply(
        streams.iter().zip(texts).map(|(to, text)| to.write(&[&text, ending].concat()) as u64),
    )
}

pub fn fread(port: &mut Port<'_>) -> Result {
    let read = |[size, handle, ..]: Slot| {
        let mut bytes = room_for(size);
        // SAFETY: there is room, and `fread` says how much of it has been filled.
        unsafe {
            let to = bytes.as_mut_ptr().cast();
            bytes.set_len(libc::fread(to, 1, size as usize, file(handle, "fread")));
        }
        bytes
    };
    let all: Vec<_> = port.receive()?.into_iter().map(read).collect();
    port.send_bytes(&all)?;
    port.reply(all.iter().map(|bytes| bytes.len() as u64))
}

pub fn fgets(port: &mut Port<'_>) -> Result {
    let read = |[size, handle, ..]: Slot| {
        let mut room = room_for(size);
        // SAFETY: there is room, and `fgets` returns null or a string.
        unsafe {
            let line = libc::fgets(room.as_mut_ptr().cast(), size as c_int, file(handle, "fgets"));
            if line.is_null() {
                Vec::new()
            } else {
                CStr::from_ptr(line).to_bytes_with_nul().into()
            }
        }
    };
    let lines: Vec<_> = port.receive()?.into_iter().map(read).collect();
    port.send_bytes(&lines)
}

fn room_for(size: u64) -> Vec<u8> {
    let mut bytes = Vec::new();
    if bytes.try_reserve_exact(size as usize).is_err() {
        fatal(format_args!("the host has no memory for a kernel's read of {size} bytes"));
    }
    bytes
}

pub fn fopen(port: &mut Port<'_>) -> Result {
    let (paths, modes) = (strings(port)?, port.receive()?);
    port.reply(paths.iter().zip(modes).map(|(path, mode)| {
        // SAFETY: both are strings.
        let file = unsafe { libc::fopen(path.as_ptr(), string(bytes_of(&mode)).as_ptr()) };
        file.expose_provenance() as u64
    }))
}

/// Serves a call that takes only a stream.
pub fn on_stream<T: Into<i64>>(
    port: &mut Port<'_>,
    name: &str,
    call: unsafe extern "C" fn(*mut FILE) -> T,
) -> Result {
    // SAFETY: `call` takes only a stream, and C demands an open one of the kernel.
    answer(port, |[handle, ..]| unsafe { call(file(handle, name)) })
}

pub fn clearerr(port: &mut Port<'_>) -> Result {
    answer(port, |[handle, ..]| {
        // SAFETY: C demands an open stream of the kernel.
        unsafe { libc::clearerr(file(handle, "clearerr")) };
        0
    })
}

/// The device's `ftell` has this opcode too, by a slip in LLVM 19 and 22 at least. It writes only
/// the stream, and so leaves no `int` where `whence` would be.
pub fn fseek(port: &mut Port<'_>) -> Result {
    // SAFETY: C demands an open stream of the kernel, and `fseek` checks the numbers.
    answer(port, |[handle, offset, whence, ..]| unsafe {
        match c_int::try_from(whence.cast_signed()) {
            Ok(whence) => libc::fseek(file(handle, "fseek"), offset.cast_signed(), whence).into(),
            Err(_) => libc::ftell(file(handle, "ftell")),
        }
    })
}

pub fn fflush(port: &mut Port<'_>) -> Result {
    // SAFETY: C demands an open stream of the kernel, or null for all of them.
    answer(port, |[handle, ..]| unsafe {
        libc::fflush(if handle == 0 { null_mut() } else { file(handle, "fflush") })
    })
}

pub fn ungetc(port: &mut Port<'_>) -> Result {
    // SAFETY: C demands an open stream of the kernel, and any character will do.
    answer(port, |[character, handle, ..]| unsafe {
        libc::ungetc(character as c_int, file(handle, "ungetc"))
    })
}

/// Serves a call that takes only a string.
pub fn on_string(
    port: &mut Port<'_>,
    call: unsafe extern "C" fn(*const c_char) -> c_int,
) -> Result {
    let strings = strings(port)?;
    // SAFETY: `call` takes only a C string.
    port.reply(strings.iter().map(|string| word(unsafe { call(string.as_ptr()) })))
}

pub fn rename(port: &mut Port<'_>) -> Result {
    let (old, new) = (strings(port)?, strings(port)?);
    // SAFETY: both are strings.
    let rename =
        |(old, new): (&CString, CString)| unsafe { libc::rename(old.as_ptr(), new.as_ptr()) };
    port.reply(old.iter().zip(new).map(rename).map(word))
}

/// Receives a slot from each lane, and replies with what `call` returns for it.
fn answer<T: Into<i64>>(port: &mut Port<'_>, call: impl Fn(Slot) -> T) -> Result {
    let slots = port.receive()?;
    port.reply(slots.into_iter().map(call).map(word))
}

fn word(result: impl Into<i64>) -> u64 {
    result.into().cast_unsigned()
}

/// Receives a string from each lane.
pub fn strings(port: &mut Port<'_>) -> Result<Vec<CString>> {
    Ok(port.receive_bytes()?.into_iter().map(string).collect())
}

/// The bytes before the first zero.
fn string(bytes: impl IntoIterator<Item = u8>) -> CString {
    bytes.into_iter().map_while(std::num::NonZero::new).collect::<Vec<_>>().into()
}
