//! Which copy each item of a construct means. Nothing here depends on the order of the items.

use lighter_core::device::HostMemory;
use lighter_core::{Directive, Entry, HostAddr, HostRange, MapType};

use crate::Memory;
use crate::model::{Model, Origin, Replica};

pub const POINTER: usize = size_of::<usize>();

#[derive(Clone, Copy, Debug)]
pub struct Item {
    pub host: HostRange,
    pub base: HostAddr,
    pub map: MapType,
    pub replica: Option<usize>,
}

#[derive(Clone, Copy, Debug)]
pub enum Link {
    /// The item with this index is the pointer, and the next is its target.
    Object(usize),
    Attach {
        always: bool,
    },
    Capture,
}

#[derive(Clone, Copy, Debug)]
pub struct Pointer {
    pub at: HostRange,
    pub value: HostAddr,
    section: HostAddr,
    pub link: Link,
    pub holder: Option<usize>,
    pub target: Option<usize>,
}

#[derive(Debug, Default)]
pub struct Plan {
    pub directive: Directive,
    pub items: Vec<Item>,
    pub pointers: Vec<Pointer>,
    /// The construct is an error: an item overlaps a copy without lying inside it.
    pub overlap: bool,
    /// The construct is an error: a `present` item is not.
    pub absent: bool,
}

/// OpenMP leaves the outcome open, as when an implicit item overlaps two mappings.
pub struct Unspecified;

impl Item {
    pub fn has(&self, any: MapType) -> bool {
        self.map.intersects(any)
    }

    fn is_mapped(&self) -> bool {
        !self.has(MapType::LITERAL | MapType::PRIVATE)
    }
}

impl Plan {
    fn new(directive: Directive, entries: &[Entry], host: &Memory) -> Self {
        let mut plan = Self { directive, ..Self::default() };
        for &Entry { base, begin, size, map, .. } in entries {
            let mut point = |size, link| {
                let (at, value) = (base.range(size), host.read_pointer(base));
                // A captured `this` is given as the field itself.
                let is_this = map.contains(MapType::LITERAL) && begin == base;
                let section = if is_this { value } else { begin };
                plan.pointers.push(Pointer {
                    at,
                    value,
                    section,
                    link,
                    holder: None,
                    target: None,
                });
                value
            };
            let item = |host, base, map| Item { host, base, map, replica: None };
            if map.contains(MapType::PTR_AND_OBJ | MapType::LITERAL) {
                point(POINTER, Link::Capture);
            } else if map.contains(MapType::ATTACH | MapType::PRIVATE) {
                point(POINTER, Link::Capture);
                plan.items.push(item(base.range(size), base, map | MapType::TO));
            } else if map.contains(MapType::ATTACH) {
                point(size, Link::Attach { always: map.contains(MapType::ALWAYS) });
            } else if map.contains(MapType::PTR_AND_OBJ) && directive != Directive::Update {
                let value = point(POINTER, Link::Object(plan.items.len()));
                let inherited = map & MapType::HOLD;
                plan.items.push(item(base.range(POINTER), base, inherited));
                plan.items.push(item(begin.range(size), value, map));
            } else {
                plan.items.push(item(begin.range(size), base, map));
            }
        }
        plan
    }

    /// Leaves `close` on the largest set of items whose copies kernels are sure to reach.
    fn settle_close(&mut self) {
        for _ in 0..self.items.len() {
            let sure: Vec<_> = self.items.iter().map(|item| self.is_sure(item)).collect();
            let doubtful = self.items.iter_mut().zip(sure).filter(|(_, sure)| !sure);
            doubtful.for_each(|(item, _)| item.map -= MapType::CLOSE);
        }
    }

    fn is_sure(&self, item: &Item) -> bool {
        let inside = |addr: HostAddr| (item.host.begin..item.host.end).contains(&addr);
        let mapped = || self.items.iter().filter(|other| other.is_mapped());
        let straddled = mapped().any(|other| {
            !other.has(MapType::CLOSE)
                && meet(other.host, item.host)
                && !item.host.contains(other.host)
        });
        let ways: Vec<_> = self.pointers.iter().filter(|p| inside(p.section)).collect();
        let redirected = |pointer: &&Pointer| {
            let mut holders = self.items.clone();
            holders.retain(|other| !other.has(MapType::LITERAL) && other.host.contains(pointer.at));
            holders.iter().any(|holder| holder.has(MapType::CLOSE | MapType::PRIVATE))
                || holders.is_empty() && item.has(MapType::TARGET_PARAM)
        };
        let named = self.directive != Directive::Target
            || mapped().any(|other| other.has(MapType::TARGET_PARAM) && inside(other.host.begin));
        let reached = if ways.is_empty() { named } else { ways.iter().all(redirected) };
        let whole = item.base == item.host.begin && !item.host.is_empty();
        item.is_mapped() && !item.has(MapType::PRESENT) && whole && !straddled && reached
    }

    /// The items with this flag that have a copy, each with that copy's index.
    pub fn bound(&self, flag: MapType) -> impl Iterator<Item = (&Item, usize)> {
        let flagged = self.items.iter().filter(move |item| item.map.contains(flag));
        flagged.filter_map(|item| Some((item, item.replica?)))
    }

    pub fn enters(&self) -> bool {
        matches!(self.directive, Directive::Target | Directive::Enter)
    }
}

fn meet(one: HostRange, other: HostRange) -> bool {
    !one.intersection(other).is_empty()
}

/// The only one, if there is any.
fn only(mut all: impl Iterator<Item = usize>) -> Result<Option<usize>, Unspecified> {
    let first = all.next();
    all.next().map_or(Ok(first), |_| Err(Unspecified))
}

impl Model {
    /// Adds the copies that a construct makes, with no memory yet, and binds its items.
    pub fn plan(&mut self, directive: Directive, entries: &[Entry]) -> Result<Plan, Unspecified> {
        let mut plan = Plan::new(directive, entries, &self.host);
        if plan.enters() {
            plan.settle_close();
            self.make_outermost(&mut plan)?;
        }
        for index in 0..plan.items.len() {
            let item = plan.items[index];
            if item.is_mapped() {
                plan.items[index].replica = self.bind(&item, &mut plan)?;
            } else if item.has(MapType::PRIVATE) && directive == Directive::Target {
                plan.items[index].replica = Some(self.replicas.len());
                self.replicas.push(Replica::new(item.host, item.base, Origin::Private));
            }
        }
        if plan.enters() {
            self.bind_pointers(&mut plan)?;
        }
        Ok(plan)
    }

    /// The copies that the table has, with their indices.
    pub fn listed(&self) -> impl Iterator<Item = (usize, &Replica)> + Clone {
        self.replicas.iter().enumerate().filter(|(_, replica)| replica.origin != Origin::Private)
    }

    pub fn meeting(&self, range: HostRange) -> impl Iterator<Item = usize> + Clone {
        self.listed().filter(move |(_, replica)| meet(replica.host, range)).map(|(index, _)| index)
    }

    fn containing(&self, range: HostRange) -> Option<usize> {
        self.meeting(range).find(|&index| self.replicas[index].host.contains(range))
    }

    fn wants_copy(&self, item: &Item) -> bool {
        !self.unified_memory || item.has(MapType::CLOSE)
    }

    /// Each item that needs a copy gets one, unless it lies inside another such item.
    fn make_outermost(&mut self, plan: &mut Plan) -> Result<(), Unspecified> {
        let mut needy = plan.items.clone();
        needy.retain(|item| item.is_mapped() && !item.host.is_empty() && self.wants_copy(item));
        needy.retain(|item| !item.has(MapType::PRESENT) && self.meeting(item.host).count() == 0);
        for item in &needy {
            if needy.iter().any(|other| other.host != item.host && other.host.contains(item.host)) {
                continue;
            }
            match self.meeting(item.host).next().map(|index| &self.replicas[index]) {
                None => {}
                Some(twin) if (twin.host, twin.base) == (item.host, item.base) => continue,
                Some(twin) if twin.host == item.host => return Err(Unspecified),
                Some(_) if needy.iter().any(|i| i.has(MapType::IMPLICIT)) => {
                    return Err(Unspecified);
                }
                Some(_) => plan.overlap = true,
            }
            self.replicas.push(Replica::new(item.host, item.base, Origin::Mapped));
        }
        Ok(())
    }

    fn bind(&self, item: &Item, plan: &mut Plan) -> Result<Option<usize>, Unspecified> {
        let mut met = self.meeting(item.host);
        let is_fresh = |index: usize| self.replicas[index].fresh;
        let found = match self.containing(item.host) {
            _ if item.host.is_empty() => self.pointed_at(item.host.begin)?,
            Some(index) => Some(index),
            None if item.has(MapType::IMPLICIT) && plan.directive != Directive::Update => {
                if met.clone().any(is_fresh) { Err(Unspecified) } else { only(met) }?
            }
            None => {
                plan.overlap |= plan.enters() && met.next().is_some();
                None
            }
        };
        plan.absent |=
            item.has(MapType::PRESENT) && !self.unified_memory && found.is_none_or(is_fresh);
        Ok(found)
    }

    /// The copy that `addr` lies in, or between whose base and first byte it lies.
    fn pointed_at(&self, addr: HostAddr) -> Result<Option<usize>, Unspecified> {
        let above = self.listed().filter(|(_, replica)| addr < replica.host.end);
        let reaches = |replica: &Replica| replica.base.min(replica.host.begin) <= addr;
        match above.clone().min_by_key(|(_, replica)| replica.host.begin) {
            Some((index, nearest)) if reaches(nearest) => Ok(Some(index)),
            _ if above.clone().any(|(_, replica)| reaches(replica)) => Err(Unspecified),
            _ => Ok(None),
        }
    }

    fn bind_pointers(&self, Plan { items, pointers, .. }: &mut Plan) -> Result<(), Unspecified> {
        for pointer in pointers.iter_mut() {
            (pointer.holder, pointer.target) = match pointer.link {
                Link::Object(at) => (items[at].replica, items[at + 1].replica),
                Link::Attach { .. } => {
                    (self.containing(pointer.at), self.pointed_at(pointer.section)?)
                }
                Link::Capture => {
                    let mut holders = (items.iter().filter_map(|item| item.replica))
                        .filter(|&index| self.replicas[index].host.contains(pointer.at));
                    let is_private =
                        |&index: &usize| self.replicas[index].origin == Origin::Private;
                    let private = only(holders.clone().filter(is_private))?;
                    (private.or(holders.next()), self.pointed_at(pointer.section)?)
                }
            };
        }
        // One pointer cannot be attached to two things.
        let clash = |one: &Pointer, other: &Pointer| {
            (one.at.begin, one.holder) == (other.at.begin, other.holder)
                && (one.at, one.target) != (other.at, other.target)
        };
        let clashes = pointers.iter().any(|one| pointers.iter().any(|other| clash(one, other)));
        if clashes { Err(Unspecified) } else { Ok(()) }
    }
}
