//! The entry points that a device's lookup function gives to the tool.

use std::ffi::{CStr, c_char, c_void};
use std::ptr::null;

use lighter_tool_api::journal::now;

use crate::api::set;
use crate::device::Device;
use crate::link;
use crate::trace::{Lender, RECOMMENDED_BYTES, RECORD};

/// `ompt_record_t`
const RECORD_OMPT: u32 = 1;
const RECORD_INVALID: u32 = 3;

type Handle = Option<&'static Device>;

/// # Safety
/// `name` is null or a C string.
pub unsafe extern "C" fn lookup(name: *const c_char) -> *const c_void {
    // SAFETY: `name` is not null, so it is a C string.
    let name = if name.is_null() { c"" } else { unsafe { CStr::from_ptr(name) } };
    macro_rules! among {
        ($($function:ident),*) => {
            $(if name.to_bytes() == stringify!($function).as_bytes() {
                return $function as *const c_void;
            })*
        };
    }
    among!(ompt_get_device_num_procs, ompt_get_device_time, ompt_translate_time);
    among!(ompt_set_trace_ompt, ompt_set_trace_native, ompt_get_buffer_limits);
    among!(ompt_start_trace, ompt_pause_trace, ompt_flush_trace, ompt_stop_trace);
    among!(ompt_advance_buffer_cursor, ompt_get_record_type, ompt_get_record_ompt);
    among!(ompt_get_record_native, ompt_get_record_abstract);
    null()
}

extern "C" fn ompt_get_device_num_procs(device: Handle) -> i32 {
    device.map_or(0, |device| device.processors)
}

/// Every device's times are given on the host's monotonic clock.
extern "C" fn ompt_get_device_time(_: Handle) -> u64 {
    now()
}

extern "C" fn ompt_translate_time(_: Handle, time: u64) -> f64 {
    (link::host().seconds)() + time.wrapping_sub(now()).cast_signed() as f64 * 1e-9
}

extern "C" fn ompt_set_trace_ompt(device: Handle, enable: u32, code: u32) -> u32 {
    device.map_or(set::ERROR, |device| device.trace.select(enable > 0, code))
}

extern "C" fn ompt_set_trace_native(device: Handle, _enable: i32, _flags: i32) -> u32 {
    device.map_or(set::ERROR, |_| set::NEVER)
}

/// A buffer is handed back before the next is asked for.
extern "C" fn ompt_get_buffer_limits(
    _: Handle,
    at_once: Option<&mut i32>,
    bytes: Option<&mut usize>,
) {
    at_once.into_iter().for_each(|at_once| *at_once = 1);
    bytes.into_iter().for_each(|bytes| *bytes = RECOMMENDED_BYTES);
}

extern "C" fn ompt_start_trace(
    device: Handle,
    request: Option<extern "C" fn(i32, *mut usize, *mut usize)>,
    complete: Option<extern "C" fn(i32, usize, usize, u64, i32)>,
) -> i32 {
    let (Some(device), Some(request), Some(complete)) = (device, request, complete) else {
        return 0;
    };
    device.trace.start(Lender { request, complete });
    1
}

extern "C" fn ompt_pause_trace(device: Handle, pause: i32) -> i32 {
    device.is_some_and(|device| device.trace.pause(pause != 0)).into()
}

extern "C" fn ompt_flush_trace(device: Handle) -> i32 {
    device.inspect(|device| device.trace.flush()).is_some().into()
}

extern "C" fn ompt_stop_trace(device: Handle) -> i32 {
    device.inspect(|device| device.trace.stop()).is_some().into()
}

extern "C" fn ompt_advance_buffer_cursor(
    _: Handle,
    _buffer: usize,
    size: usize,
    current: usize,
    next: Option<&mut usize>,
) -> i32 {
    let more = size.saturating_sub(current) >= 2 * RECORD;
    next.filter(|_| more).map(|next| *next = current + RECORD).is_some().into()
}

extern "C" fn ompt_get_record_type(buffer: usize, cursor: usize) -> u32 {
    if ompt_get_record_ompt(buffer, cursor) == 0 { RECORD_INVALID } else { RECORD_OMPT }
}

extern "C" fn ompt_get_record_ompt(buffer: usize, cursor: usize) -> usize {
    if buffer != 0 && cursor.is_multiple_of(RECORD) { buffer.wrapping_add(cursor) } else { 0 }
}

/// There are no native records.
extern "C" fn ompt_get_record_native(_buffer: usize, _cursor: usize, _id: *mut u64) -> usize {
    0
}

extern "C" fn ompt_get_record_abstract(_native: usize) -> usize {
    0
}
