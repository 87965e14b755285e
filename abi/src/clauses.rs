//! The parallel arrays in which a compiler passes a construct's clauses.

use std::ffi::c_char;

use lighter_core::device::Fallback;
use lighter_core::device::HostMemory;
use lighter_core::event::Audience;
use lighter_core::geometry::Request;
use lighter_core::storage::Growing;
use lighter_core::{Construct, Directive, Entry, Error, HostAddr, MapType, Name};
use lighter_runtime::Failure;
use lighter_runtime::construct::Clauses;
use lighter_runtime::device::Device;

use crate::compiler::Origin;
use crate::constructs::KernelArguments;
use crate::mapper::{self, Mapper};
use crate::section;

/// The compiler's bits that [`MapType`] has in the same place.
const COMMON_BITS: u64 = 0xffff;
const NON_CONTIGUOUS: u64 = 1 << 44;
const MEMBER_OF_SHIFT: u32 = 48;

/// The memory of this process.
pub struct Process;

impl HostMemory for Process {
    #[inline(always)]
    fn read_pointer(&self, addr: HostAddr) -> HostAddr {
        // SAFETY: the compiler gives the address of a pointer, or null for an absent argument.
        HostAddr(if addr.0 == 0 { 0 } else { unsafe { (addr.0 as *const usize).read_unaligned() } })
    }
}

#[inline(always)]
pub fn map_type(bits: u64) -> MapType {
    let member = if bits >> MEMBER_OF_SHIFT != 0 { MapType::MEMBER } else { MapType::empty() };
    MapType::from_bits_retain((bits & COMMON_BITS) as u32) | member
}

/// Each array has an element for each entry. The last two may be null.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Arrays {
    pub bases: *mut usize,
    pub begins: *const usize,
    pub sizes: *const usize,
    pub types: *const u64,
    pub names: *const *const c_char,
    pub mappers: *const Option<Mapper>,
}

/// The clauses of one call. Whoever makes one promises that the arrays are the compiler's.
#[derive(Clone, Copy)]
pub struct Given<'a> {
    pub count: usize,
    pub arrays: Arrays,
    pub kernel: Option<&'a KernelArguments>,
}

impl Given<'_> {
    #[inline(always)]
    pub fn bits(&self, index: usize) -> u64 {
        assert!(index < self.count);
        // SAFETY: see the type.
        unsafe { *self.arrays.types.add(index) }
    }

    #[inline(always)]
    pub fn entry(&self, index: usize) -> Entry {
        let (map, Arrays { bases, begins, sizes, names, .. }) =
            (map_type(self.bits(index)), self.arrays);
        // SAFETY: see the type; `bits` has checked the index.
        unsafe {
            let name = Name(if names.is_null() { 0 } else { *names.add(index) as usize });
            Entry {
                base: HostAddr(*bases.add(index)),
                begin: HostAddr(*begins.add(index)),
                size: *sizes.add(index),
                map,
                name,
            }
        }
    }

    #[inline(always)]
    pub fn mapper(&self, index: usize) -> Option<Mapper> {
        let mappers = self.arrays.mappers;
        // SAFETY: see the type.
        if mappers.is_null() || index >= self.count { None } else { unsafe { *mappers.add(index) } }
    }

    #[inline(always)]
    pub fn is_strided(&self, index: usize) -> bool {
        self.bits(index) & NON_CONTIGUOUS != 0
    }

    /// The library that makes the call, which has the map types among its constants.
    #[inline(always)]
    pub fn origin(&self) -> Origin {
        Origin::at(self.arrays.types.addr())
    }

    /// Before clang 22, `use_device_ptr` of an unmapped pointer gives null.
    fn wants_null(&self) -> bool {
        self.origin().clang.is_before(22) == Some(true)
    }

    /// Decodes one entry at a time, whatever it is.
    #[inline(never)]
    fn decode_any(
        &self,
        construct: &mut Construct<Growing>,
        device: &Device,
        audience: Audience<'_>,
    ) -> Result<(), Failure> {
        let (strided, plain) = (
            (0..self.count).filter(|&i| self.is_strided(i)),
            (0..self.count).filter(|&i| !self.is_strided(i)),
        );
        strided.clone().try_for_each(|index| section::check(self, index, device))?;
        for index in strided.clone().filter(|&index| self.mapper(index).is_none()) {
            section::with(self, index, device, |entry, shape| {
                device.engine.update_strided(construct, entry, shape, audience)
            })?;
        }
        for index in strided.filter(|&index| self.mapper(index).is_some()) {
            section::with(self, index, device, |first, shape| {
                shape.runs(|offset, _| {
                    self.add(
                        construct,
                        index,
                        Entry { begin: first.begin.offset(offset), size: shape.run, ..first },
                    )
                })
            })?;
        }
        for index in plain {
            let mut entry = self.entry(index);
            if device.always_attach && entry.map.contains(MapType::ATTACH) {
                entry.map |= MapType::ALWAYS;
            }
            if entry.map.contains(MapType::RETURN_PARAM) && self.wants_null() {
                entry.map |= MapType::NULL_IF_ABSENT;
            }
            self.add(construct, index, entry)?;
        }
        Ok(())
    }

    fn add(
        &self,
        construct: &mut Construct<Growing>,
        index: usize,
        entry: Entry,
    ) -> Result<(), Error> {
        let storage = !entry.map.intersects(MapType::LITERAL | MapType::PRIVATE | MapType::ATTACH);
        match self.mapper(index).filter(|_| storage) {
            // SAFETY: the mapper is the compiler's, for this entry.
            Some(mapper) => unsafe {
                mapper::expand(construct, mapper, entry, self.bits(index) & !NON_CONTIGUOUS)
            },
            None => construct.add(entry, &Process),
        }
    }
}

impl Clauses for Given<'_> {
    const MEMORY: &'static dyn HostMemory = &Process;

    fn entries(&self) -> impl ExactSizeIterator<Item = Entry> + Clone {
        (0..self.count).map(|index| self.entry(index))
    }

    #[inline(always)]
    fn decode(
        &self,
        construct: &mut Construct<Growing>,
        device: &Device,
        audience: Audience<'_>,
    ) -> Result<(), Failure> {
        let strided = || {
            construct.directive() == Directive::Update
                && (0..self.count).any(|index| self.is_strided(index))
        };
        if self.arrays.mappers.is_null() && !device.always_attach && !strided() {
            let given = *self;
            for index in 0..given.count {
                construct.add(given.entry(index), &Process)?;
            }
            if !(construct.maps().contains(MapType::RETURN_PARAM) && self.wants_null()) {
                return Ok(());
            }
            construct.restart();
        }
        self.decode_any(construct, device, audience)
    }

    #[inline(always)]
    fn has_optional_arguments(&self) -> bool {
        self.origin().may_be_fortran
    }

    #[inline(always)]
    fn hand_back(&self, addresses: &[usize]) {
        let wanting =
            (0..self.count).filter(|&i| map_type(self.bits(i)).contains(MapType::RETURN_PARAM));
        for (&address, index) in addresses.iter().zip(wanting) {
            // SAFETY: see the type; the compiler reads the address from there.
            unsafe { *self.arrays.bases.add(index) = address };
        }
    }

    fn request(&self) -> Request {
        self.kernel.map(KernelArguments::request).unwrap_or_default()
    }

    fn shared_memory(&self) -> (u32, Fallback) {
        self.kernel.map(KernelArguments::shared_memory).unwrap_or_default()
    }
}
