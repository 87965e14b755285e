//! Runs a kernel: the blocks of its grid on the cores ([`worker`]), the warps of a block in turn
//! ([`block`]), and the lanes of a warp together wherever they have converged ([`warp`]).
//!
//! Runs are made repeatable. Within a block, turns depend only on the code. Between blocks, what
//! could show who came first waits for all earlier blocks ([`order`]), unless one of those waits
//! for a later one ([`spin`]).

mod barriers;
mod block;
mod helpers;
mod order;
mod spin;
mod waits;
mod warp;
mod worker;

use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use lighter_core::geometry::Grid;
use lighter_device_api::accesses::AccessObserver;

use self::order::Order;
use crate::device::Device;
use crate::fault::Fault;
use crate::machine::{LANES, Row};
use crate::module::{Kernel, Module};

/// One run of a kernel.
pub struct Launch<'a> {
    pub device: &'static Device,
    pub observer: Option<&'static dyn AccessObserver>,
    pub module: &'a Module,
    /// The kernel's index among the module's functions.
    pub function: u32,
    pub kernel: &'a Kernel,
    pub grid: Grid,
    /// For each warp of a block and each axis, the coordinates of its threads.
    pub threads: Vec<[Row<u32>; 3]>,
    pub shared_bytes: usize,
    /// They are aligned for any access.
    pub arguments: &'a [u8],
    pub order: Order,
    has_printed: AtomicBool,
    fault: OnceLock<Fault>,
}

impl<'a> Launch<'a> {
    /// `function` is a kernel, and no size of the grid is zero or beyond the device's limits.
    pub fn new(
        device: &'static Device,
        (module, function, kernel): (&'a Module, u32, &'a Kernel),
        grid: Grid,
        shared_bytes: usize,
        arguments: &'a [u8],
    ) -> Self {
        Self {
            device,
            observer: device.observer.get().copied(),
            module,
            function,
            kernel,
            grid,
            threads: thread_coordinates(grid.threads),
            shared_bytes,
            arguments,
            order: Order::new(grid.blocks.into_iter().map(u64::from).product()),
            has_printed: AtomicBool::new(false),
            fault: OnceLock::new(),
        }
    }

    /// Returns when all blocks have ended, or with the fault of the first that has one.
    pub fn run(self) -> Option<Fault> {
        worker::lead(&self);
        if self.has_printed.into_inner() {
            crate::instructions::flush_output();
        }
        self.fault.into_inner()
    }

    pub fn note_output(&self) {
        self.has_printed.store(true, Relaxed);
    }

    fn threads_per_block(&self) -> usize {
        let [width, height, depth] = self.grid.threads;
        (width * height * depth) as usize
    }
}

fn thread_coordinates([width, height, depth]: [u32; 3]) -> Vec<[Row<u32>; 3]> {
    let mut warps = vec![[[0; LANES]; 3]; ((width * height * depth) as usize).div_ceil(LANES)];
    let [mut x, mut y, mut z] = [0; 3];
    for [xs, ys, zs] in &mut warps {
        for lane in 0..LANES {
            (xs[lane], ys[lane], zs[lane]) = (x, y, z);
            (x, y) = if x + 1 < width { (x + 1, y) } else { (0, y + 1) };
            (y, z) = if y < height { (y, z) } else { (0, z + 1) };
        }
    }
    warps
}
