//! What the device memory routines and the loader ask of the table.

use super::{Engine, Platform};
use crate::count::RefCounts;
use crate::lock::Locking;
use crate::storage::Storage;
use crate::table::{Backing, MappingState, Search, Table};
use crate::{Cause, DeviceAddr, Error, HostAddr, HostRange, Mapping, Name, Site};

/// Who owns the device memory of a mapping that no construct made.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Owner {
    /// An image: it is a `declare target` variable.
    Image,
    /// An image: it is the first byte of an `indirect` function.
    Function,
    /// The program, through `omp_target_associate_ptr`.
    Program,
}

impl MappingState {
    /// A new mapping has no device address while another thread allocates for it.
    fn has_memory(&self) -> bool {
        !matches!(self.backing, Backing::Pending(_))
    }
}

impl<S: Storage> Table<S> {
    #[inline]
    pub(super) fn mapping_at(&mut self, addr: HostAddr) -> Option<&MappingState> {
        let id = self.overlapping(addr.byte())?;
        self.mappings.get(id.0).filter(|mapping| mapping.has_memory())
    }

    #[inline]
    fn associate(&mut self, new: MappingState) -> Result<(), Cause> {
        match self.find(new.host, |_| false) {
            Search::Vacant(gap) => Ok(self.insert(new, Some(gap)).map(drop)?),
            Search::Found(id) | Search::Parked(id) => match &self.mappings[id.0] {
                MappingState { busy: 1.., .. } => Err(Cause::Busy),
                other if (other.host, other.device) == (new.host, new.device) => Ok(()),
                other => Err(Cause::Overlap(other.to_mapping())),
            },
        }
    }

    #[inline]
    fn disassociate(&mut self, addr: HostAddr, owner: Owner) -> Result<(), Cause> {
        let id = self.pointed_at(addr).ok_or(Cause::Absent)?;
        let mapping = &mut self.mappings[id.0];
        let is_held = owner == Owner::Program && mapping.to_mapping().counts.hold > 0;
        if mapping.backing != Backing::Foreign(owner) || mapping.host.begin != addr || is_held {
            return Err(Cause::NotAssociated(mapping.to_mapping()));
        }
        mapping.counts = RefCounts::default();
        self.remove(id);
        Ok(())
    }
}

impl<P: Platform> Engine<P> {
    /// Whether `addr` is mapped.
    #[inline]
    pub fn is_present(&self, addr: HostAddr) -> bool {
        self.locked(
            #[cfg_attr(feature = "inline", inline(always))]
            |table| table.search(addr.byte()).is_some(),
        )
    }

    /// The device's address for `addr`, if that is mapped.
    #[inline]
    pub fn translate(&self, addr: HostAddr) -> Option<DeviceAddr> {
        self.locked(|table| Some(table.mapping_at(addr)?.translate(addr)))
    }

    /// The mapping that contains `addr`.
    #[inline]
    pub fn mapping_at(&self, addr: HostAddr) -> Option<Mapping> {
        self.locked(|table| table.mapping_at(addr).map(|mapping| mapping.to_mapping()))
    }

    /// Maps `host`, which is not empty, to memory that is there already, until it is
    /// [disassociated](Self::disassociate). Doing the same again changes nothing.
    #[inline]
    pub fn associate(
        &self,
        host: HostRange,
        device: DeviceAddr,
        name: Name,
        owner: Owner,
    ) -> Result<(), Error> {
        if host.end <= host.begin {
            return Err(Cause::Size.about(name, host));
        }
        let blank = MappingState::new(host, host.begin, name, Backing::Foreign(owner));
        let mut rounds = 0u32;
        loop {
            match self.locked(|table| table.associate(MappingState { device, ..blank })) {
                Err(Cause::Busy) if P::Locking::pause(rounds) => rounds = rounds.saturating_add(1),
                outcome => return outcome.map_err(|cause| cause.about(name, host)),
            }
        }
    }

    /// Ends the association that starts at `addr`.
    #[inline]
    pub fn disassociate(&self, addr: HostAddr, owner: Owner) -> Result<(), Error> {
        Ok(self.locked(|table| table.disassociate(addr, owner))?)
    }

    /// Calls `visit` with each mapping, in no particular order. It may rename the mapping.
    /// `visit` runs under the lock, so it must not use the engine.
    pub fn mappings(&self, mut visit: impl FnMut(&Mapping) -> Option<(Name, Site)>) {
        self.locked(|table| {
            let all = table.mappings.slots().iter_mut();
            for mapping in all.filter(|mapping| mapping.is_listed() && mapping.has_memory()) {
                if let Some(labels) = visit(&mapping.to_mapping()) {
                    (mapping.name, mapping.site) = labels;
                }
            }
        });
    }
}
