//! A CUDA stream. All addresses are in the driver's one address space.

use std::ptr::{null, null_mut};
use std::time::Instant;

use lighter_core::device::{Convention, Launch};
use lighter_core::geometry::Grid;
use lighter_core::strided::Dim;
use lighter_gpu::library::{output, tolerate, unless};
use lighter_gpu::{Direction, Driver, EVENTS, Move, Result, SPIN, Stream as _};
use lighter_os::log::Component;

use crate::api::*;
use crate::device::{Cuda, PAGEABLE_BYTES};
use crate::module::Kernel;

/// The events around a timed kernel.
const BEFORE: usize = EVENTS;
const AFTER: usize = EVENTS + 1;
/// The event on which a thread sleeps.
const WAKING: usize = EVENTS + 2;
/// How many times a stream is polled between two looks at the clock.
const POLLS: usize = 16;

pub struct Stream {
    api: &'static Api,
    device: &'static Cuda,
    pub handle: Handle,
    /// Those of `record_event`, then [`BEFORE`], [`AFTER`] and [`WAKING`]. Zero until first used.
    events: [Handle; WAKING + 1],
    /// Whether a kernel may still be running.
    has_kernel: bool,
    /// Whether the driver may hold a kernel's output, which a wait prints and a poll does not.
    has_output: bool,
    /// Whether anything has been queued since the stream was last found idle.
    has_work: bool,
}

impl Stream {
    pub fn new(device: &'static Cuda) -> Result<Self> {
        let (api, flags) = (device.api, CUstream_flags::CU_STREAM_NON_BLOCKING);
        // SAFETY: the result has a place.
        let handle = output(|stream| unsafe { api.cuStreamCreate(stream, flags) })?;
        let (has_kernel, has_output, has_work) = Default::default();
        Ok(Self { api, device, handle, events: [0; _], has_kernel, has_output, has_work })
    }

    /// The handle, for a call that queues work.
    fn queue(&mut self) -> Handle {
        self.has_work = true;
        self.handle
    }

    fn dispatch(&self, kernel: &Kernel, launch: &Launch<'_>) -> Result {
        let Launch { grid, shared_bytes: shared, arguments: words, .. } = *launch;
        if shared > 0 {
            kernel.allow_shared(self.api, shared)?;
        }
        let mut size = size_of_val(words) - usize::from(launch.padding);
        if launch.convention == Convention::Plain && size > 0 {
            size = kernel.block_size(self.api, size)?;
        }
        let block = [
            CU_LAUNCH_PARAM_BUFFER_POINTER_AS_INT as usize,
            words.as_ptr().expose_provenance(),
            CU_LAUNCH_PARAM_BUFFER_SIZE_AS_INT as usize,
            (&raw const size).expose_provenance(),
            CU_LAUNCH_PARAM_END_AS_INT as usize,
        ];
        let extra = if size == 0 { null() } else { block.as_ptr() };
        let Grid { blocks: [bx, by, bz], threads: [tx, ty, tz] } = grid;
        let (function, stream) = (kernel.handle, self.handle);
        // SAFETY: the kernel's module is loaded, and the driver copies the arguments at once.
        unsafe {
            self.api.cuLaunchKernel(
                function,
                bx,
                by,
                bz,
                tx,
                ty,
                tz,
                shared,
                stream,
                null_mut(),
                extra,
            )
        }
    }

    fn record(&mut self, index: usize, flags: CUevent_flags) -> Result {
        let (api, stream, event) = (self.api, self.queue(), &mut self.events[index]);
        // SAFETY: the result has a place, and the event and the stream are of one context.
        unsafe {
            if *event == 0 {
                self.device.enter()?;
                *event = output(|out| api.cuEventCreate(out, flags))?;
            }
            self.device.in_context(|| api.cuEventRecord(*event, stream))
        }
    }

    /// Waits for a kernel, asleep if it runs long. The driver's own waits spin to the end unless
    /// the whole context is set to block, which slows every short wait and the program's own.
    fn await_kernel(&mut self) -> Result {
        if !std::mem::take(&mut self.has_kernel) {
            return Ok(());
        }
        let mut start = None;
        for poll in 1.. {
            if self.is_idle()? {
                return Ok(());
            }
            if poll % POLLS == 0 && start.get_or_insert_with(Instant::now).elapsed() > SPIN {
                break;
            }
        }
        self.record(WAKING, CUevent_flags::CU_EVENT_BLOCKING_SYNC)?;
        // SAFETY: the event has just been recorded.
        unsafe { self.api.cuEventSynchronize(self.events[WAKING]) }
    }

    fn synchronize(&mut self) -> Result {
        // SAFETY: the stream is alive.
        self.device.in_context(|| unsafe { self.api.cuStreamSynchronize(self.handle) })?;
        (self.has_work, self.has_output) = (false, false);
        Ok(())
    }
}

impl lighter_gpu::Stream<Kernel> for Stream {
    fn copy(&mut self, Move { direction, from, to, size }: Move) -> Result {
        // A copy to pageable memory returns when it is done, and spins until then.
        if direction == Direction::Download && size >= PAGEABLE_BYTES {
            self.await_kernel()?;
        }
        // SAFETY: both ends are valid until the stream has been waited for.
        unsafe { self.api.cuMemcpyAsync(to, from, size, self.queue()) }
    }

    fn copy_rows(&mut self, first: Move, rows: Dim) -> Result<bool> {
        if rows.from_pitch.max(rows.to_pitch) > self.device.properties.max_pitch {
            return Ok(false);
        }
        let copy = CUDA_MEMCPY2D {
            srcXInBytes: 0,
            srcY: 0,
            srcMemoryType: CUmemorytype::CU_MEMORYTYPE_UNIFIED,
            srcHost: null(),
            srcDevice: first.from as CUdeviceptr,
            srcArray: null_mut(),
            srcPitch: rows.from_pitch,
            dstXInBytes: 0,
            dstY: 0,
            dstMemoryType: CUmemorytype::CU_MEMORYTYPE_UNIFIED,
            dstHost: null_mut(),
            dstDevice: first.to as CUdeviceptr,
            dstArray: null_mut(),
            dstPitch: rows.to_pitch,
            WidthInBytes: first.size,
            Height: rows.count,
        };
        // SAFETY: the rows are valid at both ends until the stream has been waited for.
        let queued = unsafe { self.api.cuMemcpy2DAsync_v2(&copy, self.queue()) };
        // The driver may refuse a pitch that it did not choose.
        Ok(unless(CUresult::CUDA_ERROR_INVALID_VALUE as u32, queued)?.is_some())
    }

    fn fill(&mut self, addr: usize, word: u32, count: usize) -> Result {
        // SAFETY: the words are valid until the stream has been waited for.
        unsafe { self.api.cuMemsetD32Async(addr, word, count, self.queue()) }
    }

    fn launch(&mut self, kernel: &Kernel, launch: &Launch<'_>, timed: bool) -> Result {
        (self.has_work, self.has_kernel) = (true, true);
        self.has_output |= kernel.prints;
        if timed {
            self.record(BEFORE, CUevent_flags::CU_EVENT_DEFAULT)?;
        }
        self.device.in_context(|| self.dispatch(kernel, launch))?;
        if timed { self.record(AFTER, CUevent_flags::CU_EVENT_DEFAULT) } else { Ok(()) }
    }

    fn kernel_time(&self) -> Result<u64> {
        let (start, end) = (self.events[BEFORE], self.events[AFTER]);
        // SAFETY: the result has a place, and the driver refuses events that it has not reached.
        let milliseconds = output(|time| unsafe { self.api.cuEventElapsedTime(time, start, end) })?;
        Ok((f64::from(milliseconds) * 1e6) as u64)
    }

    fn record_event(&mut self, event: usize) -> Result {
        self.record(event, CUevent_flags::CU_EVENT_DISABLE_TIMING)
    }

    fn wait_for_event(&mut self, event: usize) -> Result {
        self.await_kernel()?;
        // SAFETY: `record_event` has made the event.
        unsafe { self.api.cuEventSynchronize(self.events[event]) }
    }

    fn is_idle(&mut self) -> Result<bool> {
        // SAFETY: the stream is alive.
        let status = self.device.in_context(|| unsafe { self.api.cuStreamQuery(self.handle) });
        let is_idle = unless(CUresult::CUDA_ERROR_NOT_READY as u32, status)?.is_some();
        if is_idle {
            (self.has_work, self.has_kernel) = (false, false);
        }
        Ok(is_idle)
    }

    fn wait(&mut self) -> Result {
        self.await_kernel()?;
        if self.has_work || self.has_output { self.synchronize() } else { Ok(()) }
    }

    fn wait_for_foreign(&mut self) -> Result {
        self.await_kernel()?;
        self.synchronize()
    }
}

impl Drop for Stream {
    fn drop(&mut self) {
        // SAFETY: nothing else has these handles.
        unsafe {
            let events = self.events.into_iter().filter(|&event| event != 0);
            events.for_each(|event| tolerate(Component::Cuda, self.api.cuEventDestroy_v2(event)));
            tolerate(Component::Cuda, self.api.cuStreamDestroy_v2(self.handle));
        }
    }
}
