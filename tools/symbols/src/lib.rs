//! From a program's addresses and symbols to the lines and names that people wrote.

mod dwarf;
pub mod names;
mod object;
mod placed;

pub use self::dwarf::Reader;
pub use self::object::{Line, Object, has_lines, is_own};
pub use self::placed::{Placed, placed};

/// Addresses.
type Span = std::ops::Range<usize>;
