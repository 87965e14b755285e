//! The library that `-fprofile-generate` links into a program, which writes its `.profraw` files.

use std::arch::asm;
use std::ffi::{CStr, c_char};

/// A part's first address and its end, which travel as two arguments.
type Bound = *const u8;
type Writer22 =
    unsafe extern "C" fn(*const c_char, Bound, Bound, Bound, Bound, Bound, Bound, &u64) -> i32;
type Writer23 = unsafe extern "C" fn(
    *const c_char,
    Bound,
    Bound,
    Bound,
    Bound,
    Bound,
    Bound,
    Bound,
    Bound,
    &u64,
) -> i32;

/// Has it write a device's records, counters and names, and from LLVM 23 on its uniform counters,
/// to `<triple>.default.profraw`.
///
/// # Safety
/// They are a raw profile of the compiler that linked the program.
pub unsafe fn write(
    triple: &CStr,
    (parts, uniform): ([&[u8]; 3], Option<&[u8]>),
    version: u64,
) -> Result<(), &'static str> {
    let writer =
        writer().ok_or("the program has no profile library; link it with -fprofile-generate")?;
    let ([r, c, n], triple) = (parts.map(<[u8]>::as_ptr_range), triple.as_ptr());
    // SAFETY: the library is of the profile's compiler, so it takes these parts. It only reads them.
    let status = unsafe {
        match uniform.map(<[u8]>::as_ptr_range) {
            None => {
                let write: Writer22 = std::mem::transmute(writer);
                write(triple, r.start, r.end, c.start, c.end, n.start, n.end, &version)
            }
            Some(u) => {
                let write: Writer23 = std::mem::transmute(writer);
                write(
                    triple, r.start, r.end, c.start, c.end, u.start, u.end, n.start, n.end,
                    &version,
                )
            }
        }
    };
    (status == 0).then_some(()).ok_or("the file cannot be written")
}

/// A weak reference, unlike `dlsym`, makes the linker export the function from an executable.
fn writer() -> Option<*const ()> {
    let address: *const ();
    // SAFETY: it only reads the symbol's entry in the global offset table.
    unsafe {
        asm!(
            ".weak __llvm_write_custom_profile",
            "mov {}, qword ptr [rip + __llvm_write_custom_profile@GOTPCREL]",
            out(reg) address,
            options(nostack, readonly, preserves_flags),
        );
    }
    (!address.is_null()).then_some(address)
}
