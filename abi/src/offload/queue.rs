//! Queues, events and host functions.

use std::sync::Arc;

use lighter_runtime::offload::{Device, Event, Queue, Result};

use super::bytes;
use super::error::{Out, address, answer, required, unknown};

/// The queue of a call that may be given none.
pub fn optional(handle: usize) -> Result<Option<Arc<Queue>>> {
    (handle != 0).then(|| Queue::of(handle)).transpose()
}

fn queue_info(handle: usize, property: u32) -> Result<Vec<u8>> {
    match (property, Queue::of(handle)?) {
        (0, queue) => Ok(bytes(queue.device.handle())),
        (1, queue) => Ok(bytes(queue.is_idle())),
        _ => Err(unknown("ol_queue_info_t", property)),
    }
}

fn event_info(handle: usize, property: u32) -> Result<Vec<u8>> {
    match (property, Event::of(handle)?) {
        (0, event) => Ok(bytes(event.queue_handle)),
        (1, event) => Ok(bytes(event.is_complete())),
        _ => Err(unknown("ol_event_info_t", property)),
    }
}

info_api!(olGetQueueInfo, olGetQueueInfoSize, queue_info);
info_api!(olGetEventInfo, olGetEventInfoSize, event_info);

api! {
    /// Makes a queue for a device.
    fn olCreateQueue(device: usize, out: Out<'_, usize>) {
        let device = Device::of(device)?;
        answer(out, "Queue", || Queue::create(device))
    }

    /// Releases a queue. Its work is still done, and its events stay valid.
    fn olDestroyQueue(queue: usize) {
        Queue::destroy(queue)
    }

    /// Waits for a queue's work, and returns its first failure.
    fn olSyncQueue(queue: usize) {
        Queue::of(queue)?.sync()
    }

    /// Makes a queue's later work wait for events.
    fn olWaitEvents(queue: usize, events: *const usize, count: usize) {
        let (queue, _) = (Queue::of(queue)?, address(events as usize, "Events")?);
        // SAFETY: the API demands `count` handles at `events`.
        queue.wait_for((0..count).map(|index| unsafe { *events.add(index) }))
    }

    /// Puts a call of the program's own function on a queue.
    fn olLaunchHostFunction(queue: usize, function: Option<extern "C" fn(usize)>, data: usize) {
        let (queue, function) = (Queue::of(queue)?, required(function, "Callback")?);
        Queue::run(Some(queue), move || {
            function(data);
            Ok(())
        })
    }

    /// Makes an event that is complete when the queue's work so far is.
    fn olCreateEvent(queue: usize, out: Out<'_, usize>) {
        answer(out, "Event", || Event::create(queue))
    }

    /// Releases an event.
    fn olDestroyEvent(event: usize) {
        Event::destroy(event)
    }

    /// Waits for an event.
    fn olSyncEvent(event: usize) {
        Event::of(event)?.sync()
    }
}
