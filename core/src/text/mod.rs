//! Reading and writing the runtime's text, without allocation.

pub mod filter;
pub mod info;
mod line;
pub mod source;

pub use line::Line;

/// Reads a decimal or `0x` hexadecimal number, with any sign and any spaces around it.
pub fn number(text: &str) -> Option<i128> {
    let text = text.trim();
    let (sign, digits) = match text.strip_prefix('-') {
        Some(digits) => (-1, digits),
        None => (1, text),
    };
    let magnitude = match digits.split_at_checked(2) {
        Some(("0x" | "0X", hex)) => u64::from_str_radix(hex, 16),
        _ => digits.parse(),
    };
    magnitude.ok().map(|magnitude| sign * i128::from(magnitude))
}
