//! From the lanes' addresses to the host's, with each access checked.

use std::sync::atomic::Ordering::Relaxed;

use lighter_device_api::accesses::{KernelAccess, Purpose};

use super::regions::Region;
use super::transfer::{LOCAL_PITCH, byte_at};
use super::{ALL_LANES, LANES, Machine, Row, Source, Step, Window};
use super::{lanes_in, row_of, select, shared};
use crate::backing::Backing;
use crate::fault::{Access, Cause};
use crate::memory::{Allocation, Kind};

/// What kernels may use under unified shared memory: all but the neighbours of a null pointer.
const HOST_MEMORY: std::ops::Range<usize> = 1 << 16..1 << 47;

/// For each size of element up to 8 bytes, how far each lane is from the first in an array.
static STEPS: [Row<u64>; 4] = {
    let (mut steps, mut at) = ([[0; LANES]; 4], 0);
    while at < 4 * LANES {
        steps[at / LANES][at % LANES] = (at as u64 % LANES as u64) << (at / LANES);
        at += 1;
    }
    steps
};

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

impl Site {
    #[inline(always)]
    pub fn aligns(&self, address: u64) -> bool {
        address & u64::from(self.size - 1) == 0
    }

    /// Whether the instruction says that its address is in this window.
    pub fn is_in(&self, wanted: Window) -> bool {
        match self.address {
            Address::Fixed(known) | Address::Register { window: known, .. } => {
                Window::of(known) == Some(wanted)
            }
            Address::Frame(_) => wanted == Window::Local,
        }
    }
}

/// Where the host finds the lanes' bytes. It holds until the machine is next used for anything else.
#[derive(Clone, Copy)]
pub enum Located {
    /// All use these bytes.
    Uniform(usize),
    /// All are active, and each has one element, which follows that of the one before.
    Consecutive(usize),
    /// All use one address of local memory, and lane 0 finds it here.
    Local(usize),
    /// Each has its own offset from here in one region, and so has each lane that is not active.
    Strewn(usize),
    /// Each has its own pointer. Those of the mask point into local memory.
    Scattered(u32),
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
        match self.locate_together(site) {
            Some(located) => Ok(located),
            None => self.locate_each(site),
        }
    }

    /// The same for lanes that all use one region that has been met before.
    #[inline(always)]
    fn locate_together(&mut self, site: &Site) -> Option<Located> {
        let base = match site.address {
            Address::Register { base, .. } if self.only_lane().is_none() => base,
            _ => return self.locate_uniform(site),
        };
        let (row, origin) = (self.row(base), self.get(base, self.first_lane()));
        let differs = |lane: usize| select(self.active, lane, row[lane] ^ origin, 0);
        let is_uniform = row[self.last_lane()] == origin
            && match self.active {
                ALL_LANES => any_bits(|lane| row[lane] ^ origin) == 0,
                _ => any_bits(differs) == 0,
            };
        if is_uniform { self.locate_uniform(site) } else { self.locate_strewn(site, base) }
    }

    /// The same for lanes that are known to have one address.
    #[inline(always)]
    pub fn locate_uniform(&mut self, site: &Site) -> Option<Located> {
        let address = self.first_address(site)?;
        match Window::of(address) {
            Some(Window::Local) => self.local_pointer(site, address).map(Located::Local),
            _ => self.reach(site, address, site.size.into()).map(Located::Uniform),
        }
    }

    /// The same for an aligned address of shared memory.
    #[inline(always)]
    pub fn locate_shared<T>(&self, address: u64) -> Option<Located> {
        let region = self.block.shared.known(address);
        let start = address.wrapping_add(region.shift) as usize;
        region.holds(address, size_of::<T>() as u64).then_some(Located::Uniform(start))
    }

    /// The same if the lanes turn out to use a piece of an array, an element of `T` each.
    #[inline(always)]
    pub fn locate_consecutive<T>(&self, site: &Site, base: Source<u64>) -> Option<Located> {
        let (origin, steps) = (self.get(base, 0), &STEPS[size_of::<T>().ilog2() as usize]);
        let last = origin.wrapping_add(steps[LANES - 1]);
        (self.active == ALL_LANES && self.get(base, LANES - 1) == last).then_some(())?;
        // A compiler that sees the steps leaves out lane 0, and the rest fill no whole vectors.
        let (row, steps) = (self.row(base), std::hint::black_box(steps));
        (any_bits(|lane| origin.wrapping_add(steps[lane]) ^ row[lane]) == 0).then_some(())?;
        let size = size_of::<Row<T>>() as u64;
        self.reach(site, self.first_address(site)?, size).map(Located::Consecutive)
    }

    #[inline(always)]
    fn locate_strewn(&mut self, site: &Site, base: Source<u64>) -> Option<Located> {
        let (first, size) = (self.first_address(site)?, u64::from(site.size));
        let region = self.known_region(site, first);
        // The first and the last aligned place in it, so that low bits show a misaligned lane.
        let start = region.start.wrapping_add(size - 1) & !(size - 1);
        let room = region.size.checked_sub(start - region.start + size)? & !(size - 1);
        let (row, active) = (self.row(base), self.active);
        // Idle lanes load too. They follow the first, since the host's memory has holes.
        let idle = first.wrapping_sub(start);
        let zero = row[self.first_lane()].wrapping_sub(idle);
        let offsets = match active {
            ALL_LANES => row_of(|lane| row[lane].wrapping_sub(zero)),
            _ => row_of(|lane| select(active, lane, row[lane].wrapping_sub(zero), idle)),
        };
        // An offset that is negative, or beyond the room, leaves the sign bit set.
        let bits = any_bits(|lane| offsets[lane] | room.wrapping_sub(offsets[lane]));
        self.regions.pointers = offsets;
        (bits.cast_signed() >= 0 && site.aligns(bits))
            .then_some(Located::Strewn(start.wrapping_add(region.shift) as usize))
    }

    /// That of the first active lane, if it is aligned.
    #[inline(always)]
    fn first_address(&self, site: &Site) -> Option<u64> {
        Some(self.address(site, self.first_lane())).filter(|&address| site.aligns(address))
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
        if self.regions.get(site.entry).holds(address, size) {
            return Some(address as usize);
        }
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
        if !site.aligns(address) {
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
        // Taking an owner is slow, so only one lane changes the instruction's entry.
        let entry = (lane == self.first_lane()).then_some(site.entry);
        if self.regions.recall(address, site.size.into(), entry) {
            return Ok(true);
        }
        let bytes = address as usize..address.saturating_add(site.size.into()) as usize;
        let (found, observer) = (Allocation::touching(&bytes), self.launch.observer);
        let is_watched = |allocation: &Allocation| {
            matches!(allocation.kind, Kind::Variable(_))
                && observer.is_some_and(|observer| observer.watches(allocation.range.start))
        };
        match (found, observer) {
            (Some(allocation), _) if !is_watched(&allocation) => {
                if allocation.kind == Kind::Device {
                    self.regions.remember(address, allocation.clone());
                }
                self.regions.set(site.entry, Region::global(&allocation.range), Some(allocation));
                Ok(true)
            }
            (None, _) if Backing::surrounds(bytes.start) => Ok(false),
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
