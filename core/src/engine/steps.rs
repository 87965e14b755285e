//! The order of work in each directive, and when the locks are held.

use core::sync::atomic::Ordering::Relaxed;

use super::{Engine, Failed, Platform, Step, Stop};
use crate::event::{Audience, Event};
use crate::plan::{Effects, Item};
use crate::storage::{Buffer, Full};
use crate::{Construct, Device, DeviceError, Directive, MapType};

/// Copies of up to this many bytes take less time than another round of locking would.
pub(super) const INLINE_BYTES: usize = 32 << 10;

/// What other threads must not see before its transfers are done.
const ENTERING: Effects = Effects::FRESH.union(Effects::ATTACHES);

impl<P: Platform> Engine<P> {
    /// Takes a construct's first look at the table, as often as it must.
    #[cfg_attr(feature = "inline", inline(always))]
    pub(super) fn visit<R>(
        &self,
        construct: &mut Construct<P::Storage>,
        observed: bool,
        work: impl Fn(&mut Step<'_, '_, '_, P>) -> Result<R, Stop>,
    ) -> Result<R, Failed> {
        self.persist(
            construct,
            |construct| &mut construct.error,
            #[cfg_attr(feature = "inline", inline(always))]
            |engine, table, construct| work(&mut Step { engine, table, construct, observed }),
        )
    }

    /// Runs `work` with the locks that the construct's records need.
    #[cfg_attr(feature = "inline", inline(always))]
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

    #[inline(never)]
    pub(super) fn begin_entering(
        &self,
        construct: &mut Construct<P::Storage>,
        audience: Audience<'_>,
    ) -> Result<(), Failed> {
        if let (true, Some(lane), None) =
            (Self::LEASES && construct.is_target(), construct.lane, audience)
        {
            self.use_leases(construct, lane);
        }
        let entered = self.visit(
            construct,
            audience.is_some(),
            #[cfg_attr(feature = "inline", inline(always))]
            |step| step.enter(),
        );
        if entered.is_err() {
            return if construct.leased.is_empty() {
                entered
            } else {
                self.conclude(construct, entered, None)
            };
        }
        if let Some(observer) = audience {
            construct.tell_entering(self.is_unified(), observer);
        }
        if construct.progress.in_flight && construct.is_target() && !construct.progress.fused {
            return self.upload_before_kernel(construct, audience);
        }
        Ok(())
    }

    /// Lets other threads use the new data as soon as it has arrived.
    #[inline(never)]
    fn upload_before_kernel(
        &self,
        construct: &mut Construct<P::Storage>,
        audience: Audience<'_>,
    ) -> Result<(), Failed> {
        match self.transfer(construct, audience) {
            Ok(()) => self.revisit(construct, false, |step| step.land()),
            failed => return self.conclude(construct, failed, audience),
        }
        Ok(())
    }

    /// Makes the planned transfers, with no lock held.
    pub(super) fn transfer(
        &self,
        construct: &mut Construct<P::Storage>,
        audience: Audience<'_>,
    ) -> Result<(), Failed> {
        audience.inspect(|observer| observer.observe(&Event::Flush));
        let outcome = self.device.run(&construct.batch(None));
        construct.note(outcome)
    }

    #[inline(never)]
    pub(super) fn begin_other(
        &self,
        construct: &mut Construct<P::Storage>,
        audience: Audience<'_>,
    ) -> Result<(), Failed> {
        self.visit(
            construct,
            audience.is_some(),
            #[cfg_attr(feature = "inline", inline(always))]
            |step| step.exit_or_update(),
        )?;
        match (audience, construct.directive) {
            (None, _) => {}
            (Some(observer), Directive::Exit) => construct.tell_leaving(observer),
            (Some(observer), _) => construct.tell_updating(observer),
        }
        Ok(())
    }

    #[inline(never)]
    pub(super) fn conclude(
        &self,
        construct: &mut Construct<P::Storage>,
        mut outcome: Result<(), Failed>,
        audience: Audience<'_>,
    ) -> Result<(), Failed> {
        if let (true, Some(lane)) = (Self::LEASES && construct.uses_leases(), construct.lane) {
            self.return_leases(construct, lane);
        }
        if construct.is_target() {
            outcome = self.revisit(
                construct,
                audience.is_some(),
                #[cfg_attr(feature = "inline", inline(always))]
                |step| step.leave_kernel(outcome),
            );
            if let (Some(observer), Ok(())) = (audience, outcome) {
                construct.tell_leaving(observer);
                observer.observe(&Event::Wait);
            }
            if construct.has_work() {
                outcome = self.transfer(construct, audience);
            }
        }
        if construct.progress.pinned {
            self.end(construct, outcome);
        }
        if let (Some(observer), Ok(())) = (audience, outcome) {
            construct.tell_removed(observer);
        }
        outcome
    }

    /// What follows a construct's last batch.
    #[inline(never)]
    pub(super) fn end(&self, construct: &mut Construct<P::Storage>, outcome: Result<(), Failed>) {
        self.revisit(construct, false, |step| {
            step.land();
            match (outcome, step.construct.directive) {
                (Err(Failed), Directive::Enter) => {
                    step.undo_attachments();
                    step.release();
                }
                (Err(Failed), Directive::Exit) => step.restore(),
                _ => {}
            }
            step.retire();
        });
    }
}

impl<P: Platform> Step<'_, '_, '_, P> {
    /// The first half of a `Target`, or an `Enter`.
    #[cfg_attr(feature = "inline", inline(always))]
    fn enter(&mut self) -> Result<(), Stop> {
        self.plan_entering().inspect_err(|_| self.back_out())?;
        self.acquire(self.construct.is_target());
        let crowded = self.table.contended || self.construct.lane.is_some();
        if Engine::<P>::LEASES && crowded && self.construct.is_target() && !self.observed {
            self.take_leases();
        }
        if self.construct.progress.fused || self.construct.has_work() {
            self.take_off(ENTERING);
        }
        Ok(())
    }

    /// All of entering that can fail.
    #[cfg_attr(feature = "inline", inline(always))]
    fn plan_entering(&mut self) -> Result<(), Stop> {
        self.resolve_entering()?;
        let (maps, moves) = (self.construct.maps, MapType::ALWAYS | MapType::PTR_AND_OBJ);
        let attaches_in_place = || maps.contains(MapType::ATTACH) && self.engine.is_zero_copy();
        if self.construct.progress.fresh > 0 || maps.intersects(moves) || attaches_in_place() {
            if self.construct.progress.fresh > 0 {
                self.place()?;
            }
            self.plan_uploads()?;
            self.attach()?;
        }
        self.plan_addresses()?;
        if self.engine.config.remote && self.construct.is_target() {
            self.fuse()?;
        }
        self.remember()?;
        self.copy_if_small()
    }

    /// Plans the copies back now, so that the whole construct is one batch with one wait. That is
    /// sound because its new records stay busy, so it is sure to be their last user. It also makes
    /// other threads wait for the kernel, so it is left off for a while after one had to.
    #[inline(never)]
    fn fuse(&mut self) -> Result<(), Full> {
        let (sharing, progress) = (self.engine.sharing.load(Relaxed), self.construct.progress);
        if sharing > 0 && (progress.fresh > 0 || progress.effects.contains(Effects::ATTACHES)) {
            self.engine.sharing.store(sharing - 1, Relaxed);
            return Ok(());
        }
        self.construct.progress.fused = true;
        self.plan_downloads(is_early)
    }

    #[cfg_attr(feature = "inline", inline(always))]
    fn exit_or_update(&mut self) -> Result<(), Stop> {
        let resolved = self.resolve_existing().and_then(|()| Ok(self.remember()?));
        resolved.inspect_err(|_| self.construct.reset())?;
        let planned = if self.construct.directive == Directive::Exit {
            self.release();
            self.plan_leaving()
        } else {
            self.plan_update()
        };
        if let Err(stop) = planned.map_err(Stop::from).and_then(|()| self.copy_if_small()) {
            self.restore();
            self.construct.reset();
            return Err(stop);
        }
        self.depart();
        Ok(())
    }

    /// The second half of a `Target`. After a failure it only undoes the first half.
    #[cfg_attr(feature = "inline", inline(always))]
    fn leave_kernel(&mut self, outcome: Result<(), Failed>) -> Result<(), Failed> {
        if self.construct.progress.in_flight {
            self.land();
        }
        let mut outcome = outcome.map_err(|Failed| Stop::Failed);
        if Engine::<P>::LEASES && !self.construct.leased.is_empty() {
            outcome = outcome.and(self.adopt_revoked().map_err(Stop::from));
        }
        outcome = outcome.and_then(|()| Ok(self.remember()?));
        self.release();
        outcome =
            outcome.and_then(|()| Ok(self.plan_leaving()?)).and_then(|()| self.copy_if_small());
        if outcome.is_err() {
            self.construct.work.clear();
            self.undo_attachments();
        }
        self.depart();
        outcome.map_err(|stop| stop.explain(&mut self.construct.error))
    }

    #[cfg_attr(feature = "inline", inline(always))]
    fn plan_leaving(&mut self) -> Result<(), Full> {
        let (maps, progress) = (self.construct.maps, &self.construct.progress);
        if !maps.contains(MapType::ALWAYS) && !progress.effects.contains(Effects::LAST) {
            return Ok(());
        }
        let fused = progress.fused;
        self.plan_downloads(|item, effects| {
            item.downloads(effects) && !(fused && is_early(item, effects))
        })
    }

    /// Makes the planned copies at once if they are cheap. An observer hears of them first.
    #[cfg_attr(feature = "inline", inline(always))]
    fn copy_if_small(&mut self) -> Result<(), Stop> {
        let work = &mut self.construct.work;
        if (1..=INLINE_BYTES).contains(&work.bytes) && !self.engine.config.remote && !self.observed
        {
            let outcome: Result<(), DeviceError> = self.engine.device.run(&work.batch(None));
            work.clear();
            self.construct.note(outcome).map_err(|Failed| Stop::Failed)?;
        }
        Ok(())
    }

    /// Ends the construct now if nothing is left to copy and the locks can be had. Otherwise
    /// protects its records until [`Engine::end`].
    #[cfg_attr(feature = "inline", inline(always))]
    fn depart(&mut self) {
        if self.construct.has_work() || self.table.need(self.construct.progress.shards).is_err() {
            self.take_off(Effects::LAST);
            self.construct.progress.left = true;
        } else if self.construct.progress.effects.intersects(Effects::LAST | Effects::LOST) {
            self.retire();
        }
    }

    /// Keeps each record's present state for the observer.
    #[cfg_attr(feature = "inline", inline(always))]
    fn remember(&mut self) -> Result<(), Full> {
        if self.observed { self.copy_records() } else { Ok(()) }
    }

    #[inline(never)]
    fn copy_records(&mut self) -> Result<(), Full> {
        self.construct.mark_counted();
        let Construct { touches, before, .. } = self.construct;
        before.keep(0);
        touches.iter().try_for_each(|touch| before.add(self.table[touch.id]))
    }
}

/// Whether a `from` item of a `Target` is known to be copied back before the kernel has run.
fn is_early(item: &Item, effects: Effects) -> bool {
    item.has(MapType::ALWAYS) || effects.contains(Effects::FRESH)
}
