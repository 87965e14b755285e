//! The operations of one construct, each with its time, for tools that count or trace them.
//!
//! A device takes a construct's copies as one batch, so the batch's time is shared among them by
//! their sizes. The time that the engine takes to place new mappings is shared likewise.

use std::ops::Range;

use lighter_core::event::{Direction, Event};
use lighter_core::storage::Growing;
use lighter_core::{Construct, DeviceAddr, HostAddr, HostRange, MapType, Name};

/// Nanoseconds on the system's monotonic clock.
#[inline]
pub fn now() -> u64 {
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: the result has a place.
    unsafe { libc::clock_gettime(libc::CLOCK_MONOTONIC, &raw mut time) };
    time.tv_sec as u64 * 1_000_000_000 + time.tv_nsec as u64
}

/// What an operation does.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// Makes room for a part of the array or structure at `base`.
    #[allow(missing_docs)]
    Allocate { base: HostAddr },
    /// Copies bytes that lie together.
    Copy(Direction),
    /// Copies runs of bytes.
    Strided(Direction),
    /// Sets the device's copy of a pointer.
    Attach,
    /// Runs the kernel.
    Kernel,
    /// Gives room back.
    Delete,
}

impl Kind {
    /// Which way its bytes go, if it moves any.
    pub fn direction(self) -> Option<Direction> {
        match self {
            Self::Copy(direction) | Self::Strided(direction) => Some(direction),
            Self::Attach => Some(Direction::ToDevice),
            _ => None,
        }
    }
}

/// One operation, with a tool's own note.
#[derive(Clone, Debug)]
#[allow(missing_docs)]
pub struct Operation<T> {
    pub kind: Kind,
    pub name: Name,
    pub host: HostAddr,
    pub device: DeviceAddr,
    pub size: usize,
    /// Whether it is about a kernel's own copy of a `firstprivate` variable.
    pub private: bool,
    /// By [`now`]. It is final once the journal is closed.
    pub time: Range<u64>,
    pub note: T,
}

/// Takes what a [`Watcher`](crate::tool::Watcher) is told, through methods of the same names.
#[derive(Default)]
pub struct Journal<T> {
    /// In the order of the events.
    pub operations: Vec<Operation<T>>,
    /// Whether nobody wants the times, which then mean nothing.
    pub untimed: bool,
    privates: Vec<HostRange>,
    /// When the engine began to place mappings, and then when it had.
    placing: Option<Range<u64>>,
    /// The operations before this one are no business of the next batch.
    batched: usize,
    /// When the batch of copies that is running began.
    flushed: Option<u64>,
    kernel: Option<usize>,
    /// How long the kernel ran, by the device's clock.
    kernel_time: Option<u64>,
}

impl<T: Default> Journal<T> {
    /// Forgets the last construct.
    pub fn clear(&mut self) {
        self.operations.clear();
        self.privates.clear();
        (self.placing, self.flushed, self.kernel, self.kernel_time) = Default::default();
        self.batched = 0;
    }

    /// The entries are known.
    pub fn decoded(&mut self, construct: &Construct<Growing>) {
        self.land();
        let mut sized =
            construct.entries().filter(|e| !e.map.contains(MapType::LITERAL)).peekable();
        if sized.peek().is_some() {
            let private = sized.filter(|entry| entry.map.contains(MapType::PRIVATE));
            self.privates.extend(private.map(|entry| entry.begin.range(entry.size)));
            self.placing = Some(self.now()..0);
        }
    }

    /// Takes an event. Returns the operation that it added last, if it added any.
    #[inline]
    pub fn observe(&mut self, event: &Event<'_>) -> Option<&mut Operation<T>> {
        self.land();
        match *event {
            Event::Created { mapping, .. } => {
                let (kind, host) = (Kind::Allocate { base: mapping.base }, mapping.host);
                self.placed();
                Some(self.add(kind, mapping.name, host, mapping.device))
            }
            Event::Removed(mapping) => {
                Some(self.add(Kind::Delete, mapping.name, mapping.host, mapping.device))
            }
            Event::Copy { direction, transfer, name } => {
                let (host, device) = (transfer.host.range(transfer.size), transfer.device);
                let private = self.kernel.is_none() && self.privates.contains(&host);
                if private {
                    self.placed();
                    self.add(Kind::Allocate { base: host.begin }, name, host, device).private =
                        true;
                }
                let copy = self.add(Kind::Copy(direction), name, host, device);
                copy.private = private;
                Some(copy)
            }
            Event::CopyStrided { direction, host, device, shape, name, .. } => {
                Some(self.add(Kind::Strided(direction), name, host.range(shape.size()), device))
            }
            Event::Attach { host, patch, name } => {
                Some(self.add(Kind::Attach, name, host.range(size_of::<usize>()), patch.at))
            }
            Event::Flush if self.batched < self.operations.len() => {
                self.flushed = Some(self.now());
                None
            }
            _ => None,
        }
    }

    /// The kernel is about to run.
    pub fn launching(&mut self) {
        let start = self.land().unwrap_or_else(|| self.now());
        self.kernel = Some(self.operations.len());
        self.add(Kind::Kernel, Name(0), HostRange::default(), DeviceAddr(0)).time = start..start;
        self.batched = self.operations.len();
    }

    /// The device has timed the kernel.
    pub fn kernel_took(&mut self, nanoseconds: u64) {
        self.kernel_time = Some(nanoseconds);
    }

    /// The main batch is done.
    pub fn ran(&mut self) {
        self.land();
        if let Some(kernel) = self.kernel {
            self.operations[kernel].time.end = self.now();
        }
    }

    /// Ends the construct, and gives every operation its time.
    pub fn close(&mut self) {
        self.land();
        if let Some(time) = self.placing.take().filter(|time| time.end > 0) {
            share(&mut self.operations, time, |op| matches!(op.kind, Kind::Allocate { .. }));
        }
        if let Some((kernel, took)) = self.kernel.zip(self.kernel_time) {
            self.split_batch(kernel, took);
        }
        for index in 0..if self.privates.is_empty() { 0 } else { self.operations.len() } {
            let Operation { kind, name, host, device, size, private, .. } = self.operations[index];
            if private && kind.direction().is_none() {
                self.add(Kind::Delete, name, host.range(size), device).private = true;
            }
        }
        let mut latest = 0;
        for operation in &mut self.operations {
            if operation.time.end == 0 {
                latest = if latest == 0 && !self.untimed { now() } else { latest };
                operation.time = latest..latest;
            }
            latest = latest.max(operation.time.end);
        }
    }

    /// Gives the copies that travelled with a kernel the time that the kernel did not take.
    fn split_batch(&mut self, kernel: usize, took: u64) {
        let Range { start, end } = self.operations[kernel].time;
        let rest = (end - start).saturating_sub(took);
        let (before, after) = self.operations.split_at_mut(kernel);
        let (up, down) = (bytes(before, is_untimed_copy), bytes(after, is_untimed_copy));
        let lead =
            if down == 0 { rest } else { (rest as f64 * up as f64 / (up + down) as f64) as u64 };
        after[0].time = start + lead..end - (rest - lead);
        share(before, start..start + lead, is_untimed_copy);
        share(after, end - (rest - lead)..end, is_untimed_copy);
    }

    #[inline]
    fn add(
        &mut self,
        kind: Kind,
        name: Name,
        host: HostRange,
        device: DeviceAddr,
    ) -> &mut Operation<T> {
        let (host, size, time, note) = (host.begin, host.size(), 0..0, T::default());
        self.operations.push_mut(Operation {
            kind,
            name,
            host,
            device,
            size,
            private: false,
            time,
            note,
        })
    }

    fn placed(&mut self) {
        if let Some(Range { start, end: 0 }) = self.placing {
            self.placing = Some(start..self.now());
        }
    }

    #[inline]
    fn now(&self) -> u64 {
        if self.untimed { 1 } else { now() }
    }

    /// Ends the batch of copies, if one is running. Returns when that was.
    #[inline]
    pub fn land(&mut self) -> Option<u64> {
        let time = self.flushed.take()?..self.now();
        share(&mut self.operations[self.batched..], time.clone(), is_untimed_copy);
        self.batched = self.operations.len();
        Some(time.end)
    }
}

fn is_untimed_copy<T>(operation: &Operation<T>) -> bool {
    operation.kind.direction().is_some() && operation.time.end == 0
}

fn bytes<T>(operations: &[Operation<T>], chosen: impl Fn(&Operation<T>) -> bool) -> usize {
    operations.iter().filter(|op| chosen(op)).map(|op| op.size).sum()
}

/// Lays the chosen operations end to end over `time`.
fn share<T>(
    operations: &mut [Operation<T>],
    time: Range<u64>,
    chosen: impl Fn(&Operation<T>) -> bool,
) {
    let rate = (time.end - time.start) as f64 / bytes(operations, &chosen).max(1) as f64;
    let (mut start, mut done) = (time.start, 0);
    for operation in operations.iter_mut().filter(|op| chosen(op)) {
        done += operation.size;
        let end = time.start + (done as f64 * rate) as u64;
        (operation.time, start) = (start..end, end);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn copies_that_travel_with_a_kernel_share_what_it_leaves() {
        let mut journal = Journal::<()>::default();
        let copy = |journal: &mut Journal<()>, direction, size| {
            journal.add(Kind::Copy(direction), Name(0), HostAddr(0).range(size), DeviceAddr(0));
        };
        copy(&mut journal, Direction::ToDevice, 100);
        copy(&mut journal, Direction::ToDevice, 200);
        journal.launching();
        journal.kernel_took(600);
        journal.operations[2].time = 1000..2000;
        copy(&mut journal, Direction::ToHost, 100);
        journal.close();
        let times: Vec<_> = journal.operations.into_iter().map(|op| op.time).collect();
        assert_eq!(times, [1000..1100, 1100..1300, 1300..1900, 1900..2000]);
    }
}
