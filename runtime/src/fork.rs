//! Gives the child of a `fork` a runtime that works, whatever the parent's other threads were doing.
//!
//! The thread that forks waits for those that hold an ordinary lock, and then takes the locks of the
//! tables and of the virtual GPU itself. It does not wait for kernels or copies: the child ends their
//! constructs instead.

use std::any::Any;
use std::cell::Cell;
use std::mem::ManuallyDrop;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use lighter_core::Table;
use lighter_core::storage::Growing;
use lighter_os::fork::{self, Exclusive};
use lighter_os::lock::Guard;

use crate::device::{self, Device, Hosted};
use crate::{helper_tasks, helper_threads, offload, thread};

/// What the thread holds while it forks, in the order in which it is released.
struct Held {
    virtual_gpu: Box<dyn Any>,
    engines: Vec<Guard<'static, Hosted, Table<Growing>>>,
    exclusive: Exclusive,
    /// How many `before` handlers have run, since they may be installed twice. The first takes the
    /// locks, and the last handler after the `fork` releases them.
    handlers: u32,
}

thread_local! {
    static HELD: Cell<Option<ManuallyDrop<Held>>> = const { Cell::new(None) };
}

/// Installs the handlers, once.
pub(crate) fn install() {
    static INSTALLED: AtomicBool = AtomicBool::new(false);
    if !INSTALLED.swap(true, Relaxed) {
        install_first();
    }
}

/// Installs them again, so that they run before all that were installed so far. Those of libomp and
/// of the tools take locks for which a thread may wait while it holds one of ours.
pub(crate) fn install_first() {
    // SAFETY: the handlers take no arguments, and this library is never unloaded.
    unsafe { libc::pthread_atfork(Some(before), Some(in_parent), Some(in_child)) };
}

extern "C" fn before() {
    // A lock can then be held only by this thread, if it forks in a signal handler.
    if lighter_os::lock::is_single_threaded() {
        return;
    }
    let mut held = HELD.take().unwrap_or_else(|| {
        let exclusive = fork::exclude_others();
        let devices = device::started().chain(offload::unnumbered());
        let engines = devices.map(|device| device.engine.mutex().lock()).collect();
        let virtual_gpu = lighter_virtual_gpu::freeze();
        ManuallyDrop::new(Held { virtual_gpu, engines, exclusive, handlers: 0 })
    });
    held.handlers += 1;
    HELD.set(Some(held));
}

/// What the thread holds, if this is the last handler.
fn after() -> Option<Held> {
    let mut held = HELD.take()?;
    held.handlers -= 1;
    if held.handlers > 0 {
        HELD.set(Some(held));
        return None;
    }
    Some(ManuallyDrop::into_inner(held))
}

extern "C" fn in_parent() {
    drop(after());
}

extern "C" fn in_child() {
    let Some(Held { virtual_gpu, engines, exclusive, .. }) = after() else { return };
    exclusive.forget_others();
    drop((virtual_gpu, engines, exclusive));
    helper_threads::forget();
    helper_tasks::forget();
    thread::abandon_others();
    device::started().for_each(Device::forget_running_kernels);
}
