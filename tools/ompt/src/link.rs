//! The connection to libomp, which finds the tool and keeps its callbacks.

use std::ffi::{CStr, c_void};
use std::ptr::{null, null_mut};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering::Acquire, Ordering::Release};

use crate::api::{Callback, Connection, Data, Lookup};

/// `ompt_libomp_connect`. It calls the `initialize` of its argument if there is a tool.
pub type Connect = unsafe extern "C" fn(*const Connection);

/// What this crate needs of the process's runtimes.
#[derive(Clone, Copy)]
pub struct Host {
    /// The way to the tool.
    pub connect: Connect,
    /// The host's device number.
    pub number: fn() -> i32,
    /// Makes the calling thread known to libomp, and returns its number.
    pub thread: fn() -> i32,
    /// `omp_get_wtime`
    pub seconds: fn() -> f64,
}

struct Entries {
    callback: unsafe extern "C" fn(u32, *mut *const c_void) -> i32,
    task_data: extern "C" fn() -> *mut Data,
    target_task_data: extern "C" fn() -> *mut Data,
}

static HOST: OnceLock<Host> = OnceLock::new();
static ENTRIES: OnceLock<Entries> = OnceLock::new();
static ATTACHED: AtomicBool = AtomicBool::new(false);

/// Returns whether the process has a tool.
pub fn connect(host: Host) -> bool {
    static CONNECTION: Connection = Connection { initialize, finalize, data: 0 };
    // SAFETY: the connection lives for ever, and libomp only reads it.
    unsafe { (HOST.get_or_init(|| host).connect)(&CONNECTION) };
    is_attached()
}

unsafe extern "C" fn initialize(lookup: Lookup, _: i32, _: *mut Data) -> i32 {
    /// # Safety
    /// `F` is the function's type.
    unsafe fn find<F>(lookup: Lookup, name: &CStr) -> Option<F> {
        // SAFETY: the name is a C string, and libomp returns null or that function, which is an `F`.
        unsafe { function(lookup(name.as_ptr())) }
    }
    // SAFETY: these are the types of libomp's functions.
    let entries = || unsafe {
        Some(Entries {
            callback: find(lookup, c"ompt_get_callback")?,
            task_data: find(lookup, c"ompt_get_task_data")?,
            target_task_data: find(lookup, c"ompt_get_target_task_data")?,
        })
    };
    ATTACHED.store(entries().is_some_and(|entries| ENTRIES.set(entries).is_ok()), Release);
    is_attached().into()
}

/// libomp calls this after the tool's own finalizer.
extern "C" fn finalize(_: *mut Data) {
    ATTACHED.store(false, Release);
}

/// # Safety
/// `address` is null or that of an `F`, which is a function pointer.
unsafe fn function<F>(address: *const c_void) -> Option<F> {
    // SAFETY: `F` is a function pointer, so it has the size of `address`, which is not null.
    (!address.is_null()).then(|| unsafe { std::mem::transmute_copy(&address) })
}

/// Whether the tool may be called.
pub fn is_attached() -> bool {
    ATTACHED.load(Acquire)
}

pub fn host() -> &'static Host {
    HOST.get().expect("nothing is told before the connection is made")
}

/// The tool's callback. It is asked for each time, since a tool may change it at any time.
pub fn callback<C: Callback>() -> Option<C::Function> {
    let (entries, mut address) = (ENTRIES.get().filter(|_| is_attached())?, null());
    // SAFETY: the result has a place, and the tool has registered a function of the right type.
    unsafe {
        (entries.callback)(C::CODE, &raw mut address);
        function(address)
    }
}

/// The tool's data for the calling thread's task and for its target task.
pub fn tasks() -> [*mut Data; 2] {
    ENTRIES.get().map_or([null_mut(); 2], |found| [(found.task_data)(), (found.target_task_data)()])
}
