//! Streams for drivers that have none: each operation waits for the signal of the one before.

use std::time::Duration;

use crate::{EVENTS, Result};

/// How long a wait spins before it sleeps. Waking takes some tens of microseconds.
pub const SPIN: Duration = Duration::from_millis(1);

/// The most operations that a stream has in flight.
pub const MAX_IN_FLIGHT: usize = 64;

/// The number of the signal that keeps the times of a kernel.
pub const STAMP: usize = MAX_IN_FLIGHT;

/// A driver's completion signals, with numbers below [`MAX_IN_FLIGHT`], and [`STAMP`].
pub trait Signals {
    /// The driver's handle for one.
    type Signal: Copy;

    /// Makes signal number `index`, unsignalled.
    fn create(&self, index: usize) -> Result<Self::Signal>;

    /// Destroys one that nothing refers to.
    fn destroy(&self, signal: Self::Signal);

    /// Makes one unsignalled again.
    fn reset(&self, signal: Self::Signal) -> Result;

    /// Whether the `last` of a stream's signals, which follows those `before`, needs no wait.
    fn test(&self, last: Self::Signal, before: &[Self::Signal]) -> Result<bool>;

    /// Waits for it, and reports a failure of any of them.
    fn wait(&self, last: Self::Signal, before: &[Self::Signal]) -> Result;
}

/// The signals that order an operation.
#[derive(Clone, Copy, Debug)]
pub struct SignalPair<S> {
    /// What it must wait for.
    pub after: Option<S>,
    /// What it signals.
    pub done: S,
}

impl<S> SignalPair<S> {
    /// What it must wait for, as drivers take it: a count, and null or the address of a list.
    pub fn waits(&self) -> (u32, *const S) {
        self.after.as_ref().map_or((0, std::ptr::null()), |after| (1, after))
    }
}

/// Operations in order.
pub struct SignalStream<S: Signals> {
    source: S,
    signals: Vec<S::Signal>,
    /// How many signals belong to operations since the last wait.
    used: usize,
    /// How many signals need a reset before they serve again, from `used` on.
    stale: usize,
    /// The value of `used` at each event; zero if a wait has passed it.
    events: [usize; EVENTS],
    /// Signal number [`STAMP`], or the one in whose place it stands.
    stamp: Option<S::Signal>,
    /// That place, until the next wait.
    stamped: Option<usize>,
}

impl<S: Signals> SignalStream<S> {
    /// An empty stream.
    pub fn new(source: S) -> Self {
        Self {
            source,
            signals: Vec::new(),
            used: 0,
            stale: 0,
            events: [0; EVENTS],
            stamp: None,
            stamped: None,
        }
    }

    /// Adds the operation that `submit` queues, unless that fails.
    pub fn push(&mut self, submit: impl FnOnce(SignalPair<S::Signal>) -> Result) -> Result {
        self.prepare()?;
        self.submit(submit)
    }

    /// The same, with a signal that no other operation uses. There is a wait between any two.
    pub fn push_stamped(&mut self, submit: impl FnOnce(SignalPair<S::Signal>) -> Result) -> Result {
        self.prepare()?;
        // After a failure to submit, it is in its place already.
        if self.stamped.is_none() {
            let stamp = match self.stamp {
                Some(stamp) => self.source.reset(stamp).map(|()| stamp)?,
                None => self.source.create(STAMP)?,
            };
            self.stamp = Some(std::mem::replace(&mut self.signals[self.used], stamp));
            self.stamped = Some(self.used);
        }
        self.submit(submit)
    }

    /// That signal, if its operation has been waited for.
    pub fn stamp(&self) -> Option<S::Signal> {
        self.stamp.filter(|_| self.stamped.is_none())
    }

    /// The signal of the last operation since a wait.
    pub fn last(&self) -> Option<S::Signal> {
        self.signals[..self.used].last().copied()
    }

    /// Where its signals come from.
    pub fn source(&self) -> &S {
        &self.source
    }

    /// Readies the next signal.
    fn prepare(&mut self) -> Result {
        if self.used == MAX_IN_FLIGHT {
            self.wait()?;
        }
        if self.used == self.signals.len() {
            self.signals.push(self.source.create(self.used)?);
        } else if self.used < self.stale {
            self.source.reset(self.signals[self.used])?;
        }
        Ok(())
    }

    fn submit(&mut self, submit: impl FnOnce(SignalPair<S::Signal>) -> Result) -> Result {
        submit(SignalPair { after: self.last(), done: self.signals[self.used] })?;
        self.used += 1;
        self.stale = self.stale.max(self.used);
        Ok(())
    }

    /// See [`crate::Stream::record_event`].
    pub fn record_event(&mut self, event: usize) -> Result {
        self.events[event] = self.used;
        Ok(())
    }

    /// See [`crate::Stream::wait_for_event`].
    pub fn wait_for_event(&mut self, event: usize) -> Result {
        self.wait_until(self.events[event])
    }

    /// See [`crate::Stream::is_idle`].
    pub fn is_idle(&mut self) -> Result<bool> {
        let signals = self.signals[..self.used].split_last();
        signals.map_or(Ok(true), |(&last, before)| self.source.test(last, before))
    }

    /// See [`crate::Stream::wait`].
    pub fn wait(&mut self) -> Result {
        self.wait_until(self.used)?;
        (self.used, self.events) = (0, [0; EVENTS]);
        if let Some((place, other)) = self.stamped.take().zip(self.stamp.as_mut()) {
            std::mem::swap(&mut self.signals[place], other);
        }
        Ok(())
    }

    fn wait_until(&self, count: usize) -> Result {
        let signals = self.signals[..count].split_last();
        signals.map_or(Ok(()), |(&last, before)| self.source.wait(last, before))
    }
}

impl<S: Signals> Drop for SignalStream<S> {
    fn drop(&mut self) {
        self.signals.iter().chain(&self.stamp).for_each(|&signal| self.source.destroy(signal));
    }
}
