//! One byte of state for each byte of the address space, at its address with one bit flipped.
//!
//! Host code runs on while its bytes' state is zero, and kernels while it is [`device::VALID`].

mod reserve;

use std::ops::Range;
use std::sync::atomic::{AtomicBool, AtomicU8, Ordering::Relaxed};

pub use self::reserve::{make_room, reserve};
use crate::access::Side;

/// Addresses.
pub type Span = Range<usize>;

pub const PAGE: usize = 4096;
const HUGE_PAGE: usize = 2 << 20;
/// The address space is dealt out in so many pieces of this size.
const PIECES: usize = 128;
const PIECE: usize = 1 << 40;

/// The flags of a byte of host memory.
pub mod host {
    /// It is mapped, and has not been compared with its copy since a kernel or a transfer ran.
    pub const ARMED: u8 = 1;
    /// Its copy on a device is newer.
    pub const BEHIND: u8 = 2;
    /// Its newer copy was unmapped.
    pub const LOST: u8 = 4;
    /// It was overwritten with a byte that nothing had written.
    pub const JUNK: u8 = 8;
    /// What the host wrote was overwritten with an older copy.
    pub const UNDONE: u8 = 16;
    /// It is part of a return address, above a variable that is watched.
    pub const RETURN: u8 = 32;
    /// It holds a copy or a result of a bad value.
    pub const DERIVED: u8 = 64;
    /// The flags that a mapping leaves behind.
    pub const SPOILT: u8 = LOST | JUNK | UNDONE;
    /// The flags that a write clears.
    pub const WRONG: u8 = BEHIND | SPOILT | DERIVED;
}

/// The states of a byte of device memory. Around the blocks it is zero.
pub mod device {
    /// Set in each state: a write makes the byte valid.
    pub const WRITABLE: u8 = 0x80;
    /// Nothing has written it.
    pub const UNSET: u8 = 0x81;
    /// The host has changed its own byte, and no kernel had changed this one.
    pub const STALE: u8 = 0x82;
    /// The host has changed its own byte after a kernel changed this one.
    pub const SUPERSEDED: u8 = 0x83;
    /// It is the copy of a host byte whose newer value was lost.
    pub const INHERITED: u8 = 0x84;
    /// It holds a copy or a result of a bad value.
    pub const DERIVED: u8 = 0x85;
    /// Kernels may use it. While they run, this also marks what they use of stacks and libraries.
    pub const VALID: u8 = 0xff;
    /// What new memory is filled with, so that a write that no check sees can be noticed.
    pub const POISON: u8 = 0xa5;
}

/// What is added once the bit is flipped. Without it, bytes and the states of their neighbours
/// evict each other from caches that tell lines apart by a hash of an address's low bits.
pub const SKEW: usize = 0x51840;

static BIT: AtomicU8 = AtomicU8::new(0);
/// Which pieces hold state, and so nothing of the program's.
static RESERVED: [AtomicBool; PIECES] = [const { AtomicBool::new(false) }; _];

/// The bit that leads from an address to its state, and back.
pub fn bit() -> u8 {
    BIT.load(Relaxed)
}

/// Maps zeros that take no memory until they are written, and no room in a core dump.
/// `exactly`: at `near`, or not at all.
pub fn map(near: usize, size: usize, exactly: bool) -> Option<usize> {
    let place = if exactly { libc::MAP_FIXED_NOREPLACE } else { 0 };
    let flags = place | libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_NORESERVE;
    // SAFETY: no flag replaces a mapping.
    let start =
        unsafe { libc::mmap(near as _, size, libc::PROT_READ | libc::PROT_WRITE, flags, -1, 0) };
    let start = (start != libc::MAP_FAILED).then_some(start as usize)?;
    // SAFETY: this advice changes no byte.
    unsafe { advise(start..start + size, libc::MADV_DONTDUMP) };
    Some(start)
}

/// The addresses of the state of `span`.
fn mirror(span: &Span) -> Span {
    let start = (span.start ^ 1 << bit()).wrapping_add(SKEW);
    start..start + span.len()
}

/// Whether these addresses have a state. Those that a program can have do.
pub fn covers(span: &Span) -> bool {
    let is_free =
        |addr| RESERVED.get(addr / PIECE).is_some_and(|piece: &AtomicBool| !piece.load(Relaxed));
    is_free(span.start) && span.start / PIECE == span.end / PIECE
}

/// The state of these addresses. Checked code may change it meanwhile, so a caller must be content
/// with either value of each byte.
///
/// # Safety
/// They are the program's, and this thread changes their state in no other way while the result is
/// used.
pub unsafe fn state(span: &Span) -> &'static [u8] {
    // SAFETY: `reserve` has mapped the state of each address that a program can have.
    unsafe { memory(&mirror(span)) }
}

/// That state, to change.
///
/// # Safety
/// They are the program's, and this thread reaches their state in no other way while the result is
/// used.
pub unsafe fn state_mut(span: &Span) -> &'static mut [u8] {
    // SAFETY: `reserve` has mapped the state of each address that a program can have.
    unsafe { memory_mut(&mirror(span)) }
}

/// Lends the state of `span` to one of the functions below.
fn with_state<R>(span: &Span, work: impl FnOnce(&mut [u8]) -> R) -> R {
    let has_state = |addr: usize| RESERVED[(addr ^ 1 << bit()) / PIECE].load(Relaxed);
    assert!(span.is_empty() || has_state(span.start) && has_state(span.end - 1));
    // SAFETY: both ends have a state, and the loan ends with `work`, which takes no other.
    work(unsafe { state_mut(span) })
}

/// The state of one byte.
pub fn at(addr: usize) -> u8 {
    with_state(&(addr..addr + 1), |state| state[0])
}

/// Whether the state of each byte is `value`.
pub fn is_all(span: &Span, value: u8) -> bool {
    with_state(span, |state| all(state, value))
}

/// Whether any byte has one of these flags.
pub fn has_any(span: &Span, flags: u8) -> bool {
    with_state(span, |state| any(state, flags))
}

/// Whether the checks of this side's code let it pass.
pub fn allows(side: Side, span: &Span) -> bool {
    is_all(span, if side == Side::Host { 0 } else { device::VALID })
}

/// The address of the first byte whose state `is_it`.
pub fn first(span: &Span, is_it: impl Fn(u8) -> bool) -> Option<usize> {
    // Asking for any at all has no early exit, so it is vectorized.
    let has_it = |states: &[u8]| states.iter().fold(false, |found, &state| found | is_it(state));
    with_state(span, |states| {
        has_it(states).then(|| states.iter().position(|&state| is_it(state)))?
    })
    .map(|at| span.start + at)
}

/// The address of the first byte with one of these flags.
pub fn first_with(span: &Span, flags: u8) -> Option<usize> {
    first(span, |set| set & flags != 0)
}

/// Gives each byte the state `new`.
pub fn fill(span: &Span, new: u8) {
    with_state(span, |state| state.fill(new));
}

/// Gives each byte a state that follows from its old one.
pub fn update(span: &Span, new: impl Fn(u8) -> u8) {
    with_state(span, |state| state.iter_mut().for_each(|byte| *byte = new(*byte)));
}

/// Gives the state `new` to each byte whose state `is_old`, and writes no other.
pub fn replace(span: &Span, is_old: impl Fn(u8) -> bool, new: u8) {
    with_state(span, |state| {
        state.iter_mut().filter(|old| is_old(**old)).for_each(|old| *old = new)
    });
}

/// Clears flags of host memory, without making the system back pages that have none.
pub fn clear(span: &Span, flags: u8) {
    with_state(span, |state| {
        for page in state.chunks_mut(PAGE).filter(|page| any(page, flags)) {
            page.iter_mut().for_each(|byte| *byte &= !flags);
        }
    });
}

/// The bytes at these addresses. The program's threads may change them meanwhile, so a caller must
/// be content with either value of each byte.
///
/// # Safety
/// They can be read for as long as the result is used.
pub unsafe fn memory(span: &Span) -> &'static [u8] {
    if span.is_empty() {
        return &[];
    }
    // SAFETY: the caller promises that they can be read.
    unsafe { std::slice::from_raw_parts(span.start as *const u8, span.len()) }
}

/// # Safety
/// They can be written, and have no other reference, for as long as the result is used.
pub unsafe fn memory_mut(span: &Span) -> &'static mut [u8] {
    if span.is_empty() {
        return &mut [];
    }
    // SAFETY: the caller promises that they can be written.
    unsafe { std::slice::from_raw_parts_mut(span.start as *mut u8, span.len()) }
}

fn any(bytes: &[u8], flags: u8) -> bool {
    bytes.chunks(PAGE).any(|page| page.iter().fold(0, |seen, byte| seen | byte) & flags != 0)
}

/// Whether each byte is `value`.
pub fn all(bytes: &[u8], value: u8) -> bool {
    bytes.chunks(PAGE).all(|page| page.iter().fold(0, |seen, byte| seen | byte ^ value) == 0)
}

/// Spares a large block's state most of its page faults.
pub fn prefer_huge_state(span: &Span) {
    prefer_huge_pages(&mirror(span));
}

/// The same for memory of the checker's own.
pub fn prefer_huge_pages(span: &Span) {
    if span.len() >= 2 * HUGE_PAGE {
        // SAFETY: the size of its pages changes no byte.
        unsafe { advise(span.clone(), libc::MADV_HUGEPAGE) };
    }
}

/// Gives back the memory of a block that has pages to itself, and that of its state.
///
/// # Safety
/// Nothing needs the bytes of those pages any more.
pub unsafe fn discard(span: &Span) {
    let pages = span.start / PAGE * PAGE..span.end.next_multiple_of(PAGE);
    // SAFETY: the caller gives up the pages, and their state with them.
    [mirror(&pages), pages].into_iter().for_each(|all| unsafe { advise(all, libc::MADV_DONTNEED) });
    [page_of(span.start), page_of(span.end - 1)].iter().for_each(|edge| fill(edge, 0));
}

/// # Safety
/// The advice loses no byte that is needed.
unsafe fn advise(span: Span, advice: i32) {
    let start = span.start.next_multiple_of(PAGE);
    // SAFETY: the pages lie within `span`, for which the caller answers.
    unsafe { libc::madvise(start as _, (span.end - start) / PAGE * PAGE, advice) };
}

/// The addresses that are in both.
pub fn common(a: &Span, b: &Span) -> Span {
    let start = a.start.max(b.start);
    start..a.end.min(b.end).max(start)
}

/// The page that holds `addr`.
pub fn page_of(addr: usize) -> Span {
    addr & !(PAGE - 1)..(addr | (PAGE - 1)).saturating_add(1)
}

/// `span`, cut where pages end.
pub fn pages(span: Span) -> impl Iterator<Item = Span> {
    let starts = (page_of(span.start).start..span.end).step_by(PAGE);
    starts.map(move |start| common(&span, &page_of(start))).filter(|page| !page.is_empty())
}

/// The system reads a futex's word to compare it, and this call then does nothing.
pub fn is_readable(addr: usize) -> bool {
    let (word, operation) = (addr & !3, libc::FUTEX_CMP_REQUEUE | libc::FUTEX_PRIVATE_FLAG);
    // SAFETY: the system checks the address, and wakes and moves no waiter.
    let result =
        unsafe { libc::syscall(libc::SYS_futex, word, operation, 0usize, 0usize, word, 0usize) };
    result == 0 || std::io::Error::last_os_error().raw_os_error() != Some(libc::EFAULT)
}

/// The aligned word at `addr`, if it can be read.
pub fn word(addr: usize) -> Option<usize> {
    // SAFETY: it lies in one page, which the system has just read.
    (addr.is_multiple_of(8) && is_readable(addr)).then(|| unsafe { *(addr as *const usize) })
}
