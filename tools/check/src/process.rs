//! Brings the host's side of a process under watch: its code, its libraries and its threads.

mod callers;
mod other_tools;

use std::mem::MaybeUninit;
use std::sync::{Mutex, OnceLock, PoisonError};

pub use self::other_tools::refuse_other_tools;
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
const LANGUAGES: [&str; 5] = ["libstdc++", "libc++", "libflang", "libFortran", "libgfortran"];
/// Libraries that the compiler links by itself, and that read no array of the program's.
const IMPLIED: [&str; 6] =
    ["libm.so", "libmvec", "libgcc_s", "libatomic", "libdl.so", "libpthread"];
/// The most of the main thread's stack that is taken for one, when it has no limit.
const STACK_BYTES: usize = 64 << 30;

/// The addresses of the objects whose code has been rewritten.
static REWRITTEN: Mutex<Vec<Span>> = Mutex::new(Vec::new());

static HAS_LINKED_ALLOCATOR: OnceLock<bool> = OnceLock::new();

/// Whether `malloc` is the executable's own.
pub fn has_linked_allocator() -> bool {
    HAS_LINKED_ALLOCATOR.get() == Some(&true)
}

/// The executable or library that holds `addr` is being initialized, and has device images.
pub fn library_opening(addr: usize) {
    note_stack();
    let objects = object::placed();
    ledger::with(|ledger| ledger.learn_code(&objects));
    let mut rewritten = REWRITTEN.lock().unwrap_or_else(PoisonError::into_inner);
    learn_allocator(&objects);
    let obstacle = obstacle_to_executable();
    for placed in &objects {
        if is_own(placed) && placed.holds(addr) {
            not_watched(placed, "lighter is linked into it; link it to lighter's shared library");
        }
        if is_left_alone(placed) || rewritten.iter().any(|extent| placed.holds(extent.start)) {
            continue;
        }
        if placed.holds(addr) || placed.is_executable && obstacle.is_none() {
            // SAFETY: it is not yet initialized, or this is the only thread.
            match unsafe { watch(placed.clone()) } {
                Ok(extent) => rewritten.push(extent),
                Err(why) => not_watched(placed, &why),
            }
            continue;
        }
        if let Some(why) = obstacle.filter(|_| placed.is_executable) {
            not_watched(placed, why);
            ledger::with(|ledger| ledger.has_unwatched_caller());
        }
        if role_of(placed) == Role::Helper && !placed.is_named(&IMPLIED) {
            ledger::with(|ledger| ledger.has_unwatched_library());
        }
        _ = Object::open(placed.clone()).map(|object| hooks::install(&object, role_of(placed)));
    }
    drop(rewritten);
    callers::library_opened(&objects, addr);
}

fn is_own(placed: &Placed) -> bool {
    placed.holds(library_opening as *const () as usize)
}

fn is_left_alone(placed: &Placed) -> bool {
    let is_image_or_allocator = placed.path.starts_with("/proc") || holds_malloc(placed);
    is_own(placed) || placed.is_named(&UNHOOKED) || is_image_or_allocator && !placed.is_executable
}

/// That of an object which is not rewritten.
fn role_of(placed: &Placed) -> Role {
    match placed {
        _ if placed.is_named(&RUNTIMES) => Role::Runtime,
        _ if placed.is_named(&LANGUAGES) => Role::Language,
        _ => Role::Helper,
    }
}

/// Why an executable without device images is not to be rewritten now.
fn obstacle_to_executable() -> Option<&'static str> {
    // Code that another thread may be running cannot be patched.
    let alone = std::fs::read_dir("/proc/self/task").is_ok_and(|threads| threads.count() == 1);
    let obstacle = match is_defined(c"Py_IsInitialized") {
        true => "it is an interpreter, whose modules read its memory unseen",
        false if alone => return None,
        false => "other threads were running when a library with device images was opened",
    };
    (!callers::is_starting()).then_some(obstacle)
}

fn is_defined(symbol: &std::ffi::CStr) -> bool {
    // SAFETY: the name is a C string.
    !unsafe { libc::dlsym(libc::RTLD_DEFAULT, symbol.as_ptr()) }.is_null()
}

fn not_watched(placed: &Placed, why: &str) {
    let what = format!("the host code of {}", placed.file_name());
    ledger::with(|ledger| ledger.reports.not_watched(&what, why));
}

fn learn_allocator(objects: &[Placed]) {
    let Some(executable) = objects.first() else { return };
    let open = |placed: Option<&Placed>| Object::open(placed?.clone()).ok();
    if let Some(fixed) = open(Some(executable).filter(|it| it.bias == 0 && !is_own(it)))
        && let Some(own) = open(objects.iter().find(|placed| is_own(placed)))
    {
        hooks::bypass_stubs(&own, &fixed);
    }
    let is_linked = *HAS_LINKED_ALLOCATOR.get_or_init(|| holds_malloc(executable));
    ledger::with(|ledger| {
        ledger.has_glibc_heap =
            objects.iter().any(|it| it.is_named(&["libc.so"]) && holds_malloc(it));
        if is_linked {
            let why = "`malloc` is linked into the executable, so its calls are not seen";
            ledger.reports.not_watched("the size and lifetime of heap blocks", why);
        }
    });
}

/// Not inlined, so that the address is read after [`hooks::bypass_stubs`] has changed it.
#[inline(never)]
fn holds_malloc(object: &Placed) -> bool {
    object.holds(libc::malloc as *const () as usize)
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

/// The calling thread has reached a construct or a routine.
pub fn note_thread() {
    note_stack();
    callers::note_once();
}

/// Tells the ledger of the calling thread's stack, once.
pub fn note_stack() {
    thread_local! {
        static NOTED: Noted = Noted(own_stack().and_then(|stack| {
            let start = stack.span.start;
            crate::stack::note(&stack.span);
            ledger::with(|ledger| ledger.thread_began(stack)).map(|()| start)
        }));
    }
    _ = NOTED.try_with(|_| ());
}

pub fn own_stack() -> Option<Stack> {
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

pub fn this_thread() -> libc::pthread_t {
    // SAFETY: it has no preconditions.
    unsafe { libc::pthread_self() }
}
