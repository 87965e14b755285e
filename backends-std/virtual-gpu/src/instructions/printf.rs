//! A kernel's `printf`. It gets a format and a buffer of naturally aligned arguments, and the
//! host's C library formats each conversion.

use std::ffi::CString;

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

    /// The flags, width and precision of a conversion, with its argument in place of each `*`.
    fn options(&mut self, written: &[u8]) -> Step<String> {
        let mut options = String::new();
        for &byte in written {
            match byte {
                b'*' => match self.take(4)? as i32 {
                    ..0 if options.ends_with('.') => _ = options.pop(),
                    number => options += &number.to_string(),
                },
                _ => options.push(byte.into()),
            }
        }
        Ok(options)
    }

    /// Formats the conversion at the start of `format`, which is past its `%`. Returns how many
    /// bytes it has. One that a GPU does not know is printed as it is written.
    fn convert(&mut self, format: &[u8], text: &mut Vec<u8>) -> Step<usize> {
        let run = |from: usize, of: &[u8]| {
            from + format[from..].iter().take_while(|b| of.contains(b)).count()
        };
        let options = run(0, b"#0- +123456789.*");
        let end = run(options, b"hlzjt");
        let (length, letter) = (&format[options..end], format.get(end).copied().unwrap_or(0));
        let options = self.options(&format[..options])?;
        let specify = |length: &str| {
            CString::new(format!("%{options}{length}{}", char::from(letter))).unwrap_or_default()
        };
        match letter {
            b'%' => text.push(b'%'),
            b'd' | b'i' | b'o' | b'u' | b'x' | b'X' | b'c' => match length {
                [] | b"h" | b"hh" => {
                    append(text, &specify(&"h".repeat(length.len())), self.take(4)? as i32)
                }
                _ if letter == b'c' => append(text, &specify(""), self.take(4)? as i32),
                _ => append(text, &specify("ll"), self.take(8)?),
            },
            b'a' | b'A' | b'e' | b'E' | b'f' | b'F' | b'g' | b'G' => {
                append(text, &specify(""), f64::from_bits(self.take(8)?));
            }
            b'p' => append(text, &specify(""), self.take(8)?),
            b's' => append(text, &specify(""), self.string(&options)?.as_ptr()),
            _ => {
                text.push(b'%');
                return Ok(0);
            }
        }
        Ok(end + 1)
    }

    fn string(&mut self, options: &str) -> Step<CString> {
        let precision = options.split_once('.').map(|(_, digits)| digits.parse().unwrap_or(0));
        Ok(match self.take(8)? {
            0 => c"(null)".into(),
            start => CString::new(self.reader.string(start, precision)?).unwrap_or_default(),
        })
    }
}

/// What C's variadic functions take.
trait Variadic: Copy {
    /// # Safety
    /// `snprintf`'s, with `self` as the one argument.
    unsafe fn format(self, buffer: &mut [u8], format: &CString) -> i32;
}

macro_rules! variadic {
    ($($type:ty),*) => {$(
        impl Variadic for $type {
            unsafe fn format(self, buffer: &mut [u8], format: &CString) -> i32 {
                // SAFETY: the size is the buffer's, and the caller vouches for the rest.
                unsafe { libc::snprintf(buffer.as_mut_ptr().cast(), buffer.len(), format.as_ptr(), self) }
            }
        }
    )*};
}
variadic!(i32, u64, f64, *const libc::c_char);

fn append(text: &mut Vec<u8>, conversion: &CString, value: impl Variadic) {
    let start = text.len();
    // SAFETY: the conversion has been made for this one value, and has no `*`, `$` or `n`.
    let format = |buffer: &mut [u8]| usize::try_from(unsafe { value.format(buffer, conversion) });
    text.resize(start + format(&mut []).unwrap_or(0) + 1, 0);
    _ = format(&mut text[start..]);
    text.pop();
}

/// Returns how many arguments there were, as a GPU does.
pub fn print(mut reader: Reader<'_, '_>, [format, buffer]: [u64; 2]) -> Step<u64> {
    if format == 0 {
        return Ok(u64::MAX);
    }
    let (format, mut text) = (reader.string(format, None)?, Vec::new());
    let (mut arguments, mut rest) = (Arguments { reader, next: buffer, count: 0 }, &format[..]);
    while let Some((&byte, after)) = rest.split_first() {
        rest = after;
        match byte {
            b'%' => rest = &rest[arguments.convert(rest, &mut text)?..],
            _ => text.push(byte),
        }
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
