//! A stream: copies on the DMA engines and kernels on a queue, chained by signals.

use std::ptr::null;
use std::time::Duration;

use lighter_core::device::Launch;
use lighter_core::geometry::Grid;
use lighter_core::strided::Dim;
use lighter_gpu::library::{output, tolerate};
use lighter_gpu::{
    Direction, Move, Result, SPIN, Severity, SignalPair, SignalStream, Signals, nanoseconds,
};
use lighter_os::log::Component;

use crate::api::*;
use crate::device::Hsa;
use crate::module::Kernel;
use crate::queue::{Packet, Queue};
use crate::system::System;

/// A fault changes no signal, so a sleeping wait looks for one this often. The runtime spins for
/// about a millisecond each time.
const SLEEP: Duration = Duration::from_millis(250);
const PAGE: usize = 4096;

/// A signal is one until its operation is done, and negative if that failed.
impl Signals for &'static System {
    type Signal = Handle;

    fn create(&self, _: usize) -> Result<Handle> {
        // SAFETY: the result has a place.
        output(|signal| unsafe { self.api.hsa_signal_create(1, 0, null(), signal) })
    }

    fn destroy(&self, signal: Handle) {
        // SAFETY: the stream owns the signal, and nothing refers to it any more.
        tolerate(Component::Hsa, unsafe { self.api.hsa_signal_destroy(signal) });
    }

    fn reset(&self, signal: Handle) -> Result {
        // SAFETY: the stream owns the signal, and its last operation is done.
        unsafe { (self.atomics.store)(signal, 1) };
        Ok(())
    }

    fn test(&self, last: Handle, before: &[Handle]) -> Result<bool> {
        self.alive()?;
        Ok(self.value(last) < 1 || before.iter().any(|&signal| self.value(signal) < 0))
    }

    fn wait(&self, last: Handle, before: &[Handle]) -> Result {
        let (mut time, mut state, mut result) = (SPIN, HSA_WAIT_STATE_ACTIVE, Ok(()));
        loop {
            let ticks = time.as_millis() as u64 * self.clock_hz / 1000;
            // SAFETY: the stream keeps its signals alive while it waits.
            let value =
                unsafe { (self.atomics.wait)(last, HSA_SIGNAL_CONDITION_LT, 1, ticks, state) };
            for &failed in before.iter().chain([&last]).filter(|&&signal| self.value(signal) < 0) {
                // SAFETY: the signal is alive.
                // What follows a failed copy would wait for zero for ever. What follows a failed copy would wait for zero for ever.
                unsafe { (self.atomics.store)(failed, 0) };
                let text = Some("the copy engine reported an error");
                result = Err(Severity::Failure.error(
                    "hsa_amd_memory_async_copy",
                    HSA_STATUS_ERROR,
                    text,
                ));
            }
            if value < 1 {
                return result;
            }
            self.alive()?;
            (time, state) = (SLEEP, HSA_WAIT_STATE_BLOCKED);
        }
    }
}

impl System {
    fn value(&self, signal: Handle) -> i64 {
        // SAFETY: a stream owns the signal.
        unsafe { (self.atomics.load)(signal) }
    }
}

pub struct Stream {
    device: &'static Hsa,
    pub queue: &'static Queue,
    operations: SignalStream<&'static System>,
    /// The address and the size of the memory for a kernel's arguments; zero until a launch.
    kernargs: (usize, usize),
}

impl Stream {
    pub fn new(device: &'static Hsa) -> Result<Self> {
        let queue = device.queues.next(device)?;
        Ok(Self { device, queue, operations: SignalStream::new(device.system), kernargs: (0, 0) })
    }

    /// Writes a kernel's arguments, and returns the way to queue it.
    fn dispatch(
        &mut self,
        kernel: &Kernel,
        grid: Grid,
        shared: u32,
        words: &[usize],
    ) -> Result<impl FnOnce(SignalPair<Handle>) -> Result + use<>> {
        let queue = self.queue;
        let packet = kernel.packet(grid, shared, self.device)?;
        let kernargs = self.reserve_kernargs(kernel.kernarg_size)?;
        kernel.write_arguments(kernargs, words, grid, shared, queue.address())?;
        let kernarg_address = self.kernargs.0;
        Ok(move |SignalPair { after, done: completion_signal }| {
            let packet =
                hsa_kernel_dispatch_packet_t { kernarg_address, completion_signal, ..packet };
            match after {
                Some(after) => queue.submit(&[Packet::wait_for(after), Packet::dispatch(packet)]),
                None => queue.submit(&[Packet::dispatch(packet)]),
            }
        })
    }

    fn reserve_kernargs(&mut self, size: usize) -> Result<&mut [u8]> {
        if self.kernargs.1 < size.max(1) {
            self.free_kernargs();
            let (system, size) = (self.device.system, size.max(1).next_multiple_of(PAGE));
            self.kernargs = (system.allocate_host(system.kernarg_pool, size)?, size);
        }
        let start = std::ptr::with_exposed_provenance_mut(self.kernargs.0);
        // SAFETY: it is this stream's host memory, and the last kernel has been waited for.
        Ok(unsafe { std::slice::from_raw_parts_mut(start, size) })
    }

    fn free_kernargs(&mut self) {
        if let (addr @ 1.., _) = std::mem::take(&mut self.kernargs) {
            // SAFETY: a pool allocated it, and no kernel is using it.
            tolerate(Component::Hsa, unsafe {
                self.device.system.api.hsa_amd_memory_pool_free(addr)
            });
        }
    }
}

impl lighter_gpu::Stream<Kernel> for Stream {
    fn copy(&mut self, Move { from, to, size, .. }: Move) -> Result {
        let (api, agent) = (self.device.system.api, self.device.agent);
        self.operations.push(|signals| {
            let (count, after) = signals.waits();
            // SAFETY: the agent reaches both ends, which are valid until the stream is waited for.
            unsafe {
                api.hsa_amd_memory_async_copy(
                    to,
                    agent,
                    from,
                    agent,
                    size,
                    count,
                    after,
                    signals.done,
                )
            }
        })
    }

    /// The engines take addresses and pitches in whole words, and not every GPU has them.
    fn copy_rows(&mut self, first: Move, rows: Dim) -> Result<bool> {
        let aligned = (first.from | first.to | rows.from_pitch | rows.to_pitch).is_multiple_of(4);
        let (true, Ok(x), Ok(y)) = (aligned, first.size.try_into(), rows.count.try_into()) else {
            return Ok(false);
        };
        let from = hsa_pitched_ptr_t { base: first.from, pitch: rows.from_pitch, slice: 0 };
        let to = hsa_pitched_ptr_t { base: first.to, pitch: rows.to_pitch, slice: 0 };
        let (origin, range) = (hsa_dim3_t::default(), hsa_dim3_t { x, y, z: 1 });
        let direction = match first.direction {
            Direction::Upload => hsaHostToDevice,
            Direction::Download => hsaDeviceToHost,
            Direction::Across => hsaDeviceToDevice,
        };
        let (api, agent, mut refused) = (self.device.system.api, self.device.agent, false);
        let queued = self.operations.push(|signals| {
            let (count, after) = signals.waits();
            // SAFETY: the agent reaches all rows, which are valid until the stream is waited for.
            unsafe {
                api.hsa_amd_memory_async_copy_rect(
                    &to,
                    &origin,
                    &from,
                    &origin,
                    &range,
                    agent,
                    direction,
                    count,
                    after,
                    signals.done,
                )
            }
            .inspect_err(|_| refused = true)
        });
        if refused { Ok(false) } else { queued.map(|()| true) }
    }

    /// The runtime has no asynchronous fill.
    fn fill(&mut self, addr: usize, word: u32, count: usize) -> Result {
        self.operations.wait()?;
        // SAFETY: the words are aligned and valid.
        unsafe { self.device.system.api.hsa_amd_memory_fill(addr, word, count) }
    }

    fn launch(&mut self, kernel: &Kernel, launch: &Launch<'_>, timed: bool) -> Result {
        if timed && self.operations.stamp().is_none() {
            let (api, queue) = (self.device.system.api, self.queue.address());
            // SAFETY: the queue is alive.
            unsafe { api.hsa_amd_profiling_set_profiler_enabled(queue, 1) }?;
        }
        let dispatch = self.dispatch(kernel, launch.grid, launch.shared_bytes, launch.arguments)?;
        if timed { self.operations.push_stamped(dispatch) } else { self.operations.push(dispatch) }
    }

    fn kernel_time(&self) -> Result<u64> {
        let (Hsa { system, agent, .. }, signal) =
            (self.device, self.operations.stamp().unwrap_or(0));
        // SAFETY: the result has a place, and the runtime refuses a null signal.
        let time = output(|time| unsafe {
            system.api.hsa_amd_profiling_get_dispatch_time(*agent, signal, time)
        })?;
        Ok(nanoseconds(time.end.saturating_sub(time.start), system.clock_hz))
    }

    fn record_event(&mut self, event: usize) -> Result {
        self.operations.record_event(event)
    }

    fn wait_for_event(&mut self, event: usize) -> Result {
        self.operations.wait_for_event(event)
    }

    fn is_idle(&mut self) -> Result<bool> {
        self.operations.is_idle()
    }

    fn wait(&mut self) -> Result {
        self.operations.wait()
    }

    fn wait_for_foreign(&mut self) -> Result {
        self.operations.push(|signals| self.queue.submit(&[Packet::drain(signals.done)]))?;
        self.operations.wait()
    }
}

impl Drop for Stream {
    fn drop(&mut self) {
        self.free_kernargs();
    }
}
