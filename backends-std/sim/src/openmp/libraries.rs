//! OpenMP as the host's code sees it while a kernel is its caller.
//!
//! An image may call a shared library, whose code the host calls too. So once such an image is
//! loaded, the OpenMP imports of the program and its libraries lead to stubs, which ask whether
//! the calling thread is in a region.

use std::arch::naked_asm;
use std::ffi::CString;
use std::ops::Range;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicU64, AtomicUsize};

use lighter_os::dynamic_loader::{self, Object};
use lighter_os::got::Got;
use lighter_os::{libomp, log};

use super::{imports, team};

/// One routine, in the device's version and the host's.
pub struct Route {
    pub name: &'static str,
    pub device: *const (),
    /// Zero until it has been looked up, and if libomp lacks it.
    pub host: AtomicUsize,
    /// Puts the route's address in `r11`, and jumps to [`dispatch`].
    pub stub: unsafe extern "C" fn(),
}

// SAFETY: the pointer is a function's address.
unsafe impl Sync for Route {}

/// Jumps to the right version of a routine. It leaves the arguments and the return address as they
/// are, since some routines are variadic and OMPT reports their callers. None takes a float.
#[unsafe(naked)]
pub unsafe extern "C" fn dispatch() {
    naked_asm!(
        ".cfi_startproc",
        ".irp register, rdi, rsi, rdx, rcx, r8, r9, rax",
        "push \\register",
        ".cfi_adjust_cfa_offset 8",
        ".endr",
        "mov rdi, r11",
        "call {}",
        "mov r11, rax",
        ".irp register, rax, r9, r8, rcx, rdx, rsi, rdi",
        "pop \\register",
        ".cfi_adjust_cfa_offset -8",
        ".endr",
        "jmp r11",
        ".cfi_endproc",
        sym choose,
    )
}

extern "C" fn choose(route: &Route) -> usize {
    if team::serves_libraries() { route.device.addr() } else { route.host.load(Relaxed) }
}

/// Points the imports of every loaded object at the stubs.
pub fn rebind() {
    static REBOUND_AT: AtomicU64 = AtomicU64::new(0);
    loop {
        let loads = dynamic_loader::find_map(|object| Some(object.loads)).unwrap_or(0);
        if loads == REBOUND_AT.load(Acquire) {
            return;
        }
        // Looking up a name waits for any `dlopen` that has begun. So if no other begins, every
        // object has been relocated.
        let libomp = Placement::find();
        find_host_versions();
        let overtaken = dynamic_loader::find_map(|object| {
            if object.loads != loads {
                return Some(());
            }
            rebind_object(object, &libomp);
            None
        });
        if overtaken.is_none() {
            return REBOUND_AT.store(loads, Release);
        }
    }
}

/// Where libomp is.
struct Placement {
    extent: Range<usize>,
    /// Whether every library looks there first.
    is_global: bool,
}

impl Placement {
    fn find() -> Self {
        let function = super::libomp::get().__kmpc_serialized_parallel as usize;
        let (_, extent) = dynamic_loader::object_at(function).unwrap_or_default();
        Self { extent, is_global: libomp::is_global() }
    }
}

fn find_host_versions() {
    for route in imports::routes().filter(|route| route.host.load(Relaxed) == 0) {
        let found = CString::new(route.name).ok().and_then(|name| libomp::find(&name));
        route.host.store(found.map_or(0, |function| function.addr()), Relaxed);
    }
}

fn rebind_object(object: &Object<'_>, libomp: &Placement) {
    let Some(got) = Got::of(object) else { return };
    // A plug-in may bring GCC's runtime, which has the same names.
    let finds_libomp = libomp.is_global || !got.needs(b"libgomp");
    let extent = object.extent();
    for (name, slot) in got.imports() {
        let Some(route) = imports::route(name) else { continue };
        let (host, now) = (route.host.load(Relaxed), slot.load(Relaxed));
        // Until its first call, a slot leads back into its own object.
        let leads_to_host =
            now == host || libomp.extent.contains(&now) || extent.contains(&now) && finds_libomp;
        // An executable at a fixed address may make its own stub the routine's address.
        if host != 0
            && leads_to_host
            && !extent.contains(&host)
            && let Err(error) = got.set(slot, route.stub as usize)
        {
            let path = object.path;
            log::warning_once(format_args!("kernels that call {path:?} get no teams: {error}"));
        }
    }
}
