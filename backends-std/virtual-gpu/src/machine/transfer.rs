//! Moves the elements of an access that has been located, between memory and registers.

use super::access::{Located, Site};
use super::{LANES, Machine, Row, Scalar, Source, Target, Word, lanes_in, merge, row_of};
use crate::processor;

/// The distance between a lane's words of local memory.
pub(super) const LOCAL_PITCH: usize = size_of::<Row<u32>>();

/// The most bytes that a warp's accesses may span and still look like a piece of an array.
const DENSE_SPAN: usize = 2048;
/// How many warps on the piece of an array is that is fetched ahead of time.
const WARPS_AHEAD: usize = 2;

/// Fetches what a later warp is likely to use, if this one uses `size` bytes from `start` on. A warp
/// takes too little of an array at a time for the host's processor to see a stream in it.
#[inline(always)]
fn fetch_ahead(start: usize, size: usize) {
    if size <= DENSE_SPAN {
        processor::prefetch(start.wrapping_add(WARPS_AHEAD * size), size);
    }
}

/// Where byte `offset` of an access is, if its words are `pitch` apart.
#[inline(always)]
pub(super) fn byte_at(start: usize, pitch: usize, offset: usize) -> usize {
    start + offset / 4 * pitch + offset % 4
}

/// # Safety
/// The access has been located.
#[inline(always)]
unsafe fn read<T: Scalar>(start: usize, pitch: usize, offset: usize) -> T::Word {
    let at = byte_at(start, pitch, offset);
    // SAFETY: the bytes are valid and aligned.
    unsafe {
        if size_of::<T>() == 8 && pitch != 4 {
            let [low, high] = [at, at + pitch].map(|half| u64::from(*(half as *const u32)));
            return Word::truncate(high << 32 | low);
        }
        (*(at as *const T)).to_word()
    }
}

/// # Safety
/// The access has been located.
#[inline(always)]
unsafe fn write<T: Scalar>(start: usize, pitch: usize, offset: usize, word: T::Word) {
    let at = byte_at(start, pitch, offset);
    // SAFETY: the bytes are valid and aligned.
    unsafe {
        if size_of::<T>() == 8 && pitch != 4 {
            *(at as *mut u32) = word.bits() as u32;
            *((at + pitch) as *mut u32) = (word.bits() >> 32) as u32;
        } else {
            *(at as *mut T) = T::from_word(word);
        }
    }
}

impl Machine<'_> {
    /// Loads the element at `offset` in a located access.
    #[inline(always)]
    pub fn load<T: Scalar>(&mut self, site: &Site, at: Located, offset: usize, to: Target<T>) {
        let pointers = &raw const self.regions.pointers;
        // SAFETY: the access has been located. All lanes have the local memory that any has.
        unsafe {
            macro_rules! each_lane {
                ($lane:pat => $word:expr) => {
                    self.compute(
                        to,
                        #[inline(always)]
                        |_, $lane| T::from_word($word),
                    )
                };
            }
            match at {
                Located::Uniform(start) => {
                    let word = read::<T>(start, 4, offset);
                    each_lane!(_ => word);
                }
                Located::Consecutive(start) => {
                    fetch_ahead(start, size_of::<Row<T>>());
                    each_lane!(lane => read::<T>(start + lane * size_of::<T>(), 4, 0))
                }
                Located::Local(start) => {
                    each_lane!(lane => read::<T>(start + lane * 4, LOCAL_PITCH, offset))
                }
                Located::Strewn(start) => {
                    let [first, last] = [0, LANES - 1].map(|lane| (*pointers)[lane] as usize);
                    fetch_ahead(start + first, last.wrapping_sub(first));
                    each_lane!(lane => read::<T>(start + offset + (*pointers)[lane] as usize, 4, 0))
                }
                Located::Scattered(_) => lanes_in(self.active).for_each(|lane| {
                    let (start, pitch) = self.pointer(site, at, lane);
                    self.set(to, lane, T::from_word(read::<T>(start, pitch, offset)));
                }),
            }
        }
    }

    /// Stores the element at `offset` in a located access.
    #[inline(always)]
    pub fn store<T: Scalar>(&mut self, site: &Site, at: Located, offset: usize, from: Source<T>) {
        let row = self.row(from);
        // SAFETY: the access has been located. All lanes have the local memory that any has.
        unsafe {
            match at {
                Located::Uniform(start) => write::<T>(start, 4, offset, row[self.first_lane()]),
                Located::Consecutive(start) => {
                    fetch_ahead(start, size_of::<Row<T>>());
                    *(start as *mut Row<T>) = row_of(|lane| T::from_word(row[lane]));
                }
                Located::Local(start) if size_of::<T>() >= 4 => {
                    for word in 0..size_of::<T>() / 4 {
                        let old = byte_at(start, LOCAL_PITCH, offset + 4 * word) as *mut Row<u32>;
                        merge(old, self.active, |lane| (row[lane].bits() >> (32 * word)) as u32);
                    }
                }
                _ => lanes_in(self.active).for_each(|lane| {
                    let (start, pitch) = self.pointer(site, at, lane);
                    write::<T>(start, pitch, offset, row[lane]);
                }),
            }
        }
    }

    /// Where a lane's bytes of a located access start, and how far apart their words are.
    #[inline(always)]
    pub fn pointer(&self, site: &Site, at: Located, lane: usize) -> (usize, usize) {
        match at {
            Located::Uniform(start) => (start, 4),
            Located::Consecutive(start) => (start + lane * site.size as usize, 4),
            Located::Local(start) => (start + lane * 4, LOCAL_PITCH),
            Located::Strewn(start) => (start + self.regions.pointers[lane] as usize, 4),
            Located::Scattered(local) => {
                let pitch = if local >> lane & 1 == 0 { 4 } else { LOCAL_PITCH };
                (self.regions.pointers[lane] as usize, pitch)
            }
        }
    }
}
