//! A construct from its first look at the table to its last.

use super::{Engine, Platform};
use crate::construct::Stage;
use crate::device::Launch;
use crate::event::{Audience, Event};
use crate::lock::Locking;
use crate::pool::{Delivery, Shortage};
use crate::rules::Stop;
use crate::storage::{Buffer, Storage};
use crate::{Cause, Construct, Device, DeviceError, Error, MapType};

/// A step failed, and the construct's `error` says why.
#[derive(Clone, Copy)]
struct Failed;

impl<S: Storage> Construct<S> {
    /// Keeps a failure as the construct's error.
    #[inline]
    fn note(&mut self, outcome: Result<(), impl Into<Cause>>) -> Result<(), Failed> {
        outcome.map_err(|cause| {
            self.error = Error::from(cause);
            Failed
        })
    }
}

impl<P: Platform> Engine<P> {
    /// Runs a whole construct. `launch` gets a `Target`'s arguments and describes its kernel.
    pub fn run(
        &self,
        construct: &mut Construct<P::Storage>,
        launch: impl for<'a> FnOnce(&'a [usize]) -> Option<Launch<'a>>,
        observer: Audience<'_>,
    ) -> Result<(), Error> {
        self.begin(construct, observer)?;
        let launch = launch(construct.addresses());
        let outcome = match launch.is_some() || construct.has_work() {
            true => self.device.run(&construct.batch(launch)),
            false => Ok(()),
        };
        self.finish(construct, outcome, observer)
    }

    /// Decides a construct. Unless this fails, the device must then run the construct's
    /// [`batch`](Construct::batch), and some thread must call [`finish`](Self::finish).
    #[cfg_attr(feature = "inline", inline(always))]
    pub fn begin(
        &self,
        c: &mut Construct<P::Storage>,
        observer: Audience<'_>,
    ) -> Result<(), Error> {
        if c.progress.begun {
            c.reset();
        }
        c.observed = observer.is_some();
        if c.observed {
            c.snapshot.items.keep(0);
            c.snapshot.pointers.keep(0);
        }
        if c.maps.intersects(MapType::STORAGE | MapType::ATTACH)
            && let Err(stop) = self.decide(c, &mut None)
        {
            self.retry(c, stop).map_err(|Failed| c.error)?;
        }
        c.progress.begun = true;
        observer.inspect(|&observer| c.emit_begun(observer));
        let uploads_first = c.progress.uploading && c.is_target() && !c.progress.one_batch;
        if uploads_first || c.has_sections() {
            self.copy_before_batch(c, observer).map_err(|Failed| c.error)?;
        }
        Ok(())
    }

    #[inline(never)]
    fn decide(&self, c: &mut Construct<P::Storage>, delivery: &mut Delivery) -> Result<(), Stop> {
        self.locked(
            #[cfg_attr(feature = "inline", inline(always))]
            |table| table.begin(c, delivery),
        )
    }

    /// Allocates or waits, and decides again, for as long as that can help.
    #[cold]
    fn retry(&self, c: &mut Construct<P::Storage>, mut stop: Stop) -> Result<(), Failed> {
        let mut rounds = 0u32;
        let outcome = loop {
            let attempt = match stop {
                Stop::Short(Shortage::Memory(layout)) => self.deliver(layout, |delivery| {
                    if let Some(new) = delivery.filter(|_| !self.is_pooled && c.placing.padding > 0)
                    {
                        self.device.mark_padding(new.addr.range(c.placing.padding));
                    }
                    self.decide(c, delivery)
                }),
                Stop::Wait if P::Locking::pause(rounds) => {
                    rounds = rounds.saturating_add(1);
                    self.free_surplus();
                    Ok(self.decide(c, &mut None))
                }
                _ => break Err(Failed),
            };
            match attempt {
                Ok(Ok(())) => break Ok(()),
                Ok(Err(again)) => stop = again,
                Err(error) => {
                    c.error.cause = error.into();
                    self.locked(|table| table.roll_back(c));
                    break Err(Failed);
                }
            }
        };
        self.free_surplus();
        outcome
    }

    /// Makes the copies that are no part of the construct's batch: an update's strided ones, or a
    /// `target`'s uploads, so that other threads can use the new data while the kernel runs.
    #[inline(never)]
    fn copy_before_batch(
        &self,
        c: &mut Construct<P::Storage>,
        observer: Audience<'_>,
    ) -> Result<(), Failed> {
        let outcome = if c.has_sections() {
            let copied =
                c.strided_copies().try_for_each(|(route, shape)| self.device.copy(route, &shape));
            c.note(copied)
        } else {
            self.transfer(c, observer).inspect(|()| self.locked(|table| table.end_copies(c)))
        };
        outcome.or_else(|Failed| self.end(c, Err(Failed), observer))
    }

    #[inline]
    fn transfer(
        &self,
        c: &mut Construct<P::Storage>,
        observer: Audience<'_>,
    ) -> Result<(), Failed> {
        observer.inspect(|observer| observer.observe(&Event::Flush));
        let outcome = self.device.run(&c.batch(None));
        c.note(outcome)
    }

    /// Ends a construct whose batch had this `outcome`.
    #[cfg_attr(feature = "inline", inline(always))]
    pub fn finish(
        &self,
        c: &mut Construct<P::Storage>,
        outcome: Result<(), DeviceError>,
        observer: Audience<'_>,
    ) -> Result<(), Error> {
        let mut outcome = c.note(outcome);
        if c.progress.stage != Stage::Idle || c.progress.has_surplus || observer.is_some() {
            outcome = self.end(c, outcome, observer);
        }
        outcome.map_err(|Failed| c.error)
    }

    #[inline(never)]
    fn end(
        &self,
        c: &mut Construct<P::Storage>,
        mut outcome: Result<(), Failed>,
        observer: Audience<'_>,
    ) -> Result<(), Failed> {
        let left_kernel = c.progress.stage == Stage::Running;
        if left_kernel {
            let planned = self.locked(
                #[cfg_attr(feature = "inline", inline(always))]
                |table| table.leave_kernel(c, outcome.is_ok()),
            );
            outcome = outcome.and(c.note(planned));
        }
        if let (Some(observer), Ok(()), true) = (observer, outcome, c.is_target()) {
            c.emit_left(observer);
            observer.observe(&Event::Wait);
        }
        if c.progress.stage == Stage::Copying {
            if left_kernel {
                outcome = self.transfer(c, observer);
            }
            self.locked(
                #[cfg_attr(feature = "inline", inline(always))]
                |table| table.conclude(c, outcome.is_ok()),
            );
        }
        if c.progress.has_surplus {
            self.free_surplus();
        }
        if let (Some(observer), Ok(())) = (observer, outcome) {
            c.emit_removed(observer);
        }
        outcome
    }

    /// In the child of a `fork`, ends a construct whose thread is gone as if its device had failed.
    /// If it was not running, nothing happens.
    #[cold]
    pub fn abandon(&self, c: &mut Construct<P::Storage>) {
        match c.progress.stage {
            Stage::Allocating => self.locked(|table| table.roll_back(c)),
            _ => _ = self.end(c, Err(Failed), None),
        }
    }
}
