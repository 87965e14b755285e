//! From symbols to the names that people wrote.

use std::fmt::{self, Write};

/// What the symbol of every OpenMP kernel starts with.
pub(crate) const KERNEL_PREFIX: &str = "__omp_offloading_";
/// A mangled name can unfold exponentially; past this many bytes it stays mangled.
const LONGEST_NAME: usize = 1 << 16;

/// The function that holds a kernel's target region and the region's line. For a kernel that is
/// not OpenMP's, its own demangled name.
pub(crate) fn origin(symbol: &str) -> (String, Option<u32>) {
    match region(symbol) {
        Some((function, line)) => (demangle(function), Some(line)),
        None => (demangle(symbol), None),
    }
}

/// Whether a person who types `name` means `symbol`: by the symbol itself, by its function with
/// or without the signature, or by either of those and `:LINE`.
pub fn answers_to(symbol: &str, name: &str) -> bool {
    let (function, line) = region(symbol).map_or((symbol, None), |(name, at)| (name, Some(at)));
    let bare = line.and_then(|line| name.strip_suffix(&format!(":{line}"))).unwrap_or(name);
    let short = cpp_demangle::DemangleOptions::new().no_params().no_return_type();
    symbol == name
        || demangle(function) == bare
        || cpp(original(function), &short).as_deref() == Some(bare)
}

/// What the symbols of all kernels from one source file have in common.
pub(crate) fn file_id(symbol: &str) -> Option<[u64; 2]> {
    let mut parts = symbol.strip_prefix(KERNEL_PREFIX)?.split('_');
    let mut number = || u64::from_str_radix(parts.next()?, 16).ok();
    Some([number()?, number()?])
}

/// Splits `__omp_offloading_<device>_<file>_<function>_l<line>[_<count>]`.
fn region(symbol: &str) -> Option<(&str, u32)> {
    let rest = symbol.strip_prefix(KERNEL_PREFIX)?.splitn(3, '_').nth(2)?;
    let (function, place) = rest.rsplit_once("_l")?;
    let (line, count) = place.split_once('_').unwrap_or((place, "0"));
    count.parse::<u32>().ok()?;
    Some((function, line.parse().ok()?))
}

/// A C++ or Fortran symbol as it was written; any other stays as it is.
pub(crate) fn demangle(symbol: &str) -> String {
    let symbol = original(symbol);
    let demangled = cpp(symbol, &Default::default()).or_else(|| fortran(symbol));
    demangled.unwrap_or_else(|| symbol.into())
}

/// The optimiser calls private copies of device functions, under their names with a suffix.
fn original(symbol: &str) -> &str {
    let mut suffixes = [".internalized", "_$_internalized"].into_iter();
    suffixes.find_map(|suffix| symbol.strip_suffix(suffix)).unwrap_or(symbol)
}

fn cpp(symbol: &str, options: &cpp_demangle::DemangleOptions) -> Option<String> {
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

    const SUM: &str = "__omp_offloading_fe00_98c629__ZN2ns3sumIdEET_PS1_i_l6";

    #[test]
    fn kernels_name_their_function_and_line() {
        for (symbol, function, line) in [
            (SUM, "double ns::sum<double>(double*, int)", Some(6)),
            ("__omp_offloading_10_2a_do_l2_loop_l14_1", "do_l2_loop", Some(14)),
            ("__omp_offloading_10_2a__QMheatPstep_l9", "heat::step", Some(9)),
            ("__omp_offloading_10_2a__QQmain_l3", "main", Some(3)),
            ("_Z4axpyPfi", "axpy(float*, int)", None),
            ("fib_$_internalized", "fib", None),
            ("i", "i", None),
        ] {
            assert_eq!(origin(symbol), (function.into(), line));
        }
    }

    #[test]
    fn a_kernel_answers_to_what_people_type() {
        let full = "double ns::sum<double>(double*, int)";
        for name in [SUM, full, &format!("{full}:6"), "ns::sum<double>", "ns::sum<double>:6"] {
            assert!(answers_to(SUM, name), "{name}");
        }
        assert!(!answers_to(SUM, "ns::sum<double>:7"));
        assert!(!answers_to("__omp_offloading_1_2_main_l6_debug__", "main"));
    }
}
