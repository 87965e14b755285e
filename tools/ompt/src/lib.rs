//! The device side of OMPT, OpenMP's interface for tools: callbacks and device traces.
//!
//! libomp finds and starts the tool, and keeps the callbacks that it registers.

mod api;
mod device;
mod link;
mod region;
mod routine;
mod scope;
mod trace;
mod tracing;

use lighter_tool_api::tool::{
    Caller, Ending, Loaded, Perform, Proceed, Reached, Routine, Tool, Watched,
};

use crate::device::Device;
pub use crate::link::{Connect, Host};

/// Connects to libomp. Returns the tool if the process has one.
pub fn start(host: Host) -> Option<&'static dyn Tool> {
    link::connect(host).then_some(&Ompt)
}

struct Ompt;

impl Tool for Ompt {
    fn device_started(&self, device: Watched) {
        Device::of(device);
    }

    fn image_loaded(&self, device: Watched, image: &Loaded<'_>) {
        Device::of(device).loaded(image);
    }

    fn construct(&self, construct: &Reached<'_>, proceed: Proceed<'_>) {
        match link::is_attached() {
            true => region::run(construct, proceed),
            false => _ = proceed(None),
        }
    }

    fn routine(&self, routine: &Routine<'_>, caller: Caller, proceed: Perform<'_>) {
        match link::is_attached() {
            true => routine::run(routine, caller, proceed),
            false => _ = proceed(),
        }
    }

    /// libomp finalizes the tool from its destructor, which comes after this and may come before
    /// [`end`](Self::end).
    fn last_library_closing(&self) {
        Device::close_all();
    }

    fn end(&self, _: Ending) {
        Device::close_all();
    }
}
