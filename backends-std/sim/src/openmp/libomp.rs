//! The functions of libomp that the device is built on.

use std::ffi::{CStr, c_char, c_void};
use std::ptr::null;
use std::sync::OnceLock;

use lighter_os::log;

/// A directive's place in the source.
pub type Location = *const c_void;
/// The body of a `parallel` or `teams`. It takes two pointers to thread numbers, then its captures.
pub type Microtask = usize;

/// The place of the constructs that the device adds.
pub fn nowhere() -> Location {
    #[repr(C)]
    struct Ident([i32; 4], &'static c_char);
    // SAFETY: the literal is never freed or written.
    static IDENT: Ident = Ident([0, 2, 0, 22], unsafe { &*c";unknown;unknown;0;0;;".as_ptr() });
    (&raw const IDENT).cast()
}

macro_rules! functions {
    ($($([$safety:ident])? fn $name:ident$parameters:tt $(-> $result:ty)?;)*) => {
        /// libomp, as a table of its functions.
        #[allow(non_snake_case)]
        pub struct Libomp {
            $(pub $name: $($safety)? extern "C" fn$parameters $(-> $result)?,)*
        }

        impl Libomp {
            #[allow(clippy::missing_transmute_annotations)]
            fn find() -> Self {
                Self {
                    // SAFETY: libomp's function of this name has the declared type.
                    $($name: unsafe { std::mem::transmute(find(concat!(stringify!($name), "\0"))) },)*
                }
            }
        }
    };
}

functions! {
    [unsafe] fn GOMP_parallel(extern "C" fn(usize), usize, u32, u32);
    [unsafe] fn __kmpc_end_reduce(Location, i32, usize);
    [unsafe] fn __kmpc_end_reduce_nowait(Location, i32, usize);
    [unsafe] fn __kmpc_barrier(Location, i32);
    [unsafe] fn __kmpc_cancel_barrier(Location, i32) -> i32;
    [unsafe] fn __kmpc_end_serialized_parallel(Location, i32);
    [unsafe] fn __kmpc_fork_call(Location, i32, Microtask, ...);
    fn __kmpc_global_thread_num(Location) -> i32;
    [unsafe] fn __kmpc_push_num_threads(Location, i32, i32);
    [unsafe] fn __kmpc_push_num_threads_strict(Location, i32, i32, i32, *const c_char);
    [unsafe] fn __kmpc_push_proc_bind(Location, i32, i32);
    [unsafe] fn __kmpc_reduce(Location, i32, i32, usize, usize, usize, usize) -> i32;
    [unsafe] fn __kmpc_reduce_nowait(Location, i32, i32, usize, usize, usize, usize) -> i32;
    [unsafe] fn __kmpc_serialized_parallel(Location, i32);
    [unsafe] fn __kmpc_set_thread_limit(Location, i32, i32);
    fn kmp_get_cancellation_status(i32) -> i32;
    fn kmp_get_stacksize_s() -> usize;
    [unsafe] fn omp_aligned_alloc(usize, usize, usize) -> usize;
    [unsafe] fn omp_aligned_calloc(usize, usize, usize, usize) -> usize;
    [unsafe] fn omp_alloc(usize, usize) -> usize;
    [unsafe] fn omp_calloc(usize, usize, usize) -> usize;
    fn omp_get_active_level() -> i32;
    fn omp_get_ancestor_thread_num(i32) -> i32;
    fn omp_get_cancellation() -> i32;
    fn omp_get_default_allocator() -> usize;
    fn omp_get_dynamic() -> i32;
    fn omp_get_level() -> i32;
    fn omp_get_max_active_levels() -> i32;
    fn omp_get_max_threads() -> i32;
    fn omp_get_num_procs() -> i32;
    fn omp_get_num_threads() -> i32;
    fn omp_get_schedule(&mut u32, &mut i32);
    fn omp_get_team_size(i32) -> i32;
    fn omp_get_thread_limit() -> i32;
    fn omp_get_thread_num() -> i32;
    fn omp_in_explicit_task() -> i32;
    fn omp_in_final() -> i32;
    [unsafe] fn omp_set_default_allocator(usize);
    fn omp_set_default_device(i32);
    fn omp_set_dynamic(i32);
    fn omp_set_max_active_levels(i32);
    fn omp_set_num_threads(i32);
    fn omp_set_schedule(u32, i32);
}

static LIBOMP: OnceLock<Libomp> = OnceLock::new();

/// The table. A region's first thread fills it, so no worker ever waits for the loader's lock.
#[inline]
pub fn get() -> &'static Libomp {
    LIBOMP.get().unwrap_or_else(load)
}

/// The table, if any thread has filled it.
pub fn if_found() -> Option<&'static Libomp> {
    LIBOMP.get()
}

/// Fills the table if the process has libomp, as a user of liboffload may not.
pub fn find_if_loaded() -> bool {
    if LIBOMP.get().is_none() && lighter_os::libomp::is_loaded() {
        load();
    }
    LIBOMP.get().is_some()
}

#[cold]
fn load() -> &'static Libomp {
    // Another thread may hold the loader's lock and need the table, so it must not wait for this.
    let libomp = Libomp::find();
    LIBOMP.get_or_init(|| libomp)
}

fn find(name: &str) -> *mut c_void {
    let name = CStr::from_bytes_until_nul(name.as_bytes()).unwrap_or_default();
    lighter_os::libomp::find(name).unwrap_or_else(|| {
        log::error(format_args!("the simulator needs {name:?}, from libomp 19 or later"));
        std::process::abort()
    })
}

impl Libomp {
    /// libomp's number for the calling thread.
    #[inline]
    pub fn thread(&self) -> i32 {
        (self.__kmpc_global_thread_num)(null())
    }

    /// Caps each team that the calling task forks. `omp_get_thread_limit` then gives this number.
    #[inline]
    pub fn limit_threads(&self, most: i32) {
        // SAFETY: the number is this thread's.
        unsafe { (self.__kmpc_set_thread_limit)(nowhere(), self.thread(), most) }
    }
}
