//! Symbols as people wrote them.

use std::fmt::{self, Write};

use cpp_demangle::DemangleOptions;

/// A mangled name can unfold exponentially; past this many bytes it stays mangled.
const LONGEST_NAME: usize = 1 << 16;

/// What the symbol of every OpenMP kernel starts with.
pub const KERNEL_PREFIX: &str = "__omp_offloading_";

/// What the symbol of a function that runs one of flang's deferred constructs starts with.
pub const TASK_PREFIX: &str = ".omp_target_task_proxy_func";

/// The symbol of a Fortran main program.
pub const FORTRAN_MAIN: &str = "_QQmain";

/// A `target` region, as the symbols of its code name it.
#[derive(Debug, PartialEq, Eq)]
pub struct Region<'a> {
    /// The symbol of the function that holds it.
    pub function: &'a str,
    /// The line of its directive.
    pub line: u32,
    /// Whether the symbol is its kernel's, and not that of a function that the kernel calls.
    pub is_kernel: bool,
}

impl<'a> Region<'a> {
    /// Splits a kernel's `__omp_offloading_<device>_<file>_<function>_l<line>[_<count>]`. The
    /// region's other functions have more after that, such as `_debug__` or `.omp_outlined`.
    pub fn of(symbol: &'a str) -> Option<Self> {
        let rest = symbol.strip_prefix(KERNEL_PREFIX)?.splitn(3, '_').nth(2)?;
        rest.rmatch_indices("_l").find_map(|(at, mark)| {
            let (function, place) = (&rest[..at], &rest[at + mark.len()..]);
            let (line, suffix) = place.split_at(place.find(['_', '.', '+']).unwrap_or(place.len()));
            let is_count = |count: &str| count.parse::<u32>().is_ok();
            let is_kernel = suffix.is_empty() || suffix.strip_prefix('_').is_some_and(is_count);
            Some(Self { function, line: line.parse().ok()?, is_kernel })
        })
    }
}

/// A C++ or Fortran symbol as it was written; any other stays as it is.
pub fn demangle(symbol: &str) -> String {
    written(symbol, &DemangleOptions::new())
}

/// The same without a function's signature.
pub fn short(symbol: &str) -> String {
    written(symbol, &DemangleOptions::new().no_params().no_return_type())
}

/// The function that the code of this symbol was written in: `solve` for each of its regions too.
/// `None` for code that the compiler has made from nothing.
pub fn function(symbol: &str) -> Option<String> {
    let symbol = Region::of(symbol).map_or(symbol, |region| region.function);
    symbol.split('.').next().filter(|name| !name.is_empty()).map(short)
}

/// The variable of this symbol, as a clause in its scope would name it.
pub fn variable(symbol: &str) -> String {
    // C's `static int n` in `main` is `main.n`, and a second one is `main.n.1`.
    let own = symbol.rsplit('.').find(|piece| piece.parse::<u32>().is_err()).unwrap_or(symbol);
    let name = demangle(own).replace("(anonymous namespace)::", "");
    let is_local = own.starts_with("_ZZ") || own.starts_with("_Q");
    name.rsplit("::").next().filter(|_| is_local).unwrap_or(&name).into()
}

/// Whether flang has made this variable for itself: a constant, or the tables of a derived type.
pub fn is_flangs_own(symbol: &str) -> bool {
    symbol.starts_with("_QQ") || symbol.starts_with("_Q") && symbol.contains(['.', 'X'])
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn variables_and_functions_are_named_as_in_their_scope() {
        let symbols =
            ["_QMcfgEorder", "_QFsolveEorder", "main.order.1", "_ZZ4mainE5order", "order"];
        assert_eq!(symbols.map(variable), ["order"; 5]);
        assert_eq!(variable("_ZN3cfg5orderE"), "cfg::order");
        let symbols = [
            "__omp_offloading_1_2a__Z5solvei_l7_debug__",
            "solve.omp_outlined",
            "_QPsolve..omp_par",
        ];
        assert_eq!(symbols.map(|symbol| function(symbol).unwrap()), ["solve"; 3]);
        assert_eq!(function(".omp_task_entry."), None);
    }

    #[test]
    fn each_function_of_a_region_names_it() {
        let suffixes = ["", "_1", "_debug__", ".omp_outlined", "_1.omp_outlined.2", "+0x1c"];
        for (index, suffix) in suffixes.into_iter().enumerate() {
            let symbol = format!("__omp_offloading_10_2a_do_l2_loop_l14{suffix}");
            let region = Region { function: "do_l2_loop", line: 14, is_kernel: index < 2 };
            assert_eq!(Region::of(&symbol), Some(region));
        }
        assert_eq!(Region::of("main_l14"), None);
    }
}
