//! Measures the stack by how much of its paint is gone.

use cortex_m_rt::STACK_PAINT_VALUE;

unsafe extern "C" {
    static mut _stack_end: u32;
    static mut _stack_start: u32;
}

/// The most bytes that have been in use since the last call. Interrupts must be quiet.
#[inline(never)]
pub fn deepest() -> usize {
    let (limit, top) = (&raw mut _stack_end as usize, &raw mut _stack_start as usize);
    let mut deepest = top;
    let mut word = cortex_m::register::msp::read() as usize;
    while word > limit {
        word -= size_of::<u32>();
        // SAFETY: the words below the stack pointer are unused, and these calls are inlined.
        unsafe {
            if (word as *const u32).read_volatile() != STACK_PAINT_VALUE {
                deepest = word;
                (word as *mut u32).write_volatile(STACK_PAINT_VALUE);
            }
        }
    }
    top - deepest
}
