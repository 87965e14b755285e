//! Tells from a kernel's machine code whether it can reach OpenMP or a cancellation point.

use std::ops::Range;
use std::sync::atomic::Ordering::Relaxed;

use iced_x86::{Decoder, DecoderOptions, FlowControl};
use lighter_os::dynamic_loader::{self, Object};
use lighter_os::got::Got;
use rustc_hash::FxHashSet;

/// Functions that only compute, as all of libm's do.
const PURE: [&str; 5] = ["memcpy", "memmove", "memset", "memcmp", "bcmp"];

/// Whether the kernel at `entry` surely calls nothing outside its image but pure functions.
///
/// # Safety
/// The kernel is loaded.
pub unsafe fn is_self_contained(entry: usize) -> bool {
    let libm = dynamic_loader::find_map(|object| {
        object.path.to_bytes().ends_with(b"/libm.so.6").then(|| object.extent())
    });
    let image = dynamic_loader::find_map(|object| {
        let mut segments = object.segments(libc::PT_LOAD);
        let (segment, _) =
            segments.find(|(range, flags)| range.contains(&entry) && flags & libc::PF_R != 0)?;
        Some((segment, pure_slots(object, libm.clone().unwrap_or_default())))
    });
    let Some((segment, slots)) = image else { return false };
    // SAFETY: the segment is readable, and loaded as long as the kernel is.
    let code = unsafe { std::slice::from_raw_parts(segment.start as _, segment.len()) };
    let is_pure = |offset: u64| slots.contains(&segment.start.wrapping_add(offset as usize));
    stays_within(code, entry - segment.start, is_pure)
}

/// The addresses of the slots through which an image calls pure functions.
fn pure_slots(image: &Object<'_>, libm: Range<usize>) -> Vec<usize> {
    let Some(got) = Got::of(image) else { return Vec::new() };
    got.imports()
        .filter(|(name, slot)| PURE.contains(name) || libm.contains(&slot.load(Relaxed)))
        .map(|(_, slot)| slot.as_ptr().addr())
        .collect()
}

/// Follows every path from the offset `entry` in `code`. A call or a jump through a pointer leaves,
/// unless that pointer lies at an offset that `is_pure`.
fn stays_within(code: &[u8], entry: usize, is_pure: impl Fn(u64) -> bool) -> bool {
    let mut decoder = Decoder::new(64, code, DecoderOptions::NONE);
    let (mut pending, mut seen) = (vec![entry as u64], FxHashSet::default());
    while let Some(offset) = pending.pop() {
        if !seen.insert(offset) {
            continue;
        }
        if decoder.set_position(offset as usize).is_err() {
            return false;
        }
        decoder.set_ip(offset);
        let instruction = decoder.decode();
        let (next, target) = (instruction.next_ip(), instruction.near_branch_target());
        let calls_pure = || {
            instruction.is_ip_rel_memory_operand() && is_pure(instruction.ip_rel_memory_address())
        };
        match instruction.flow_control() {
            FlowControl::IndirectBranch if calls_pure() => {}
            FlowControl::IndirectCall if calls_pure() => pending.push(next),
            FlowControl::Return => {}
            FlowControl::Next => pending.push(next),
            FlowControl::UnconditionalBranch => pending.push(target),
            FlowControl::ConditionalBranch | FlowControl::Call => pending.extend([next, target]),
            _ => return false,
        }
    }
    true
}

#[cfg(test)]
mod tests {
    use super::*;

    const RETURN: u8 = 0xc3;
    /// `call` the instruction after the next byte.
    const CALL_PAST_ONE: [u8; 5] = [0xe8, 1, 0, 0, 0];

    /// The offset of the one pointer that leads to a pure function.
    const PURE_SLOT: u8 = 100;

    fn stays(code: &[&[u8]]) -> bool {
        stays_within(&code.concat(), 0, |offset| offset == PURE_SLOT.into())
    }

    #[test]
    fn loops_and_direct_calls_stay_within() {
        let jne_to_itself = [0x75, 0xfe];
        assert!(stays(&[&CALL_PAST_ONE, &[RETURN], &jne_to_itself, &[RETURN]]));
    }

    #[test]
    fn a_callee_may_leave_through_a_pointer_or_past_the_end() {
        let jmp_rax = [0xff, 0xe0];
        assert!(!stays(&[&CALL_PAST_ONE, &[RETURN], &jmp_rax]));
        assert!(!stays(&[&CALL_PAST_ONE, &[RETURN]]));
    }

    #[test]
    fn only_a_pure_import_may_be_called() {
        // `jmp [rip + n]`, which ends 12 bytes into the code.
        let jmp_through = |slot: u8| [0xff, 0x25, slot - 12, 0, 0, 0];
        assert!(stays(&[&CALL_PAST_ONE, &[RETURN], &jmp_through(PURE_SLOT)]));
        assert!(!stays(&[&CALL_PAST_ONE, &[RETURN], &jmp_through(PURE_SLOT + 8)]));
    }
}
