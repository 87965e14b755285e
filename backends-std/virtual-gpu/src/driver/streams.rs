//! Streams and events.

use std::sync::{Mutex, PoisonError};
use std::time::Instant;

use cudarc::driver::sys::CUresult::*;

use super::{Result, Status, current, give, status, unless_dead};
use crate::device::Device;

pub struct Stream(&'static Device);

/// When it was last recorded, and on which device.
#[derive(Default)]
pub struct Event(Mutex<Option<(Instant, &'static Device)>>);

impl Event {
    fn recorded(&self) -> Option<(Instant, &'static Device)> {
        *self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// The null stream is the current context's.
pub(super) fn device_of(stream: Option<&Stream>) -> Result<&'static Device> {
    stream.map_or_else(current, |stream| Ok(stream.0))
}

pub extern "C" fn cuStreamCreate(stream: Option<&mut *mut Stream>, _flags: u32) -> Status {
    give(stream, current().map(|device| Box::into_raw(Box::new(Stream(device)))))
}

pub extern "C" fn cuStreamDestroy_v2(stream: Option<Box<Stream>>) -> Status {
    status(|| stream.map(drop).ok_or(CUDA_ERROR_INVALID_VALUE))
}

pub extern "C" fn cuStreamQuery(stream: Option<&Stream>) -> Status {
    cuStreamSynchronize(stream)
}

pub extern "C" fn cuStreamSynchronize(stream: Option<&Stream>) -> Status {
    unless_dead(device_of(stream), || Ok(()))
}

pub extern "C" fn cuEventCreate(event: Option<&mut *mut Event>, _flags: u32) -> Status {
    give(event, Ok(Box::into_raw(Box::default())))
}

pub extern "C" fn cuEventDestroy_v2(event: Option<Box<Event>>) -> Status {
    status(|| event.map(drop).ok_or(CUDA_ERROR_INVALID_VALUE))
}

pub extern "C" fn cuEventRecord(event: &Event, stream: Option<&Stream>) -> Status {
    status(|| {
        let now = Some((Instant::now(), device_of(stream)?));
        *event.0.lock().unwrap_or_else(PoisonError::into_inner) = now;
        Ok(())
    })
}

pub extern "C" fn cuEventElapsedTime(
    milliseconds: Option<&mut f32>,
    start: &Event,
    end: &Event,
) -> Status {
    let both = start.recorded().zip(end.recorded()).ok_or(CUDA_ERROR_INVALID_VALUE);
    give(milliseconds, both.map(|((start, _), (end, _))| (end - start).as_secs_f32() * 1e3))
}

pub extern "C" fn cuEventSynchronize(event: &Event) -> Status {
    event
        .recorded()
        .map_or(CUDA_SUCCESS as Status, |(_, device)| unless_dead(Ok(device), || Ok(())))
}
