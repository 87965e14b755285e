//! The variables and `indirect` functions that a device's images define.
//!
//! The host has one `inline` variable however many libraries define it, but each library's image has
//! its own. The first is the one in the table. `sharing` keeps the others in step with it.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::atomic::Ordering::Relaxed;

use lighter_core::{DeviceAddr, Error, HostAddr, HostRange, Name, Owner};
use lighter_os::{log, pages};

use crate::device::Device;
use crate::lock;
use crate::sharing::Replica;

/// Where one library's image has a symbol.
#[derive(Clone, Copy)]
pub(crate) struct Definition {
    /// The library's serial number.
    pub library: usize,
    pub device: DeviceAddr,
    pub name: Name,
}

struct Symbol {
    host: HostRange,
    owner: Owner,
    /// The first is in the table.
    definitions: Vec<Definition>,
}

#[derive(Default)]
pub(crate) struct Symbols {
    all: BTreeMap<HostAddr, Symbol>,
    /// The writable variables that have several definitions.
    shared: BTreeSet<HostAddr>,
}

impl Symbols {
    /// The library's replica of each variable that it shares. One may be the mapped copy itself.
    pub fn shared_by(&self, library: usize) -> impl Iterator<Item = Replica> {
        self.shared.iter().filter_map(move |addr| {
            let Symbol { host, definitions, .. } = &self.all[addr];
            let own = definitions.iter().find(|definition| definition.library == library)?;
            Some(Replica { own: own.device, mapped: definitions[0].device, size: host.size() })
        })
    }
}

impl Device {
    /// Notes a definition. Returns whether it is the first, and so has entered the table.
    pub(crate) fn define(
        &self,
        host: HostRange,
        owner: Owner,
        new: Definition,
    ) -> Result<bool, Error> {
        let Symbols { all, shared } = &mut *lock(&self.symbols);
        self.has_functions.fetch_or(owner == Owner::Function, Relaxed);
        let Some(symbol) = all.get_mut(&host.begin).filter(|symbol| symbol.host == host) else {
            self.engine.associate(host, new.device, new.name, owner)?;
            all.insert(host.begin, Symbol { host, owner, definitions: vec![new] });
            return Ok(true);
        };
        // Each source file of a library may list it.
        if symbol.definitions.iter().all(|earlier| earlier.library != new.library) {
            symbol.definitions.push(new);
            if owner == Owner::Image && !pages::is_read_only(host.begin.0) {
                shared.insert(host.begin);
            }
        }
        Ok(false)
    }

    /// Drops a library's definitions, while its image is still loaded.
    pub(crate) fn undefine(&self, library: usize) {
        let Symbols { all, shared } = &mut *lock(&self.symbols);
        all.retain(|addr, symbol| {
            let first = symbol.definitions[0];
            symbol.definitions.retain(|definition| definition.library != library);
            if first.library == library {
                self.promote_next(symbol, first.device, shared.contains(addr));
            }
            if symbol.definitions.len() < 2 {
                shared.remove(addr);
            }
            !symbol.definitions.is_empty()
        });
    }

    /// Puts a symbol's next definition, if any, in the table in place of the one at `old`.
    fn promote_next(&self, symbol: &Symbol, old: DeviceAddr, with_value: bool) {
        let Symbol { host, owner, .. } = *symbol;
        // It cannot fail: `define` has made the association.
        _ = self.engine.disassociate(host.begin, owner);
        let Some(&Definition { device, name, .. }) = symbol.definitions.first() else { return };
        let replica = Replica { own: device, mapped: old, size: host.size() };
        // SAFETY: the old definition's image is still loaded, as is that of any that is listed.
        let copied = if with_value { unsafe { self.refresh(replica) } } else { Ok(()) };
        let entered = self.engine.associate(host, device, name, owner);
        if let Err(error) = copied.map_err(Error::from).and(entered) {
            let (number, why) = (self.number, crate::failure::summary(&error));
            log::warning(format_args!(
                "a closed library's variable is lost on device {number}: {why}"
            ));
        }
    }
}
