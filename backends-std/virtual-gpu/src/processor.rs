//! What is particular to the host's processor: its vector instructions and its floating-point modes.

use std::arch::asm;

use crate::code::Op;
use crate::machine::{Machine, Step};

/// Boxes an operation, compiled for the widest vectors that this processor has. `op` must be
/// `#[inline(always)]` for that to reach its body.
pub fn compile(op: impl Fn(&mut Machine<'_>) -> Step + Send + Sync + 'static) -> Op {
    /// A closure takes on the features of the function that it is written in.
    #[target_feature(enable = "avx2,fma,bmi1,bmi2,lzcnt,popcnt")]
    fn with_avx2(op: impl Fn(&mut Machine<'_>) -> Step + Send + Sync + 'static) -> Op {
        #[allow(clippy::redundant_closure)]
        Box::new(move |machine| op(machine))
    }

    // SAFETY: the processor has those features.
    if has_avx2() { unsafe { with_avx2(op) } } else { Box::new(op) }
}

fn has_avx2() -> bool {
    use std::is_x86_feature_detected as has;
    has!("avx2") && has!("fma") && has!("bmi1") && has!("bmi2") && has!("lzcnt") && has!("popcnt")
}

/// Rounds to nearest, keeps subnormal numbers and traps nothing, until it is dropped. A program
/// built with `-ffast-math` or `-ffpe-trap` has other modes, which a GPU would not see. Nor do a
/// kernel's exception flags reach the program.
pub struct DefaultFloatModes(u32);

impl DefaultFloatModes {
    const MXCSR: u32 = 0x1f80;

    pub fn enter() -> Self {
        let mut saved = 0;
        // SAFETY: it stores one word, and then sets the modes that Rust assumes.
        unsafe { asm!("stmxcsr [{}]", "ldmxcsr [{}]", in(reg) &mut saved, in(reg) &Self::MXCSR) };
        Self(saved)
    }
}

impl Drop for DefaultFloatModes {
    fn drop(&mut self) {
        // SAFETY: these are the modes that the program had.
        unsafe { asm!("ldmxcsr [{}]", in(reg) &self.0) };
    }
}
