//! `cuLaunchKernel`

use std::sync::atomic::Ordering::Relaxed;

use cudarc::driver::sys::{
    CU_LAUNCH_PARAM_BUFFER_POINTER_AS_INT, CU_LAUNCH_PARAM_BUFFER_SIZE_AS_INT,
};
use lighter_core::geometry::Grid;

use super::modules::{Function, fits_shared};
use super::streams::Stream;
use super::{Result, Status, unless_dead, valid};
use crate::device::{MAX_BLOCK, MAX_GRID};
use crate::memory::WIDEST_ACCESS;
use crate::module::Kernel;
use crate::schedule::Launch;

/// The most bytes of parameters that a kernel has.
const MAX_ARGUMENT_BYTES: usize = 32_764;

#[allow(clippy::too_many_arguments)]
pub unsafe extern "C" fn cuLaunchKernel(
    function: &Function,
    blocks_x: u32,
    blocks_y: u32,
    blocks_z: u32,
    threads_x: u32,
    threads_y: u32,
    threads_z: u32,
    shared_bytes: u32,
    _stream: Option<&Stream>,
    parameters: *const *const u8,
    extra: *const usize,
) -> Status {
    let grid =
        Grid { blocks: [blocks_x, blocks_y, blocks_z], threads: [threads_x, threads_y, threads_z] };
    let (device, parts, shared_bytes) = (function.device, function.parts(), shared_bytes as usize);
    unless_dead(Ok(device), || {
        valid(fits(grid, function))?;
        fits_shared(shared_bytes, function.shared_limit.load(Relaxed))?;
        let size = parts.2.parameters.last().map_or(0, |last| last.end);
        valid(size <= MAX_ARGUMENT_BYTES)?;
        let mut buffer = vec![0; size + WIDEST_ACCESS];
        let start = buffer.as_ptr().align_offset(WIDEST_ACCESS);
        let arguments = &mut buffer[start..][..size];
        // SAFETY: the caller vouches for the arguments.
        unsafe { gather(arguments, parts.2, parameters, extra) }?;
        if let Some(fault) = Launch::new(device, parts, grid, shared_bytes, arguments).run() {
            fault.print();
            device.fault.store(fault.status() as Status, Relaxed);
        }
        Ok(())
    })
}

fn fits(Grid { blocks, threads }: Grid, function: &Function) -> bool {
    let within = |sizes: [u32; 3], limits: [u32; 3]| {
        (0..3).all(|axis| (1..=limits[axis]).contains(&sizes[axis]))
    };
    within(blocks, MAX_GRID)
        && within(threads, MAX_BLOCK)
        && threads.into_iter().product::<u32>() <= function.max_threads()
}

/// Copies the arguments, which come one by one in `parameters`, or as one buffer in `extra`.
///
/// # Safety
/// Each is null or as the manual describes it.
unsafe fn gather(
    arguments: &mut [u8],
    kernel: &Kernel,
    parameters: *const *const u8,
    extra: *const usize,
) -> Result {
    // SAFETY: the caller vouches for all that these lead to.
    unsafe {
        if !parameters.is_null() {
            for (index, place) in kernel.parameters.iter().enumerate() {
                arguments[place.clone()]
                    .as_mut_ptr()
                    .copy_from(*parameters.add(index), place.len());
            }
        } else if !arguments.is_empty() {
            valid(!extra.is_null())?;
            let pairs = (0..).map(|pair| extra.add(2 * pair)).take_while(|&key| *key != 0);
            let value =
                |key: u32| pairs.clone().find(|&at| *at == key as usize).map_or(0, |at| *at.add(1));
            let buffer = value(CU_LAUNCH_PARAM_BUFFER_POINTER_AS_INT) as *const u8;
            let size = (value(CU_LAUNCH_PARAM_BUFFER_SIZE_AS_INT) as *const usize).as_ref();
            valid(!buffer.is_null() && size.is_some_and(|&size| size >= arguments.len()))?;
            arguments.as_mut_ptr().copy_from(buffer, arguments.len());
        }
    }
    Ok(())
}
