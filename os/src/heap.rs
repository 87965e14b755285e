//! A heap for lighter that is safe to use from inside the program's allocator.
//!
//! The checker is called from within a `malloc` that the program has brought along, while that
//! holds its lock. So in a checked process, lighter takes its memory from the C library's own.

use std::alloc::{GlobalAlloc, Layout, System};
use std::ffi::{CStr, c_void};
use std::mem::transmute;
use std::sync::LazyLock;

/// What `malloc` aligns to.
const ALIGNMENT: usize = 16;

/// The process's allocator, or the C library's if `LIGHTER_CHECK` is set at the first allocation.
pub struct Heap;

type Allocate = unsafe extern "C" fn(usize, usize) -> *mut u8;
type Realloc = unsafe extern "C" fn(*mut u8, usize) -> *mut u8;
type Free = unsafe extern "C" fn(*mut u8);

/// The C library's definitions, whatever has taken their names.
struct Libc {
    memalign: Allocate,
    calloc: Allocate,
    realloc: Realloc,
    free: Free,
}

static APART: LazyLock<Option<Libc>> = LazyLock::new(look_up);

/// It must not allocate through [`Heap`].
#[cold]
fn look_up() -> Option<Libc> {
    // SAFETY: the names are C strings, and the C library's functions of these names have these types.
    unsafe {
        libc::getenv(c"LIGHTER_CHECK".as_ptr()).as_ref()?;
        let library = libc::dlopen(c"libc.so.6".as_ptr(), libc::RTLD_LAZY | libc::RTLD_NOLOAD);
        let library = Some(library).filter(|library| !library.is_null())?;
        let find = |name: &CStr| Some(libc::dlsym(library, name.as_ptr())).filter(|f| !f.is_null());
        Some(Libc {
            memalign: transmute::<*mut c_void, Allocate>(find(c"memalign")?),
            calloc: transmute::<*mut c_void, Allocate>(find(c"calloc")?),
            realloc: transmute::<*mut c_void, Realloc>(find(c"realloc")?),
            free: transmute::<*mut c_void, Free>(find(c"free")?),
        })
    }
}

// SAFETY: the choice is made once, so each block goes back to the allocator that it came from.
unsafe impl GlobalAlloc for Heap {
    #[inline]
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the layout is the caller's, and its alignment is a power of two.
        unsafe {
            match &*APART {
                None => System.alloc(layout),
                Some(libc) => (libc.memalign)(layout.align(), layout.size()),
            }
        }
    }

    #[inline]
    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        // SAFETY: the caller gives up a block of this allocator.
        unsafe {
            match &*APART {
                None => System.dealloc(block, layout),
                Some(libc) => (libc.free)(block),
            }
        }
    }

    #[inline]
    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the layout is the caller's, and `calloc` aligns as far as is needed here.
        unsafe {
            match &*APART {
                None => System.alloc_zeroed(layout),
                Some(libc) if layout.align() <= ALIGNMENT => (libc.calloc)(1, layout.size()),
                Some(_) => {
                    let block = self.alloc(layout);
                    if !block.is_null() {
                        block.write_bytes(0, layout.size());
                    }
                    block
                }
            }
        }
    }

    #[inline]
    unsafe fn realloc(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        // SAFETY: the caller gives a block of this allocator, with its layout and a valid new size.
        unsafe {
            match &*APART {
                None => System.realloc(block, layout, size),
                Some(libc) if layout.align() <= ALIGNMENT => (libc.realloc)(block, size),
                Some(libc) => {
                    let new = (libc.memalign)(layout.align(), size);
                    if !new.is_null() {
                        new.copy_from_nonoverlapping(block, size.min(layout.size()));
                        (libc.free)(block);
                    }
                    new
                }
            }
        }
    }
}
