//! Keeps `nowait` constructs away from libomp's hidden helper threads where those cannot serve.
//!
//! - Inside `dlopen`, a helper would wait for the dynamic loader's lock to load the image, while the
//!   constructor that holds the lock waits for the helper.
//! - In the child of a `fork`, after a hard pause, and after the end of one of the program's
//!   threads, libomp counts on helpers that are gone.
//! - With `KMP_CONSISTENCY_CHECK=all`, libomp aborts when it ends its helpers.
//!
//! So the compiler's calls of `__kmpc_omp_target_task_alloc` come here, and in those cases get an
//! ordinary task. Its calls of `__kmpc_omp_taskwait` come here too, to give way to the helpers.

use std::arch::naked_asm;
use std::cell::Cell;
use std::ffi::c_void;
use std::sync::atomic::{AtomicBool, AtomicPtr, Ordering::Relaxed, Ordering::SeqCst};

use lighter_os::got::Got;
use lighter_os::{debug, dynamic_loader, settings};

use crate::helper_tasks::{self, Entry};
use crate::{device_list, libomp, taskwait};

/// `omp_pause_hard`
const HARD_PAUSE: i32 = 2;
const TASKWAIT: &str = "__kmpc_omp_taskwait";

libomp! {
    fn omp_pause_resource(kind: i32, device: i32) -> i32;
    fn __kmpc_omp_task_alloc(
        location: *const c_void, thread: i32, flags: i32, size: usize, shareds: usize, entry: Entry
    ) -> *mut c_void;
    fn __kmpc_omp_target_task_alloc(
        location: *const c_void, thread: i32, flags: i32, size: usize, shareds: usize, entry: Entry,
        device: i64
    ) -> *mut c_void;
}

/// Whether this process, or one that it was forked from, has given the helpers a task.
static STARTED: AtomicBool = AtomicBool::new(false);
/// Whether they cannot serve this process any more.
static LOST: AtomicBool = AtomicBool::new(false);

thread_local! {
    /// Whether the thread has registered a library, and has not been seen outside the loader since.
    static OPENING: Cell<bool> = const { Cell::new(false) };
}

/// Sends the calls of the object that holds `addr` to this module's functions. The object is
/// registering, so its other constructors are yet to run.
pub(crate) fn redirect(addr: usize) {
    if settings::text("KMP_CONSISTENCY_CHECK").is_some_and(|it| it.eq_ignore_ascii_case("all")) {
        LOST.store(true, Relaxed);
    }
    let mut has_taskwait = false;
    dynamic_loader::find_map(|object| {
        object.extent().contains(&addr).then_some(())?;
        OPENING.set(OPENING.get() || !object.path.is_empty());
        let got = Got::of(object)?;
        for (name, slot) in got.imports() {
            has_taskwait |= name == TASKWAIT;
            if let Some(Err(error)) = replacement(name).map(|own| got.set(slot, own.addr())) {
                debug!(Omptarget, Error, 1, "Cannot redirect {:?}'s {name}: {error}", object.path);
            }
        }
        Some(())
    });
    if has_taskwait {
        taskwait::read_settings();
        // A look-up takes the loader's lock. Later, this thread may hold that in a constructor while
        // it waits for a worker that is at a `taskwait`.
        original_taskwait();
    }
}

fn replacement(name: &str) -> Option<*const ()> {
    match name {
        "__kmpc_omp_target_task_alloc" => Some(allocate_task as _),
        TASKWAIT => Some(taskwait as _),
        "omp_pause_resource" => Some(pause as _),
        _ => None,
    }
}

/// The address of libomp's function.
fn original_taskwait() -> *mut c_void {
    static KNOWN: AtomicPtr<c_void> = AtomicPtr::new(std::ptr::null_mut());
    libomp::with_function("__kmpc_omp_taskwait\0", &KNOWN, |function| function)
}

/// Gives way to the helpers, and then jumps to libomp's `__kmpc_omp_taskwait`. A call would change
/// the return address, by which OMPT tells a tool where the directive is.
#[unsafe(naked)]
unsafe extern "C" fn taskwait(location: *const c_void, thread: i32) -> i32 {
    extern "C" fn before() -> *mut c_void {
        taskwait::give_way();
        original_taskwait()
    }
    naked_asm!(
        ".cfi_startproc",
        // The third keeps the stack aligned.
        ".irp register, rdi, rsi, rdx",
        "push \\register",
        ".cfi_adjust_cfa_offset 8",
        ".endr",
        "call {}",
        ".irp register, rdx, rsi, rdi",
        "pop \\register",
        ".cfi_adjust_cfa_offset -8",
        ".endr",
        "jmp rax",
        ".cfi_endproc",
        sym before,
    )
}

/// libomp tells the runtime of any pause but one that names the host by its number.
unsafe extern "C" fn pause(kind: i32, device: i32) -> i32 {
    if device as usize == device_list::count() {
        note_host_pause(kind);
    }
    // SAFETY: the program has made this very call.
    unsafe { omp_pause_resource(kind, device) }
}

/// Hears that libomp is about to pause.
pub fn note_host_pause(kind: i32) {
    if kind == HARD_PAUSE {
        forget();
        lighter_sim::end_idle_threads();
    }
}

/// Arranges to hear of the calling thread's end, at which libomp ends its helpers too.
pub(crate) fn watch_thread() {
    struct Watch;
    impl Drop for Watch {
        fn drop(&mut self) {
            forget();
            // SAFETY: neither call has preconditions.
            match unsafe { libc::gettid() == libc::getpid() } {
                // The process is exiting, and the threads that libomp now ends must not wait.
                true => helper_tasks::forget(),
                false => helper_tasks::wait_for_all(),
            }
        }
    }
    thread_local! {
        static WATCH: Watch = const { Watch };
    }
    _ = WATCH.try_with(|_| {});
}

/// Notes that the helpers are gone, if there were any.
pub(crate) fn forget() {
    LOST.fetch_or(STARTED.load(Relaxed), SeqCst);
}

fn is_opening() -> bool {
    OPENING.set(OPENING.get() && dynamic_loader::is_calling());
    OPENING.get()
}

/// Whether the calling thread's `nowait` constructs get ordinary tasks.
pub(crate) fn cannot_serve() -> bool {
    is_opening() || LOST.load(SeqCst)
}

/// Makes the task of a `nowait` construct or of an `_async` routine.
///
/// # Safety
/// As for libomp's `__kmpc_omp_target_task_alloc`.
pub unsafe extern "C" fn allocate_task(
    location: *const c_void,
    thread: i32,
    flags: i32,
    size: usize,
    shareds: usize,
    entry: Entry,
    device: i64,
) -> *mut c_void {
    watch_thread();
    let for_helpers = |shareds, entry| {
        // A store would take the line from the threads that read it.
        if !STARTED.load(Relaxed) {
            STARTED.store(true, Relaxed);
        }
        // SAFETY: the caller's promise.
        unsafe {
            __kmpc_omp_target_task_alloc(location, thread, flags, size, shareds, entry, device)
        }
    };
    // SAFETY: the caller's promise; an ordinary task takes the same arguments but the last.
    unsafe {
        helper_tasks::counted((shareds, entry), cannot_serve, for_helpers)
            .unwrap_or_else(|| __kmpc_omp_task_alloc(location, thread, flags, size, shareds, entry))
    }
}
