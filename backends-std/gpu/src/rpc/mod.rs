//! The server for LLVM's remote procedure calls, by which a kernel has the host print, use files,
//! allocate, call a function or end the program.
//!
//! An image holds a *client* ([`client`]), which the host points at *ports* in pinned memory
//! ([`ports`]). A warp takes a port, names an opcode and exchanges packets with the image's thread
//! ([`service`]), which carries the request out ([`opcodes`]).

mod callbacks;
mod client;
mod futex;
mod heap;
mod opcodes;
mod pace;
mod ports;
mod printf;
mod service;
mod stdio;

use std::fmt::Display;
use std::sync::Arc;

pub use callbacks::{Callback, register_callback};
use lighter_device_api::Error;
use lighter_image::Image;
use lighter_os::{log, streams};
pub(crate) use service::{Attendance, Service};

use self::client::Client;
use crate::Driver;
use crate::device::Gpu;

/// Serves one image on one device, until it is dropped.
pub(crate) struct Server<D: Driver>(Arc<Service<D>>);

impl<D: Driver> Server<D> {
    /// Connects the client of an image that has just been loaded, if its code can use one.
    pub fn connect(gpu: Gpu<D>, image: &Image<'_>, code: &D::Code) -> Result<Option<Self>, Error> {
        let Some(client) = Client::find(gpu, image, code)? else { return Ok(None) };
        let service = Service::new(gpu, client.version, wave_size(gpu, image)?)?;
        client.connect(gpu, service.ports())?;
        trace!(Module, 1, "Serving the image's RPC client, of {}", client.version);
        Ok(Some(Self(Arc::new(service))))
    }

    /// What the image's kernels need of it.
    pub fn service(&self) -> Arc<Service<D>> {
        Arc::clone(&self.0)
    }
}

impl<D: Driver> Drop for Server<D> {
    fn drop(&mut self) {
        self.0.stop();
    }
}

/// The lanes that the code was built for. Some AMD GPUs run waves of either size.
fn wave_size<D: Driver>(gpu: Gpu<D>, image: &Image<'_>) -> Result<usize, Error> {
    let is_amd = matches!(image.target(), lighter_image::Target::Amdgpu(_));
    let kernels = if is_amd { image.amd_kernels()? } else { Vec::new() };
    let built = kernels.iter().map(|kernel| kernel.wavefront_size).max();
    match built.or(gpu.driver().description().numbers.lanes).unwrap_or(0) {
        lanes @ 1..=64 => Ok(lanes as usize),
        lanes => Err(Error::Other(format!("RPC cannot serve waves of {lanes} lanes"))),
    }
}

/// Ends the program for a request that cannot be served. Its kernel waits for an answer, so no
/// construct would ever return an error.
fn fatal(text: impl Display) -> ! {
    streams::flush_before_end();
    log::line(format_args!("omptarget fatal error 1: {text}"));
    std::process::abort()
}
