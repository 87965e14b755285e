//! The parallel arrays in which a compiler passes a construct's clauses.

use std::ffi::c_char;

use lighter_core::device::HostMemory;
use lighter_core::storage::Growing;
use lighter_core::{Construct, Entry, Error, HostAddr, MapType, Name};
use lighter_runtime::Failure;
use lighter_runtime::device::Device;
use lighter_runtime::job::{Job, Process};

use super::compiler::Origin;
use super::mapper::{self, Mapper};
use super::section;

/// The compiler's bits that [`MapType`] has in the same place.
const COMMON_BITS: u64 = 0xffff;
const NON_CONTIGUOUS: u64 = 1 << 44;
const MEMBER_OF_SHIFT: u32 = 48;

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

/// The entries of one call.
#[derive(Clone, Copy)]
pub struct MapArgs<'a> {
    count: usize,
    arrays: &'a Arrays,
    memory: Process,
}

impl<'a> MapArgs<'a> {
    /// # Safety
    /// The arrays are a compiler's, for `count` entries. The addresses in
    /// them are as valid as OpenMP demands.
    #[inline(always)]
    pub unsafe fn new(count: usize, arrays: &'a Arrays) -> Self {
        // SAFETY: the core reads only the pointers that the entries name.
        Self { count, arrays, memory: unsafe { Process::new() } }
    }

    pub fn count(&self) -> usize {
        self.count
    }

    pub fn arrays(&self) -> &Arrays {
        self.arrays
    }

    #[inline(always)]
    fn bits(&self, index: usize) -> u64 {
        assert!(index < self.count);
        // SAFETY: `new`'s caller promised so many elements.
        unsafe { *self.arrays.types.add(index) }
    }

    #[inline(always)]
    pub fn entry(&self, index: usize) -> Entry {
        let (map, Arrays { bases, begins, sizes, names, .. }) =
            (map_type(self.bits(index)), *self.arrays);
        // SAFETY: `bits` has checked the index, and each array that exists has that element.
        unsafe {
            let name = Name(if names.is_null() { 0 } else { *names.add(index) as usize });
            let (base, begin) = (HostAddr(*bases.add(index)), HostAddr(*begins.add(index)));
            Entry { base, begin, size: *sizes.add(index), map, name }
        }
    }

    pub fn entries(&self) -> impl Iterator<Item = Entry> {
        (0..self.count).map(|index| self.entry(index))
    }

    #[inline(always)]
    fn mapper(&self, index: usize) -> Option<Mapper> {
        let mappers = self.arrays.mappers;
        // SAFETY: the array exists, and has that element.
        if mappers.is_null() || index >= self.count { None } else { unsafe { *mappers.add(index) } }
    }

    pub fn is_strided(&self, index: usize) -> bool {
        self.bits(index) & NON_CONTIGUOUS != 0
    }

    /// The entry of the structure that this one is a member of.
    pub fn parent(&self, index: usize) -> Option<usize> {
        ((self.bits(index) >> MEMBER_OF_SHIFT) as usize).checked_sub(1)
    }

    /// The library that makes the call, which has the map types among its constants.
    pub fn origin(&self) -> Origin {
        Origin::at(self.arrays.types.addr())
    }

    /// Adds the entries to the job's construct.
    #[inline(always)]
    pub fn decode(self, job: &mut Job) {
        if self.count == 0 {
            return;
        }
        if let Some(given) = job.given() {
            self.copy_to(given);
        }
        let (device, construct) = job.parts();
        if let Err(failure) = self.add_all(construct, device) {
            job.refuse(*failure);
        }
    }

    #[inline(never)]
    fn copy_to(self, given: &mut Vec<Entry>) {
        given.extend(self.entries());
    }

    #[inline(never)]
    fn add_all(
        self,
        construct: &mut Construct<Growing>,
        device: &Device,
    ) -> Result<(), Box<Failure>> {
        // A copy, which the compiler knows that no store changes.
        let args = MapArgs { arrays: &{ *self.arrays }, ..self };
        let is_plain =
            |bits: u64| bits & !(COMMON_BITS ^ u64::from(MapType::RETURN_PARAM.bits())) == 0;
        if !args.arrays.mappers.is_null() {
            self.check_sections(device)?;
        }
        for index in 0..args.count {
            if is_plain(args.bits(index)) && args.mapper(index).is_none() {
                construct.add(args.entry(index), &self.memory).map_err(boxed)?;
            } else {
                self.add_special(construct, index, device)?;
            }
        }
        if construct.has_null_items() && self.origin().may_be_fortran {
            construct.omit_null_items();
        }
        Ok(())
    }

    /// A descriptor's address that clang has misplaced may lie where a mapper's should.
    #[inline(never)]
    fn check_sections(self, device: &Device) -> Result<(), Box<Failure>> {
        let mut strided = (0..self.count).filter(|&index| self.is_strided(index));
        Ok(strided.try_for_each(|index| section::read(self, index, device).map(drop))?)
    }

    /// An entry that is a member, has a mapper or a descriptor, or whose meaning depends on the compiler.
    #[cold]
    #[inline(never)]
    fn add_special(
        self,
        construct: &mut Construct<Growing>,
        index: usize,
        device: &Device,
    ) -> Result<(), Box<Failure>> {
        let mut entry = self.entry(index);
        // Before clang 22, `use_device_ptr` of an unmapped pointer gives null.
        if entry.map.contains(MapType::RETURN_PARAM)
            && self.origin().clang.is_before(22) == Some(true)
        {
            entry.map |= MapType::NULL_IF_ABSENT;
        }
        match self.is_strided(index) {
            true => self.add_strided(construct, index, device).map_err(Box::new),
            false => self.add(construct, index, entry).map_err(boxed),
        }
    }

    #[inline(never)]
    fn add_strided(
        self,
        construct: &mut Construct<Growing>,
        index: usize,
        device: &Device,
    ) -> Result<(), Failure> {
        let Some((first, mut section)) = section::read(self, index, device)? else { return Ok(()) };
        let shape = section.shape();
        if self.mapper(index).is_none() {
            return Ok(construct.add_strided(first, &shape)?);
        }
        Ok(shape.runs(|offset, _| {
            let run = Entry { begin: first.begin.offset(offset), size: shape.run, ..first };
            self.add(construct, index, run)
        })?)
    }

    #[inline(always)]
    fn add(
        &self,
        construct: &mut Construct<Growing>,
        index: usize,
        entry: Entry,
    ) -> Result<(), Error> {
        let storage = !entry.map.intersects(MapType::LITERAL | MapType::PRIVATE | MapType::ATTACH);
        let Some(mapper) = self.mapper(index).filter(|_| storage) else {
            return construct.add(entry, &self.memory);
        };
        let whole = match entry.map.contains(MapType::PTR_AND_OBJ) {
            true => self.memory.read_pointer(entry.base),
            false => entry.base,
        };
        let bits = self.bits(index) & !NON_CONTIGUOUS;
        // SAFETY: the mapper is the compiler's, for this entry.
        unsafe { mapper::expand(construct, self.memory, mapper, (entry, bits), whole) }
    }

    /// Hands the program the addresses for `use_device_ptr` and `use_device_addr`.
    #[inline(never)]
    pub fn return_addresses(self, addresses: &[usize]) {
        let wanting =
            (0..self.count).filter(|&i| self.entry(i).map.contains(MapType::RETURN_PARAM));
        for (&address, index) in addresses.iter().zip(wanting) {
            // SAFETY: the array has that element, from which the compiler reads the address.
            unsafe { *self.arrays.bases.add(index) = address };
        }
    }
}

#[cold]
fn boxed(error: Error) -> Box<Failure> {
    Box::new(error.into())
}
