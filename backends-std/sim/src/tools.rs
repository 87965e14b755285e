//! The sanitizers, debuggers and profilers that may be watching this process.

use std::sync::LazyLock;

use lighter_core::DeviceRange;
use lighter_os::settings;

// A weak reference is null if the process lacks the symbol, and takes no lock, as `dlsym` would.
std::arch::global_asm!(
    ".pushsection .data.rel.ro.lighter_sanitizers, \"aw\"",
    ".balign 8",
    ".globl lighter_sanitizers",
    ".hidden lighter_sanitizers",
    "lighter_sanitizers:",
    ".irp name, __asan_poison_memory_region, __msan_init, __tsan_acquire, __tsan_release",
    ".weak \\name",
    ".quad \\name",
    ".endr",
    ".popsection",
);

/// Those functions, in that order.
#[repr(C)]
struct Sanitizers {
    poison: Option<unsafe extern "C" fn(usize, usize)>,
    memory_init: usize,
    acquire: Option<unsafe extern "C" fn(usize)>,
    release: Option<unsafe extern "C" fn(usize)>,
}

unsafe extern "C" {
    safe static lighter_sanitizers: Sanitizers;
}

/// Whether Valgrind runs the process with this tool, or this part. It preloads a library for each.
fn valgrind_has(tool: &str) -> bool {
    settings::text("LD_PRELOAD").is_some_and(|list| list.contains(&format!("vgpreload_{tool}-")))
}

pub fn is_under_valgrind() -> bool {
    valgrind_has("core")
}

/// Whether a checker learns the bounds and the lifetime of a block from `malloc` and `free`.
pub fn watch_the_heap() -> bool {
    let Sanitizers { poison, memory_init, .. } = lighter_sanitizers;
    poison.is_some() || memory_init != 0 || valgrind_has("memcheck") || find_races()
}

/// Has AddressSanitizer and Valgrind report any access of these bytes, until they are freed.
pub fn forbid(range: DeviceRange) {
    /// Memcheck's request `MAKE_MEM_NOACCESS`.
    const NO_ACCESS: usize = 0x4d43_0000;
    let request = [NO_ACCESS, range.begin.0, range.size(), 0, 0, 0];
    // SAFETY: neither call changes a byte. Valgrind knows these instructions as a request, and on
    // a processor they do nothing: the rotations add up to whole turns.
    unsafe {
        if let Some(poison) = lighter_sanitizers.poison {
            poison(range.begin.0, range.size());
        }
        std::arch::asm!(
            "rol rdi, 3", "rol rdi, 13", "rol rdi, 61", "rol rdi, 51", "xchg rbx, rbx",
            in("rax") request.as_ptr(),
            inout("rdx") 0usize => _,
        );
    }
}

/// Whether a checker looks for races, which it sees only between different threads.
pub fn find_races() -> bool {
    static FIND_RACES: LazyLock<bool> = LazyLock::new(|| {
        lighter_sanitizers.acquire.is_some() || valgrind_has("helgrind") || valgrind_has("drd")
    });
    *FIND_RACES
}

/// Runs `work`, which uses a device's memory. ThreadSanitizer cannot see the tables' locks, which
/// order such uses, so it is told that each comes after those that have ended.
#[inline(always)]
pub fn in_order<R>(work: impl FnOnce() -> R) -> R {
    let is_sanitized = lighter_sanitizers.acquire.is_some();
    is_sanitized.then(order_threads);
    let result = work();
    is_sanitized.then(order_threads);
    result
}

/// Tells ThreadSanitizer, if it watches, that this call comes after every earlier one.
#[cold]
pub fn order_threads() {
    for annotate in [lighter_sanitizers.acquire, lighter_sanitizers.release].into_iter().flatten() {
        // SAFETY: it only takes the address as a key.
        unsafe { annotate((&raw const lighter_sanitizers).addr()) };
    }
}

/// Whether a debugger or a checker may read an image's symbols at any time.
pub fn read_symbols() -> bool {
    watch_the_heap() || lighter_os::tracer::is_attached()
}

/// Whether `perf` has started the process. It sets this variable for its children.
pub fn is_under_perf() -> bool {
    settings::text("PERF_BUILDID_DIR").is_some()
}
