//! Loads and stores: from the lanes' addresses to the host's, with each access checked.

use std::sync::atomic::Ordering::Relaxed;

use lighter_host::accesses::{KernelAccess, Purpose};

use super::regions::Region;
use super::{ALL_LANES, LANES, Machine, Row, Scalar, Source, Step, Target, Window, Word};
use super::{lanes_in, merge, row_of, select, shared};
use crate::fault::{Access, Cause};
use crate::memory::{Allocation, Kind};

/// What kernels may use under unified shared memory: all but the neighbours of a null pointer.
const HOST_MEMORY: std::ops::Range<usize> = 1 << 16..1 << 47;
/// The distance between a lane's words of local memory.
const LOCAL_PITCH: usize = size_of::<Row<u32>>();

/// A memory operand, as a generic address.
#[derive(Clone, Copy)]
pub enum Address {
    Fixed(u64),
    /// An offset in the frame of local memory.
    Frame(u32),
    /// `(base + offset) & keep | window`
    Register {
        base: Source<u64>,
        offset: u64,
        keep: u64,
        window: u64,
    },
}

/// An instruction's access.
#[derive(Clone, Copy)]
pub struct Site {
    pub address: Address,
    /// A power of two, to which the address must be aligned.
    pub size: u32,
    pub purpose: Purpose,
    /// Whether it changes memory.
    pub writes: bool,
    /// Its entry in the cache of regions.
    pub entry: u8,
    pub line: u32,
}

/// Where the host finds the lanes' bytes. It holds until the machine is next used for anything else.
#[derive(Clone, Copy)]
pub enum Located {
    /// All use these bytes.
    Uniform(usize),
    /// All are active, and each follows the one before.
    Consecutive(usize),
    /// All use one address of local memory, and lane 0 finds it here.
    Local(usize),
    /// Each has its own pointer. Those of the mask point into local memory.
    Scattered(u32),
}

/// Where byte `offset` of an access is, if its words are `pitch` apart.
#[inline(always)]
fn byte_at(start: usize, pitch: usize, offset: usize) -> usize {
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

/// The bits that are set in the value of any lane.
#[inline(always)]
fn any_bits(value: impl Fn(usize) -> u64) -> u64 {
    let mut bits = 0;
    for lane in 0..LANES {
        bits |= value(lane);
    }
    bits
}

impl Machine<'_> {
    /// Loads the element at `offset` in a located access.
    #[inline(always)]
    pub fn load<T: Scalar>(&mut self, site: &Site, at: Located, offset: usize, to: Target<T>) {
        let size = site.size as usize;
        // SAFETY: the access has been located. All lanes have the local memory that any has.
        let row = unsafe {
            match at {
                Located::Uniform(start) => [read::<T>(start, 4, offset); LANES],
                Located::Consecutive(start) if size == size_of::<T>() => {
                    row_of(|lane| read::<T>(start + lane * size_of::<T>(), 4, 0))
                }
                Located::Local(start) => {
                    row_of(|lane| read::<T>(start + lane * 4, LOCAL_PITCH, offset))
                }
                Located::Scattered(0) if self.active == ALL_LANES => {
                    row_of(|lane| read::<T>(self.regions.pointers[lane] as usize + offset, 4, 0))
                }
                _ => {
                    return lanes_in(self.active).for_each(|lane| {
                        let (start, pitch) = self.pointer(site, at, lane);
                        self.set(to, lane, T::from_word(read::<T>(start, pitch, offset)));
                    });
                }
            }
        };
        self.write(to, &row);
    }

    /// Stores the element at `offset` in a located access.
    #[inline(always)]
    pub fn store<T: Scalar>(&mut self, site: &Site, at: Located, offset: usize, from: Source<T>) {
        let (size, row) = (site.size as usize, self.row(from));
        // SAFETY: the access has been located. All lanes have the local memory that any has.
        unsafe {
            match at {
                Located::Uniform(start) => write::<T>(start, 4, offset, row[self.first_lane()]),
                Located::Consecutive(start) if size == size_of::<T>() => {
                    *(start as *mut Row<T>) = row_of(|lane| T::from_word(row[lane]));
                }
                Located::Local(start) if size_of::<T>() >= 4 => {
                    for word in 0..size_of::<T>() / 4 {
                        let old = byte_at(start, LOCAL_PITCH, offset + 4 * word) as *mut Row<u32>;
                        let new = row_of(|lane| (row[lane].bits() >> (32 * word)) as u32);
                        merge(&mut *old, self.active, &new);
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
            Located::Scattered(local) => {
                let pitch = if local >> lane & 1 == 0 { 4 } else { LOCAL_PITCH };
                (self.regions.pointers[lane] as usize, pitch)
            }
        }
    }

    /// A lane's generic address.
    #[inline(always)]
    pub fn address(&self, site: &Site, lane: usize) -> u64 {
        match site.address {
            Address::Fixed(address) => address,
            Address::Frame(offset) => self.in_frame(offset),
            Address::Register { base, offset, keep, window } => {
                self.get(base, lane).wrapping_add(offset) & keep | window
            }
        }
    }

    /// Checks an access by the active lanes, and finds its bytes.
    #[inline(always)]
    pub fn locate(&mut self, site: &Site) -> Step<Located> {
        self.locate_together(site).map_or_else(|| self.locate_each(site), Ok)
    }

    /// The same for lanes that all use one region that has been met before.
    #[inline(always)]
    fn locate_together(&mut self, site: &Site) -> Option<Located> {
        let (first, size) = (self.address(site, self.first_lane()), u64::from(site.size));
        (first & (size - 1) == 0).then_some(())?;
        let Address::Register { base, .. } = site.address else {
            return self.locate_uniform(site, first);
        };
        let (row, origin) = (self.row(base), self.get(base, self.first_lane()));
        let distances = match self.active {
            ALL_LANES => {
                let step = |lane: usize| (lane as u64) << size.trailing_zeros();
                if row[1] == origin.wrapping_add(size)
                    && any_bits(|lane| row[lane].wrapping_sub(step(lane)) ^ origin) == 0
                {
                    return self.reach(site, first, size * LANES as u64).map(Located::Consecutive);
                }
                row_of(|lane| row[lane].wrapping_sub(origin))
            }
            active if active.is_power_of_two() => return self.locate_uniform(site, first),
            active => select(active, &row_of(|lane| row[lane].wrapping_sub(origin)), &[0; _]),
        };
        match any_bits(|lane| distances[lane]) {
            0 => self.locate_uniform(site, first),
            bits if bits & (size - 1) == 0 => self.locate_scattered(site, first, &distances),
            _ => None,
        }
    }

    #[inline(always)]
    fn locate_uniform(&mut self, site: &Site, address: u64) -> Option<Located> {
        match Window::of(address) {
            Some(Window::Local) => self.local_pointer(site, address).map(Located::Local),
            _ => self.reach(site, address, site.size.into()).map(Located::Uniform),
        }
    }

    #[inline(always)]
    fn locate_scattered(
        &mut self,
        site: &Site,
        first: u64,
        distances: &Row<u64>,
    ) -> Option<Located> {
        let region = self.known_region(site, first);
        let room = region.size.checked_sub(site.size.into())?;
        let offsets = row_of(|lane| first.wrapping_sub(region.start).wrapping_add(distances[lane]));
        // An offset that is negative, or beyond the room, leaves the sign bit set.
        let outside = any_bits(|lane| offsets[lane] | room.wrapping_sub(offsets[lane]));
        let start = region.start.wrapping_add(region.shift);
        self.regions.pointers = row_of(|lane| start.wrapping_add(offsets[lane]));
        (outside.cast_signed() >= 0).then_some(Located::Scattered(0))
    }

    /// The region that is likeliest to hold `address`.
    #[inline(always)]
    fn known_region(&self, site: &Site, address: u64) -> Region {
        match Window::of(address) {
            Some(Window::Shared) => self.block.shared.known(address),
            Some(Window::Arguments) if !site.writes => {
                let arguments = self.launch.arguments;
                Region::new(Window::Arguments.at(0), arguments.len(), arguments.as_ptr() as usize)
            }
            _ => self.regions.get(site.entry),
        }
    }

    /// The host's address of some bytes, if no look-up is needed to allow them.
    #[inline(always)]
    fn reach(&self, site: &Site, address: u64, size: u64) -> Option<usize> {
        let region = self.known_region(site, address);
        if region.holds(address, size) {
            return Some(address.wrapping_add(region.shift) as usize);
        }
        let bytes = address as usize..address.checked_add(size)? as usize;
        self.launch.observer?.allows(bytes, site.purpose).then_some(address as usize)
    }

    /// Where lane 0 has an address of local memory, if it is in a frame that has not ended.
    #[inline(always)]
    fn local_pointer(&mut self, site: &Site, address: u64) -> Option<usize> {
        let offset = address as u32 as usize;
        let start = self.warp.local.as_mut_ptr().expose_provenance();
        let fits = offset + site.size as usize <= self.local.end as usize;
        fits.then(|| byte_at(start, LOCAL_PITCH, offset))
    }

    #[inline(never)]
    fn locate_each(&mut self, site: &Site) -> Step<Located> {
        let mut local = 0;
        for lane in lanes_in(self.active) {
            let address = self.address(site, lane);
            local |= u32::from(Window::of(address) == Some(Window::Local)) << lane;
            self.regions.pointers[lane] = self.locate_lane(site, lane, address)? as u64;
        }
        Ok(Located::Scattered(local))
    }

    /// Checks one lane's access, and returns the host's address of its first byte.
    #[inline]
    pub fn locate_lane(&mut self, site: &Site, lane: usize, address: u64) -> Step<usize> {
        let size = u64::from(site.size);
        let access = Access { address, size, writes: site.writes };
        if address & (size - 1) != 0 {
            return Err(self.fault(lane, Cause::Misaligned(access)));
        }
        let found = match Window::of(address) {
            Some(Window::Local) => self.local_pointer(site, address).map(|at| at + 4 * lane),
            _ if let Some(pointer) = self.reach(site, address, size) => Some(pointer),
            Some(Window::Shared) => {
                let region = self.block.shared.find(self.launch, address);
                region.touches(address, size).then(|| address.wrapping_add(region.shift) as usize)
            }
            Some(_) => None,
            None => self.look_up(site, lane, address)?.then_some(address as usize),
        };
        found.ok_or_else(|| self.fault(lane, self.explain(access)))
    }

    /// Whether a lane may use global memory. It may if it touches an allocation at all, since a
    /// compiler makes wider accesses than the program does.
    #[inline(never)]
    fn look_up(&mut self, site: &Site, lane: usize, address: u64) -> Step<bool> {
        let bytes = address as usize..address.saturating_add(site.size.into()) as usize;
        let (found, observer) = (Allocation::touching(&bytes), self.launch.observer);
        let is_watched = |allocation: &Allocation| {
            matches!(allocation.kind, Kind::Variable(_))
                && observer.is_some_and(|observer| observer.watches(allocation.range.start))
        };
        match (found, observer) {
            (Some(allocation), _) if !is_watched(&allocation) => {
                self.regions.set(site.entry, Region::global(&allocation.range), Some(allocation));
                Ok(true)
            }
            (_, Some(observer)) => {
                self.await_turn()?;
                let thread = self.thread(lane, site.line);
                Ok(observer.judge(&KernelAccess { bytes, purpose: site.purpose, thread }))
            }
            _ if self.launch.device.shares_host_memory.load(Relaxed) => {
                self.regions.set(site.entry, Region::global(&HOST_MEMORY), None);
                Ok(HOST_MEMORY.contains(&bytes.start))
            }
            _ => Ok(false),
        }
    }

    #[cold]
    fn explain(&self, access: Access) -> Cause {
        match Window::of(access.address) {
            Some(Window::Local) => Cause::OutsideStack(access, self.local.end),
            Some(Window::Shared) => {
                let near = shared::variable_near(self.launch, access.address);
                Cause::OutsideShared(
                    access,
                    near.map(|(name, at, size)| (name.map(Into::into), at, size)),
                )
            }
            _ => Cause::OutsideGlobal(access),
        }
    }
}
