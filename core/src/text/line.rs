//! One line of output in a fixed buffer.

use core::fmt;

const CUT: &str = "...\n";

/// A line of at most `N` bytes, with its newline. What does not fit is cut between two
/// characters, and the line then ends in `...`.
///
/// ```
/// let mut line = lighter_core::text::Line::<12>::new();
/// line.put(format_args!("mapping {} bytes", 4096));
/// assert_eq!(line.finish(), "mapping ...\n");
/// ```
#[derive(Debug, Default)]
pub struct Line<const N: usize> {
    text: heapless::String<N>,
    cut: bool,
}

impl<const N: usize> Line<N> {
    /// An empty line.
    pub const fn new() -> Self {
        Self { text: heapless::String::new(), cut: false }
    }

    /// Adds to the line.
    pub fn put(&mut self, text: impl fmt::Display) {
        // An error only says that the line is full, which `finish` shows.
        let _ = fmt::write(self, format_args!("{text}"));
    }

    /// Adds `text` and a newline if all of that fits, and else nothing.
    pub fn put_line(&mut self, text: impl fmt::Display) -> bool {
        let before = self.text.len();
        let fits = fmt::write(&mut self.text, format_args!("{text}\n")).is_ok();
        if !fits {
            self.text.truncate(before);
        }
        fits
    }

    /// What has been added.
    pub fn as_str(&self) -> &str {
        &self.text
    }

    /// Starts again.
    pub fn clear(&mut self) {
        self.text.clear();
        self.cut = false;
    }

    /// Ends the line and returns it.
    pub fn finish(&mut self) -> &str {
        if self.cut || self.text.push('\n').is_err() {
            let ellipsis = &CUT[CUT.len().saturating_sub(N)..];
            self.text.truncate(self.text.floor_char_boundary(N - ellipsis.len()));
            let _ = self.text.push_str(ellipsis);
        }
        &self.text
    }
}

impl<const N: usize> fmt::Write for Line<N> {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        if !self.cut && self.text.push_str(text).is_err() {
            let _ = self.text.push_str(&text[..text.floor_char_boundary(N - self.text.len())]);
            self.cut = true;
        }
        if self.cut { Err(fmt::Error) } else { Ok(()) }
    }
}

#[cfg(test)]
mod tests {
    use alloc::string::String;

    use super::*;

    fn line<const N: usize>(text: &str) -> String {
        let mut line = Line::<N>::new();
        line.put(text);
        line.finish().into()
    }

    #[test]
    fn a_line_that_fits_is_whole() {
        assert_eq!(line::<7>("abcdef"), "abcdef\n");
    }

    #[test]
    fn a_cut_shows_and_splits_no_character() {
        assert_eq!(line::<6>("abcdef"), "ab...\n");
        assert_eq!(line::<7>("ééééé"), "é...\n");
        assert_eq!(line::<2>("abc"), ".\n");
        assert_eq!(line::<0>("abc"), "");
    }
}
