//! Listing the bytes to copy.

use crate::construct::{Effects, Item, POINTER, Work};
use crate::event::Direction::{self, ToDevice, ToHost};
use crate::storage::{Full, Storage};
use crate::table::{MappingState, RangeMap, Table};
use crate::{Construct, DeviceAddr, HostAddr, HostRange, MapType};

/// Which way an item is copied, and whether its construct has the mapping to itself meanwhile.
type Choice = Option<(Direction, bool)>;

impl<S: Storage> Table<S> {
    /// `to` copies when the construct creates the mapping, and `always, to` in any case.
    #[inline]
    pub(super) fn plan_uploads(&mut self, c: &mut Construct<S>) -> Result<(), Full> {
        self.plan(c, MapType::TO, |item, mapping| {
            (mapping.new || item.has(MapType::ALWAYS)).then_some((ToDevice, mapping.new))
        })
    }

    /// `from` copies when the construct ends the mapping, and `always, from` in any case, unless
    /// another thread has deleted it.
    #[inline]
    pub(super) fn plan_downloads(&mut self, c: &mut Construct<S>) -> Result<(), Full> {
        if !c.progress.effects.contains(Effects::ENDS) && !c.maps.contains(MapType::ALWAYS) {
            return Ok(());
        }
        let serial = c.serial;
        self.plan(c, MapType::FROM, |item, mapping| {
            let ends = mapping.is_of(serial);
            let is_due = ends || item.has(MapType::ALWAYS);
            (is_due && !item.does(Effects::DOWNLOADS | Effects::ORPHANS)).then_some((ToHost, ends))
        })
    }

    /// Plans a `target`'s copies back before its kernel, so that it is one batch with one wait.
    /// That is sound because its new mappings stay busy, so it is sure to be their last user. It
    /// also makes other threads wait for the kernel, so it is left off for a while after one had to.
    #[inline(never)]
    pub(super) fn plan_one_batch(&mut self, c: &mut Construct<S>) -> Result<(), Full> {
        if self.contention > 0 && (c.progress.creates || !c.reattached.is_empty()) {
            self.contention -= 1;
            return Ok(());
        }
        c.progress.one_batch = true;
        self.plan(c, MapType::FROM, |item, mapping| {
            (mapping.new || item.has(MapType::ALWAYS)).then_some((ToHost, mapping.new))
        })
    }

    #[inline]
    pub(super) fn plan_update(&mut self, c: &mut Construct<S>) -> Result<(), Full> {
        self.locate_sections(c);
        self.plan(c, MapType::TO | MapType::FROM, |item, _| Some((item.direction()?, false)))
    }

    /// Plans the copy that `choose` gives each item with `any` of these flags.
    #[cfg_attr(feature = "inline", inline(always))]
    fn plan(
        &mut self,
        c: &mut Construct<S>,
        any: MapType,
        choose: impl Fn(&Item, &MappingState) -> Choice,
    ) -> Result<(), Full> {
        if !c.maps.intersects(any) {
            return Ok(());
        }
        let mappings = self.mappings.slots();
        for item in c.items.iter_mut().filter(|item| item.has(any)) {
            let Some(mapping) = mappings.get(item.mapping.index()) else { continue };
            let Some((direction, exclusive)) = choose(item, mapping) else { continue };
            item.effects |=
                if direction == ToDevice { Effects::UPLOADS } else { Effects::DOWNLOADS };
            if !exclusive {
                item.effects |= Effects::SHARED_COPY;
                c.progress.effects |= Effects::SHARED_COPY;
                if item.has(MapType::STRIDED) {
                    continue;
                }
            }
            // Only an implicit item may reach beyond its mapping.
            let range = if item.has(MapType::IMPLICIT) {
                item.host.intersection(mapping.host)
            } else {
                item.host
            };
            if mapping.attached {
                copy_around(&mut self.attachments, &mut c.work, direction, mapping, range)?;
            } else {
                c.work.copy(direction, mapping, range)?;
            }
        }
        Ok(())
    }
}

/// Plans a copy of all but the attached pointers: neither side's may ever hold the other's address.
/// On the way to the device they are set again, so that the pieces form one run.
#[inline(never)]
fn copy_around<S: Storage>(
    attachments: &mut RangeMap<S, DeviceAddr>,
    work: &mut Work<S>,
    direction: Direction,
    mapping: &MappingState,
    mut rest: HostRange,
) -> Result<(), Full> {
    while !rest.is_empty()
        && let Some(span) = attachments.overlapping(rest.begin.0, rest.end.0)
    {
        let pointer = HostAddr(span.begin).range(POINTER);
        work.copy(direction, mapping, HostRange { end: pointer.begin.max(rest.begin), ..rest })?;
        if direction == ToDevice && rest.contains(pointer) {
            work.patch(mapping, pointer, span.value)?;
        }
        rest.begin = HostAddr(span.end).min(rest.end);
    }
    work.copy(direction, mapping, rest)
}
