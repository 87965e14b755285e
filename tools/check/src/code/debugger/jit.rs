//! gdb's interface for code that is made at run time: a list of object files in memory, and a
//! function that is called after each change to it.

use std::ptr::{NonNull, null_mut};
use std::sync::{Mutex, PoisonError};

use super::symbol_file;
use crate::code::layout::Layout;

#[repr(C)]
struct Entry {
    next: *mut Entry,
    previous: *mut Entry,
    file: *const u8,
    size: u64,
}

#[repr(u32)]
enum Action {
    None,
    Register,
    Unregister,
}

#[repr(C)]
struct Descriptor {
    version: u32,
    action: Action,
    relevant: *mut Entry,
    first: *mut Entry,
}

#[unsafe(export_name = "__jit_debug_descriptor")]
static mut LIST: Descriptor =
    Descriptor { version: 1, action: Action::None, relevant: null_mut(), first: null_mut() };
/// Guards [`LIST`] and its entries.
static LOCK: Mutex<()> = Mutex::new(());

#[unsafe(no_mangle)]
#[inline(never)]
extern "C" fn __jit_debug_register_code() {
    std::hint::black_box(&raw const LIST);
}

/// The debugger knows of some copies until this is dropped.
pub struct Announcement {
    entry: NonNull<Entry>,
    _file: Vec<u8>,
}

// SAFETY: the entry is used only under the lock.
unsafe impl Send for Announcement {}
// SAFETY: it has no method that takes a shared reference.
unsafe impl Sync for Announcement {}

impl Announcement {
    pub fn new(layout: &Layout) -> Self {
        let file = symbol_file::write(layout);
        let (bytes, size) = (file.as_ptr(), file.len() as u64);
        let _held = LOCK.lock().unwrap_or_else(PoisonError::into_inner);
        // SAFETY: the lock is held, and each entry in the list is alive.
        unsafe {
            let entry = Entry { next: LIST.first, previous: null_mut(), file: bytes, size };
            let entry = NonNull::from(Box::leak(Box::new(entry)));
            if let Some(next) = LIST.first.as_mut() {
                next.previous = entry.as_ptr();
            }
            (LIST.first, LIST.relevant, LIST.action) =
                (entry.as_ptr(), entry.as_ptr(), Action::Register);
            __jit_debug_register_code();
            Self { entry, _file: file }
        }
    }
}

impl Drop for Announcement {
    fn drop(&mut self) {
        let _held = LOCK.lock().unwrap_or_else(PoisonError::into_inner);
        // SAFETY: the lock is held, and each entry in the list is alive. This one is from a box.
        unsafe {
            let Entry { next, previous, .. } = *self.entry.as_ptr();
            match previous.as_mut() {
                Some(previous) => previous.next = next,
                None => LIST.first = next,
            }
            if let Some(next) = next.as_mut() {
                next.previous = previous;
            }
            (LIST.relevant, LIST.action) = (self.entry.as_ptr(), Action::Unregister);
            __jit_debug_register_code();
            drop(Box::from_raw(self.entry.as_ptr()));
        }
    }
}
