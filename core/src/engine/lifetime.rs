//! Changing the counts, and keeping records safe while no lock is held.

use super::{Engine, Platform, Step};
use crate::Construct;
use crate::plan::{Effects, Touch};
use crate::table::{RecordId, ShardSet};

impl<P: Platform> Step<'_, '_, '_, P> {
    /// Adds the construct's shares to the counts, and pins the records if it will come back.
    #[cfg_attr(feature = "inline", inline(always))]
    pub(super) fn acquire(&mut self, pin: bool) {
        let Construct { touches, progress, .. } = self.construct;
        for touch in touches.iter() {
            let record = &mut self.table[touch.id];
            record.tally.add(touch.share);
            record.pins += u32::from(pin);
        }
        progress.shards = self.table.held();
        progress.pinned = pin && !touches.is_empty();
    }

    /// Takes the construct's shares from the counts and its pins from the records, and notes which
    /// mappings that ends. Before the locks go, the records are retired or pinned again.
    #[cfg_attr(feature = "inline", inline(always))]
    pub(super) fn release(&mut self) {
        let Construct { touches, progress, .. } = self.construct;
        let pinned = u32::from(core::mem::take(&mut progress.pinned));
        for touch in touches.iter_mut() {
            let record = &mut self.table[touch.id];
            record.pins -= pinned;
            if Engine::<P>::LEASES
                && record.lessees != ShardSet::EMPTY
                && record.tally.ends_with(touch.share)
            {
                self.engine.revoke(touch.id, record);
            }
            let before = record.tally;
            touch.share = record.tally.take(touch.share);
            if record.tally.is_zero() {
                let end = if before.is_zero() { Effects::LOST } else { Effects::LAST };
                touch.effects |= end;
                progress.effects |= end;
                progress.shards |= record.shards;
            }
        }
    }

    /// Gives back to the counts what [`release`](Self::release) took.
    #[cold]
    pub(super) fn restore(&mut self) {
        for touch in self.construct.touches.iter_mut() {
            // Another thread may have deleted it meanwhile.
            if self.table[touch.id].is_listed() {
                self.table[touch.id].tally.add(touch.share);
            }
            touch.effects -= Effects::LAST;
        }
    }

    /// Pins and marks the records for transfers that run with no lock held. Other threads wait
    /// for those with any of the `exclusive` effects.
    pub(super) fn take_off(&mut self, exclusive: Effects) {
        let Construct { touches, progress, .. } = self.construct;
        for touch in touches.iter_mut() {
            touch.effects.set(Effects::BUSY, touch.has(exclusive));
            let record = &mut self.table[touch.id];
            record.pins += u32::from(!progress.pinned);
            record.busy += u8::from(touch.has(Effects::BUSY));
            record.copies += u16::from(touch.has(Effects::COPIES));
            progress.shards |= record.shards;
        }
        (progress.pinned, progress.in_flight) = (true, true);
    }

    /// The transfers that took off are over.
    pub(super) fn land(&mut self) {
        let Construct { touches, progress, work, .. } = self.construct;
        work.clear();
        progress.in_flight = false;
        for touch in touches.iter_mut() {
            let record = &mut self.table[touch.id];
            record.busy -= u8::from(touch.has(Effects::BUSY));
            record.copies -= u16::from(touch.has(Effects::COPIES));
            touch.effects -= Effects::BUSY | Effects::COPIES;
        }
    }

    /// Lets go of the records: unlists those that the construct ended, and frees each unlisted
    /// one that no other construct will come back to.
    #[cfg_attr(feature = "inline", inline(always))]
    pub(super) fn retire(&mut self) {
        let pinned = u32::from(core::mem::take(&mut self.construct.progress.pinned));
        // Backwards, since the index is quickest to lose what it gained last.
        for index in (0..self.construct.touches.len()).rev() {
            let Touch { id, effects, .. } = self.construct.touches[index];
            if effects.contains(Effects::LAST) {
                self.table.unlist(id);
            }
            let record = &mut self.table[id];
            record.pins -= pinned;
            if record.pins == 0 && !record.is_listed() {
                self.destroy(id);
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
                self.discard(touch.id);
            }
        }
        self.construct.reset();
    }

    #[cold]
    pub(super) fn discard(&mut self, id: RecordId) {
        self.table.unlist(id);
        self.destroy(id);
    }
}
