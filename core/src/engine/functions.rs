//! Pointers to `indirect` functions among a kernel's arguments.
//!
//! Each such function is in the table, so a pointer that arrives as a zero-length item finds it as
//! any pointer finds its data. That leaves those that a clause passes by value or copies.

use super::{Engine, Owner, Platform};
use crate::construct::{Item, Link, POINTER};
use crate::device::HostMemory;
use crate::table::Backing;
use crate::{Construct, DeviceAddr, Error, HostAddr, MapType};

impl<P: Platform> Engine<P> {
    /// Gives a `Target`'s kernel the device's address of each [function](Owner::Function)
    /// whose host address is an argument's value. Call it before [`begin`](Self::begin).
    #[cold]
    pub fn translate_function_pointers(
        &self,
        construct: &mut Construct<P::Storage>,
        memory: &dyn HostMemory,
    ) -> Result<(), Error> {
        for index in 0..construct.items.len() {
            let item = construct.items[index];
            let Some(value) = candidate(&item, memory) else { continue };
            match self.function_at(value) {
                Some(function) if item.has(MapType::LITERAL) => {
                    construct.items[index].base = HostAddr(function.0);
                    construct.addresses[item.address as usize] = function.0;
                }
                Some(_) => construct.add_pointer(item.host, value, Link::WhenNew, memory)?,
                None => {}
            }
        }
        Ok(())
    }

    fn function_at(&self, addr: HostAddr) -> Option<DeviceAddr> {
        self.locked(|table| {
            let mapping = table.mapping_at(addr)?;
            (mapping.backing == Backing::Foreign(Owner::Function)).then_some(mapping.device)
        })
    }
}

/// The value of an argument that may be a function pointer.
fn candidate(item: &Item, memory: &dyn HostMemory) -> Option<HostAddr> {
    let kind = item.map & (MapType::TARGET_PARAM | MapType::LITERAL | MapType::TO | MapType::FROM);
    match (kind ^ MapType::TARGET_PARAM, item.host.size()) {
        // `firstprivate(f)`. An integer has a size.
        (MapType::LITERAL, 0) => Some(item.base),
        // `map(to: f)` looks like an integer's. A count may well equal an address below 4 GiB, as
        // those of an executable at a fixed place are.
        (MapType::TO, POINTER) if item.base.0 != 0 => {
            Some(memory.read_pointer(item.host.begin)).filter(|f| u32::try_from(f.0).is_err())
        }
        _ => None,
    }
}
