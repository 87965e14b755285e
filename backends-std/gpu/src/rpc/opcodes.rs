//! The requests that a kernel can make, and the exchange of packets for each.

use std::ffi::c_void;
use std::sync::Mutex;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Release;

use num_enum::TryFromPrimitive;

use super::client::Version;
use super::heap::Heap;
use super::ports::{Port, Result};
use super::printf::{Packing, printf};
use super::service::lock;
use super::stdio::{self, Stream};
use super::{callbacks, fatal};
use crate::Driver;

/// From LLVM 20 on, an opcode's top byte says whose it is.
const LIBC: u32 = (b'c' as u32) << 24;
const OPENMP_HOST_CALL: u32 = (b'o' as u32) << 24;

/// The GPU libc's opcodes, in the order of their numbers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, TryFromPrimitive)]
#[repr(u32)]
pub enum Opcode {
    Nothing,
    Exit,
    WriteStdout,
    WriteStderr,
    WriteFile,
    Puts,
    Fread,
    Fgets,
    Fopen,
    Fclose,
    Malloc,
    Free,
    HostCall,
    Abort,
    Feof,
    Ferror,
    Clearerr,
    Fseek,
    Ftell,
    Fflush,
    Ungetc,
    PrintfStdout,
    PrintfStderr,
    PrintfFile,
    PackedPrintfStdout,
    PackedPrintfStderr,
    PackedPrintfFile,
    Remove,
    Rename,
    System,
}

impl Opcode {
    pub fn decode(code: u32, version: Version) -> Option<Self> {
        match code {
            _ if version == Version::Llvm19 => code.try_into().ok(),
            OPENMP_HOST_CALL => Some(Self::HostCall),
            _ => (code ^ LIBC).try_into().ok(),
        }
    }

    /// Whether the warp waits until the request is done, so that its kernel cannot end before.
    pub fn ends_with_reply(self) -> bool {
        !matches!(self, Self::Nothing | Self::Free | Self::Exit | Self::Abort)
    }
}

/// What requests have done that a kernel's end must attend to.
#[derive(Default)]
pub struct Effects {
    /// Whether the buffer of `stdout` may hold a kernel's text.
    pub has_printed: AtomicBool,
    /// Whether the server is ending the program.
    pub is_ending: AtomicBool,
}

/// Serves one request to its end.
pub fn serve<D: Driver>(
    port: &mut Port<'_>,
    code: u32,
    version: Version,
    heap: &Mutex<Heap<D>>,
    effects: &Effects,
) -> Result {
    use Opcode::*;

    if callbacks::offer(port, code) {
        return Ok(());
    }
    let Some(opcode) = Opcode::decode(code, version) else {
        fatal(format_args!("a kernel's RPC request has the unknown opcode {code:#x}"))
    };
    match opcode {
        Nothing => port.receive().map(drop),
        Exit | Abort => end_program(port, opcode, effects),
        HostCall => call_host(port),
        Malloc => {
            let sizes = port.receive_words()?;
            port.reply(sizes.iter().map(|&size| lock(heap).allocate(size as usize) as u64))
        }
        Free => {
            port.receive_words()?.iter().for_each(|&addr| lock(heap).free(addr as usize));
            Ok(())
        }
        WriteStdout | WriteStderr | WriteFile | Puts => {
            let streams = streams(port, opcode, effects)?;
            stdio::write(port, &streams, if opcode == Puts { b"\n" } else { b"" })
        }
        PrintfStdout | PrintfStderr | PrintfFile => {
            streams(port, opcode, effects).and_then(|to| printf(port, &to, Packing::Aligned))
        }
        PackedPrintfStdout | PackedPrintfStderr | PackedPrintfFile => {
            streams(port, opcode, effects).and_then(|to| printf(port, &to, Packing::Packed))
        }
        Fread => stdio::fread(port),
        Fgets => stdio::fgets(port),
        Fopen => stdio::fopen(port),
        Fclose => stdio::on_stream(port, "fclose", libc::fclose),
        Feof => stdio::on_stream(port, "feof", libc::feof),
        Ferror => stdio::on_stream(port, "ferror", libc::ferror),
        Clearerr => stdio::clearerr(port),
        Fseek => stdio::fseek(port),
        Ftell => stdio::on_stream(port, "ftell", libc::ftell),
        Fflush => stdio::fflush(port),
        Ungetc => stdio::ungetc(port),
        Remove => stdio::on_string(port, libc::remove),
        Rename => stdio::rename(port),
        System => stdio::on_string(port, libc::system),
    }
}

/// Where each lane's output goes.
fn streams<'a>(
    port: &mut Port<'_>,
    opcode: Opcode,
    effects: &'a Effects,
) -> Result<Vec<Stream<'a>>> {
    use Opcode::*;

    let handles = match opcode {
        WriteFile | PrintfFile | PackedPrintfFile => port.receive_words()?,
        WriteStderr | PrintfStderr | PackedPrintfStderr => vec![stdio::STDERR; port.active_lanes()],
        _ => vec![stdio::STDOUT; port.active_lanes()],
    };
    // SAFETY: C demands open streams of the kernel, which waits for this call.
    let stream = |handle| unsafe { Stream::new(handle, &effects.has_printed) };
    Ok(handles.into_iter().map(stream).collect())
}

/// The program's exit handlers do not run: they would wait for the kernel, which may never end.
fn end_program(port: &mut Port<'_>, opcode: Opcode, effects: &Effects) -> Result {
    unsafe extern "C" {
        safe fn quick_exit(status: i32) -> !;
    }
    // The warp first makes sure that the server listens.
    port.receive()?;
    port.reply([])?;
    let statuses = port.receive_words()?;
    effects.is_ending.store(true, Release);
    lighter_os::streams::flush_before_end();
    match statuses.first() {
        Some(&status) if opcode == Opcode::Exit => quick_exit(status as i32),
        _ => std::process::abort(),
    }
}

fn call_host(port: &mut Port<'_>) -> Result {
    type Function = unsafe extern "C" fn(*mut c_void) -> u64;

    let (arguments, functions) = (port.receive_bytes()?, port.receive_words()?);
    port.reply(arguments.iter().zip(functions).map(|(bytes, function)| {
        // The function may take the bytes for any type, so they are aligned as `malloc` would.
        let mut aligned = vec![0u128; bytes.len().div_ceil(size_of::<u128>())];
        // SAFETY: there is room for the bytes, and the kernel vouches for the function.
        unsafe {
            aligned.as_mut_ptr().cast::<u8>().copy_from(bytes.as_ptr(), bytes.len());
            match std::mem::transmute::<u64, Option<Function>>(function) {
                Some(function) => function(aligned.as_mut_ptr().cast()),
                None => fatal("a kernel's host call is to a null function"),
            }
        }
    }))
}
