//! `target update` of a section that is not contiguous.

use super::{Engine, Failed, Platform, Step, Stop};
use crate::device::Route;
use crate::event::{Audience, Direction, Event};
use crate::plan::Effects;
use crate::storage::{Capacity, Storage};
use crate::strided::Strided;
use crate::{Construct, Device, DeviceError, Entry, Error, Mapping};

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
        let outcome =
            self.update_whole(scratch, entry, shape, audience).and_then(|done| match done {
                true => Ok(()),
                false => self.update_each_run(scratch, entry, shape, audience),
            });
        scratch.restart();
        outcome
    }

    /// Makes one copy, if the section lies in one mapping that has no attached pointers.
    fn update_whole(
        &self,
        scratch: &mut Construct<P::Storage>,
        entry: Entry,
        shape: &Strided<'_>,
        audience: Audience<'_>,
    ) -> Result<bool, Error> {
        let size = shape.source_extent().unwrap_or(usize::MAX);
        scratch.add_item(Entry { size, ..entry })?;
        let Some(direction) = scratch.items[0].direction().filter(|_| shape.run > 0) else {
            return Ok(false);
        };
        scratch.reset();
        let found = self.visit(scratch, false, |step| step.pin_plain());
        let Some(mapping) = found.map_err(|Failed| scratch.error)? else { return Ok(false) };
        let outcome = self.copy_section(&mapping, entry, direction, shape, audience);
        self.finish(scratch, outcome, None).map(|()| true)
    }

    fn copy_section(
        &self,
        mapping: &Mapping,
        Entry { begin: host, .. }: Entry,
        direction: Direction,
        shape: &Strided<'_>,
        audience: Audience<'_>,
    ) -> Result<(), DeviceError> {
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
        self.device.copy(route, shape)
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
            self.begin_other(scratch, audience).map_err(|Failed| scratch.error)?;
            let outcome = self.transfer(scratch, audience);
            self.conclude(scratch, outcome, None).map_err(|Failed| scratch.error)?;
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
        self.take_off(Effects::empty());
        Ok(Some(record.mapping()))
    }
}
