//! A kernel's `printf`. It gets a format and a buffer of naturally aligned arguments.

use lighter_os::printf::{Dialect, parse};

use crate::machine::{Machine, Site, Step};

unsafe extern "C" {
    static stdout: *mut libc::FILE;
}

/// Reads a lane's memory, with each access checked.
pub struct Reader<'m, 'a> {
    pub machine: &'m mut Machine<'a>,
    pub lane: usize,
    pub site: Site,
}

impl Reader<'_, '_> {
    fn byte(&mut self, address: u64) -> Step<u8> {
        let pointer = self.machine.locate_lane(&self.site, self.lane, address)?;
        // SAFETY: the byte has been located.
        Ok(unsafe { *(pointer as *const u8) })
    }

    /// The bytes before a zero, or as many as `limit`.
    pub fn string(&mut self, start: u64, limit: Option<u64>) -> Step<Vec<u8>> {
        let bytes = (0..limit.unwrap_or(u64::MAX)).map(|at| self.byte(start.wrapping_add(at)));
        bytes.take_while(|byte| *byte != Ok(0)).collect()
    }
}

/// The arguments that have not been printed yet.
struct Arguments<'m, 'a> {
    reader: Reader<'m, 'a>,
    next: u64,
    count: u64,
}

impl Arguments<'_, '_> {
    fn take(&mut self, size: u64) -> Step<u64> {
        let start = self.next.wrapping_add(size - 1) & !(size - 1);
        (self.next, self.count) = (start.wrapping_add(size), self.count + 1);
        let mut byte = |at| Ok(u64::from(self.reader.byte(start.wrapping_add(at))?) << (8 * at));
        (0..size).map(&mut byte).sum()
    }
}

/// Returns how many arguments there were, as a GPU does.
pub fn print(mut reader: Reader<'_, '_>, [format, buffer]: [u64; 2]) -> Step<u64> {
    if format == 0 {
        return Ok(u64::MAX);
    }
    let (format, mut text) = (reader.string(format, None)?, Vec::new());
    let mut arguments = Arguments { reader, next: buffer, count: 0 };
    for piece in parse(&format, Dialect::Driver, |size| arguments.take(size as u64))? {
        let string = piece.string().map(|it| arguments.reader.string(it.address, it.precision));
        piece.print(&string.transpose()?.unwrap_or_default(), &mut text);
    }
    arguments.reader.machine.launch.note_output();
    // SAFETY: the bytes are valid, and the stream is the C library's own.
    unsafe { libc::fwrite(text.as_ptr().cast(), 1, text.len(), stdout) };
    Ok(arguments.count)
}

/// A driver writes out what a kernel has printed when the kernel ends.
pub fn flush_output() {
    // SAFETY: the stream is the C library's own.
    unsafe { libc::fflush(stdout) };
}
