//! The order of work in each directive, and when the locks are held.

use core::sync::atomic::Ordering::Relaxed;

use super::{Engine, Platform, Step, Stop};
use crate::construct::{Effects, Item};
use crate::event::{Audience, Event};
use crate::storage::Buffer;
use crate::{Construct, Device, Directive, Error, MapType};

/// Copies of up to this many bytes take less time than another round of locking would.
const INLINE_BYTES: usize = 32 << 10;

/// What other threads must not see before its transfers are done.
const ENTERING: Effects = Effects::FRESH.union(Effects::ATTACHES);

impl<P: Platform> Engine<P> {
    /// Runs `work` with the locks that the construct's records need.
    #[inline(always)]
    fn revisit<R>(
        &self,
        construct: &mut Construct<P::Storage>,
        observed: bool,
        work: impl FnOnce(&mut Step<'_, '_, '_, P>) -> R,
    ) -> R {
        self.locked(construct.progress.shards, |engine, table| {
            work(&mut Step { engine, table, construct, observed })
        })
    }

    pub(super) fn begin_entering(
        &self,
        construct: &mut Construct<P::Storage>,
        audience: Audience<'_>,
    ) -> Result<(), Error> {
        let observed = audience.is_some();
        self.attempt(|engine, table| Step { engine, table, construct, observed }.enter())?;
        if let Some(observer) = audience {
            construct.tell_entering(self.unified_memory.load(Relaxed), observer);
        }
        let progress = construct.progress;
        if construct.directive == Directive::Target && progress.in_flight && !progress.fused {
            audience.inspect(|observer| observer.observe(&Event::Flush));
            // Other threads may use the new data as soon as it has arrived.
            if let Err(error) = self.device.run(&construct.batch(None)) {
                return self.conclude(construct, Err(error.into()), audience);
            }
            self.revisit(construct, observed, |step| step.land());
        }
        Ok(())
    }

    pub(super) fn begin_other(
        &self,
        construct: &mut Construct<P::Storage>,
        audience: Audience<'_>,
    ) -> Result<(), Error> {
        let observed = audience.is_some();
        self.attempt(|engine, table| Step { engine, table, construct, observed }.exit_or_update())?;
        match (audience, construct.directive) {
            (None, _) => {}
            (Some(observer), Directive::Exit) => construct.tell_leaving(observer),
            (Some(observer), _) => construct.tell_updating(observer),
        }
        Ok(())
    }

    pub(super) fn conclude(
        &self,
        construct: &mut Construct<P::Storage>,
        mut outcome: Result<(), Error>,
        audience: Audience<'_>,
    ) -> Result<(), Error> {
        let observed = audience.is_some();
        if construct.directive == Directive::Target {
            self.revisit(construct, observed, |step| step.leave_kernel(&mut outcome));
            if let (Some(observer), Ok(())) = (audience, &outcome) {
                construct.tell_leaving(observer);
                observer.observe(&Event::Wait);
            }
            if construct.progress.in_flight {
                audience.inspect(|observer| observer.observe(&Event::Flush));
                outcome = self.device.run(&construct.batch(None)).map_err(Error::from);
            }
        }
        if construct.progress.pinned {
            self.revisit(construct, observed, |step| step.end(outcome.is_ok()));
        }
        if let (Some(observer), Ok(())) = (audience, &outcome) {
            construct.tell_removed(observer);
        }
        outcome
    }
}

impl<P: Platform> Step<'_, '_, '_, P> {
    /// The first half of a `Target`, or an `Enter`.
    #[inline(always)]
    fn enter(&mut self) -> Result<(), Stop> {
        if let Err(stop) = self.plan_entering() {
            self.back_out();
            return Err(stop);
        }
        let is_target = self.construct.directive == Directive::Target;
        self.acquire(is_target || !self.construct.work.is_empty());
        if self.construct.progress.fused || !self.construct.work.is_empty() {
            self.take_off(ENTERING);
        }
        Ok(())
    }

    /// All of entering that can fail.
    #[inline(always)]
    fn plan_entering(&mut self) -> Result<(), Stop> {
        self.resolve_entering()?;
        let fresh = self.construct.progress.effects.contains(Effects::FRESH);
        if fresh {
            self.place()?;
        }
        if fresh || self.construct.maps.contains(MapType::ALWAYS) {
            self.plan_uploads()?;
        }
        if fresh || self.construct.maps.intersects(MapType::ALWAYS | MapType::PTR_AND_OBJ) {
            self.attach()?;
        }
        self.plan_addresses()?;
        if self.engine.config.remote && self.construct.directive == Directive::Target {
            self.fuse()?;
        }
        self.remember()?;
        Ok(self.copy_if_small()?)
    }

    /// Plans the copies back now, so that the whole construct is one batch with one wait. That is
    /// sound because its new records stay busy, so it is sure to be their last user. It also makes
    /// other threads wait for the kernel, so it is left off for a while after one had to.
    fn fuse(&mut self) -> Result<(), Error> {
        let sharing = self.engine.sharing.load(Relaxed);
        if sharing > 0 && self.construct.progress.effects.intersects(ENTERING) {
            self.engine.sharing.store(sharing - 1, Relaxed);
            return Ok(());
        }
        self.construct.progress.fused = true;
        self.plan_downloads(is_early)
    }

    #[inline(always)]
    fn exit_or_update(&mut self) -> Result<(), Stop> {
        let planned = self.resolve_existing().and_then(|()| Ok(self.remember()?));
        planned.inspect_err(|_| self.construct.reset())?;
        let planned = if self.construct.directive == Directive::Exit {
            self.release();
            self.plan_leaving()
        } else {
            self.plan_update()
        };
        if let Err(error) = planned.and_then(|()| self.copy_if_small()) {
            self.restore();
            self.construct.reset();
            return Err(error.into());
        }
        self.depart();
        Ok(())
    }

    /// The second half of a `Target`. After a failure it only undoes the first half.
    #[inline(always)]
    fn leave_kernel(&mut self, outcome: &mut Result<(), Error>) {
        self.land();
        if outcome.is_ok() {
            *outcome = self.remember();
        }
        self.release();
        if outcome.is_ok() {
            *outcome = self.plan_leaving().and_then(|()| self.copy_if_small());
        }
        if outcome.is_err() {
            self.construct.work.clear();
            self.undo_attachments();
        }
        self.depart();
    }

    #[inline(always)]
    fn plan_leaving(&mut self) -> Result<(), Error> {
        let Construct { maps, progress, .. } = *self.construct;
        if !maps.contains(MapType::ALWAYS) && !progress.effects.contains(Effects::LAST) {
            return Ok(());
        }
        self.plan_downloads(|item, effects| {
            item.downloads(effects) && !(progress.fused && is_early(item, effects))
        })
    }

    /// Makes the planned copies at once if they are cheap. An observer hears of them first.
    #[inline(always)]
    fn copy_if_small(&mut self) -> Result<(), Error> {
        let work = &mut self.construct.work;
        if (1..=INLINE_BYTES).contains(&work.bytes) && !self.engine.config.remote && !self.observed
        {
            self.engine.device.run(&work.batch(None))?;
            work.clear();
        }
        Ok(())
    }

    /// Ends the construct now if nothing is left to copy and the locks can be had. Otherwise
    /// protects its records until [`end`](Self::end).
    #[inline(always)]
    fn depart(&mut self) {
        if self.construct.work.is_empty() && self.table.need(self.construct.progress.shards).is_ok()
        {
            return self.retire();
        }
        if !self.construct.progress.pinned {
            self.pin();
        }
        self.take_off(Effects::LAST);
    }

    /// What follows a construct's last batch.
    fn end(&mut self, succeeded: bool) {
        self.land();
        match (succeeded, self.construct.directive) {
            (false, Directive::Enter) => {
                self.undo_attachments();
                self.release();
            }
            (false, Directive::Exit) => self.restore(),
            _ => {}
        }
        self.retire();
    }

    /// Keeps each record's present state for the observer.
    #[inline(always)]
    fn remember(&mut self) -> Result<(), Error> {
        if self.observed {
            let Construct { touches, before, .. } = self.construct;
            before.keep(0);
            touches.iter().try_for_each(|touch| before.add(self.table[touch.id]))?;
        }
        Ok(())
    }
}

/// Whether a `from` item of a `Target` is known to be copied back before the kernel has run.
fn is_early(item: &Item, effects: Effects) -> bool {
    item.has(MapType::ALWAYS) || effects.contains(Effects::FRESH)
}
