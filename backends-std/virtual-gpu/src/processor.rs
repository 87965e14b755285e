//! What is particular to the host's processor: its vector instructions and its floating-point modes.

use std::arch::asm;
use std::arch::x86_64::*;
use std::mem::transmute;

use crate::machine::{LANES, Row, row_of};

const CACHE_LINE: usize = 64;

/// Whether it has AVX2, and the instructions that came with that.
pub fn has_avx2() -> bool {
    use std::is_x86_feature_detected as has;
    has!("avx2") && has!("fma") && has!("bmi1") && has!("bmi2") && has!("lzcnt") && has!("popcnt")
}

/// A bit for each lane that is negative. Compilers do not find this instruction by themselves.
#[inline(always)]
pub fn sign_bits(row: Row<i8>) -> u32 {
    // SAFETY: any bytes are a vector, and every x86-64 processor has SSE2.
    unsafe {
        let [low, high] = transmute::<Row<i8>, [__m128i; 2]>(row);
        (_mm_movemask_epi8(high) << 16 | _mm_movemask_epi8(low)).cast_unsigned()
    }
}

/// Starts to bring some bytes into the cache. They need not exist.
#[inline(always)]
pub fn prefetch(start: usize, size: usize) {
    for line in 0..size.div_ceil(CACHE_LINE) {
        let address = std::ptr::without_provenance(start.wrapping_add(line * CACHE_LINE));
        // SAFETY: it never faults, and every x86-64 processor has SSE.
        unsafe { _mm_prefetch::<_MM_HINT_T0>(address) };
    }
}

/// For each lane, the value of the lane that the low five bits of its index name.
#[inline(always)]
pub fn permute(values: &Row<u32>, indices: &Row<u32>) -> Row<u32> {
    /// Each quarter of the values is permuted, and bits 3 and 4 of an index pick among the results.
    #[target_feature(enable = "avx2")]
    #[inline]
    fn with_avx2(values: &Row<u32>, indices: &Row<u32>) -> Row<u32> {
        // SAFETY: any bytes are vectors.
        let (values, mut rows) = unsafe {
            (
                transmute::<Row<u32>, [__m256; 4]>(*values),
                transmute::<Row<u32>, [__m256i; 4]>(*indices),
            )
        };
        for row in &mut rows {
            let quarter = |index: usize| _mm256_permutevar8x32_ps(values[index], *row);
            let odd = _mm256_castsi256_ps(_mm256_slli_epi32::<28>(*row));
            let low = _mm256_blendv_ps(quarter(0), quarter(1), odd);
            let high = _mm256_blendv_ps(quarter(2), quarter(3), odd);
            let upper = _mm256_castsi256_ps(_mm256_slli_epi32::<27>(*row));
            *row = _mm256_castps_si256(_mm256_blendv_ps(low, high, upper));
        }
        // SAFETY: and any vectors are words.
        unsafe { transmute::<[__m256i; 4], Row<u32>>(rows) }
    }

    match std::is_x86_feature_detected!("avx2") {
        // SAFETY: the processor has that feature.
        true => unsafe { with_avx2(values, indices) },
        false => row_of(|lane| values[indices[lane] as usize % LANES]),
    }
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
