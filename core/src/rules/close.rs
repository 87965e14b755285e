//! Which items of a construct get the copy that `close` asks for under unified memory.
//!
//! A kernel that comes to the data through the host's memory never sees a copy, and copying that
//! back would undo its writes. `close` is only a hint, so it is dropped wherever the construct shows
//! such a way. Members, and items inside others, then share the copy of what holds them, if any.

use crate::construct::Item;
use crate::storage::Storage;
use crate::{Construct, HostAddr, HostRange, MapType};

/// Each item is compared with each other one, so a construct with more gets no copies.
const MOST_ITEMS: usize = 128;

impl Item {
    fn is_mapped(&self) -> bool {
        !self.has(MapType::LITERAL | MapType::PRIVATE)
    }
}

impl<S: Storage> Construct<S> {
    /// Takes `close` from each item whose copy a kernel might miss.
    #[cold]
    pub(crate) fn drop_unsafe_close(&mut self) {
        if self.items.len().max(self.pointers.len()) > MOST_ITEMS {
            return self.items.iter_mut().for_each(|item| item.map -= MapType::CLOSE);
        }
        // An item that stays on the host may hold the pointer to another.
        let is_unsafe = |all: &Self, item: &Item| item.has(MapType::CLOSE) && !all.may_copy(item);
        while let Some(index) = self.items.iter().position(|item| is_unsafe(self, item)) {
            self.items[index].map -= MapType::CLOSE;
        }
    }

    fn may_copy(&self, item: &Item) -> bool {
        // A kernel may use the part between the base and the first byte too.
        let is_whole = item.base == item.host.begin && !item.has(MapType::EMPTY);
        let is_new = item.is_mapped() && !item.has(MapType::PRESENT);
        is_whole && is_new && !self.overlaps_host_item(item.host) && self.is_reached(item)
    }

    /// Whether an item that stays on the host has both some of these bytes and others.
    fn overlaps_host_item(&self, host: HostRange) -> bool {
        let on_host =
            self.items.iter().filter(|item| item.is_mapped() && !item.has(MapType::CLOSE));
        on_host
            .filter(|item| !host.contains(item.host))
            .any(|item| !item.host.intersection(host).is_empty())
    }

    /// Whether each way to the item that the construct shows would lead to its copy.
    fn is_reached(&self, item: &Item) -> bool {
        let leads_here = |addr: HostAddr| item.host.contains(addr.range(1));
        let mut pointers = self.pointers.iter().filter(|p| leads_here(p.section)).peekable();
        if pointers.peek().is_some() {
            return pointers.all(|pointer| self.is_redirected(pointer.host, item));
        }
        let mut arguments = self.items.iter().filter(|other| other.has(MapType::TARGET_PARAM));
        !self.is_target()
            || arguments.any(|other| other.is_mapped() && leads_here(other.host.begin))
    }

    /// Whether kernels get the address of `target`'s copy in place of the pointer at `pointer`.
    fn is_redirected(&self, pointer: HostRange, target: &Item) -> bool {
        let holds = |item: &&Item| !item.has(MapType::LITERAL) && item.host.contains(pointer);
        let mut holders = self.items.iter().filter(holds).peekable();
        match holders.peek() {
            Some(_) => holders.any(|holder| holder.has(MapType::CLOSE | MapType::PRIVATE)),
            // In a data construct, `p[0:n]` looks just like `s.p[0:n]` with `s` on the host.
            None => target.has(MapType::TARGET_PARAM),
        }
    }
}
