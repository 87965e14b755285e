//! Changing the counts, and keeping records safe while no lock is held.

use super::{Platform, Step};
use crate::Construct;
use crate::construct::Effects;
use crate::table::ShardSet;

impl<P: Platform> Step<'_, '_, '_, P> {
    /// Adds the construct's shares to the counts, and pins the records if it will come back.
    #[inline(always)]
    pub(super) fn acquire(&mut self, pin: bool) {
        let Construct { touches, progress, .. } = self.construct;
        for touch in touches.iter() {
            let record = &mut self.table[touch.id];
            record.mapping.counts.add(touch.share);
            record.pins += u32::from(pin);
            progress.shards |= match touch.has(Effects::FRESH) {
                true => record.shards,
                false => ShardSet::single(touch.id.shard()),
            };
        }
        progress.pinned = pin && !touches.is_empty();
    }

    /// Takes the construct's shares from the counts, and notes which mappings that ends.
    #[inline(always)]
    pub(super) fn release(&mut self) {
        let Construct { touches, progress, .. } = self.construct;
        for touch in touches.iter_mut() {
            let record = &mut self.table[touch.id];
            let counts = &mut record.mapping.counts;
            let end = if counts.is_zero() { Effects::LOST } else { Effects::LAST };
            touch.share = counts.take(touch.share);
            if counts.is_zero() {
                touch.effects |= end;
                progress.effects |= end;
                progress.shards |= record.shards;
            }
        }
    }

    /// Undoes [`release`](Self::release).
    #[cold]
    pub(super) fn restore(&mut self) {
        for touch in self.construct.touches.iter_mut() {
            self.table[touch.id].mapping.counts.add(touch.share);
            touch.effects -= Effects::LAST;
        }
    }

    pub(super) fn pin(&mut self) {
        self.construct.touches.iter().for_each(|touch| self.table[touch.id].pins += 1);
        self.construct.progress.pinned = true;
    }

    /// Marks the records for transfers that run with no lock held. Other threads wait for those
    /// with any of the `exclusive` effects.
    pub(super) fn take_off(&mut self, exclusive: Effects) {
        let Construct { touches, progress, .. } = self.construct;
        for touch in touches.iter_mut() {
            touch.effects.set(Effects::BUSY, touch.has(exclusive));
            let record = &mut self.table[touch.id];
            record.busy += u8::from(touch.has(Effects::BUSY));
            record.copies += u32::from(touch.has(Effects::COPIES));
            progress.shards |= record.shards;
        }
        progress.in_flight = true;
    }

    /// The planned transfers are over.
    #[inline(always)]
    pub(super) fn land(&mut self) {
        let Construct { touches, progress, work, .. } = self.construct;
        work.clear();
        if core::mem::take(&mut progress.in_flight) {
            for touch in touches.iter_mut() {
                let record = &mut self.table[touch.id];
                record.busy -= u8::from(touch.has(Effects::BUSY));
                record.copies -= u32::from(touch.has(Effects::COPIES));
                touch.effects -= Effects::BUSY | Effects::COPIES;
            }
        }
    }

    /// Lets go of the records: unlists those that the construct ended, and frees each unlisted
    /// one that no other construct will come back to.
    #[inline(always)]
    pub(super) fn retire(&mut self) {
        let pinned = core::mem::take(&mut self.construct.progress.pinned);
        for index in 0..self.construct.touches.len() {
            let touch = self.construct.touches[index];
            let record = &mut self.table[touch.id];
            record.pins -= u32::from(pinned);
            let (unused, last) = (record.pins == 0, touch.has(Effects::LAST));
            let listed = record.listed && !last;
            if last {
                self.table.unlist(touch.id);
            }
            if unused && !listed {
                self.destroy(touch.id);
            }
        }
    }

    /// Undoes all that entering did before it changed a count.
    #[cold]
    pub(super) fn back_out(&mut self) {
        self.undo_attachments();
        for index in 0..self.construct.touches.len() {
            let touch = self.construct.touches[index];
            if touch.has(Effects::FRESH) {
                if self.table[touch.id].listed {
                    self.table.unlist(touch.id);
                }
                self.destroy(touch.id);
            }
        }
        self.construct.reset();
    }
}
