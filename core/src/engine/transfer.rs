//! Listing the bytes to copy, and the addresses to hand out.

use super::{Platform, Step};
use crate::event::Direction;
use crate::plan::{Effects, Item, POINTER, Touch, Work};
use crate::storage::{Buffer, Full, Storage};
use crate::table::RangeMap;
use crate::{Construct, DeviceAddr, Directive, HostAddr, HostRange, MapType};

impl Item {
    /// Whether entering copies it to the device.
    #[inline]
    pub(super) fn uploads(&self, touch: &Touch) -> bool {
        self.has(MapType::TO) && (self.has(MapType::ALWAYS) || touch.has(Effects::FRESH))
    }

    /// Whether leaving copies it back.
    #[inline]
    pub(super) fn downloads(&self, effects: Effects) -> bool {
        let due = self.has(MapType::ALWAYS) || effects.contains(Effects::LAST);
        self.has(MapType::FROM) && due && !effects.contains(Effects::LOST)
    }

    /// The way that an update copies it.
    #[inline]
    pub(super) fn direction(&self) -> Option<Direction> {
        let from = self.has(MapType::FROM).then_some(Direction::ToHost);
        from.or(self.has(MapType::TO).then_some(Direction::ToDevice))
    }
}

impl<P: Platform> Step<'_, '_, '_, P> {
    #[cfg_attr(feature = "inline", inline(always))]
    pub(super) fn plan_uploads(&mut self) -> Result<(), Full> {
        self.plan(MapType::TO, |item, touch| item.uploads(touch).then_some(Direction::ToDevice))
    }

    /// Plans the copy back of each `from` item that is `due`.
    #[cfg_attr(feature = "inline", inline(always))]
    pub(super) fn plan_downloads(
        &mut self,
        due: impl Fn(&Item, Effects) -> bool,
    ) -> Result<(), Full> {
        self.plan(MapType::FROM, |item, touch| {
            due(item, touch.effects).then_some(Direction::ToHost)
        })
    }

    #[cfg_attr(feature = "inline", inline(always))]
    pub(super) fn plan_update(&mut self) -> Result<(), Full> {
        self.plan(MapType::TO | MapType::FROM, |item, _| item.direction())
    }

    /// Plans a copy for each item with `any` of these flags that `choose` gives a direction.
    #[cfg_attr(feature = "inline", inline(always))]
    fn plan(
        &mut self,
        any: MapType,
        choose: impl Fn(&Item, &Touch) -> Option<Direction>,
    ) -> Result<(), Full> {
        if !self.construct.maps.intersects(any) {
            return Ok(());
        }
        let Construct { items, touches, work, .. } = self.construct;
        for item in items.iter().filter(|item| item.has(any)) {
            let Some(touch) = touches.get_mut(item.touch.index()) else { continue };
            let Some(direction) = choose(item, touch) else { continue };
            touch.effects |= Effects::COPIES;
            let range = item.host.intersection(touch.host);
            // A new record gets its pointers after its bytes.
            let bare = direction == Direction::ToDevice && touch.has(Effects::FRESH);
            if !bare && self.table[touch.id].attached {
                let attachments = &mut self.table.shard(touch.id.shard()).attachments;
                copy_around(attachments, work, direction, touch, range)?;
            } else {
                work.copy(direction, touch, range)?;
            }
        }
        Ok(())
    }

    /// Translates the kernel's arguments, or what `use_device_ptr` and `use_device_addr` ask for.
    #[cfg_attr(feature = "inline", inline(always))]
    pub(super) fn plan_addresses(&mut self) -> Result<(), Full> {
        let Construct { items, touches, addresses, directive, maps, .. } = self.construct;
        let wanted = match directive {
            Directive::Target => MapType::TARGET_PARAM,
            _ if maps.contains(MapType::RETURN_PARAM) => MapType::RETURN_PARAM,
            _ => return Ok(()),
        };
        for item in items.iter().filter(|item| item.has(wanted)) {
            addresses.add(match touches.get(item.touch.index()) {
                Some(touch) => touch.translate(item.base).0,
                None if item.has(MapType::NULL_IF_ABSENT) && !self.engine.is_unified() => 0,
                None => item.base.0,
            })?;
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
    touch: &Touch,
    mut rest: HostRange,
) -> Result<(), Full> {
    while !rest.is_empty()
        && let Some(span) = attachments.overlapping(rest.begin.0, rest.end.0)
    {
        let pointer = HostAddr(span.begin);
        work.copy(direction, touch, HostRange { end: pointer.max(rest.begin), ..rest })?;
        if direction == Direction::ToDevice && rest.contains(pointer.range(POINTER)) {
            work.patch(touch.translate(pointer), span.value)?;
        }
        rest.begin = HostAddr(span.end).min(rest.end);
    }
    work.copy(direction, touch, rest)
}
