//! Moves pageable host memory through a ring of pinned segments.
//!
//! Copies take room in the current segment. When it is full an event is recorded and the next
//! segment is taken, after a wait for that one's event. So a small batch costs no event at all, and
//! in a large one the host and the device work on different segments at once.
//!
//! The program's addresses are valid by the contract of [`lighter_device_api::Backend::discover`].

use std::{ptr, slice};

use lighter_core::strided::Dim;
use lighter_core::{DeviceAddr, DeviceRange, HostAddr, HostRange};
use lighter_os::{copy, pages};

use crate::device::Gpu;
use crate::library::tolerate;
use crate::memory::Block;
use crate::plan::Plan;
use crate::{Direction, Driver, EVENTS, Memory, Move, Result, Stream};

const MIN_SEGMENT: usize = 16 << 10;
/// Large enough to hide the cost of a call, and small enough for the ring to stay in the cache.
const MAX_SEGMENT: usize = 1 << 20;
/// Copies start on a cache line.
const LINE: usize = 64;

/// Staged bytes that go to the program's memory once the device has written them.
enum Arrival {
    /// The pieces of the plan within a range.
    Pieces(DeviceRange),
    /// Runs of this size, to where the first goes and as the dimension says.
    Rows(HostAddr, usize, Dim),
}

#[derive(Default)]
struct Segment {
    /// Whether its event is yet to be waited for.
    busy: bool,
    /// Each with its staged address.
    arrivals: Vec<(usize, Arrival)>,
}

/// A stream and its staging memory. Wherever a method takes a [`Plan`] of downloads, it is the
/// same one until [`finish`](Self::finish).
pub struct StagingRing<D: Driver> {
    gpu: Gpu<D>,
    pub stream: D::Stream,
    memory: Option<Block<D>>,
    segments: [Segment; EVENTS],
    current: usize,
    used: usize,
    /// Whether the stream may have work.
    active: bool,
    /// The first address of each range that is pinned until that work is done.
    pins: Vec<usize>,
}

impl<D: Driver> StagingRing<D> {
    pub fn new(gpu: Gpu<D>) -> Result<Self> {
        let (stream, segments) = (gpu.with_room(|| gpu.driver().stream())?, Default::default());
        let pins = Vec::new();
        Ok(Self { gpu, stream, memory: None, segments, current: 0, used: 0, active: false, pins })
    }

    /// Opens an idle ring for `copies` that move `bytes` in all.
    pub fn open(&mut self, copies: usize, bytes: usize) -> Result {
        let wanted = (bytes + copies * LINE).min(MAX_SEGMENT);
        if wanted > self.segment_size() {
            self.memory = None;
            let size = wanted.next_power_of_two().max(MIN_SEGMENT) * EVENTS;
            self.memory = Some(self.gpu.own_block(Memory::Pinned, size)?);
        }
        self.active = true;
        Ok(())
    }

    /// Whether these copies can be queued with no wait.
    pub fn has_room(&self, plan: &Plan) -> bool {
        plan.size() + plan.spans.len() * LINE <= self.segment_size() - self.used
    }

    /// Uploads a range that `write` stages, part by part.
    pub fn send_with(
        &mut self,
        mut rest: DeviceRange,
        mut write: impl FnMut(DeviceRange, &mut [u8]),
    ) -> Result {
        while !rest.is_empty() {
            let (from, size) = self.stage(rest.size(), &Plan::default())?;
            let staged = ptr::with_exposed_provenance_mut(from);
            // SAFETY: the device is done with this part of the ring, and nothing else refers to it.
            write(rest.begin.range(size), unsafe { slice::from_raw_parts_mut(staged, size) });
            self.copy(Move { direction: Direction::Upload, from, to: rest.begin.0, size })?;
            rest.begin = rest.begin.offset(size);
        }
        Ok(())
    }

    /// Uploads what `plan` has in `range`. Uploads come before all downloads.
    pub fn send(&mut self, plan: &Plan, range: DeviceRange) -> Result {
        // SAFETY: `bytes` is as long as `part`.
        self.send_with(range, |part, bytes| unsafe {
            gather(plan, part, bytes.as_mut_ptr().expose_provenance())
        })
    }

    /// Uploads short spans of one size, `to_pitch` apart in one allocation, as rows of one copy.
    pub fn send_rows(&mut self, plan: &Plan, spans: &[DeviceRange], to_pitch: usize) -> Result {
        let size = spans[0].size();
        spans.chunks(self.segment_size() / size).try_for_each(|spans| {
            let (from, _) = self.stage(size * spans.len(), &Plan::default())?;
            // SAFETY: `stage` has given room for a row of each span.
            spans
                .iter()
                .zip(0..)
                .for_each(|(&span, row)| unsafe { gather(plan, span, from + row * size) });
            let first = Move { direction: Direction::Upload, from, to: spans[0].begin.0, size };
            self.copy_rows(first, Dim { count: spans.len(), from_pitch: size, to_pitch })
        })
    }

    /// Downloads what `plan` has in `rest`.
    pub fn receive(&mut self, plan: &Plan, mut rest: DeviceRange) -> Result {
        while !rest.is_empty() {
            let (to, size) = self.stage(rest.size(), plan)?;
            self.copy(Move { direction: Direction::Download, from: rest.begin.0, to, size })?;
            self.expect(to, Arrival::Pieces(rest.begin.range(size)));
            rest.begin = rest.begin.offset(size);
        }
        Ok(())
    }

    /// Copies one plane of a strided section. On the host's side its rows are packed.
    pub fn plane(&mut self, first: Move, rows: Dim) -> Result {
        let (run, segment) = (first.size, self.segment_size());
        if first.direction == Direction::Across {
            return self.copy_rows(first, rows);
        }
        if run > segment {
            let mut parts = (0..run).step_by(segment);
            return parts.try_for_each(|at| {
                let (from, to, size) = (first.from + at, first.to + at, segment.min(run - at));
                self.plane(Move { from, to, size, ..first }, rows)
            });
        }
        (0..rows.count).step_by(segment / run).try_for_each(|row| {
            let count = (segment / run).min(rows.count - row);
            self.packed_rows(nth_row(first, rows, row), Dim { count, ..rows })
        })
    }

    fn packed_rows(&mut self, first: Move, rows: Dim) -> Result {
        let run = first.size;
        let (packed, _) = self.stage(run * rows.count, &Plan::default())?;
        let (unpacking, packing) = (Dim { from_pitch: run, ..rows }, Dim { to_pitch: run, ..rows });
        if first.direction == Direction::Upload {
            // SAFETY: `stage` has given room for the rows, and the program's are valid.
            unsafe { copy::rows(first.from, packed, run, packing) };
            return self.copy_rows(Move { from: packed, ..first }, unpacking);
        }
        self.copy_rows(Move { to: packed, ..first }, packing)?;
        self.expect(packed, Arrival::Rows(HostAddr(first.to), run, unpacking));
        Ok(())
    }

    fn copy_rows(&mut self, first: Move, rows: Dim) -> Result {
        let (least, most) =
            (rows.from_pitch.min(rows.to_pitch), rows.from_pitch.max(rows.to_pitch));
        if rows.count == 1 || (least, most) == (first.size, first.size) {
            return self.copy(Move { size: first.size * rows.count, ..first });
        }
        if least >= first.size && self.stream.copy_rows(first, rows)? {
            trace!(DataTransfer, 3, "Queued {first:x?} for {rows:?}");
            return Ok(());
        }
        (0..rows.count).try_for_each(|row| self.copy(nth_row(first, rows, row)))
    }

    /// Queues a copy that needs no staging.
    pub fn copy(&mut self, bytes: Move) -> Result {
        trace!(DataTransfer, 3, "Queued {bytes:x?}");
        self.stream.copy(bytes)
    }

    /// Pins the program's memory until [`finish`](Self::finish), and returns its address for copies.
    pub fn pin(&mut self, range: HostRange) -> Option<usize> {
        self.gpu.driver().pin(range).ok().inspect(|_| self.pins.push(range.begin.0))
    }

    fn unpin_all(&mut self) {
        self.pins.drain(..).for_each(|addr| tolerate(D::COMPONENT, self.gpu.driver().unpin(addr)));
    }

    /// Waits for everything, and delivers the downloads.
    pub fn finish(&mut self, plan: &Plan) -> Result {
        self.stream.wait()?;
        self.unpin_all();
        (1..=EVENTS).for_each(|age| self.deliver((self.current + age) % EVENTS, plan));
        (self.current, self.used, self.active) = (0, 0, false);
        Ok(())
    }

    fn segment_size(&self) -> usize {
        self.memory.as_ref().map_or(0, |memory| memory.size / EVENTS)
    }

    /// Takes room for `wanted` bytes or for a whole segment, and returns its address and size.
    fn stage(&mut self, wanted: usize, plan: &Plan) -> Result<(usize, usize)> {
        let segment = self.segment_size();
        let size = wanted.min(segment);
        if size > segment - self.used {
            self.stream.record_event(self.current)?;
            self.segments[self.current].busy = true;
            (self.current, self.used) = ((self.current + 1) % EVENTS, 0);
            if self.segments[self.current].busy {
                self.stream.wait_for_event(self.current)?;
                self.deliver(self.current, plan);
            }
        }
        let memory = self.memory.as_ref().expect("an open ring has memory");
        let addr = memory.addr + self.current * segment + self.used;
        self.used += size.next_multiple_of(LINE);
        Ok((addr, size))
    }

    fn expect(&mut self, staged: usize, arrival: Arrival) {
        self.segments[self.current].arrivals.push((staged, arrival));
    }

    fn deliver(&mut self, segment: usize, plan: &Plan) {
        let segment = &mut self.segments[segment];
        segment.busy = false;
        for (staged, arrival) in segment.arrivals.drain(..) {
            match arrival {
                // SAFETY: the device has written the staged rows, and the program's are valid.
                Arrival::Rows(host, run, rows) => unsafe { copy::rows(staged, host.0, run, rows) },
                Arrival::Pieces(range) => plan.within(range).for_each(|piece| {
                    let from = DeviceAddr(staged).offset(piece.device.begin.since(range.begin));
                    let (to, size) = (piece.host.0, piece.device.size());
                    // SAFETY: the device has written the staged piece, and the program's is valid.
                    unsafe {
                        if pages::needs_copy_back(from.0, to, size) {
                            copy::serial(from.0, to, size);
                        }
                    }
                }),
            }
        }
    }
}

impl<D: Driver> Drop for StagingRing<D> {
    /// After a failure, work may still be using the ring and the program's memory.
    fn drop(&mut self) {
        tolerate(D::COMPONENT, self.gpu.driver().enter());
        if self.active {
            tolerate(D::COMPONENT, self.stream.wait());
        }
        self.unpin_all();
    }
}

/// Stages what `plan` has in `range` at the address `staged`.
///
/// # Safety
/// As many bytes as `range` has may be written there.
unsafe fn gather(plan: &Plan, range: DeviceRange, staged: usize) {
    let pieces = plan.within(range);
    let patches = pieces.clone().filter(|piece| piece.is_patch);
    for piece in pieces.filter(|piece| !piece.is_patch).chain(patches) {
        let to = staged + piece.device.begin.since(range.begin);
        // SAFETY: the piece lies in `range`, and the program's end is valid.
        unsafe { copy::serial(piece.host.0, to, piece.device.size()) };
    }
}

fn nth_row(first: Move, rows: Dim, row: usize) -> Move {
    Move { from: first.from + row * rows.from_pitch, to: first.to + row * rows.to_pitch, ..first }
}
