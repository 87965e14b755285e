//! A construct from its first look at the table to its last.

use super::{Engine, Platform};
use crate::construct::Stage;
use crate::device::Launch;
use crate::event::{Audience, Event};
use crate::lock::Locking;
use crate::pool::Shortage;
use crate::rules::Stop;
use crate::storage::{Buffer, Storage};
use crate::{Cause, Construct, Device, DeviceError, Directive, Error, MapType};

/// A step failed, and the construct's `error` says why.
#[derive(Clone, Copy)]
struct Failed;

impl<S: Storage> Construct<S> {
    #[inline]
    fn has_copies_before_batch(&self) -> bool {
        let uploads_first = self.progress.uploading && self.is_target() && !self.progress.one_batch;
        uploads_first || self.has_sections()
    }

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
        c.progress.observed = observer.is_some();
        if observer.is_some() {
            c.snapshot.items.keep(0);
            c.snapshot.pointers.keep(0);
        }
        let needs_table = c.maps.intersects(MapType::STORAGE | MapType::ATTACH);
        if needs_table {
            if c.progress.begun {
                c.reset();
            }
            if !self.decide(c) {
                self.retry(c).map_err(|Failed| c.error)?;
            }
            c.progress.begun = true;
        }
        observer.inspect(|&observer| c.emit_begun(observer));
        if needs_table && c.has_copies_before_batch() {
            self.copy_before_batch(c, observer).map_err(|Failed| c.error)?;
        }
        Ok(())
    }

    #[inline]
    fn decide(&self, c: &mut Construct<P::Storage>) -> bool {
        match c.directive {
            // Where speed counts for more than size, each directive gets code of its own.
            _ if !cfg!(feature = "inline") => self.locked(|table| table.begin(c, c.directive)),
            Directive::Target => self.decide_as(c, || Directive::Target),
            Directive::Enter => self.decide_as(c, || Directive::Enter),
            Directive::Exit => self.decide_as(c, || Directive::Exit),
            Directive::Update => self.decide_as(c, || Directive::Update),
        }
    }

    #[inline(never)]
    fn decide_as(&self, c: &mut Construct<P::Storage>, directive: impl Fn() -> Directive) -> bool {
        self.locked(
            #[cfg_attr(feature = "inline", inline(always))]
            |table| table.begin(c, directive()),
        )
    }

    /// Allocates or waits, and decides again, for as long as that can help.
    #[cold]
    fn retry(&self, c: &mut Construct<P::Storage>) -> Result<(), Failed> {
        let mut rounds = 0u32;
        let outcome = loop {
            let attempt = match c.stop {
                Stop::Short(Shortage::Memory(layout)) => self.deliver(layout, |delivery| {
                    if let Some(new) = delivery.filter(|_| !self.is_pooled && c.placing.padding > 0)
                    {
                        self.device.mark_padding(new.addr.range(c.placing.padding));
                    }
                    c.delivery = delivery.take();
                    let decided = self.decide(c);
                    *delivery = c.delivery.take();
                    decided
                }),
                Stop::Wait if P::Locking::pause(rounds) => {
                    rounds = rounds.saturating_add(1);
                    self.free_surplus();
                    Ok(self.decide(c))
                }
                _ => break Err(Failed),
            };
            match attempt {
                Ok(true) => break Ok(()),
                Ok(false) => {}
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
        outcome.or_else(|Failed| self.leave(c, Err(Failed), observer))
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
    #[inline]
    pub fn finish(
        &self,
        c: &mut Construct<P::Storage>,
        outcome: Result<(), DeviceError>,
        observer: Audience<'_>,
    ) -> Result<(), Error> {
        let mut outcome = c.note(outcome);
        if c.progress.stage != Stage::Idle || c.progress.has_surplus || observer.is_some() {
            outcome = self.leave(c, outcome, observer);
        }
        outcome.map_err(|Failed| c.error)
    }

    /// Takes the construct through the stages that it has left.
    #[inline(never)]
    fn leave(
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
            _ => _ = self.leave(c, Err(Failed), None),
        }
    }
}
