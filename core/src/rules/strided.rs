//! `target update` of a section that is not contiguous, such as `to(m[0:n][5:1])`.
//!
//! It is one strided copy if it lies in one mapping, clear of attached pointers. Otherwise each of
//! its runs becomes an item.

use crate::construct::{Item, Section};
use crate::device::Route;
use crate::event::Direction;
use crate::storage::{Buffer, Capacity, Full, Storage};
use crate::strided::Strided;
use crate::table::Table;
use crate::{Construct, MapType};

impl<S: Storage> Construct<S> {
    #[inline]
    pub(crate) fn has_sections(&self) -> bool {
        !S::Dimensions::NONE && self.maps.contains(MapType::STRIDED)
    }

    /// The strided copies that have been planned.
    pub(crate) fn strided_copies(&self) -> impl Iterator<Item = (Route, Strided<'_>)> {
        self.sections.iter().filter_map(|&Section { item, run, ref dims, device }| {
            let item = self.items.get(item).filter(|item| !item.effects.is_empty())?;
            let route = match item.direction()? {
                Direction::ToDevice => Route::Upload { from: item.host.begin, to: device },
                Direction::ToHost => Route::Download { from: device, to: item.host.begin },
            };
            Some((route, Strided { run, dims: &self.dims[dims.clone()] }))
        })
    }
}

impl<S: Storage> Table<S> {
    #[inline]
    pub(super) fn split_sections(&mut self, c: &mut Construct<S>) -> Result<(), Full> {
        let count = if c.has_sections() { c.sections.len() } else { 0 };
        (0..count).try_for_each(|index| self.split_section(c, c.sections[index].clone()))
    }

    #[inline(never)]
    fn split_section(&mut self, c: &mut Construct<S>, section: Section) -> Result<(), Full> {
        let whole @ Item { host, map, .. } = c.items[section.item];
        let is_absent = self.containing(host, true).is_none();
        let is_clear = self.attachments.overlapping(host.begin.0, host.end.0).is_none();
        if whole.has(MapType::LITERAL)
            || is_absent
            || is_clear && self.containing(host, false).is_some()
        {
            return Ok(());
        }
        let (shape, first) =
            (Strided { run: section.run, dims: &c.dims[section.dims] }, c.items.len());
        let added = shape.runs(|offset, _| {
            let host = host.begin.offset(offset).range(shape.run);
            c.items.add(Item { host, map: map - MapType::STRIDED, ..whole })
        });
        added.inspect_err(|_| c.items.keep(first))?;
        c.items[section.item].map = MapType::LITERAL | MapType::STRIDED;
        Ok(())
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
