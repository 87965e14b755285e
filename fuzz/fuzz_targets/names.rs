//! The strings that name a place and a variable: any bytes print on one line, and what a compiler
//! writes reads back.

#![no_main]

use lighter_core::text::source::{Location, Text, UNKNOWN, Variable};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let (location, Variable { expression, declared }) =
        (Location::parse(bytes), Variable::parse(bytes));
    assert!(!format!("{location}{expression}{declared}").contains(char::is_control));
    for text in [location.path, expression, declared.path] {
        assert!(text == UNKNOWN || bytes.windows(text.0.len()).any(|part| part == text.0));
    }
    assert_eq!((location.line, location.column), (declared.line, declared.column));
    assert!(location.is_known() || location.path == UNKNOWN);

    let shown = String::from_utf8_lossy(bytes).replace(char::is_control, " ");
    assert_eq!(Text(bytes).to_string(), shown);

    let first = if bytes.is_empty() { UNKNOWN } else { Text(bytes) };
    let written = [b";", bytes, b";heat.c;12;3;;"].concat();
    assert_eq!(Location::parse(&written), Location { path: first, line: 12, column: 3 });
    let declared = Location { path: Text(b"heat.c"), line: 12, column: 3 };
    // Outside brackets a `;` ends the expression, and then all the rest is the path.
    let (read, both) = (Variable::parse(&written), [bytes, b";heat.c"].concat());
    let (before, rest) = both.split_at(both.len() - read.declared.path.0.len() - 1);
    assert!(rest.starts_with(b";") && rest.ends_with(b"heat.c"));
    let expression = if before.is_empty() { UNKNOWN } else { Text(before) };
    assert_eq!(
        read,
        Variable { expression, declared: Location { path: Text(&rest[1..]), ..declared } }
    );

    let path = [bytes, b"/heat.c"].concat();
    let written = [b";a[({0;})];", &path[..], b";12;3;;"].concat();
    let declared = Location { path: Text(&path), ..declared };
    assert_eq!(Variable::parse(&written), Variable { expression: Text(b"a[({0;})]"), declared });
});
