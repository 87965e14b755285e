//! `target update` of a section that is not contiguous, such as `to(m[0:n][5:1])`.
//!
//! It is one strided copy if it lies in one mapping, clear of attached pointers. Otherwise it is
//! halved until each part does, is not mapped at all, or is a single run and so an ordinary item.

use crate::construct::{Item, Section};
use crate::device::Route;
use crate::event::Direction;
use crate::storage::{Buffer, Capacity, Full, Storage};
use crate::strided::Strided;
use crate::table::{MappingId, Table};
use crate::{Construct, HostRange, MapType};

impl<S: Storage> Construct<S> {
    #[inline]
    pub(crate) fn has_sections(&self) -> bool {
        !S::Dimensions::NONE && self.maps.contains(MapType::STRIDED)
    }

    pub(crate) fn shape_of(&self, section: &Section) -> Strided<'_> {
        Strided { run: section.run, dims: &self.dims[section.dims.clone()] }
    }

    /// The strided copies that have been planned.
    pub(crate) fn strided_copies(&self) -> impl Iterator<Item = (Route, Strided<'_>)> {
        self.sections.iter().filter_map(|section @ &Section { item, device, .. }| {
            let item = &self.items[item];
            let is_planned = item.has(MapType::STRIDED) && item.mapping != MappingId::NONE;
            let route = match item.direction().filter(|_| is_planned)? {
                Direction::ToDevice => Route::Upload { from: item.host.begin, to: device },
                Direction::ToHost => Route::Download { from: device, to: item.host.begin },
            };
            Some((route, self.shape_of(section)))
        })
    }

    /// Takes a step toward making a section smaller: moves the later half of its outermost
    /// dimension to a new one, or drops a dimension of one step.
    fn halve(&mut self, index: usize) -> Result<(), Full> {
        let Section { item, run, dims, device } = self.sections[index].clone();
        let Some(&outer) = self.dims[dims.clone()].first() else {
            self.items[item].map -= MapType::STRIDED;
            return Ok(());
        };
        if outer.count == 1 {
            self.sections[index].dims.start += 1;
            return Ok(());
        }
        self.dims.make_room(dims.len())?;
        self.sections.make_room(1)?;
        let (whole, first, moved) = (self.items[item], self.dims.len(), outer.count / 2);
        let kept = outer.count - moved;
        let later =
            HostRange { begin: whole.host.begin.offset(kept * outer.from_pitch), ..whole.host };
        self.items.add(Item { host: later, ..whole })?;
        self.items[item].host.end.0 -= moved * outer.from_pitch;
        dims.clone().try_for_each(|at| self.dims.add(self.dims[at]))?;
        (self.dims[dims.start].count, self.dims[first].count) = (kept, moved);
        let (item, dims) = (self.items.len() - 1, first..self.dims.len());
        self.sections.add(Section { item, run, dims, device })
    }
}

impl<S: Storage> Table<S> {
    #[inline]
    pub(super) fn split_sections(&mut self, c: &mut Construct<S>) -> Result<(), Full> {
        let mut index = 0;
        while let Some(section) = c.sections.get(index).filter(|_| c.has_sections()) {
            match self.must_split(&c.items[section.item]) {
                true => c.halve(index)?,
                false => index += 1,
            }
        }
        Ok(())
    }

    #[inline(never)]
    fn must_split(&mut self, item @ &Item { host, .. }: &Item) -> bool {
        let Some(id) = self.overlapping(host).filter(|_| item.has(MapType::STRIDED)) else {
            return false;
        };
        !self.holds(id, host) || self.attachments.overlapping(host.begin.0, host.end.0).is_some()
    }

    /// Notes where each section's copy starts.
    #[inline]
    pub(super) fn locate_sections(&self, c: &mut Construct<S>) {
        let count = if c.has_sections() { c.sections.len() } else { 0 };
        for section in &mut c.sections[..count] {
            let item = &c.items[section.item];
            if let Some(mapping) = self.mappings.get(item.mapping.0) {
                section.device = mapping.translate(item.host.begin);
            }
        }
    }
}
