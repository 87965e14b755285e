//! What the runtime asks of the host's OpenMP runtime.
//!
//! The functions are looked up when first needed. The program may have been linked with any
//! libomp, or may open one later, and liboffload's users have none.

use std::ffi::{CStr, c_void};
use std::ptr::null;
use std::sync::atomic::{AtomicPtr, Ordering::Acquire, Ordering::Release};

/// What `OMP_TARGET_OFFLOAD` says.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Policy {
    /// Every construct runs on the host.
    Disabled,
    /// As `Mandatory` if there is a device, and else as `Disabled`.
    Default,
    /// A construct that cannot run on its device ends the program.
    Mandatory,
}

/// Gives `call` the address of a function, which is kept in `known`. The name ends in a NUL.
#[inline(always)]
pub fn with_function<R>(
    name: &str,
    known: &AtomicPtr<c_void>,
    call: impl FnOnce(*mut c_void) -> R,
) -> R {
    match known.load(Acquire) {
        function if !function.is_null() => call(function),
        _ => first_call(name, known, call),
    }
}

/// Looks up a function and calls it. libomp may set itself up then, and open files under its lock,
/// so the thread must not be cancelled.
#[cold]
#[inline(never)]
fn first_call<R>(name: &str, known: &AtomicPtr<c_void>, call: impl FnOnce(*mut c_void) -> R) -> R {
    let _deferred = lighter_os::cancellation::defer();
    call(symbol(name, known))
}

/// Looks up one of libomp's functions, without which the program cannot go on. That takes the
/// dynamic loader's lock, whose holder may want the same function, so no thread waits for another.
#[cold]
fn symbol(name: &str, known: &AtomicPtr<c_void>) -> *mut c_void {
    let name = CStr::from_bytes_with_nul(name.as_bytes()).expect("one NUL");
    let found = lighter_os::libomp::find(name).unwrap_or_else(|| {
        crate::fatal(format_args!("cannot find {name:?}: link the program with libomp (-fopenmp)"))
    });
    known.store(found, Release);
    found
}

/// Declares functions of libomp.
#[macro_export]
macro_rules! libomp {
    ($($visibility:vis fn $name:ident($($argument:ident: $type:ty),*) $(-> $result:ty)?;)*) => {$(
        #[inline]
        $visibility unsafe fn $name($($argument: $type),*) $(-> $result)? {
            use std::sync::atomic::AtomicPtr;
            type Function = unsafe extern "C" fn($($type),*) $(-> $result)?;
            static KNOWN: AtomicPtr<std::ffi::c_void> = AtomicPtr::new(std::ptr::null_mut());
            // SAFETY: libomp's function has the declared type, and the caller keeps its contract.
            let call = move |function| unsafe {
                std::mem::transmute::<*mut std::ffi::c_void, Function>(function)($($argument),*)
            };
            $crate::libomp::with_function(concat!(stringify!($name), "\0"), &KNOWN, call)
        }
    )*};
}

libomp! {
    fn omp_get_default_device() -> i32;
    fn omp_get_wtime() -> f64;
    fn __kmpc_get_target_offload() -> i32;
    fn __kmpc_global_thread_num(location: *const c_void) -> i32;
    fn __kmpc_omp_has_task_team(thread: i32) -> bool;
}

/// The calling task's default device.
#[inline]
pub fn default_device() -> i32 {
    // SAFETY: it has no preconditions.
    unsafe { omp_get_default_device() }
}

/// The offload policy. Asking may start libomp, which then counts devices if it has a tool, so no
/// lock may be held around this.
pub fn policy() -> Policy {
    // SAFETY: it has no preconditions.
    match unsafe { __kmpc_get_target_offload() } {
        0 => Policy::Disabled,
        2 => Policy::Mandatory,
        _ => Policy::Default,
    }
}

/// The time on the program's OpenMP clock.
pub fn seconds() -> f64 {
    // SAFETY: it has no preconditions.
    unsafe { omp_get_wtime() }
}

/// libomp's number for the calling thread.
pub fn thread_number() -> i32 {
    // SAFETY: the location is optional.
    unsafe { __kmpc_global_thread_num(null()) }
}

/// Whether the calling thread's tasks may be deferred.
pub fn has_task_team() -> bool {
    // SAFETY: the number is this thread's.
    unsafe { __kmpc_omp_has_task_team(thread_number()) }
}
