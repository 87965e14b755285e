//! Asks glibc's allocator whether a block is still as the hooks last saw it.
//!
//! No hook sees every change of the heap: the C library resizes blocks for its callers, and a
//! program may reach `realloc` through `dlsym`. So the ledger's record alone must never decide what
//! is copied. `malloc_usable_size` may fault on a block that has gone, so its answer is worked out
//! here, from the size that glibc keeps in the word before each block.

use crate::shadow::{self, PAGE, Span};

const WORD: usize = size_of::<usize>();
/// The bits of that word that are flags, and the flag of a block that has pages of its own.
const FLAGS: usize = 0b111;
const IS_MMAPPED: usize = 0b010;
/// What glibc adds to a request stays under this: rounding, and a rest too small to be split off.
const SLACK: usize = 64;

/// What the allocator says of a recorded block.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Verdict {
    /// It is there, and the bytes from this address on are not the program's to use.
    EndsAt(usize),
    /// It has been resized or freed unseen.
    Outdated,
    /// The allocator is not glibc's, or the block may be from `mmap`.
    Unknown,
}

pub fn examine(block: &Span) -> Verdict {
    let is_whole_pages = block.start.is_multiple_of(PAGE) && block.end.is_multiple_of(PAGE);
    match usable_end(block) {
        Some(end) => Verdict::EndsAt(end),
        None if is_whole_pages => Verdict::Unknown,
        None => Verdict::Outdated,
    }
}

/// `None` if the word before the block is not the size that glibc would have given it.
fn usable_end(block: &Span) -> Option<usize> {
    let header = shadow::word(block.start.checked_sub(WORD)?)?;
    // A block with pages of its own keeps those that were added so that it could be aligned.
    let alignment = 1 << block.start.trailing_zeros();
    let (overhead, slack) =
        if header & IS_MMAPPED == 0 { (WORD, SLACK) } else { (2 * WORD, 2 * PAGE + alignment) };
    let usable = (header & !FLAGS).checked_sub(overhead)?;
    (usable.checked_sub(block.len())? < slack).then(|| block.start + usable)
}
