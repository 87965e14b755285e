//! `nowait` constructs that go on running on their device after their call has returned.
//!
//! The compiler wraps such a construct in a task. If a handle is left in that task, libomp keeps
//! it open and has any free thread call [`query`] until the handle is gone. The construct's new
//! mappings stay busy until it is finished, so a thread that waits for one finishes it instead.

use std::ffi::{CStr, c_void};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Mutex, MutexGuard, Once};

use lighter_core::device::Launch;
use lighter_core::storage::Growing;
use lighter_core::{Construct, DeviceError};
use lighter_device_api::Running;
use lighter_os::cancellation;

use crate::device::Device;
use crate::job::Call;
use crate::{Failure, failure, helper_tasks, helper_threads, libomp, lock_across_forks};

libomp! {
    fn __kmpc_omp_get_target_async_handle_ptr(thread: i32) -> *mut *mut c_void;
}

/// A construct with more items is waited for, so that no slot keeps much scratch space.
const MOST_ITEMS: usize = 4096;

/// A task's handle is the address of one. With none free, a construct is waited for.
static SLOTS: [Mutex<Slot>; 256] =
    [const { Mutex::new(Slot { held: false, helper: None, work: None, construct: None }) }; _];
static ENABLED: AtomicBool = AtomicBool::new(false);

struct Slot {
    /// Whether a task has it as its handle.
    held: bool,
    /// That task, if it is a hidden helper's.
    helper: Option<helper_tasks::Running>,
    work: Option<Work>,
    /// That of the work; afterwards, scratch space to give in exchange for the next.
    construct: Option<Box<Construct<Growing>>>,
}

struct Work {
    running: Box<dyn Running>,
    device: &'static Device,
    call: Call,
    kernel: Option<&'static CStr>,
}

/// libomp looks for the query function once, among the global symbols, and aborts on a handle if
/// that failed. A library that `dlopen` is loading is not among them while its constructors run.
pub(crate) fn enable() {
    static CHECKED: Once = Once::new();
    CHECKED.call_once(|| {
        // SAFETY: a null path names the program, which is loaded, and the name is a C string.
        let query = unsafe {
            let program = libc::dlopen(std::ptr::null(), libc::RTLD_LAZY);
            libc::dlsym(program, c"__tgt_target_nowait_query".as_ptr())
        };
        ENABLED.store(!query.is_null(), Relaxed);
    });
}

/// A free slot, and the calling task's place for its handle.
pub(crate) struct Reservation {
    slot: &'static Mutex<Slot>,
    guard: MutexGuard<'static, Slot>,
    handle: &'static mut *mut c_void,
}

/// What it takes to leave a construct running, if that is possible and of use.
#[inline(never)]
pub(crate) fn reserve(device: &Device, construct: &Construct<Growing>) -> Option<Reservation> {
    let useful = device.capabilities.remote && construct.items() <= MOST_ITEMS;
    if !(useful && ENABLED.load(Relaxed) && libomp::has_task_team()) {
        return None;
    }
    // Outside a parallel region, `taskwait` does not wait for an ordinary task's handle.
    if helper_threads::cannot_serve() {
        return None;
    }
    let thread = libomp::thread_number();
    // SAFETY: the number is this thread's, and its task outlives the reservation.
    let handle = unsafe { __kmpc_omp_get_target_async_handle_ptr(thread).as_mut() };
    let handle = handle.filter(|handle| handle.is_null())?;
    // Threads start their search in different places.
    let (before, after) = SLOTS.split_at(thread as usize * 16 % SLOTS.len());
    let free = |slot: &'static Mutex<Slot>| Some((slot, slot.try_lock().ok().filter(|s| !s.held)?));
    let (slot, guard) = after.iter().chain(before).find_map(free)?;
    Some(Reservation { slot, guard, handle })
}

impl Reservation {
    /// Starts the batch of a construct that has begun, and takes it over if that goes on running.
    #[inline(never)]
    pub fn start(
        mut self,
        (device, call): (&'static Device, Call),
        construct: &mut Construct<Growing>,
        kernel: Option<&'static CStr>,
        launch: impl for<'a> FnOnce(&'a [usize]) -> Result<Option<Launch<'a>>, DeviceError>,
    ) -> Result<(), Failure> {
        let begin = |launch| device.accelerator().begin(&construct.batch(launch));
        // Work that is done already, or is none, saves libomp a round of queueing the task.
        let poll = |begun: Option<Box<dyn Running>>| begun.map_or(Ok(None), Running::poll);
        let running = match launch(construct.addresses()).and_then(begin).and_then(poll) {
            Ok(Some(running)) => running,
            done => return finish(device, construct, done.map(drop), kernel),
        };
        std::mem::swap(&mut **self.guard.construct.get_or_insert_default(), construct);
        self.guard.work = Some(Work { running, device, call, kernel });
        (self.guard.held, self.guard.helper) = (true, helper_tasks::Running::of_caller());
        *self.handle = std::ptr::from_ref(self.slot).cast_mut().cast();
        Ok(())
    }
}

fn finish(
    device: &Device,
    construct: &mut Construct<Growing>,
    outcome: Result<(), DeviceError>,
    kernel: Option<&'static CStr>,
) -> Result<(), Failure> {
    device.engine.finish(construct, outcome, None).map_err(|e| Failure::after_begin(e, kernel))
}

impl Slot {
    /// Finishes the construct if its device has. A failure ends the program.
    fn advance(&mut self) {
        let (Some(work), Some(construct)) = (self.work.take(), &mut self.construct) else { return };
        let Work { device, call, kernel, .. } = work;
        match work.running.poll() {
            Ok(Some(running)) => self.work = Some(Work { running, device, call, kernel }),
            done => {
                if let Err(failure) = finish(device, construct, done.map(drop), kernel) {
                    failure::of_construct(&failure, Some(device), call.directive, call.site);
                }
            }
        }
    }
}

/// Finishes each construct whose device has finished.
pub(crate) fn make_progress() {
    if ENABLED.load(Relaxed) {
        SLOTS.iter().filter_map(|slot| slot.try_lock().ok()).for_each(|mut slot| slot.advance());
    }
}

/// Clears a task's handle if its construct is done.
///
/// # Safety
/// The handle is null, or one that a construct has left.
pub unsafe fn query(handle: &mut *mut c_void) {
    // SAFETY: the caller's promise.
    let Some(slot) = (unsafe { handle.cast::<Mutex<Slot>>().as_ref() }) else { return };
    let _deferred = cancellation::defer();
    let mut slot = lock_across_forks(slot);
    slot.advance();
    if slot.work.is_none() {
        (slot.held, slot.helper, *handle) = (false, None, std::ptr::null_mut());
    }
}
