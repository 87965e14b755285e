//! Queues, events and host functions.

use std::sync::Arc;

use lighter_runtime::queue;

use super::device::Device;
use super::error::{Code, Error, Out, Result, address, required, unknown};
use super::session;
use super::value::Value;

pub struct Queue {
    pub device: &'static Device,
    jobs: queue::Queue<Error>,
}

#[derive(Clone)]
pub struct Event {
    queue: usize,
    inner: queue::Event<Error>,
}

impl Queue {
    fn of(handle: usize) -> Result<Arc<Self>> {
        session::with(|session| session.queues.get(handle))
    }

    /// The queue of a call that may be given none.
    pub fn optional(handle: usize) -> Result<Option<Arc<Self>>> {
        (handle != 0).then(|| Self::of(handle)).transpose()
    }
}

/// Puts a job on the queue, or without one does it now.
pub fn run(queue: Option<Arc<Queue>>, job: impl FnOnce() -> Result + Send + 'static) -> Result {
    let Some(queue) = queue else { return job() };
    queue.jobs.submit(job).map_err(|error| {
        Code::OutOfResources.because(format_args!("cannot start the queue's thread: {error}"))
    })
}

fn queue_info(handle: usize, property: u32) -> Result<Value> {
    let queue = Queue::of(handle)?;
    match property {
        0 => Ok(queue.device.handle().into()),
        1 => Ok(queue.jobs.is_idle().into()),
        _ => Err(unknown("ol_queue_info_t", property)),
    }
}

fn event_info(handle: usize, property: u32) -> Result<Value> {
    let event = session::with(|session| session.events.get(handle))?;
    match property {
        0 => Ok(event.queue.into()),
        1 => Ok(event.inner.is_complete().into()),
        _ => Err(unknown("ol_event_info_t", property)),
    }
}

info_api!(olGetQueueInfo, olGetQueueInfoSize, queue_info);
info_api!(olGetEventInfo, olGetEventInfoSize, event_info);

api! {
    /// Makes a queue for a device.
    fn olCreateQueue(device: usize, out: Out<'_, usize>) {
        let (device, out) = (Device::of(device)?, required(out, "Queue")?);
        device.place()?;
        session::with(|session| {
            let queue = Arc::new(Queue { device, jobs: session.active.create() });
            out.write(session.queues.add(queue));
            Ok(())
        })
    }

    /// Releases a queue. Its work is still done, and its events stay valid.
    fn olDestroyQueue(queue: usize) {
        session::with(|session| session.queues.remove(queue).map(drop))
    }

    /// Waits for a queue's work, and returns its first failure.
    fn olSyncQueue(queue: usize) {
        Queue::of(queue)?.jobs.drain()
    }

    /// Makes a queue's later work wait for events.
    fn olWaitEvents(queue: usize, events: *const usize, count: usize) {
        let queue = Queue::of(queue)?;
        address(events as usize, "Events")?;
        // SAFETY: the program's promise.
        let handles = (0..count).map(|index| unsafe { *events.add(index) });
        let events: Vec<_> =
            session::with(|session| handles.map(|handle| session.events.get(handle)).collect())?;
        run(Some(queue), move || events.iter().map(|event| event.inner.wait()).fold(Ok(()), Result::and))
    }

    /// Puts a call of the program's own function on a queue.
    fn olLaunchHostFunction(queue: usize, function: Option<extern "C" fn(usize)>, data: usize) {
        let (queue, function) = (Queue::of(queue)?, required(function, "Callback")?);
        run(Some(queue), move || {
            function(data);
            Ok(())
        })
    }

    /// Makes an event that is complete when the queue's work so far is.
    fn olCreateEvent(queue: usize, out: Out<'_, usize>) {
        session::with(|session| {
            let event = Event { queue, inner: session.queues.get(queue)?.jobs.record() };
            required(out, "Event")?.write(session.events.add(event));
            Ok(())
        })
    }

    /// Releases an event.
    fn olDestroyEvent(event: usize) {
        session::with(|session| session.events.remove(event).map(drop))
    }

    /// Waits for an event.
    fn olSyncEvent(event: usize) {
        session::with(|session| session.events.get(event))?.inner.wait()
    }
}

/// Refuses a queue of another device.
pub fn check_device(queue: Option<&Queue>, device: &Device) -> Result {
    let same = queue.is_none_or(|queue| queue.device.handle() == device.handle());
    Code::InvalidDevice.unless(same, "the queue belongs to another device")
}
