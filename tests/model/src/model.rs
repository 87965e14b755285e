//! The device data environment as a plain list, and what a planned construct does to it.

use lighter_core::{
    Count, Counts, DeviceAddr, Directive, HostAddr, HostRange, MapType, Mapping, Owner,
};

use crate::Memory;
use crate::plan::{Item, Link, Plan, Pointer};

/// Why a copy exists.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Origin {
    Mapped,
    Private,
    Associated(Owner),
}

/// The device's copy of some host bytes.
#[derive(Clone, Debug)]
pub struct Replica {
    pub host: HostRange,
    pub base: HostAddr,
    pub counts: Counts,
    pub origin: Origin,
    /// Whether the running construct made it.
    pub fresh: bool,
    /// The engine chooses this, and what `bytes` are at first.
    pub device: DeviceAddr,
    pub bytes: Vec<u8>,
    pub attached: Vec<HostRange>,
}

#[derive(Clone)]
pub struct Model {
    pub host: Memory,
    pub replicas: Vec<Replica>,
    pub unified_memory: bool,
}

impl Replica {
    pub fn new(host: HostRange, base: HostAddr, origin: Origin) -> Self {
        let dynamic = match origin {
            Origin::Associated(_) => Count::Infinite,
            _ => Count::Finite(0),
        };
        let (counts, device) = (Counts { dynamic, hold: 0 }, DeviceAddr(0));
        Self { host, base, counts, origin, fresh: true, device, bytes: vec![], attached: vec![] }
    }

    pub fn is(&self, mapping: &Mapping) -> bool {
        (self.host, self.base, self.device) == (mapping.host, mapping.base, mapping.device)
    }

    pub fn is_dead(&self) -> bool {
        self.counts == Counts { dynamic: Count::Finite(0), hold: 0 }
    }

    fn translate(&self, addr: HostAddr) -> usize {
        self.device.offset(addr.since(self.host.begin)).0
    }

    fn slice(&mut self, range: HostRange) -> &mut [u8] {
        &mut self.bytes[range.begin.since(self.host.begin)..][..range.size()]
    }

    /// The parts of `range` that lie inside, less the attached pointers.
    fn plain(&self, range: HostRange) -> Vec<HostRange> {
        let mut parts = vec![range.intersection(self.host)];
        for pointer in &self.attached {
            let before = HostRange { end: pointer.begin, ..self.host };
            let after = HostRange { begin: pointer.end, ..self.host };
            parts = parts.iter().flat_map(|p| [before, after].map(|s| p.intersection(s))).collect();
            parts.retain(|part| !part.is_empty());
        }
        parts.retain(|part| !part.is_empty());
        parts
    }

    /// What a kernel does: it stores `noise` in all of `range` but the attached pointers.
    pub fn scribble(&mut self, range: HostRange, noise: &[u8]) {
        for part in self.plain(range) {
            self.slice(part).copy_from_slice(&noise[..part.size()]);
        }
    }

    fn count(&mut self, hold: bool) -> Option<&mut u32> {
        match &mut self.counts.dynamic {
            _ if hold => Some(&mut self.counts.hold),
            Count::Finite(count) => Some(count),
            Count::Infinite => None,
        }
    }
}

impl Model {
    /// The first half of a `target`, or an `enter data`. Returns the addresses that it hands out.
    pub fn enter(&mut self, plan: &Plan) -> Vec<usize> {
        self.recount(plan, |count, _| count + 1);
        for (item, index) in plan.bound(MapType::TO) {
            if item.has(MapType::ALWAYS) || self.replicas[index].fresh {
                self.upload(index, item.host);
            }
        }
        plan.pointers.iter().for_each(|pointer| self.attach(pointer));
        let wanted = match plan.directive {
            Directive::Target => MapType::TARGET_PARAM,
            _ => MapType::RETURN_PARAM,
        };
        plan.items.iter().filter(|item| item.has(wanted)).map(|item| self.address(item)).collect()
    }

    /// The second half of a `target`, or an `exit data`.
    pub fn leave(&mut self, plan: &Plan) {
        self.recount(plan, |count, deleted| if deleted { 0 } else { count.saturating_sub(1) });
        for (item, index) in plan.bound(MapType::FROM) {
            if item.has(MapType::ALWAYS) || self.replicas[index].is_dead() {
                self.download(index, item.host);
            }
        }
    }

    pub fn update(&mut self, plan: &Plan) {
        plan.bound(MapType::TO).for_each(|(item, index)| self.upload(index, item.host));
        plan.bound(MapType::FROM).for_each(|(item, index)| self.download(index, item.host));
    }

    /// Ends a construct.
    pub fn sweep(&mut self) {
        self.replicas.retain(|replica| !replica.is_dead());
        self.replicas.iter_mut().for_each(|replica| replica.fresh = false);
    }

    /// Changes each count that any item selects, once.
    fn recount(&mut self, plan: &Plan, change: impl Fn(u32, bool) -> u32) {
        for (index, replica) in self.replicas.iter_mut().enumerate() {
            for hold in [false, true] {
                let mut items = plan.items.iter().filter(|item| {
                    item.replica == Some(index)
                        && item.has(MapType::HOLD) == hold
                        && !item.has(MapType::PRIVATE | MapType::LOOKUP)
                });
                if let (Some(_), Some(count)) = (items.clone().next(), replica.count(hold)) {
                    *count = change(*count, items.any(|item| item.has(MapType::DELETE)));
                }
            }
        }
    }

    fn upload(&mut self, index: usize, range: HostRange) {
        let replica = &mut self.replicas[index];
        for part in replica.plain(range) {
            replica.slice(part).copy_from_slice(self.host.read(part.begin.0, part.size()));
        }
    }

    fn download(&mut self, index: usize, range: HostRange) {
        let replica = &mut self.replicas[index];
        for part in replica.plain(range) {
            self.host.write(part.begin.0, replica.slice(part));
        }
    }

    fn attach(&mut self, &Pointer { at, value, link, holder, target, .. }: &Pointer) {
        let Some(holder) = holder else { return };
        let target = target.map(|index| &self.replicas[index]);
        let translated = target.map(|target| target.translate(value));
        let target_is_fresh = target.is_some_and(|target| target.fresh);
        let holder = &mut self.replicas[holder];
        let was_attached = holder.attached.iter().any(|old| old.begin == at.begin);
        let due = match (link, translated) {
            (Link::Attach { always }, Some(_)) => always || holder.fresh || target_is_fresh,
            (Link::Attach { .. }, None) => false,
            (_, Some(_)) => true,
            // A pointer to nothing that is mapped has the host's value.
            (Link::Object(_), None) => was_attached || holder.fresh,
            (Link::Capture, None) => was_attached,
        };
        if due {
            holder.attached.retain(|old| old.begin != at.begin);
            holder.attached.extend(translated.map(|_| at));
            let descriptor = holder.slice(at);
            descriptor.copy_from_slice(self.host.read(at.begin.0, at.size()));
            let word = translated.unwrap_or(value.0).to_ne_bytes();
            descriptor[..word.len()].copy_from_slice(&word);
        }
    }

    fn address(&self, item: &Item) -> usize {
        match item.replica {
            Some(index) => self.replicas[index].translate(item.base),
            None if item.has(MapType::NULL_IF_ABSENT) && !self.unified_memory => 0,
            None => item.base.0,
        }
    }
}
