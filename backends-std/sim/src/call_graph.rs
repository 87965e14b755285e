//! Tells from a kernel's machine code whether it can call anything outside its image.

use std::cell::RefCell;
use std::ops::Range;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use iced_x86::{Decoder, DecoderOptions, FlowControl};
use lighter_host::{dynamic_loader, fork};
use rustc_hash::{FxHashMap, FxHashSet};

/// How many images have gone, each leaving its addresses to others.
static UNLOADS: AtomicUsize = AtomicUsize::new(0);

/// The answers for kernels, by address, since so many unloads.
#[derive(Default)]
struct Answers {
    unloads: usize,
    by_kernel: FxHashMap<usize, bool>,
}

/// Drops the answers so far, when an image is unloaded.
pub fn forget() {
    UNLOADS.fetch_add(1, Relaxed);
}

/// Whether the kernel at `entry` surely stays within its image. Imports are called through
/// pointers, so any such call or jump counts as leaving.
///
/// # Safety
/// The kernel is loaded.
pub unsafe fn is_self_contained(entry: usize) -> bool {
    thread_local! {
        static ANSWERS: RefCell<Answers> = RefCell::default();
    }
    ANSWERS.with_borrow_mut(|answers| {
        let unloads = UNLOADS.load(Relaxed);
        if answers.unloads != unloads {
            *answers = Answers { unloads, ..Answers::default() };
        }
        *answers.by_kernel.entry(entry).or_insert_with(|| {
            let Some(segment) = readable_segment(entry) else { return false };
            // SAFETY: the segment is readable, and loaded as long as the kernel is.
            let code = unsafe { std::slice::from_raw_parts(segment.start as _, segment.len()) };
            stays_within(code, entry - segment.start)
        })
    })
}

fn readable_segment(addr: usize) -> Option<Range<usize>> {
    // The child of a `fork` would inherit the loader's lock on its list.
    let _postponed = fork::postpone();
    dynamic_loader::find_map(|object| {
        let mut segments = object.segments(libc::PT_LOAD);
        Some(segments.find(|(range, flags)| range.contains(&addr) && flags & libc::PF_R != 0)?.0)
    })
}

/// Follows every path from the offset `entry` in `code`.
fn stays_within(code: &[u8], entry: usize) -> bool {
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
        match instruction.flow_control() {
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

    #[test]
    fn loops_and_direct_calls_stay_within() {
        let jne_to_itself = [0x75, 0xfe];
        assert!(stays_within(
            &[&CALL_PAST_ONE[..], &[RETURN], &jne_to_itself, &[RETURN]].concat(),
            0
        ));
    }

    #[test]
    fn a_callee_may_leave_through_a_pointer_or_past_the_end() {
        let jmp_rax = [0xff, 0xe0];
        assert!(!stays_within(&[&CALL_PAST_ONE[..], &[RETURN], &jmp_rax].concat(), 0));
        assert!(!stays_within(&[&CALL_PAST_ONE[..], &[RETURN]].concat(), 0));
    }
}
