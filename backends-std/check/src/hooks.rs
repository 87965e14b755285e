//! Stands between the program and the C library: to learn which memory is the host's, and what
//! the routines that move blocks of it read and write.

use std::arch::naked_asm;
use std::ffi::{CString, c_int, c_void};

use crate::access::{Access, Frame, Side, Use};
use crate::object::{self, Object};
use crate::shadow::{self, Span, device};
use crate::{code, ledger};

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
        Role::Program if matches!(name, b"_exit" | b"_Exit") => Some(exit_at_once as _),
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
fn rebind(object: &Object, replacement: impl Fn(&[u8], usize) -> Option<*const ()>) {
    let sealed = &object.placed.sealed;
    let sealed = sealed.start..shadow::page_of(sealed.end).start.max(sealed.start);
    if code::protect(&sealed, libc::PROT_READ | libc::PROT_WRITE).is_err() && !sealed.is_empty() {
        return;
    }
    object::imports(object, |name, slot| {
        let slot = slot as *mut *const ();
        // SAFETY: the slot holds a function of the replacement's type, and is writable now.
        unsafe { replacement(name, slot.read() as usize).inspect(|&new| slot.write_volatile(new)) };
    });
    if !sealed.is_empty() {
        _ = code::protect(&sealed, libc::PROT_READ);
    }
}

/// `HOST`: what is allocated is the program's own.
fn allocator<const HOST: bool>(name: &[u8]) -> Option<*const ()> {
    Some(match name {
        b"malloc" => malloc::<HOST> as _,
        b"calloc" => calloc::<HOST> as _,
        b"aligned_alloc" | b"memalign" => memalign::<HOST> as _,
        b"posix_memalign" => posix_memalign::<HOST> as _,
        b"mmap" | b"mmap64" if HOST => mmap as _,
        b"realloc" => realloc_from::<HOST> as _,
        b"free" => free_from as _,
        b"munmap" => munmap_from as _,
        b"mremap" => mremap as _,
        b"mprotect" => mprotect as _,
        _ => return None,
    })
}

fn allocated<const HOST: bool>(block: *mut c_void, size: usize) -> *mut c_void {
    if !block.is_null() && block != libc::MAP_FAILED && size > 0 {
        ledger::with(|ledger| ledger.host_allocated(span(block as usize, size), HOST));
    }
    block
}

fn span(start: usize, size: usize) -> Span {
    start..start.saturating_add(size)
}

unsafe extern "C" fn malloc<const HOST: bool>(size: usize) -> *mut c_void {
    // SAFETY: this and each hook below passes on its caller's arguments.
    allocated::<HOST>(unsafe { libc::malloc(size) }, size)
}

unsafe extern "C" fn calloc<const HOST: bool>(count: usize, size: usize) -> *mut c_void {
    // SAFETY: as above.
    allocated::<HOST>(unsafe { libc::calloc(count, size) }, count.wrapping_mul(size))
}

unsafe extern "C" fn memalign<const HOST: bool>(align: usize, size: usize) -> *mut c_void {
    // SAFETY: as above.
    allocated::<HOST>(unsafe { libc::memalign(align, size) }, size)
}

unsafe extern "C" fn posix_memalign<const HOST: bool>(
    block: *mut *mut c_void,
    align: usize,
    size: usize,
) -> c_int {
    // SAFETY: as above.
    let error = unsafe { libc::posix_memalign(block, align, size) };
    if error == 0 {
        // SAFETY: it has just been written.
        allocated::<HOST>(unsafe { *block }, size);
    }
    error
}

unsafe extern "C" fn mmap(
    at: *mut c_void,
    size: usize,
    protection: c_int,
    flags: c_int,
    file: c_int,
    offset: i64,
) -> *mut c_void {
    // SAFETY: as above.
    let block = unsafe { libc::mmap(at, size, protection, flags, file, offset) };
    // A stack may be a kernel's, and a reservation holds whatever the program makes of it.
    let plain = flags & libc::MAP_STACK == 0 && protection != libc::PROT_NONE;
    if plain { allocated::<true>(block, size.next_multiple_of(shadow::PAGE)) } else { block }
}

unsafe extern "C" fn mremap(
    old: *mut c_void,
    old_size: usize,
    size: usize,
    flags: c_int,
    to: usize,
) -> *mut c_void {
    ledger::with(|ledger| ledger.forget(&span(old as usize, old_size)));
    // SAFETY: as above.
    let block = unsafe { libc::mremap(old, old_size, size, flags, to) };
    if block != libc::MAP_FAILED {
        ledger::with(|ledger| ledger.host_released(&span(old as usize, old_size), 0));
    }
    allocated::<true>(block, size.next_multiple_of(shadow::PAGE))
}

unsafe extern "C" fn mprotect(block: *mut c_void, size: usize, protection: c_int) -> c_int {
    if protection & libc::PROT_READ == 0 {
        ledger::with(|ledger| ledger.forget(&span(block as usize, size)));
    }
    // SAFETY: as above.
    unsafe { libc::mprotect(block, size, protection) }
}

extern "C" fn exit_at_once(status: c_int) -> ! {
    let status = ledger::with(|ledger| ledger.reports.final_status(status)).unwrap_or(status);
    // SAFETY: it has no preconditions.
    unsafe { libc::_exit(status) }
}

/// Declares a hook that calls `$then` with an address in its caller as the third argument.
macro_rules! with_caller {
    ($name:ident $(<const $flag:ident>)?, $then:expr) => {
        #[unsafe(naked)]
        unsafe extern "C" fn $name $(<const $flag: bool>)? () {
            naked_asm!("mov rdx, [rsp]", "dec rdx", "jmp {}", sym $then)
        }
    };
}

with_caller!(free_from, free);
with_caller!(munmap_from, munmap);
with_caller!(realloc_from<const HOST>, realloc::<HOST>);

unsafe extern "C" fn free(block: *mut c_void, _: usize, pc: usize) {
    if !block.is_null() {
        ledger::with(|ledger| ledger.host_released(&ledger.host_block(block as usize), pc));
    }
    // SAFETY: as above.
    unsafe { libc::free(block) }
}

unsafe extern "C" fn munmap(block: *mut c_void, size: usize, pc: usize) -> c_int {
    ledger::with(|ledger| ledger.host_released(&span(block as usize, size), pc));
    // SAFETY: as above.
    unsafe { libc::munmap(block, size) }
}

unsafe extern "C" fn realloc<const HOST: bool>(
    old: *mut c_void,
    size: usize,
    pc: usize,
) -> *mut c_void {
    // SAFETY: as above.
    let resize = || unsafe { libc::realloc(old, size) };
    // Under the lock, no other thread can map the old block's successor in between.
    let watched = ledger::with(|ledger| {
        ledger.settle();
        let (before, new) = (ledger.host_block(old as usize), resize());
        let error = std::io::Error::last_os_error();
        if !old.is_null() && (size == 0 || !new.is_null()) {
            let kept = if new == old { size.min(before.len()) } else { 0 };
            ledger.host_released(&(before.start + kept..before.end), pc);
        }
        (new, error)
    });
    let Some((new, error)) = watched else { return resize() };
    if new.is_null() {
        ledger::set_errno(error.raw_os_error().unwrap_or(libc::ENOMEM));
    }
    allocated::<HOST>(new, size)
}

unsafe extern "C" {
    fn __memcpy_chk();
    fn __memmove_chk();
    fn __memset_chk();
}

/// Declares hooks that show their first four arguments to a function, and then leave no frame
/// behind: the routine may be cancelled, or fault into a handler that unwinds.
macro_rules! movers {
    ($($hook:ident: $($name:literal)|+ => $look:ident, $routine:path;)*) => {
        fn mover<const SIDE: u8>(name: &[u8]) -> Option<*const ()> {
            match name {
                $($($name)|+ => Some($hook::<SIDE> as _),)*
                _ => None,
            }
        }

        $(#[unsafe(naked)]
        unsafe extern "C" fn $hook<const SIDE: u8>() {
            naked_asm!(
                "push rbp", "push rcx", "push rdx", "push rsi", "push rdi",
                "mov rdi, rsp", "mov esi, {side}", "call {look}",
                "pop rdi", "pop rsi", "pop rdx", "pop rcx", "pop rbp",
                "jmp qword ptr [rip + {routine}@GOTPCREL]",
                side = const SIDE, look = sym $look, routine = sym $routine,
            )
        })*
    };
}

movers! {
    memmove: b"memcpy" | b"memmove" => copies, libc::memmove;
    memcpy_checked: b"__memcpy_chk" => copies, __memcpy_chk;
    memmove_checked: b"__memmove_chk" => copies, __memmove_chk;
    memset: b"memset" => sets, libc::memset;
    memset_checked: b"__memset_chk" => sets, __memset_chk;
    memcmp: b"memcmp" | b"bcmp" => compares, libc::memcmp;
    read: b"read" => receives, libc::read;
    pread: b"pread" | b"pread64" => receives, libc::pread;
    write: b"write" => sends, libc::write;
    pwrite: b"pwrite" | b"pwrite64" => sends, libc::pwrite;
    fread: b"fread" => receives_items, libc::fread;
    fwrite: b"fwrite" => sends_items, libc::fwrite;
}

/// What a hook of `movers!` has on its stack.
#[repr(C)]
struct Call {
    arguments: [usize; 4],
    bp: usize,
    return_address: usize,
}

impl Call {
    /// Checks `size` bytes at the address in an argument.
    fn touches(&self, side: u8, what: Use, argument: usize, size: usize) {
        let side = if side == Side::Host as u8 { Side::Host } else { Side::Device };
        let span = span(self.arguments[argument], size);
        // The routine itself refuses, or faults on, what cannot be memory.
        if span.is_empty() || span.end >> 47 != 0 || size >> 40 != 0 {
            return;
        }
        if !shadow::all(shadow::state(&span), if side == Side::Host { 0 } else { device::VALID }) {
            let frame =
                Frame { sp: std::ptr::from_ref(self).wrapping_add(1) as usize, bp: self.bp };
            let access =
                Access { side, what, span, pc: self.return_address - 1, frame: Some(frame) };
            ledger::with(|ledger| ledger.access(&access));
        }
    }
}

extern "C" fn copies(call: &Call, side: u8) {
    call.touches(side, Use::Copy, 1, call.arguments[2]);
    sets(call, side);
}

extern "C" fn sets(call: &Call, side: u8) {
    call.touches(side, Use::Write, 0, call.arguments[2]);
}

extern "C" fn compares(call: &Call, side: u8) {
    (0..2).for_each(|argument| call.touches(side, Use::Copy, argument, call.arguments[2]));
}

extern "C" fn receives(call: &Call, side: u8) {
    call.touches(side, Use::Write, 1, call.arguments[2]);
}

extern "C" fn sends(call: &Call, side: u8) {
    call.touches(side, Use::Copy, 1, call.arguments[2]);
}

extern "C" fn receives_items(call: &Call, side: u8) {
    call.touches(side, Use::Write, 0, call.arguments[1].saturating_mul(call.arguments[2]));
}

extern "C" fn sends_items(call: &Call, side: u8) {
    call.touches(side, Use::Copy, 0, call.arguments[1].saturating_mul(call.arguments[2]));
}
