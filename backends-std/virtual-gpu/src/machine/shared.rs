//! Shared memory. Each variable has a slot of addresses to itself, far larger than it is, so that
//! an index past its end finds no other. It gets bytes when a block first touches it.

use std::hash::{Hash, Hasher};

use super::regions::Region;
use super::windows::address_of_shared;
use crate::schedule::Launch;

const SLOT_BITS: u32 = 18;
/// How far into its slot a variable starts, so that a small negative index is blamed on it.
const MARGIN: u32 = 16 << 10;
/// What a block finds there: a GPU leaves the bytes of some earlier block.
const FILL: u8 = 0xa5;

/// Whose a slot is. All kernels use the same slots for their own variables.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Slot {
    /// The memory whose size a launch gives.
    Dynamic,
    /// An index among the module's variables.
    Module(usize),
    /// An index among the kernel's.
    Kernel(usize),
}

impl Slot {
    /// The most variables that a module can have, and that each of its kernels can.
    pub const MOST: usize = (1 << (32 - SLOT_BITS)) / 2 - 1;

    pub fn number(self) -> u32 {
        match self {
            Self::Dynamic => 0,
            Self::Kernel(index) => 2 * index as u32 + 1,
            Self::Module(index) => 2 * index as u32 + 2,
        }
    }

    fn numbered(number: u32) -> Self {
        match number as usize {
            0 => Self::Dynamic,
            odd if odd % 2 == 1 => Self::Kernel(odd / 2),
            even => Self::Module(even / 2 - 1),
        }
    }

    /// The offset of the variable in the slot with this number.
    pub(super) fn start(number: u32) -> u32 {
        number << SLOT_BITS | MARGIN
    }
}

#[inline(always)]
fn slot_of(address: u64) -> u32 {
    address as u32 >> SLOT_BITS
}

/// The name, if it has one, the address and the size of the variable that `address` is in or near.
pub fn variable_near<'a>(
    launch: &Launch<'a>,
    address: u64,
) -> Option<(Option<&'a str>, u64, usize)> {
    let start = address_of_shared(slot_of(address));
    let variable = match Slot::numbered(slot_of(address)) {
        Slot::Dynamic => return Some((None, start, launch.shared_bytes)),
        Slot::Module(index) => launch.module.shared.get(index)?,
        Slot::Kernel(index) => launch.kernel.shared.get(index)?,
    };
    Some((Some(&variable.name), start, variable.size))
}

#[derive(Clone, Copy, Hash)]
#[repr(align(32))]
struct Chunk([u8; 32]);

/// That of one block after another, of one launch.
#[derive(Default)]
pub struct SharedMemory {
    /// By slot. A variable that no block has touched has an empty region.
    regions: Vec<Region>,
    variables: Vec<Box<[Chunk]>>,
}

impl SharedMemory {
    pub fn begin_launch(&mut self) {
        self.regions.clear();
        self.variables.clear();
    }

    pub fn begin_block(&mut self) {
        self.variables.iter_mut().for_each(|variable| variable.fill(Chunk([FILL; _])));
    }

    pub fn hash_contents(&self, hasher: &mut impl Hasher) {
        self.variables.hash(hasher);
    }

    /// The region that `address` is in or near, if it has been touched.
    #[inline(always)]
    pub(super) fn known(&self, address: u64) -> Region {
        self.regions.get(slot_of(address) as usize).copied().unwrap_or_default()
    }

    /// The same for any variable.
    pub(super) fn find(&mut self, launch: &Launch<'_>, address: u64) -> Region {
        if self.known(address).size == 0
            && let Some((_, start, size @ 1..)) = variable_near(launch, address)
        {
            self.variables.push(vec![Chunk([FILL; _]); size.div_ceil(size_of::<Chunk>())].into());
            let host = self.variables.last_mut().expect("it was just added").as_mut_ptr();
            let slot = slot_of(address) as usize;
            self.regions.resize(self.regions.len().max(slot + 1), Region::default());
            self.regions[slot] = Region::new(start, size, host.expose_provenance());
        }
        self.known(address)
    }
}
