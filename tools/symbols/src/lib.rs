//! From a program's addresses and symbols to the lines and names that people wrote.

mod declarations;
pub mod descriptor;
mod dwarf;
pub mod element;
pub mod item;
pub mod names;
mod object;
pub mod parameters;
mod placed;
pub mod types;
pub mod unwind;
mod volatiles;

pub use self::declarations::{Declaration, Declarations};
pub use self::dwarf::Reader;
pub use self::object::{Frame, Line, Object, has_lines, is_own};
pub use self::placed::{Placed, placed};

/// Addresses.
type Span = std::ops::Range<usize>;
