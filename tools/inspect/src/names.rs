//! What a kernel's symbol says: its function, its line and its file.

pub(crate) use lighter_symbols::names::{KERNEL_PREFIX, demangle};
use lighter_symbols::names::{Region, short};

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
    symbol == name || demangle(function) == bare || short(function) == bare
}

/// What the symbols of all kernels from one source file have in common.
pub(crate) fn file_id(symbol: &str) -> Option<[u64; 2]> {
    let mut parts = symbol.strip_prefix(KERNEL_PREFIX)?.split('_');
    let mut number = || u64::from_str_radix(parts.next()?, 16).ok();
    Some([number()?, number()?])
}

/// The function and the line of a kernel's region.
fn region(symbol: &str) -> Option<(&str, u32)> {
    Region::of(symbol).filter(|it| it.is_kernel).map(|it| (it.function, it.line))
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
