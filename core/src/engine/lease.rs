//! Lets threads launch on the same present data without meeting at its lock.
//!
//! A thread that has had to wait for a shard starts to take leases: notes, under a lock of its
//! own, of mappings that it has used. A later `target` counts itself among a lease's users and
//! leaves the record alone. Whoever is about to end a mapping first revokes its leases, which turns
//! their users into ordinary references, so the counts decide as if there had been no leases.
//!
//! A shard's lock may be held while a lane's is taken, and never the other way round.

use core::sync::atomic::Ordering::Relaxed;

use super::{Engine, Platform, Step};
use crate::count::Share;
use crate::lock::Locking;
use crate::plan::{Effects, Item, Touch, TouchId};
use crate::storage::{Buffer, Full, List, Storage};
use crate::table::{Record, RecordId, ShardSet};
use crate::{Construct, HostAddr, MapType};

const SLOTS_LOG2: u32 = 6;
/// With these, a construct needs its items' records even when all are present.
const NEEDS_RECORDS: MapType = MapType::PTR_AND_OBJ.union(MapType::ALWAYS).union(MapType::HOLD);
const NOT_MAPPED: MapType = MapType::LITERAL.union(MapType::PRIVATE).union(MapType::LOOKUP);

#[derive(Clone, Copy)]
pub(super) struct Lease {
    /// The record, as a construct that uses it once lists it.
    touch: Touch,
    users: u32,
    revoked: bool,
}

/// The leases of the threads that share a lane, each in the slot that its item's address gives.
#[cfg_attr(target_pointer_width = "64", repr(align(128)))]
pub(super) struct Lane<S: Storage>(List<S::Pool, Option<Lease>>);

impl<S: Storage> Default for Lane<S> {
    fn default() -> Self {
        Self(Default::default())
    }
}

/// An item that uses a lease, and so stands in its construct as a literal.
#[derive(Clone, Copy)]
pub(crate) struct Leased {
    index: usize,
    item: Item,
    /// Its record, if the lease was revoked while it was in use.
    owed: Option<Touch>,
}

impl<S: Storage> Construct<S> {
    /// Whether it has leases that it has yet to return.
    #[inline]
    pub(super) fn uses_leases(&self) -> bool {
        self.leased.first().is_some_and(|leased| leased.owed.is_none())
    }
}

fn slot(addr: HostAddr) -> usize {
    ((addr.0 as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (64 - SLOTS_LOG2)) as usize
}

impl<P: Platform> Engine<P> {
    /// With one shard there is one core, or nothing to gain.
    pub(super) const LEASES: bool = size_of::<<P::Storage as Storage>::Shards<u8>>() > 1;

    /// Threads that race here share a lane, which only costs time.
    fn next_lane(&self) -> u8 {
        let lane = self.last_lane.load(Relaxed).wrapping_add(1);
        self.last_lane.store(lane, Relaxed);
        lane % ShardSet::count::<P::Storage>() as u8
    }

    fn in_lane<R>(&self, lane: u8, work: impl FnOnce(&mut [Option<Lease>]) -> R) -> R {
        let mutex = &self.lanes.as_ref()[usize::from(lane)];
        P::Locking::section(|token| work(&mut P::Locking::lock(mutex, token).0))
    }

    /// Takes each item that has a lease out of the construct's way.
    #[inline(never)]
    pub(super) fn use_leases(&self, construct: &mut Construct<P::Storage>, lane: u8) {
        if construct.maps.intersects(NEEDS_RECORDS) {
            return;
        }
        self.in_lane(lane, |leases| {
            for (index, item) in construct.items.iter_mut().enumerate() {
                let Some(Some(lease)) = leases.get_mut(slot(item.host.begin)) else { continue };
                let mapped = lease.touch.host;
                let fits = mapped.contains(item.host) && item.host.begin < mapped.end;
                let usable = fits && !lease.revoked && !item.has(NOT_MAPPED);
                if usable && construct.leased.add(Leased { index, item: *item, owed: None }).is_ok()
                {
                    lease.users += 1;
                    item.base = HostAddr(lease.touch.translate(item.base).0);
                    item.map = item.map & MapType::TARGET_PARAM | MapType::LITERAL;
                    item.touch = TouchId::NONE;
                }
            }
        });
    }

    /// Ends the construct's use of its leases. Those that were revoked stay in its list.
    ///
    /// Another item may hold an ordinary reference to the same mapping, and that may be the last.
    /// The leased item then joins it, so that it is copied back.
    #[inline(never)]
    pub(super) fn return_leases(&self, construct: &mut Construct<P::Storage>, lane: u8) {
        let Construct { leased, items, touches, progress, .. } = construct;
        let mut owing = 0;
        self.in_lane(lane, |leases| {
            for at in 0..leased.len() {
                let Leased { index, item, .. } = leased[at];
                let lease = leases[slot(item.host.begin)].as_mut().expect("it has a user");
                let own = touches.iter().position(|touch| touch.id == lease.touch.id);
                let touch = own.map_or(TouchId::NONE, |at| TouchId(at as u32));
                items[index] = Item { touch, ..item };
                lease.users -= 1;
                if lease.revoked {
                    leased[owing] = Leased { index, item, owed: Some(lease.touch) };
                    progress.shards |= ShardSet::single(lease.touch.id.shard());
                    owing += 1;
                }
            }
            leased.keep(owing);
        });
    }

    /// Turns the users of a record's leases into references and pins.
    #[cold]
    pub(super) fn revoke(&self, id: RecordId, record: &mut Record) {
        for lane in core::mem::take(&mut record.lessees) {
            self.in_lane(lane as u8, |leases| {
                for lease in leases.iter_mut().flatten().filter(|l| l.touch.id == id && !l.revoked)
                {
                    lease.revoked = true;
                    record.tally.add(Share { dynamic: lease.users, hold: 0 });
                    record.pins += lease.users;
                }
            });
        }
    }
}

impl<P: Platform> Step<'_, '_, '_, P> {
    /// Takes a lease on each item that was present, where the slot is not in use.
    #[inline(never)]
    pub(super) fn take_leases(&mut self) {
        let Construct { items, touches, maps, lane, .. } = self.construct;
        let older =
            |item: &Item| touches.get(item.touch.index()).filter(|t| !t.has(Effects::FRESH));
        if maps.intersects(NEEDS_RECORDS) || !items.iter().any(|item| older(item).is_some()) {
            return;
        }
        let lane = usize::from(*lane.get_or_insert_with(|| self.engine.next_lane()));
        let leases = &mut P::Locking::lock(&self.engine.lanes.as_ref()[lane], self.table.token).0;
        while leases.len() < 1 << SLOTS_LOG2 && leases.add(None).is_ok() {}
        for (item, touch) in items.iter().filter_map(|item| Some((item, older(item)?))) {
            let Some(place) = leases.get_mut(slot(item.host.begin)) else { continue };
            if place.is_none_or(|lease| lease.users == 0) {
                let touch = Touch {
                    share: Share { dynamic: 1, hold: 0 },
                    effects: Effects::empty(),
                    ..*touch
                };
                *place = Some(Lease { touch, users: 0, revoked: false });
                self.table[touch.id].lessees |= ShardSet::single(lane);
            }
        }
    }

    /// Lists the records of revoked leases among the construct's own, to be released with them.
    #[cold]
    pub(super) fn adopt_revoked(&mut self) -> Result<(), Full> {
        let Construct { leased, items, touches, progress, .. } = self.construct;
        let adopted = leased.iter().try_for_each(|&Leased { index, owed, .. }| {
            let Some(owed) = owed else { return Ok(()) };
            let known = touches.iter().position(|touch| touch.id == owed.id);
            match known {
                Some(at) => {
                    touches[at].share.dynamic += 1;
                    self.table[owed.id].pins -= 1;
                }
                None => touches.add(owed)?,
            }
            items[index].touch = TouchId(known.unwrap_or(touches.len() - 1) as u32);
            Ok(())
        });
        leased.keep(0);
        progress.pinned = true;
        adopted
    }
}
