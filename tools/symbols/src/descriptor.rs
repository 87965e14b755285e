//! The record in which flang keeps an array's address and bounds: Fortran's `CFI_cdesc_t`.

use crate::Span;

/// What flang 22 writes in the `version` field.
const VERSION: usize = 20240719;
const MOST_DIMENSIONS: usize = 15;
const WORD: usize = size_of::<usize>();
/// The words before the dimensions, and those of each dimension.
const HEAD: usize = 3;
const DIMENSION: usize = 3;

/// One dimension of an array.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Dimension {
    /// Its first subscript.
    pub lower: isize,
    /// The bytes from one subscript to the next.
    pub stride: isize,
}

/// An allocatable, a pointer or an array of assumed shape, as it was at one time.
#[derive(Clone, Debug)]
pub struct Descriptor {
    /// The address of the first element.
    pub base: usize,
    /// The bytes of an element.
    pub element_size: usize,
    /// In the order that they are written.
    pub dimensions: Vec<Dimension>,
    /// Where the descriptor itself lies.
    pub own: Span,
}

impl Descriptor {
    /// The one at `addr`, if there is one. `word` reads memory.
    pub fn read(addr: usize, word: impl Fn(usize) -> Option<usize>) -> Option<Self> {
        let field = |index: usize| word(addr.checked_add(index * WORD)?);
        let codes = field(2).filter(|codes| codes & 0xffff_ffff == VERSION)?;
        let rank = Some(codes >> 32 & 0xff).filter(|&rank| rank <= MOST_DIMENSIONS)?;
        let dimension = |at: usize| {
            let number = |index| Some(field(HEAD + at * DIMENSION + index)?.cast_signed());
            Some(Dimension { lower: number(0)?, stride: number(2)? })
        };
        // One of a derived type goes on with the address of that type's tables, and a length.
        let addendum = 2 * (codes >> 56 & 1);
        Some(Self {
            base: field(0)?,
            element_size: field(1)?,
            dimensions: (0..rank).map(dimension).collect::<Option<_>>()?,
            own: addr..addr + (HEAD + rank * DIMENSION + addendum) * WORD,
        })
    }

    /// The one that the byte at `addr` is a part of.
    pub fn around(addr: usize, word: impl Fn(usize) -> Option<usize>) -> Option<Self> {
        let longest = HEAD + MOST_DIMENSIONS * DIMENSION + 2;
        let starts = (0..longest).map_while(|back| (addr & !(WORD - 1)).checked_sub(back * WORD));
        starts.filter_map(|start| Self::read(start, &word)).find(|found| found.own.contains(&addr))
    }
}
