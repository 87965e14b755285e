//! Brings the host's side of a process under watch: its code, its libraries and its threads.

use std::mem::MaybeUninit;
use std::sync::{Mutex, PoisonError};

use lighter_os::log;

use crate::access::Side;
use crate::code;
use crate::hooks::{self, Role};
use crate::ledger::{self, Stack};
use crate::object::{self, Object, Placed};
use crate::shadow::Span;

/// Libraries that are left alone: the hooks call them, or they call the hooks with locks held.
const UNHOOKED: [&str; 9] = [
    "libc.so",
    "ld-linux",
    "linux-vdso",
    "libjemalloc",
    "libtcmalloc",
    "libtbbmalloc",
    "libmimalloc",
    "libasan",
    "libclang_rt",
];
const RUNTIMES: [&str; 3] = ["libomp", "libiomp", "libgomp"];
/// The most of the main thread's stack that is taken for one, when it has no limit.
const STACK_BYTES: usize = 64 << 30;

/// The addresses of the objects whose code has been rewritten.
static REWRITTEN: Mutex<Vec<Span>> = Mutex::new(Vec::new());

/// The executable or library that holds `addr` is being initialized, and has device images.
pub fn library_opening(addr: usize) {
    note_thread();
    let objects = object::placed();
    ledger::with(|ledger| ledger.learn_code(&objects));
    // Code that another thread may be running cannot be patched.
    let alone = std::fs::read_dir("/proc/self/task").is_ok_and(|threads| threads.count() == 1);
    let mut rewritten = REWRITTEN.lock().unwrap_or_else(PoisonError::into_inner);
    let is_own = |placed: &Placed| placed.holds(library_opening as *const () as usize);
    let open = |placed: Option<&Placed>| Object::open(placed?.clone()).ok();
    if let Some(executable) =
        open(objects.first().filter(|first| first.bias == 0 && !is_own(first)))
        && let Some(own) = open(objects.iter().find(|placed| is_own(placed)))
    {
        hooks::bypass_stubs(&own, &executable);
    }
    let has_glibc_heap = objects.iter().any(defines_malloc_as_glibc);
    ledger::with(|ledger| ledger.has_glibc_heap = has_glibc_heap);
    for placed in objects {
        let is_own = is_own(&placed);
        let known = rewritten.iter().any(|extent| placed.holds(extent.start));
        if is_own && placed.holds(addr) {
            log::warning(
                "the host's accesses are not checked: link the program to lighter's shared library",
            );
        }
        if is_own
            || known
            || placed.is_named(&UNHOOKED)
            || placed.path.starts_with("/proc") && !placed.is_executable
        {
            continue;
        }
        if placed.holds(addr) || placed.is_executable && alone {
            let path = placed.path.clone();
            // SAFETY: it is still being initialized, or this is the only thread.
            match unsafe { watch(placed) } {
                Ok(extent) => rewritten.push(extent),
                Err(why) => log::warning(format_args!(
                    "the host code of {} is not checked: {why}",
                    path.display()
                )),
            }
        } else {
            let role = if placed.is_named(&RUNTIMES) { Role::Runtime } else { Role::Helper };
            _ = Object::open(placed).map(|object| hooks::install(&object, role));
        }
    }
}

/// Not inlined, so that the address is read after [`hooks::bypass_stubs`] has changed it.
#[inline(never)]
fn defines_malloc_as_glibc(object: &Placed) -> bool {
    object.is_named(&["libc.so"]) && object.holds(libc::malloc as *const () as usize)
}

/// # Safety
/// No other thread is running its code.
unsafe fn watch(placed: Placed) -> Result<Span, String> {
    let extent = placed.extent();
    let object = Object::open(placed).map_err(|error| error.to_string())?;
    hooks::install(&object, Role::Program);
    ledger::with(|ledger| ledger.host_object_loaded(&object));
    // SAFETY: the caller promises that it is not running.
    let rewritten = unsafe { code::rewrite(&object, Side::Host) };
    ledger::with(|ledger| ledger.reports.add_object(object));
    rewritten.map(|_| extent)
}

pub fn library_closing(addresses: &Span) {
    code::close(addresses);
    REWRITTEN
        .lock()
        .unwrap_or_else(PoisonError::into_inner)
        .retain(|extent| !addresses.contains(&extent.start));
    ledger::with(|ledger| {
        ledger.host_object_closing(addresses);
        ledger.reports.library_closing(addresses);
    });
}

/// An address in a thread's stack, which the ledger knows until this is dropped.
struct Noted(Option<usize>);

impl Drop for Noted {
    fn drop(&mut self) {
        self.0.map(|addr| ledger::with(|ledger| ledger.thread_ended(addr)));
    }
}

/// Tells the ledger of the calling thread's stack, once.
pub fn note_thread() {
    thread_local! {
        static NOTED: Noted = Noted(own_stack().and_then(|stack| {
            let start = stack.span.start;
            ledger::with(|ledger| ledger.thread_began(stack)).map(|()| start)
        }));
    }
    _ = NOTED.try_with(|_| ());
}

fn own_stack() -> Option<Stack> {
    let (mut attributes, mut start, mut size) = (MaybeUninit::uninit(), std::ptr::null_mut(), 0);
    // SAFETY: the attributes are used only between being filled in and being destroyed.
    let (errno, is_main) = unsafe {
        if libc::pthread_getattr_np(libc::pthread_self(), attributes.as_mut_ptr()) != 0 {
            return None;
        }
        libc::pthread_attr_getstack(attributes.as_ptr(), &mut start, &mut size);
        libc::pthread_attr_destroy(attributes.as_mut_ptr());
        (libc::__errno_location() as usize, libc::gettid() == libc::getpid())
    };
    let mut span = start as usize + size.saturating_sub(STACK_BYTES)..start as usize + size;
    // A thread's own variables lie above its stack, and kernels use the C library's.
    if span.contains(&errno) {
        span.end = errno - 256;
    }
    Some(Stack { watched_from: span.end, span, is_main })
}
