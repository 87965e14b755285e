//! `target update` of a section that is not contiguous.

use super::{Engine, Platform, Step, Stop};
use crate::construct::Effects;
use crate::device::Route;
use crate::event::{Audience, Direction, Event};
use crate::storage::{Capacity, Storage};
use crate::strided::Strided;
use crate::{Construct, Device, Entry, Error, MapType, Mapping};

/// Runs that go into one batch when each must be looked up.
const RUNS_AT_ONCE: usize = 4096;

impl<P: Platform> Engine<P> {
    /// Updates the runs of `shape` from `entry.begin` on; both of its pitches are the same.
    /// `scratch` has been started as an `Update`, and has no items before or afterwards.
    pub fn update_strided(
        &self,
        scratch: &mut Construct<P::Storage>,
        entry: Entry,
        shape: &Strided<'_>,
        audience: Audience<'_>,
    ) -> Result<(), Error> {
        let size = shape.source_extent().unwrap_or(usize::MAX);
        scratch.add_item(Entry { size, map: entry.map - MapType::PRESENT, ..entry })?;
        let item = scratch.items[0];
        scratch.reset();
        let whole = match item.direction() {
            Some(_) if shape.run > 0 => self.attempt(|engine, table| {
                Step { engine, table, construct: scratch, observed: false }.pin_plain()
            })?,
            _ => None,
        };
        let outcome = match (whole, item.direction()) {
            (Some(mapping), Some(direction)) => {
                let outcome = self.copy_section(&mapping, entry, direction, shape, audience);
                self.conclude(scratch, outcome, None)
            }
            _ => self.update_each_run(scratch, entry, shape, audience),
        };
        scratch.restart();
        outcome
    }

    fn copy_section(
        &self,
        mapping: &Mapping,
        Entry { begin: host, .. }: Entry,
        direction: Direction,
        shape: &Strided<'_>,
        audience: Audience<'_>,
    ) -> Result<(), Error> {
        let (device, Mapping { counts, name, .. }) = (mapping.translate(host), *mapping);
        if let Some(observer) = audience {
            observer.observe(&Event::CopyStrided {
                direction,
                host,
                device,
                shape: *shape,
                counts,
                name,
            });
            observer.observe(&Event::Flush);
        }
        let route = match direction {
            Direction::ToDevice => Route::Upload { from: host, to: device },
            Direction::ToHost => Route::Download { from: device, to: host },
        };
        Ok(self.device.copy(route, shape)?)
    }

    /// For runs in different mappings, or among attached pointers.
    fn update_each_run(
        &self,
        scratch: &mut Construct<P::Storage>,
        entry: Entry,
        shape: &Strided<'_>,
        audience: Audience<'_>,
    ) -> Result<(), Error> {
        let flush = |scratch: &mut Construct<P::Storage>| {
            scratch.reset();
            self.begin_other(scratch, audience)?;
            let outcome = self.device.run(&scratch.batch(None));
            self.conclude(scratch, outcome.map_err(Error::from), None)?;
            scratch.restart();
            Ok::<(), Error>(())
        };
        // A run takes a place in the construct's lists for each piece between two pointers.
        let at_once = if <P::Storage as Storage>::Items::GROWS { RUNS_AT_ONCE } else { 1 };
        scratch.restart();
        shape.runs(|offset, _| {
            scratch.add_item(Entry {
                begin: entry.begin.offset(offset),
                size: shape.run,
                ..entry
            })?;
            if scratch.items() == at_once { flush(scratch) } else { Ok(()) }
        })?;
        flush(scratch)
    }
}

impl<P: Platform> Step<'_, '_, '_, P> {
    /// Readies the record that holds all of the one item for a copy, if it has no attachments.
    fn pin_plain(&mut self) -> Result<Option<Mapping>, Stop> {
        let found = self.find(self.construct.items[0].host, false)?;
        let Some(touch) = self.construct.touches.get_mut(found.index()) else { return Ok(None) };
        let record = self.table[touch.id];
        if record.attached {
            return Ok(None);
        }
        touch.effects |= Effects::COPIES;
        self.pin();
        self.take_off(Effects::empty());
        Ok(Some(record.mapping))
    }
}
