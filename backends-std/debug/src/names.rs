//! Symbols as people wrote them.

use std::fmt::{self, Write};

use cpp_demangle::DemangleOptions;

/// A mangled name can unfold exponentially; past this many bytes it stays mangled.
const LONGEST_NAME: usize = 1 << 16;

/// A C++ or Fortran symbol as it was written; any other stays as it is.
pub fn demangle(symbol: &str) -> String {
    written(symbol, &DemangleOptions::new())
}

/// The same without a function's signature.
pub fn short(symbol: &str) -> String {
    written(symbol, &DemangleOptions::new().no_params().no_return_type())
}

fn written(symbol: &str, options: &DemangleOptions) -> String {
    let symbol = original(symbol);
    let demangled = cpp(symbol, options).or_else(|| fortran(symbol));
    demangled.unwrap_or_else(|| symbol.into())
}

/// The optimiser calls private copies of device functions, under their names with a suffix.
fn original(symbol: &str) -> &str {
    let mut suffixes = [".internalized", "_$_internalized"].into_iter();
    suffixes.find_map(|suffix| symbol.strip_suffix(suffix)).unwrap_or(symbol)
}

fn cpp(symbol: &str, options: &DemangleOptions) -> Option<String> {
    // The parser also takes bare types, which would turn a variable `i` into `int`.
    let symbol = cpp_demangle::Symbol::new(symbol.starts_with("_Z").then_some(symbol)?).ok()?;
    let mut name = Bounded(String::new());
    symbol.structured_demangle(&mut name, options).ok().map(|()| name.0)
}

/// flang writes `_Q`, then each lower-case name after a capital that says what it names.
fn fortran(symbol: &str) -> Option<String> {
    let parts = symbol.strip_prefix("_Q")?.split(|c: char| c.is_ascii_uppercase());
    let names: Vec<_> = parts.filter(|name| !name.is_empty()).collect();
    (!names.is_empty()).then(|| names.join("::"))
}

struct Bounded(String);

impl Write for Bounded {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        self.0.push_str(text);
        if self.0.len() > LONGEST_NAME { Err(fmt::Error) } else { Ok(()) }
    }
}
