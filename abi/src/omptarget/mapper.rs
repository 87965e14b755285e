//! User-defined mappers: functions that turn one entry into its components.

use std::ffi::c_char;

use lighter_core::storage::Growing;
use lighter_core::{Construct, Entry, Error, HostAddr, MapType, Name};
use lighter_runtime::job::Process;

use super::map_args::map_type;

/// The compiler's function for a `declare mapper`.
pub type Mapper = unsafe extern "C" fn(&mut Expansion<'_>, usize, usize, usize, u64, *const c_char);

/// What a mapper hands its components to.
pub struct Expansion<'a> {
    construct: &'a mut Construct<Growing>,
    memory: Process,
    /// The clause's entry, with `base` the address of its array or structure.
    clause: Entry,
    is_empty: bool,
    outcome: Result<(), Error>,
}

/// Adds the components of `entry`, whose type in the compiler's form is `bits`, and whose array or
/// structure starts at `whole`.
///
/// # Safety
/// `mapper` is the compiler's mapper for that entry.
pub(crate) unsafe fn expand(
    construct: &mut Construct<Growing>,
    memory: Process,
    mapper: Mapper,
    (entry, bits): (Entry, u64),
    whole: HostAddr,
) -> Result<(), Error> {
    let Entry { base, begin, size, map, name } = entry;
    entry.check()?;
    if size > 0 && (base.0 == 0 || begin.0 == 0) {
        // The mapper would follow it; the engine knows what to say.
        return construct.add(entry, &memory);
    }
    let clause = Entry { base: whole, ..entry };
    let translated =
        map & (MapType::TARGET_PARAM | MapType::RETURN_PARAM | MapType::NULL_IF_ABSENT);
    if !translated.is_empty() {
        construct.add(Entry { size: 0, map: translated | MapType::LOOKUP, ..clause }, &memory)?;
    }
    let mut expansion = Expansion { construct, memory, clause, is_empty: true, outcome: Ok(()) };
    // SAFETY: the caller's promise.
    unsafe { mapper(&mut expansion, base.0, begin.0, size, bits, name.0 as *const c_char) };
    expansion.outcome
}

impl Expansion<'_> {
    #[inline(always)]
    fn add(&mut self, mut component: Entry) {
        let Entry { base, begin, size, map, name } = self.clause;
        let inside = component.begin.since(begin) < size;
        component.map = map.for_component(component.map, inside);
        if inside && !component.map.contains(MapType::PTR_AND_OBJ) {
            component.base = base;
        }
        if component.name.0 == 0 {
            component.name = name;
        }
        self.is_empty = false;
        if let Err(error) = self.construct.add(component, &self.memory) {
            self.outcome = self.outcome.and(Err(error));
        }
    }
}

export! {
    /// Takes one component from a mapper.
    fn __tgt_push_mapper_component(expansion: &mut Expansion<'_>, base: usize, begin: usize, size: usize, bits: u64, name: *const c_char) {
        let (base, begin, name) = (HostAddr(base), HostAddr(begin), Name(name as usize));
        expansion.add(Entry { base, begin, size, map: map_type(bits), name });
    }

    /// What a mapper adds to the 16-bit index of each component's parent. Only whether there is a
    /// parent matters here, so the number stops at one and the field never overflows.
    fn __tgt_mapper_num_components(expansion: &mut Expansion<'_>) -> i64 {
        (!expansion.is_empty).into()
    }
}
