//! A short cut for the commonest data construct: one plain item that lies in one shard.
//!
//! With one item there are no aliases to reconcile and nothing to roll back, so it goes straight
//! through under one lock. Whatever else it meets (another thread's transfer, an attached pointer,
//! a long copy, any failure) it leaves, with nothing changed, to the general steps.

use super::place::Fit;
use super::steps::INLINE_BYTES;
use super::{Engine, Platform, Source};
use crate::count::Share;
use crate::device::{Batch, Transfer};
use crate::lock::Locking;
use crate::plan::Item;
use crate::pool::Lifetime;
use crate::table::{Backing, Place, Record, RecordId, Shard, ShardSet};
use crate::{Construct, Device, DeviceAddr, Directive, HostRange, MapType};

const PLAIN: MapType =
    MapType::TO.union(MapType::FROM).union(MapType::DELETE).union(MapType::ATTACH);

/// The item, with its shard locked.
struct Single<'s, 'a, 't, P: Platform> {
    source: &'s Source<'a, 't, P>,
    shard: &'s mut Shard<P::Storage>,
    home: usize,
    item: &'s Item,
}

impl<P: Platform> Engine<P> {
    /// Runs a whole data construct, if it is that simple.
    #[inline(never)]
    pub(super) fn run_single(&self, construct: &Construct<P::Storage>) -> Option<()> {
        let [item @ Item { host, .. }] = &construct.items[..] else { return None };
        let narrow = ShardSet::is_narrow::<P::Storage>(host.begin, host.last());
        (PLAIN.contains(construct.maps) && narrow).then_some(())?;
        let home = ShardSet::home::<P::Storage>(host.begin);
        self.in_shard(
            home,
            #[cfg_attr(feature = "inline", inline(always))]
            |shard, source| {
                let (place, next) = shard.index.search(host.begin.0);
                let mut single = Single { source, shard, home, item };
                match (next.filter(|span| span.begin < host.end.0), construct.directive) {
                    (None, Directive::Enter) => single.make(construct, place),
                    (None, _) => Some(()),
                    (Some(span), directive) => single.meet(span.value, directive),
                }
            },
        )
    }
}

impl<P: Platform> Single<'_, '_, '_, P> {
    #[cfg_attr(feature = "inline", inline(always))]
    fn make(&mut self, construct: &Construct<P::Storage>, place: Place) -> Option<()> {
        let (Item { host, base, name, .. }, engine) = (*self.item, self.source.0);
        let ordinary = !engine.is_unified() && base.0 != 0 && host.begin.0 != 0;
        (ordinary && self.is_quick(MapType::TO)).then_some(())?;
        if construct.pointers.iter().any(|pointer| self.may_be_mapped(pointer.host)) {
            return None;
        }

        let fit = Fit::of(host, base, engine.config.alignment);
        let block =
            self.shard.slabs.allocate(fit.size, fit.align, Lifetime::Open, self.source).ok()?;
        let mut record = Record::new(host, base, name, construct.site);
        (record.device, record.align_log2) = (block.addr.offset(fit.padding), fit.kept_log2);
        record.backing = Backing::Block(block.ticket);
        record.tally.add(Share { dynamic: 1, hold: 0 });
        engine.table.note_base(self.home, &record);
        let made = self.copy(MapType::TO, record.device);
        let made = made.and_then(|()| self.shard.store(self.home, record, Some(place)).ok());
        if made.is_none() {
            self.shard.slabs.free(block, self.source);
        }
        made.map(drop)
    }

    #[cfg_attr(feature = "inline", inline(always))]
    fn meet(&mut self, id: RecordId, directive: Directive) -> Option<()> {
        let record = self.shard.resident(self.home, id)?;
        (record.busy == 0 && !record.attached && record.host.contains(self.item.host))
            .then_some(())?;
        let (mut tally, mut share) = (record.tally, Share::default());
        let device = record.device.offset(self.item.host.begin.since(record.host.begin));
        share.count(self.item.map, directive);
        match directive {
            Directive::Update if self.item.has(MapType::FROM) => {
                return self.copy(MapType::FROM, device);
            }
            Directive::Update => return self.copy(MapType::TO, device),
            Directive::Exit => _ = tally.take(share),
            Directive::Enter | Directive::Target => tally.add(share),
        }
        if tally.is_zero() {
            return self.end(id, device);
        }
        self.shard.records[id.index()].tally = tally;
        Some(())
    }

    #[cfg_attr(feature = "inline", inline(always))]
    fn end(&mut self, id: RecordId, device: DeviceAddr) -> Option<()> {
        let record = &self.shard.records[id.index()];
        let block = record.block().filter(|_| record.is_alone(self.home))?;
        self.copy(MapType::FROM, device)?;
        self.shard.remove_alone(id);
        self.shard.slabs.free(block, self.source);
        Some(())
    }

    /// Whether the item needs no copy in that direction that is too slow to make under the lock.
    #[cfg_attr(feature = "inline", inline(always))]
    fn is_quick(&self, direction: MapType) -> bool {
        !self.item.has(direction)
            || self.item.host.size() <= INLINE_BYTES && !self.source.0.config.remote
    }

    /// Copies the item if it has that direction.
    #[cfg_attr(feature = "inline", inline(always))]
    fn copy(&self, direction: MapType, device: DeviceAddr) -> Option<()> {
        if !self.item.has(direction) {
            return Some(());
        }
        self.is_quick(direction).then_some(())?;
        let one = &[Transfer { host: self.item.host.begin, device, size: self.item.host.size() }];
        let batch = match direction {
            MapType::TO => Batch { uploads: one, ..Batch::default() },
            _ => Batch { downloads: one, ..Batch::default() },
        };
        self.source.0.device.run(&batch).ok()
    }

    /// False only if the pointer is not mapped, and is no part of the item.
    #[cfg_attr(feature = "inline", inline(always))]
    fn may_be_mapped(&mut self, pointer: HostRange) -> bool {
        let listed = |shard: &mut Shard<_>| {
            shard.index.overlapping(pointer.begin.0, pointer.end.0).is_some()
        };
        let Source(engine, token) = *self.source;
        match ShardSet::home::<P::Storage>(pointer.begin) {
            home if home == self.home => self.item.host.contains(pointer) || listed(self.shard),
            other => P::Locking::try_lock(engine.table.mutex(other), token)
                .is_none_or(|mut shard| listed(&mut shard)),
        }
    }
}
