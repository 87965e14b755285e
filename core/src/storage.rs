//! Where the engine keeps its lists: in fixed arrays on firmware, in growing ones on a host.

use core::ops::{DerefMut, Index, IndexMut};

/// A list has no room for one more element.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Full;

/// A vector that reports when it is full.
pub trait Buffer<T>: Default + DerefMut<Target = [T]> {
    /// Adds an element at the end.
    fn add(&mut self, value: T) -> Result<(), Full>;

    /// Makes sure that so many more elements can be added.
    fn make_room(&mut self, more: usize) -> Result<(), Full>;

    /// Keeps only the first `len` elements.
    fn keep(&mut self, len: usize);
}

/// How many elements a list may have, whatever their type.
pub trait Capacity {
    /// Whether there is no fixed limit.
    const GROWS: bool = false;
    /// Whether there is no room at all. The code that would use the list is then left out.
    const NONE: bool = false;

    /// The list.
    type Of<T>: Buffer<T>;
}

/// The size of each of the engine's lists.
pub trait Storage {
    /// Live mappings.
    type Mappings: Capacity;
    /// Lowest nodes of an index. One holds 32 ranges, and each further one at least 8.
    type Leaves: Capacity;
    /// Upper nodes of an index: none for one leaf, one for up to 32.
    type Branches: Capacity;
    /// Items of one construct, and each kind of work that they lead to.
    type Items: Capacity;
    /// Each of the memory pool's lists.
    type Pool: Capacity;
    /// Dimensions of the strided sections of one construct.
    type Dimensions: Capacity;
}

pub(crate) type List<C, T> = <C as Capacity>::Of<T>;

/// At most `N` elements, stored in place.
#[derive(Debug)]
pub struct UpTo<const N: usize>;

impl<const N: usize> Capacity for UpTo<N> {
    const NONE: bool = N == 0;

    type Of<T> = heapless::Vec<T, N>;
}

impl<T, const N: usize> Buffer<T> for heapless::Vec<T, N> {
    fn add(&mut self, value: T) -> Result<(), Full> {
        self.push(value).map_err(|_| Full)
    }

    fn make_room(&mut self, more: usize) -> Result<(), Full> {
        if self.len() + more <= N { Ok(()) } else { Err(Full) }
    }

    fn keep(&mut self, len: usize) {
        self.truncate(len);
    }
}

/// Storage that needs no allocator. The parameters are those of [`Storage`]; the defaults suit up
/// to 32 mappings, no pool and no strided updates.
#[derive(Debug)]
pub struct Fixed<
    const MAPPINGS: usize,
    const ITEMS: usize,
    const LEAVES: usize = 1,
    const BRANCHES: usize = 0,
    const POOL: usize = 0,
    const DIMENSIONS: usize = 0,
>;

impl<const M: usize, const I: usize, const L: usize, const B: usize, const P: usize, const D: usize>
    Storage for Fixed<M, I, L, B, P, D>
{
    type Mappings = UpTo<M>;
    type Leaves = UpTo<L>;
    type Branches = UpTo<B>;
    type Items = UpTo<I>;
    type Pool = UpTo<P>;
    type Dimensions = UpTo<D>;
}

/// Storage on the heap, with no limit of its own.
#[cfg(any(feature = "alloc", test))]
#[derive(Debug)]
pub struct Growing;

#[cfg(any(feature = "alloc", test))]
mod growing {
    use alloc::vec::Vec;

    use super::{Buffer, Capacity, Full, Growing, Storage};

    impl Capacity for Growing {
        const GROWS: bool = true;

        type Of<T> = Vec<T>;
    }

    impl<T> Buffer<T> for Vec<T> {
        #[cfg_attr(feature = "inline", inline(always))]
        fn add(&mut self, value: T) -> Result<(), Full> {
            if self.len() == self.capacity() {
                grow(self)?;
            }
            self.push(value);
            Ok(())
        }

        fn make_room(&mut self, more: usize) -> Result<(), Full> {
            self.try_reserve(more).map_err(|_| Full)
        }

        #[inline]
        fn keep(&mut self, len: usize) {
            self.truncate(len);
        }
    }

    #[cold]
    fn grow<T>(list: &mut Vec<T>) -> Result<(), Full> {
        list.try_reserve(1).map_err(|_| Full)
    }

    impl Storage for Growing {
        type Mappings = Self;
        type Leaves = Self;
        type Branches = Self;
        type Items = Self;
        type Pool = Self;
        type Dimensions = Self;
    }
}

/// Values with small, stable indices. A removed value stays readable until its index is reused.
pub(crate) struct Arena<C: Capacity, T> {
    values: List<C, T>,
    vacant: List<C, u32>,
}

impl<C: Capacity, T> Default for Arena<C, T> {
    fn default() -> Self {
        Self { values: Default::default(), vacant: Default::default() }
    }
}

impl<C: Capacity, T> Arena<C, T> {
    #[cfg_attr(feature = "inline", inline(always))]
    pub fn insert(&mut self, value: T) -> Result<u32, Full> {
        if let Some(&index) = self.vacant.last() {
            self.vacant.keep(self.vacant.len() - 1);
            self[index] = value;
            return Ok(index);
        }
        let index = self.values.len();
        // The greatest index stands for none.
        if index == u32::MAX as usize {
            return Err(Full);
        }
        self.values.add(value).map(|()| index as u32)
    }

    #[inline]
    pub fn remove(&mut self, index: u32) {
        // This fails only when the heap is exhausted, and then costs one slot.
        let _ = self.vacant.add(index);
    }

    /// Every slot, vacant ones too.
    pub fn slots(&mut self) -> &mut [T] {
        &mut self.values
    }

    #[inline]
    pub fn get(&self, index: u32) -> Option<&T> {
        self.values.get(index as usize)
    }

    #[inline]
    pub fn get_mut(&mut self, index: u32) -> Option<&mut T> {
        self.values.get_mut(index as usize)
    }
}

impl<C: Capacity, T> Index<u32> for Arena<C, T> {
    type Output = T;

    #[inline]
    fn index(&self, index: u32) -> &T {
        &self.values[index as usize]
    }
}

impl<C: Capacity, T> IndexMut<u32> for Arena<C, T> {
    #[inline]
    fn index_mut(&mut self, index: u32) -> &mut T {
        &mut self.values[index as usize]
    }
}
