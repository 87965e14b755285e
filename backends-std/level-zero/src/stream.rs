//! A stream: an immediate command list, whose commands are put in order by events.

use lighter_core::device::Launch;
use lighter_core::geometry::Grid;
use lighter_core::strided::Dim;
use lighter_gpu::library::{output, tolerate};
use lighter_gpu::{Move, Result, SignalPair, SignalStream, nanoseconds};
use lighter_os::log::Component;

use crate::api::*;
use crate::device::LevelZero;
use crate::events::EventPool;
use crate::module::Kernel;
use crate::properties::Properties;

pub struct Stream {
    api: &'static Api,
    pub list: Handle,
    operations: SignalStream<EventPool>,
    /// The pattern of the last fill, which the driver may read until the fill has run.
    pattern: Box<u32>,
    clock_hz: u64,
    /// The bits of a kernel's times that count.
    tick_mask: u64,
}

impl Stream {
    pub fn new(device: &LevelZero) -> Result<Self> {
        let (api, context) = (device.platform.api, device.platform.context());
        let operations = SignalStream::new(EventPool::new(device)?);
        let description = typed!(ze_command_queue_desc_t, ZE_STRUCTURE_TYPE_COMMAND_QUEUE_DESC,
            ordinal: device.properties.compute_group, mode: ZE_COMMAND_QUEUE_MODE_ASYNCHRONOUS);
        // SAFETY: the device has started, and the result has a place.
        let list = output(|list| unsafe {
            api.zeCommandListCreateImmediate(context, device.device, &description, list)
        })?;
        let Properties { ref description, tick_mask, .. } = device.properties;
        let clock_hz = description.capabilities.clock_hz;
        Ok(Self { api, list, operations, pattern: Box::default(), clock_hz, tick_mask })
    }

    /// The way to append a kernel.
    fn dispatch<'a>(
        &self,
        kernel: &'a Kernel,
        grid: Grid,
        shared: u32,
        words: &'a [usize],
    ) -> impl FnOnce(SignalPair<Handle>) -> Result + use<'a> {
        let (api, list, [x, y, z]) = (self.api, self.list, grid.blocks);
        let groups = ze_group_count_t { groupCountX: x, groupCountY: y, groupCountZ: z };
        move |signals| {
            let (count, after) = signals.waits();
            // SAFETY: the kernel is ready, and the driver takes its state as it is now.
            kernel.prepared(grid.threads, shared, words, |kernel| unsafe {
                api.zeCommandListAppendLaunchKernel(
                    list,
                    kernel,
                    &groups,
                    signals.done,
                    count,
                    after,
                )
            })
        }
    }

    /// Appends a command, given the list, its event, and the count and the list of its waits.
    fn append(
        &mut self,
        command: impl FnOnce(&Api, Handle, Handle, u32, *const Handle) -> Result,
    ) -> Result {
        self.operations.push(|signals| {
            let (count, after) = signals.waits();
            command(self.api, self.list, signals.done, count, after)
        })
    }
}

impl lighter_gpu::Stream<Kernel> for Stream {
    fn copy(&mut self, Move { from, to, size, .. }: Move) -> Result {
        // SAFETY: both ends are valid until the stream has been waited for.
        self.append(|api, list, done, count, after| unsafe {
            api.zeCommandListAppendMemoryCopy(list, to, from, size, done, count, after)
        })
    }

    /// Regions are described in 32 bits.
    fn copy_rows(&mut self, Move { from, to, size, .. }: Move, rows: Dim) -> Result<bool> {
        if rows.count * rows.from_pitch.max(rows.to_pitch) > u32::MAX as usize {
            return Ok(false);
        }
        let [width, height, from_pitch, to_pitch] =
            [size, rows.count, rows.from_pitch, rows.to_pitch].map(|n| n as u32);
        let area = &ze_copy_region_t { width, height, ..Default::default() };
        // SAFETY: the rows are valid at both ends until the stream has been waited for.
        self.append(|api, list, done, count, after| unsafe {
            api.zeCommandListAppendMemoryCopyRegion(
                list, to, area, to_pitch, 0, from, area, from_pitch, 0, done, count, after,
            )
        })?;
        Ok(true)
    }

    fn fill(&mut self, addr: usize, word: u32, words: usize) -> Result {
        self.operations.wait()?;
        *self.pattern = word;
        let pattern = &raw const *self.pattern;
        // SAFETY: the words are valid, and the pattern stays as it is, until the next wait.
        self.append(|api, list, done, count, after| unsafe {
            api.zeCommandListAppendMemoryFill(
                list,
                addr,
                &*pattern,
                4,
                4 * words,
                done,
                count,
                after,
            )
        })
    }

    fn launch(&mut self, kernel: &Kernel, launch: &Launch<'_>, timed: bool) -> Result {
        let dispatch = self.dispatch(kernel, launch.grid, launch.shared_bytes, launch.arguments);
        if timed {
            self.operations.push_stamped(dispatch)
        } else {
            self.operations.push(dispatch)
        }?;
        self.operations.source().kernel.set(self.operations.last());
        Ok(())
    }

    fn kernel_time(&self) -> Result<u64> {
        let event = self.operations.stamp().unwrap_or(0);
        // SAFETY: the result has a place, and the driver refuses a null event.
        let [global, _] =
            output(|times| unsafe { self.api.zeEventQueryKernelTimestamp(event, times) })?;
        Ok(nanoseconds(
            global.kernelEnd.wrapping_sub(global.kernelStart) & self.tick_mask,
            self.clock_hz,
        ))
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

    /// A barrier with no events to wait for waits for all earlier commands.
    fn wait_for_foreign(&mut self) -> Result {
        // SAFETY: the list and the event are alive.
        self.append(|api, list, done, _, _| unsafe {
            api.zeCommandListAppendBarrier(list, done, 0, std::ptr::null())
        })?;
        self.operations.wait()
    }
}

impl Drop for Stream {
    fn drop(&mut self) {
        tolerate(Component::LevelZero, self.operations.wait());
        // SAFETY: its commands have been waited for.
        tolerate(Component::LevelZero, unsafe { self.api.zeCommandListDestroy(self.list) });
    }
}
