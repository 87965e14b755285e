//! The device's addresses of functions and virtual tables, for code that is handed the host's.
//!
//! A GPU's own runtime searches the table that the loader uploads. Images for the simulator have
//! no runtime of their own, and ask [`look_up`].

use std::cell::RefCell;
use std::ops::Range;
use std::sync::atomic::{AtomicUsize, Ordering::Acquire, Ordering::Release};
use std::sync::{Arc, Mutex};

use lighter_core::device::{Batch, Transfer};
use lighter_core::event::{Direction, Event};
use lighter_core::{HostAddr, Name};
use lighter_device_api::{Error, Module};

use crate::device::Device;
use crate::library::Contents;
use crate::{dynamic_loader, image, info, lock};

/// A host address and the device's.
pub(crate) type Pair = [usize; 2];

/// The pair of each indirect function and of each word of a virtual table, by host address.
pub(crate) fn table(
    device: &Device,
    module: &dyn Module,
    Contents { indirect, .. }: &Contents,
) -> Result<Vec<Pair>, Error> {
    let (mut addresses, size) = (vec![0usize; indirect.len()], size_of::<usize>());
    let mut downloads = Vec::new();
    for (address, (_, name)) in addresses.iter_mut().zip(indirect) {
        let host = HostAddr(std::ptr::from_mut(address) as usize);
        let transfer = Transfer { host, device: image::global(module, name, size)?, size };
        let name = Name(name.as_ptr() as usize);
        info::print_event(
            device.number,
            &Event::Copy { direction: Direction::ToHost, transfer, name },
        );
        downloads.push(transfer);
    }
    if !downloads.is_empty() {
        device.accelerator().run(&Batch { downloads: &downloads, ..Batch::default() })?;
    }
    let slots = indirect.iter().zip(addresses).flat_map(|((host, _), device)| {
        (0..host.size()).step_by(size).map(move |at| [host.begin.0 + at, device + at])
    });
    let mut table: Vec<_> = slots.collect();
    table.sort_unstable();
    table.dedup();
    Ok(table)
}

/// The device's address for the host's `addr`.
pub(crate) fn search(table: &[Pair], addr: usize) -> Option<usize> {
    Some(table[table.binary_search_by_key(&addr, |pair| pair[0]).ok()?][1])
}

/// Where an image is mapped in this process, and its table.
type Tables = Vec<(Range<usize>, Arc<[Pair]>)>;

static TABLES: Mutex<Tables> = Mutex::new(Vec::new());
/// It changes whenever the tables do.
static GENERATION: AtomicUsize = AtomicUsize::new(0);

// Each thread searches its own copy, so that an indirect call takes no lock.
thread_local!(static COPY: RefCell<(usize, Tables)> = const { RefCell::new((0, Vec::new())) });

/// A table that [`look_up`] uses, until this is dropped.
pub(crate) struct Published(Arc<[Pair]>);

impl Published {
    /// For an image that this process has mapped, and that holds `addr`.
    pub fn new(addr: usize, table: Vec<Pair>) -> Option<Self> {
        let (extent, table) = (dynamic_loader::object_at(addr)?.1, Arc::<[Pair]>::from(table));
        lock(&TABLES).insert(0, (extent, table.clone()));
        GENERATION.fetch_add(1, Release);
        Some(Self(table))
    }
}

impl Drop for Published {
    fn drop(&mut self) {
        lock(&TABLES).retain(|(_, table)| !Arc::ptr_eq(table, &self.0));
        GENERATION.fetch_add(1, Release);
    }
}

/// What the image that holds `caller` has in place of the host's `addr`, or else `addr` itself.
pub fn look_up(caller: usize, addr: usize) -> usize {
    let search = |tables: &Tables| {
        let (_, table) = tables.iter().find(|(extent, _)| extent.contains(&caller))?;
        search(table, addr)
    };
    let in_copy = COPY.try_with(|copy| {
        let (copy, generation) = (&mut *copy.borrow_mut(), GENERATION.load(Acquire));
        if copy.0 != generation {
            *copy = (generation, lock(&TABLES).clone());
        }
        search(&copy.1)
    });
    in_copy.unwrap_or_else(|_| search(&lock(&TABLES))).unwrap_or(addr)
}
