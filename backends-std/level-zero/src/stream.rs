//! A stream: an immediate command list, whose commands are put in order by events.

use lighter_core::geometry::Grid;
use lighter_core::strided::Dim;
use lighter_gpu::library::{output, tolerate, unless};
use lighter_gpu::{CHAIN_LENGTH, Chain, Move, Result, Signals};
use lighter_host::log::Component;

use crate::api::*;
use crate::device::LevelZero;
use crate::module::Kernel;

struct EventPool {
    api: &'static Api,
    handle: Handle,
}

impl EventPool {
    fn new(device: &LevelZero) -> Result<Self> {
        let (api, context) = (device.platform.api, device.platform.context());
        let description = typed!(ze_event_pool_desc_t, ZE_STRUCTURE_TYPE_EVENT_POOL_DESC,
            flags: ZE_EVENT_POOL_FLAG_HOST_VISIBLE, count: CHAIN_LENGTH as u32);
        // SAFETY: the device has started, and the result has a place.
        let handle = output(|pool| unsafe {
            api.zeEventPoolCreate(context, &description, 1, &device.device, pool)
        })?;
        Ok(Self { api, handle })
    }
}

impl Signals for EventPool {
    type Signal = Handle;

    fn create(&self, index: usize) -> Result<Handle> {
        let description = typed!(ze_event_desc_t, ZE_STRUCTURE_TYPE_EVENT_DESC,
            index: index as u32, signal: ZE_EVENT_SCOPE_FLAG_HOST, wait: ZE_EVENT_SCOPE_FLAG_HOST);
        // SAFETY: the index is free and within the pool, and the result has a place.
        output(|event| unsafe { self.api.zeEventCreate(self.handle, &description, event) })
    }

    fn destroy(&self, event: Handle) {
        // SAFETY: the chain owns the event, here and below.
        tolerate(Component::LevelZero, unsafe { self.api.zeEventDestroy(event) });
    }

    fn reset(&self, event: Handle) -> Result {
        // SAFETY: as above.
        unsafe { self.api.zeEventHostReset(event) }
    }

    fn test(&self, event: Handle, _: &[Handle]) -> Result<bool> {
        // SAFETY: as above.
        Ok(unless(ZE_RESULT_NOT_READY, unsafe { self.api.zeEventQueryStatus(event) })?.is_some())
    }

    fn wait(&self, event: Handle, _: &[Handle]) -> Result {
        // SAFETY: as above.
        unsafe { self.api.zeEventHostSynchronize(event, u64::MAX) }
    }
}

impl Drop for EventPool {
    fn drop(&mut self) {
        // SAFETY: the chain has destroyed its events.
        tolerate(Component::LevelZero, unsafe { self.api.zeEventPoolDestroy(self.handle) });
    }
}

pub struct Stream {
    api: &'static Api,
    pub list: Handle,
    chain: Chain<EventPool>,
    /// The pattern of the last fill, which the driver may read until the fill has run.
    pattern: Box<u32>,
}

impl Stream {
    pub fn new(device: &LevelZero) -> Result<Self> {
        let (api, context) = (device.platform.api, device.platform.context());
        let chain = Chain::new(EventPool::new(device)?);
        let description = typed!(ze_command_queue_desc_t, ZE_STRUCTURE_TYPE_COMMAND_QUEUE_DESC,
            ordinal: device.properties.compute_group, mode: ZE_COMMAND_QUEUE_MODE_ASYNCHRONOUS);
        // SAFETY: the device has started, and the result has a place.
        let list = output(|list| unsafe {
            api.zeCommandListCreateImmediate(context, device.device, &description, list)
        })?;
        Ok(Self { api, list, chain, pattern: Box::default() })
    }

    /// Appends a command, given the list, its event, and the count and the list of its waits.
    fn append(
        &mut self,
        command: impl FnOnce(&Api, Handle, Handle, u32, *const Handle) -> Result,
    ) -> Result {
        self.chain.push(|link| {
            let (count, after) = link.waits();
            command(self.api, self.list, link.done, count, after)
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
        // SAFETY: as in `copy`.
        self.append(|api, list, done, count, after| unsafe {
            api.zeCommandListAppendMemoryCopyRegion(
                list, to, area, to_pitch, 0, from, area, from_pitch, 0, done, count, after,
            )
        })?;
        Ok(true)
    }

    fn fill(&mut self, addr: usize, word: u32, words: usize) -> Result {
        self.chain.wait()?;
        *self.pattern = word;
        let pattern = &raw const *self.pattern;
        // SAFETY: as in `copy`. The pattern stays as it is until the next wait.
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

    fn launch(&mut self, kernel: &Kernel, grid: Grid, shared: u32, words: &[usize]) -> Result {
        let [x, y, z] = grid.blocks;
        let groups = ze_group_count_t { groupCountX: x, groupCountY: y, groupCountZ: z };
        self.append(|api, list, done, count, after| {
            // SAFETY: the kernel is ready, and the driver takes its state as it is now.
            kernel.prepared(grid.threads, shared, words, |kernel| unsafe {
                api.zeCommandListAppendLaunchKernel(list, kernel, &groups, done, count, after)
            })
        })
    }

    fn mark(&mut self, mark: usize) -> Result {
        self.chain.mark(mark)
    }

    fn wait_for(&mut self, mark: usize) -> Result {
        self.chain.wait_for(mark)
    }

    fn is_idle(&mut self) -> Result<bool> {
        self.chain.is_idle()
    }

    fn wait(&mut self) -> Result {
        self.chain.wait()
    }

    /// A barrier with no events to wait for waits for all earlier commands.
    fn wait_for_foreign(&mut self) -> Result {
        // SAFETY: the list and the event are alive.
        self.append(|api, list, done, _, _| unsafe {
            api.zeCommandListAppendBarrier(list, done, 0, std::ptr::null())
        })?;
        self.chain.wait()
    }
}

impl Drop for Stream {
    fn drop(&mut self) {
        tolerate(Component::LevelZero, self.chain.wait());
        // SAFETY: its commands have been waited for.
        tolerate(Component::LevelZero, unsafe { self.api.zeCommandListDestroy(self.list) });
    }
}
