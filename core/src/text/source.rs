//! The strings in which compilers name a directive's location and a mapped variable.

use core::fmt::{self, Display, Formatter, Write};

/// Bytes from the program, shown as text on one line.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Text<'a>(pub &'a [u8]);

/// What stands for a name that the compiler did not give.
pub const UNKNOWN: Text<'static> = Text(b"unknown");

/// A location in the source.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Location<'a> {
    /// The file as the compiler was given it. Only its base name is displayed.
    pub path: Text<'a>,
    /// From 1, or 0 if it is unknown.
    pub line: u32,
    /// From 1, or 0 if it is unknown.
    pub column: u32,
}

/// A mapped variable.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Variable<'a> {
    /// The list item, as written.
    pub expression: Text<'a>,
    /// Its declaration.
    pub declared: Location<'a>,
}

impl<'a> Location<'a> {
    /// What stands for a location that the compiler did not give.
    pub const UNKNOWN: Self = Self { path: UNKNOWN, line: 0, column: 0 };

    /// Reads a directive's `;file;function;line;column;;`.
    pub fn parse(text: &'a [u8]) -> Self {
        fields(text).map_or(Self::UNKNOWN, |(location, _function)| location)
    }

    /// Whether the compiler gave it.
    pub fn is_known(&self) -> bool {
        self.path != UNKNOWN || self.line != 0
    }
}

impl<'a> Variable<'a> {
    /// Reads clang's `;expression;file;line;column;;`, flang's with the file first, or a bare name.
    pub fn parse(text: &'a [u8]) -> Self {
        match fields(text) {
            Some((location, second)) if is_flang(location.path.0, second.0) => {
                Self { expression: second, declared: location }
            }
            Some((location, path)) => {
                let (expression, path) = split_expression(text).unwrap_or((location.path, path));
                Self { expression, declared: Location { path, ..location } }
            }
            None => Self { expression: or_unknown(text), declared: Location::UNKNOWN },
        }
    }
}

/// Splits `;first;second;line;column;;` from the right, since the first field may hold a `;`.
fn fields(text: &[u8]) -> Option<(Location<'_>, Text<'_>)> {
    let mut parts = text.strip_prefix(b";")?.strip_suffix(b";;")?.rsplitn(4, |&byte| byte == b';');
    let mut number = || str::from_utf8(parts.next()?).ok()?.parse().ok();
    let (column, line) = (number()?, number()?);
    let (second, path) = (or_unknown(parts.next()?), or_unknown(parts.next()?));
    Some((Location { path, line, column }, second))
}

/// clang's two first fields. Its path may hold any `;`, and an expression only one in brackets.
fn split_expression(text: &[u8]) -> Option<(Text<'_>, Text<'_>)> {
    let both = text.strip_prefix(b";")?.rsplitn(5, |&byte| byte == b';').nth(4)?;
    let mut depth = 0;
    let end = both.iter().position(|byte| {
        depth += i32::from(b"([".contains(byte)) - i32::from(b")]".contains(byte));
        *byte == b';' && depth == 0
    })?;
    Some((or_unknown(&both[..end]), or_unknown(&both[end + 1..])))
}

fn or_unknown(text: &[u8]) -> Text<'_> {
    if text.is_empty() { UNKNOWN } else { Text(text) }
}

/// Whether a source file is Fortran's, by its extension.
pub fn is_fortran(path: &[u8]) -> bool {
    let extension = path.rsplit(|&byte| byte == b'.').next().filter(|_| path.contains(&b'.'));
    extension.is_some_and(|name| matches!(name, [b'f' | b'F', ..] | b"cuf" | b"CUF"))
}

/// Whether the first field is a Fortran file and the second is no file at all.
fn is_flang(first: &[u8], second: &[u8]) -> bool {
    (is_fortran(first) || first.starts_with(b"/"))
        && !second.iter().any(|byte| b"./<".contains(byte))
}

impl Display for Text<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        for chunk in self.0.utf8_chunks() {
            for (index, piece) in chunk.valid().split(char::is_control).enumerate() {
                f.write_str(if index > 0 { " " } else { "" })?;
                f.write_str(piece)?;
            }
            if !chunk.invalid().is_empty() {
                f.write_char(char::REPLACEMENT_CHARACTER)?;
            }
        }
        Ok(())
    }
}

impl Display for Location<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let file = self.path.0.rsplit(|&byte| byte == b'/').next().unwrap_or_default();
        write!(f, "{}:{}:{}", Text(file), self.line, self.column)
    }
}

#[cfg(test)]
mod tests {
    use alloc::format;
    use alloc::string::{String, ToString};

    use super::*;

    fn variable(text: &[u8]) -> String {
        let Variable { expression, declared } = Variable::parse(text);
        format!("{expression} at {declared}")
    }

    #[test]
    fn a_location_shows_the_base_name() {
        assert_eq!(Location::parse(b";/a;b/heat.c;main;12;3;;").to_string(), "heat.c:12:3");
        for text in [&b";unknown;unknown;0;0;;"[..], b"", b";;", b";a;b;c;d;;", b";1;2;;"] {
            assert!(!Location::parse(text).is_known());
        }
    }

    #[test]
    fn clang_and_flang_put_the_file_in_different_places() {
        assert_eq!(variable(b";s.f;src/heat.c;4;9;;"), "s.f at heat.c:4:9");
        assert_eq!(variable(b";a[n / 2:1];<stdin>;4;9;;"), "a[n / 2:1] at <stdin>:4:9");
        assert_eq!(variable(b";heat.F90;grid%v(1:n);4;9;;"), "grid%v(1:n) at heat.F90:4:9");
        assert_eq!(variable(b";/src/common.h;u;4;9;;"), "u at common.h:4:9");
        assert_eq!(variable(b";u;x;y/a;b.c;4;9;;"), "u at a;b.c:4:9");
        assert_eq!(variable(b";/x;y/a.f90;u;4;9;;"), "u at a.f90:4:9");
    }

    #[test]
    fn any_bytes_make_one_line_of_text() {
        assert_eq!(variable(b"counter"), "counter at unknown:0:0");
        assert_eq!(variable(b""), "unknown at unknown:0:0");
        assert_eq!(variable(b";a[';']\n\xff;x.c;1;2;;"), "a[';'] \u{fffd} at x.c:1:2");
    }
}
