//! A kernel's `printf`. The format is split here, and the host's C library prints each conversion.

use std::ffi::CString;

/// Who defines a kernel's `printf`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Dialect {
    /// NVIDIA's driver.
    Driver,
    /// LLVM's GPU libc, which adds `%b` and the lengths `L`, `w` and `wf`.
    Libc,
}

/// A part of the output.
#[derive(Debug)]
pub struct Piece<'a>(Kind<'a>);

/// Each conversion is kept as a format of its own, with numbers in place of any `*`.
#[derive(Debug)]
enum Kind<'a> {
    Text(&'a [u8]),
    Int(CString, i32),
    Long(CString, u64),
    Double(CString, f64),
    String(CString, DeviceString),
}

/// The argument of a `%s`.
#[derive(Clone, Copy, Debug)]
pub struct DeviceString {
    /// Where it starts on the device.
    pub address: u64,
    /// The most bytes that are printed of it.
    pub precision: Option<u64>,
}

/// Splits a format. `take` gives the next argument, of 4 or 8 bytes. A conversion that the dialect
/// lacks is printed as it is written.
pub fn parse<E>(
    mut format: &[u8],
    dialect: Dialect,
    mut take: impl FnMut(usize) -> Result<u64, E>,
) -> Result<Vec<Piece<'_>>, E> {
    let mut pieces = Vec::new();
    while !format.is_empty() {
        let (kind, size) = match format.iter().take_while(|&&byte| byte != b'%').count() {
            0 => conversion(format, dialect, &mut take)?,
            size => (Kind::Text(&format[..size]), size),
        };
        pieces.push(Piece(kind));
        format = &format[size..];
    }
    Ok(pieces)
}

/// The conversion with which `format` starts, and how many bytes it has.
fn conversion<'a, E>(
    format: &'a [u8],
    dialect: Dialect,
    take: &mut impl FnMut(usize) -> Result<u64, E>,
) -> Result<(Kind<'a>, usize), E> {
    let is_libc = dialect == Dialect::Libc;
    let skip = |from: usize, of: &[u8]| {
        from + format[from..].iter().take_while(|byte| of.contains(byte)).count()
    };
    let start = skip(1, b"#0- +123456789.*");
    let end = match format[start..] {
        [b'w', b'f', ..] if is_libc => skip(start + 2, b"0123456789"),
        [b'w', ..] if is_libc => skip(start + 1, b"0123456789"),
        [b'L', ..] if is_libc => start + 1,
        _ => skip(start, b"hlzjt"),
    };
    let (length, letter) = (&format[start..end], format.get(end).copied().unwrap_or(0));
    let options = options(&format[1..start], take)?;
    let specify = |length: &str| {
        CString::new(format!("%{options}{length}{}", char::from(letter))).unwrap_or_default()
    };
    let is_integer = b"diouxX".contains(&letter) || is_libc && b"bB".contains(&letter);
    let kind = match letter {
        b'%' => Kind::Text(b"%"),
        b'c' => Kind::Int(specify(""), take(4)? as i32),
        _ if is_integer => match length_within_int(length) {
            Some(length) => Kind::Int(specify(length), take(4)? as i32),
            None => Kind::Long(specify("ll"), take(8)?),
        },
        // A GPU's `long double` is a `double`.
        b'a' | b'A' | b'e' | b'E' | b'f' | b'F' | b'g' | b'G' => {
            Kind::Double(specify(""), f64::from_bits(take(8)?))
        }
        b'p' => Kind::Long(specify(""), take(8)?),
        b's' => {
            let precision = options.split_once('.').map(|(_, digits)| digits.parse().unwrap_or(0));
            Kind::String(specify(""), DeviceString { address: take(8)?, precision })
        }
        // Nothing can be stored on the device, but the later arguments stay in step.
        b'n' if is_libc => take(8).map(|_| Kind::Text(&format[..=end]))?,
        _ => return Ok((Kind::Text(b"%"), 1)),
    };
    Ok((kind, end + 1))
}

/// The flags, width and precision of a conversion, with its argument in place of each `*`.
fn options<E>(written: &[u8], take: &mut impl FnMut(usize) -> Result<u64, E>) -> Result<String, E> {
    let mut options = String::new();
    for &byte in written {
        match byte {
            b'*' => match take(4)? as i32 {
                ..0 if options.ends_with('.') => _ = options.pop(),
                number => options += &number.to_string(),
            },
            _ => options.push(byte.into()),
        }
    }
    Ok(options)
}

/// The host's spelling of an integer's length, if the integer is passed as an `int`.
fn length_within_int(length: &[u8]) -> Option<&'static str> {
    match length {
        b"hh" | b"w8" | b"wf8" => Some("hh"),
        b"h" | b"w16" | b"wf16" => Some("h"),
        b"" | b"w32" | b"wf32" => Some(""),
        _ => None,
    }
}

impl Piece<'_> {
    /// What it needs from the device's memory, if anything.
    pub fn string(&self) -> Option<DeviceString> {
        match self.0 {
            Kind::String(_, string) if string.address != 0 => Some(string),
            _ => None,
        }
    }

    /// Appends it to `text`. `string` is what [`string`](Self::string) asked for, without a NUL.
    pub fn print(&self, string: &[u8], text: &mut Vec<u8>) {
        macro_rules! append {
            ($conversion:expr, $value:expr) => {
                // SAFETY: the size is the buffer's. The conversion has been made for this one
                // value, and has no `*`, `$` or `n`.
                append(text, |to| unsafe {
                    libc::snprintf(to.as_mut_ptr().cast(), to.len(), $conversion.as_ptr(), $value)
                })
            };
        }
        match &self.0 {
            Kind::Text(bytes) => text.extend(*bytes),
            Kind::Int(conversion, value) => append!(conversion, *value),
            Kind::Long(conversion, value) => append!(conversion, *value),
            Kind::Double(conversion, value) => append!(conversion, *value),
            Kind::String(conversion, DeviceString { address, .. }) => {
                let string = CString::new(if *address == 0 { b"(null)" } else { string });
                let string = string.unwrap_or_default();
                append!(conversion, string.as_ptr());
            }
        }
    }
}

/// Appends what a call of `snprintf` writes.
fn append(text: &mut Vec<u8>, snprintf: impl Fn(&mut [u8]) -> i32) {
    let start = text.len();
    text.resize(start + usize::try_from(snprintf(&mut [])).unwrap_or(0) + 1, 0);
    snprintf(&mut text[start..]);
    text.pop();
}
