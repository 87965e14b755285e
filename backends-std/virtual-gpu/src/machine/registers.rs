//! Registers. Each is a row with a word for each lane, so that an operation is a short vector loop.

use std::marker::PhantomData;
use std::ops::{BitAnd, BitOr, Not};

use rustc_hash::FxHashMap;

use super::Machine;

pub const LANES: usize = 32;
pub const ALL_LANES: u32 = u32::MAX;

pub type Row<W> = [W; LANES];

/// The lanes that are computed at once. They fill one or two vector registers.
const CHUNK: usize = 8;

type Chunk<W> = [W; CHUNK];

/// Storage for rows, aligned for vectors.
#[derive(Clone, Copy, Hash)]
#[repr(C, align(64))]
pub struct Storage(pub Row<u64>);

/// What a register holds for a lane: `u64` if it has 64 bits, and else `u32`.
pub trait Word:
    Scalar<Word = Self> + Eq + BitAnd<Output = Self> + BitOr<Output = Self> + Not<Output = Self>
{
    fn truncate(bits: u64) -> Self;
    fn bits(self) -> u64;
    /// All ones if a lane is in a mask, and else zeros.
    fn spread(mask: u32, lane: usize) -> Self;
}

/// A type that instructions compute in. Bits of a word above those of the type do not count.
pub trait Scalar: Copy + Default + Send + Sync + 'static {
    type Word: Word;
    const IS_SIGNED: bool;

    fn from_word(word: Self::Word) -> Self;
    fn to_word(self) -> Self::Word;
}

macro_rules! words {
    ($($word:ty),*) => {$(
        impl Word for $word {
            #[inline(always)]
            fn truncate(bits: u64) -> Self {
                bits as _
            }

            #[inline(always)]
            fn bits(self) -> u64 {
                self as _
            }

            /// A table has a vector for each group of bits.
            #[inline(always)]
            fn spread(mask: u32, lane: usize) -> Self {
                const GROUP: usize = 32 / size_of::<$word>();
                static TABLE: [[$word; GROUP]; 1 << GROUP] = {
                    let (mut table, mut at) = ([[0; GROUP]; 1 << GROUP], 0);
                    while at < GROUP << GROUP {
                        let is_set = (at / GROUP) >> (at % GROUP) & 1;
                        table[at / GROUP][at % GROUP] = (is_set as $word).wrapping_neg();
                        at += 1;
                    }
                    table
                };
                let group = (mask as usize >> (lane / GROUP * GROUP)) % (1 << GROUP);
                TABLE[group][lane % GROUP]
            }
        }
    )*};
}
words!(u32, u64);

macro_rules! scalars {
    ($($scalar:ty: $word:ty, $is_signed:expr, $from:expr, $to:expr;)*) => {$(
        impl Scalar for $scalar {
            type Word = $word;
            const IS_SIGNED: bool = $is_signed;

            #[inline(always)]
            fn from_word(word: $word) -> Self {
                $from(word)
            }

            #[inline(always)]
            fn to_word(self) -> $word {
                $to(self)
            }
        }
    )*};
    ($($integer:ty: $word:ty),*) => {
        scalars!($($integer: $word, <$integer>::MIN != 0, |w| w as $integer, |v| v as $word;)*);
    };
}
scalars!(u8: u32, i8: u32, u16: u32, i16: u32, u32: u32, i32: u32, u64: u64, i64: u64);
scalars! {
    f32: u32, false, f32::from_bits, f32::to_bits;
    f64: u64, false, f64::from_bits, f64::to_bits;
}

/// Where a row or a predicate is: `offset` plus those bits of the frame's address that are set in
/// `frame`. So one addition finds a register or a constant.
#[derive(Clone, Copy)]
struct Place {
    offset: usize,
    frame: usize,
}

/// A row that an operation reads.
#[derive(Clone, Copy)]
pub struct Source<T>(Place, PhantomData<T>);

/// A register that an operation writes.
#[derive(Clone, Copy)]
pub struct Target<T>(usize, PhantomData<T>);

/// A predicate that an operation reads, with a bit for each lane, and the bits to invert.
#[derive(Clone, Copy)]
pub struct Flag(Place, u32);

/// A predicate that an operation writes.
#[derive(Clone, Copy)]
pub struct FlagTarget(usize);

impl<T: Scalar> Target<T> {
    /// The same register for another type, if that has the same words.
    pub fn cast<U: Scalar>(self) -> Option<Target<U>> {
        (size_of::<T::Word>() == size_of::<U::Word>()).then_some(Target(self.0, PhantomData))
    }

    pub fn source(self) -> Source<T> {
        Source(Place { offset: self.0, frame: usize::MAX }, PhantomData)
    }
}

impl FlagTarget {
    pub fn flag(self) -> Flag {
        Flag(Place { offset: self.0, frame: usize::MAX }, 0)
    }
}

impl Not for Flag {
    type Output = Self;

    fn not(self) -> Self {
        Self(self.0, !self.1)
    }
}

/// Deals out the registers of a function. Operations may use only those of their own function,
/// which is what makes the accesses below sound.
#[derive(Default)]
pub struct RegisterFile {
    pub bytes: usize,
    /// Where the next predicate goes. They fill rows of their own.
    next_flag: usize,
}

impl RegisterFile {
    pub fn row<W: Word>(&mut self) -> Target<W> {
        self.bytes += size_of::<Row<W>>();
        Target(self.bytes - size_of::<Row<W>>(), PhantomData)
    }

    pub fn flag(&mut self) -> FlagTarget {
        if self.next_flag.is_multiple_of(size_of::<Row<u32>>()) {
            self.next_flag = self.row::<u32>().0;
        }
        self.next_flag += size_of::<u32>();
        FlagTarget(self.next_flag - size_of::<u32>())
    }
}

/// The rows of a function's literals.
#[derive(Default)]
pub struct Constants {
    #[allow(clippy::vec_box, reason = "operands hold their addresses")]
    rows: Vec<Box<Storage>>,
    /// By the bits of a lane and the size of a word.
    uniform: FxHashMap<(u64, usize), usize>,
}

impl Constants {
    pub fn row<T: Scalar>(&mut self, row: Row<T::Word>) -> Source<T> {
        self.rows.push(Box::new(Storage([0; LANES])));
        let storage = self.rows.last_mut().expect("it was just added").0.as_mut_ptr();
        // SAFETY: the storage is as large and as aligned as any row.
        unsafe { storage.cast::<Row<T::Word>>().write(row) };
        Source(Place { offset: storage.expose_provenance(), frame: 0 }, PhantomData)
    }

    /// A row with these bits in each lane.
    pub fn uniform<T: Scalar>(&mut self, bits: u64) -> Source<T> {
        let key = (bits, size_of::<T::Word>());
        let known = self.uniform.get(&key).copied();
        let offset = known.unwrap_or_else(|| self.row::<T>([Word::truncate(bits); LANES]).0.offset);
        self.uniform.insert(key, offset);
        Source(Place { offset, frame: 0 }, PhantomData)
    }

    pub fn flag(&mut self, value: bool) -> Flag {
        Flag(self.uniform::<u32>(0).0, if value { ALL_LANES } else { 0 })
    }
}

/// Like `array::from_fn`, but sure to be inlined.
#[inline(always)]
fn array_of<W: Copy + Default, const N: usize>(mut value: impl FnMut(usize) -> W) -> [W; N] {
    let mut array = [W::default(); N];
    for (index, element) in array.iter_mut().enumerate() {
        *element = value(index);
    }
    array
}

/// A row of the values for each lane.
#[inline(always)]
pub fn row_of<W: Copy + Default>(value: impl FnMut(usize) -> W) -> Row<W> {
    array_of(value)
}

/// Like `array::map`, but sure to be inlined.
#[inline(always)]
pub fn each<A: Copy, B: Copy + Default, const N: usize>(all: [A; N], f: impl Fn(A) -> B) -> [B; N] {
    array_of(|index| f(all[index]))
}

/// A bit for each lane of which `test` holds.
#[inline(always)]
pub fn mask_of(test: impl Fn(usize) -> bool) -> u32 {
    crate::processor::sign_bits(row_of(|lane| -i8::from(test(lane))))
}

/// The lanes of a mask, from the lowest.
#[inline(always)]
pub fn lanes_in(mut mask: u32) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let lane = (mask != 0).then(|| mask.trailing_zeros() as usize % LANES);
        mask &= mask.wrapping_sub(1);
        lane
    })
}

/// `chosen` if a lane is in `mask`, and else `other`, in a form that compiles to vector code.
#[inline(always)]
pub fn select<W: Word>(mask: u32, lane: usize, chosen: W, other: W) -> W {
    let ones = W::spread(mask, lane);
    chosen & ones | other & !ones
}

/// Sets the lanes of `mask` in a row. `value` may read the same lane of that row, and is also asked
/// for lanes that are not in the mask.
///
/// # Safety
/// The row is valid, and no reference to it is held meanwhile.
#[inline(always)]
pub unsafe fn merge<W: Word>(row: *mut Row<W>, mask: u32, value: impl Fn(usize) -> W) {
    // Written out, since a loop over the chunks is not always unrolled.
    macro_rules! set_chunks {
        ($lane:ident => $word:expr) => {
            set_chunks!($lane => $word; 0, 1, 2, 3)
        };
        ($lane:ident => $word:expr; $($index:expr),*) => {{$(
            let new: Chunk<W> = array_of(#[inline(always)] |lane| {
                let $lane = CHUNK * $index + lane;
                $word
            });
            // SAFETY: the caller vouches for the row.
            unsafe { row.cast::<Chunk<W>>().add($index).write(new) };
        )*}};
    }
    // SAFETY: likewise.
    let old = |lane: usize| unsafe { (*row)[lane] };
    if mask == ALL_LANES {
        set_chunks!(lane => value(lane));
    } else if mask & mask.wrapping_sub(1) != 0 {
        set_chunks!(lane => select(mask, lane, value(lane), old(lane)));
    } else if let Some(lane) = lanes_in(mask).next() {
        let new = value(lane);
        // SAFETY: likewise.
        unsafe { (*row)[lane] = new };
    }
}

/// The registers and constants of the current frame's function, to read.
#[derive(Clone, Copy)]
pub struct View<'m>(usize, PhantomData<&'m ()>);

impl View<'_> {
    #[inline(always)]
    fn find<T>(self, Place { offset, frame }: Place) -> *const T {
        std::ptr::with_exposed_provenance((self.0 & frame).wrapping_add(offset))
    }

    #[inline(always)]
    pub fn get<T: Scalar>(self, source: Source<T>, lane: usize) -> T {
        // SAFETY: the operand is of the frame's function, so it is a constant of that function or
        // within its registers, and its type is that which it was dealt out for.
        T::from_word(unsafe { (*self.find::<Row<T::Word>>(source.0))[lane] })
    }
}

impl Machine<'_> {
    #[inline(always)]
    fn view(&self) -> View<'_> {
        View(self.registers.expose_provenance(), PhantomData)
    }

    #[inline(always)]
    fn find<T>(&self, place: Place) -> &T {
        // SAFETY: as for `View::get`.
        unsafe { &*self.view().find(place) }
    }

    #[inline(always)]
    fn find_mut<T>(&mut self, offset: usize) -> &mut T {
        // SAFETY: as for `View::get`, and the machine has the frame to itself.
        unsafe { &mut *self.registers.add(offset).cast() }
    }

    #[inline(always)]
    pub fn row<T: Scalar>(&self, source: Source<T>) -> &Row<T::Word> {
        self.find(source.0)
    }

    #[inline(always)]
    pub fn get<T: Scalar>(&self, source: Source<T>, lane: usize) -> T {
        self.view().get(source, lane)
    }

    /// Gives each active lane of a register its value. That may be computed for other lanes too.
    #[inline(always)]
    pub fn compute<T: Scalar>(&mut self, target: Target<T>, value: impl Fn(View<'_>, usize) -> T) {
        let (view, row) = (self.view(), self.registers.wrapping_add(target.0).cast());
        // SAFETY: as for `find_mut`. A view holds no reference.
        unsafe {
            merge(
                row,
                self.active,
                #[inline(always)]
                |lane| value(view, lane).to_word(),
            )
        };
    }

    /// The same for a predicate, whose bits that are set in `invert` are inverted.
    #[inline(always)]
    pub fn test(&mut self, target: FlagTarget, invert: u32, holds: impl Fn(&Self, usize) -> bool) {
        let mask = match self.only_lane() {
            Some(lane) => u32::from(holds(self, lane)) << lane,
            None => mask_of(|lane| holds(self, lane)),
        };
        self.write_flag(target, mask ^ invert);
    }

    /// Sets the active lanes of a register.
    #[inline(always)]
    pub fn write<T: Scalar>(&mut self, target: Target<T>, row: &Row<T::Word>) {
        self.compute(target, |_, lane| T::from_word(row[lane]));
    }

    #[inline(always)]
    pub fn set<T: Scalar>(&mut self, target: Target<T>, lane: usize, value: T) {
        self.find_mut::<Row<T::Word>>(target.0)[lane] = value.to_word();
    }

    /// The active lanes in which a predicate holds.
    #[inline(always)]
    pub fn flag(&self, Flag(place, invert): Flag) -> u32 {
        (self.find::<u32>(place) ^ invert) & self.active
    }

    /// Sets the active lanes of a predicate.
    #[inline(always)]
    pub fn write_flag(&mut self, target: FlagTarget, mask: u32) {
        let active = self.active;
        let flag = self.find_mut::<u32>(target.0);
        *flag = *flag & !active | mask & active;
    }
}
