//! Stands between the program and the C library, by changing where its imports lead.

mod allocators;
mod endings;
mod movers;
mod threads;

use std::ffi::CString;

use self::allocators::allocator;
use self::movers::mover;
use crate::access::Side;
use crate::code;
use crate::object::{self, Object};
use crate::shadow::{self, Span};

/// Whose calls are meant.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Role {
    /// Host code that is checked.
    Program,
    /// Any other library, which allocates and copies for the program.
    Helper,
    /// The OpenMP runtime. What it allocates may be meant for kernels.
    Runtime,
    /// A device image.
    Image,
}

/// Points an object's imports at the hooks.
pub fn install(object: &Object, role: Role) {
    rebind(object, |name, _| hook(name, role));
}

fn hook(name: &[u8], role: Role) -> Option<*const ()> {
    match role {
        _ if role != Role::Image
            && let Some(hook) = endings::ending(name) =>
        {
            Some(hook)
        }
        Role::Program | Role::Helper => {
            allocator::<true>(name).or(mover::<{ Side::Host as u8 }>(name))
        }
        Role::Runtime => allocator::<false>(name),
        Role::Image => mover::<{ Side::Device as u8 }>(name),
    }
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
