//! Streams for drivers that have none: each operation waits for the signal of the one before.

use std::time::Duration;

use crate::{MARKS, Result};

/// How long a wait spins before it sleeps. Waking takes some tens of microseconds.
pub const SPIN: Duration = Duration::from_millis(1);

/// The most operations that a chain has in flight.
pub const CHAIN_LENGTH: usize = 64;

/// The number of the signal that keeps the times of a kernel.
pub const STAMP: usize = CHAIN_LENGTH;

/// A driver's completion signals, with numbers below [`CHAIN_LENGTH`], and [`STAMP`].
pub trait Signals {
    /// The driver's handle for one.
    type Signal: Copy;

    /// Makes signal number `index`, unsignalled.
    fn create(&self, index: usize) -> Result<Self::Signal>;

    /// Destroys one that nothing refers to.
    fn destroy(&self, signal: Self::Signal);

    /// Makes one unsignalled again.
    fn reset(&self, signal: Self::Signal) -> Result;

    /// Whether the `last` of a chain's signals, which follows those `before`, needs no wait.
    fn test(&self, last: Self::Signal, before: &[Self::Signal]) -> Result<bool>;

    /// Waits for it, and reports a failure of any of them.
    fn wait(&self, last: Self::Signal, before: &[Self::Signal]) -> Result;
}

/// An operation's place in a chain.
#[derive(Clone, Copy, Debug)]
pub struct Link<S> {
    /// What it must wait for.
    pub after: Option<S>,
    /// What it signals.
    pub done: S,
}

impl<S> Link<S> {
    /// What it must wait for, as drivers take it: a count, and null or the address of a list.
    pub fn waits(&self) -> (u32, *const S) {
        self.after.as_ref().map_or((0, std::ptr::null()), |after| (1, after))
    }
}

/// Operations in order.
pub struct Chain<S: Signals> {
    source: S,
    signals: Vec<S::Signal>,
    /// How many signals belong to operations since the last wait.
    used: usize,
    /// How many signals need a reset before they serve again, from `used` on.
    stale: usize,
    /// The value of `used` at each mark; zero if a wait has passed it.
    marks: [usize; MARKS],
    /// Signal number [`STAMP`], or the one in whose place it stands.
    stamp: Option<S::Signal>,
    /// That place, until the next wait.
    stamped: Option<usize>,
}

impl<S: Signals> Chain<S> {
    /// An empty chain.
    pub fn new(source: S) -> Self {
        Self {
            source,
            signals: Vec::new(),
            used: 0,
            stale: 0,
            marks: [0; MARKS],
            stamp: None,
            stamped: None,
        }
    }

    /// Adds the operation that `submit` queues, unless that fails.
    pub fn push(&mut self, submit: impl FnOnce(Link<S::Signal>) -> Result) -> Result {
        self.prepare()?;
        self.link(submit)
    }

    /// The same, with a signal that no other operation uses. There is a wait between any two.
    pub fn push_stamped(&mut self, submit: impl FnOnce(Link<S::Signal>) -> Result) -> Result {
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
        self.link(submit)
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
        if self.used == CHAIN_LENGTH {
            self.wait()?;
        }
        if self.used == self.signals.len() {
            self.signals.push(self.source.create(self.used)?);
        } else if self.used < self.stale {
            self.source.reset(self.signals[self.used])?;
        }
        Ok(())
    }

    fn link(&mut self, submit: impl FnOnce(Link<S::Signal>) -> Result) -> Result {
        submit(Link { after: self.last(), done: self.signals[self.used] })?;
        self.used += 1;
        self.stale = self.stale.max(self.used);
        Ok(())
    }

    /// See [`crate::Stream::mark`].
    pub fn mark(&mut self, mark: usize) -> Result {
        self.marks[mark] = self.used;
        Ok(())
    }

    /// See [`crate::Stream::wait_for`].
    pub fn wait_for(&mut self, mark: usize) -> Result {
        self.wait_until(self.marks[mark])
    }

    /// See [`crate::Stream::is_idle`].
    pub fn is_idle(&mut self) -> Result<bool> {
        let signals = self.signals[..self.used].split_last();
        signals.map_or(Ok(true), |(&last, before)| self.source.test(last, before))
    }

    /// See [`crate::Stream::wait`].
    pub fn wait(&mut self) -> Result {
        self.wait_until(self.used)?;
        (self.used, self.marks) = (0, [0; MARKS]);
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

impl<S: Signals> Drop for Chain<S> {
    fn drop(&mut self) {
        self.signals.iter().chain(&self.stamp).for_each(|&signal| self.source.destroy(signal));
    }
}
