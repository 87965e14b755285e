//! Stands between the program and the C library, by changing where its imports lead.

mod allocators;
mod call;
mod endings;
mod movers;
mod mpi;
mod pages;
mod tasks;
mod threads;

use std::ffi::CString;
use std::os::unix::ffi::OsStrExt;

use self::allocators::allocator;
pub use self::call::callers;
use self::movers::mover;
use self::pages::pager;
use crate::access::Side;
use crate::code;
use crate::ledger::Allocator;
use crate::object::{self, Object};
use crate::shadow::{self, Span};

/// Whose calls are meant.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Role {
    /// Host code that is checked.
    Program,
    /// The library of a language, such as libstdc++, which allocates and copies for such code.
    Language,
    /// Any other library, whose own accesses are not seen.
    Helper,
    /// The OpenMP runtime. What it allocates may be meant for kernels.
    Runtime,
    /// A device image.
    Image,
}

/// Points an object's imports at the hooks.
pub fn install(object: &Object, role: Role) {
    rebind(object, |name, _| {
        let original = || definition(object, name);
        hook(name, role).or_else(|| match role {
            Role::Program => tasks::hook(name, original).or_else(|| mpi::hook(name, original)),
            Role::Helper => mpi::hook(name, original),
            _ => None,
        })
    });
}

/// The hooks of the C library's functions.
fn hook(name: &[u8], role: Role) -> Option<*const ()> {
    let host_mover = || mover::<{ Side::Host as u8 }>(name);
    match role {
        _ if role != Role::Image
            && let Some(hook) = endings::ending(name) =>
        {
            Some(hook)
        }
        Role::Program | Role::Language => {
            memory::<{ Allocator::Program as u8 }>(name).or_else(host_mover)
        }
        Role::Helper => memory::<{ Allocator::Library as u8 }>(name).or_else(host_mover),
        Role::Runtime => memory::<{ Allocator::Runtime as u8 }>(name),
        Role::Image => memory::<{ Allocator::Kernel as u8 }>(name)
            .or_else(|| mover::<{ Side::Device as u8 }>(name)),
    }
}

/// An executable calls an allocator of its own directly. The hooks would see only some of its
/// blocks come and go, and would take its whole heap for one array.
fn memory<const BY: u8>(name: &[u8]) -> Option<*const ()> {
    match crate::process::has_linked_allocator() {
        true => pager::<{ Allocator::Runtime as u8 }>(name),
        false => allocator::<BY>(name).or_else(|| pager::<BY>(name)),
    }
}

/// The function of another object that an import stands for. Its slot may not be bound yet.
fn definition(importer: &Object, name: &[u8]) -> Option<usize> {
    let name = CString::new(name).ok()?;
    let path = CString::new(importer.placed.path.as_os_str().as_bytes()).ok()?;
    // SAFETY: both are C strings, and nothing new is loaded. The handle is used only while open.
    let found = unsafe {
        let mut found = libc::dlsym(libc::RTLD_DEFAULT, name.as_ptr());
        // A library that was opened by itself has dependencies that no other object sees.
        if found.is_null()
            && let Some(own) =
                libc::dlopen(path.as_ptr(), libc::RTLD_LAZY | libc::RTLD_NOLOAD).as_mut()
        {
            found = libc::dlsym(own, name.as_ptr());
            libc::dlclose(own);
        }
        found as usize
    };
    (found != 0 && !importer.placed.holds(found)).then_some(found)
}

/// An executable at a fixed address that takes a routine's address makes its own stub stand for
/// the routine everywhere. The hooks must get past that stub, which leads back to them.
pub fn bypass_stubs(own: &Object, executable: &Object) {
    let mut hooked = Vec::new();
    object::imports(executable, |name, _| {
        hooked.extend(hook(name, Role::Program).and(CString::new(name).ok()))
    });
    rebind(own, |name, now| {
        let name = hooked
            .iter()
            .find(|hooked| hooked.as_bytes() == name && executable.placed.holds(now))?;
        // SAFETY: the name is a C string.
        let next = unsafe { libc::dlsym(libc::RTLD_NEXT, name.as_ptr()) };
        (!next.is_null()).then_some(next as _)
    });
}

/// `replacement` gets each import's name and present address.
pub fn rebind(object: &Object, replacement: impl Fn(&[u8], usize) -> Option<*const ()>) {
    let sealed = &object.placed.sealed;
    let sealed = sealed.start..shadow::page_of(sealed.end).start.max(sealed.start);
    // SAFETY: the program only reads these pages, and they stay readable.
    let protect = |rights| unsafe { code::protect(&sealed, rights) };
    if protect(libc::PROT_READ | libc::PROT_WRITE).is_err() && !sealed.is_empty() {
        return;
    }
    object::imports(object, |name, slot| {
        let slot = slot as *mut *const ();
        // SAFETY: the slot holds a function of the replacement's type, and is writable now.
        unsafe { replacement(name, slot.read() as usize).inspect(|&new| slot.write_volatile(new)) };
    });
    if !sealed.is_empty() {
        _ = protect(libc::PROT_READ);
    }
}

fn span(start: usize, size: usize) -> Span {
    start..start.saturating_add(size)
}
