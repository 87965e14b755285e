//! The code that has been rewritten, for those who need it as it was.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{PoisonError, RwLock};

use iced_x86::{Decoder, DecoderOptions, Instruction};

use crate::access::Side;
use crate::shadow::{self, Span};

type CopyOf = Box<dyn Fn(usize) -> usize + Send + Sync>;

struct Rewritten {
    text: Span,
    side: Side,
    /// The bytes before they were patched.
    original: Box<[u8]>,
    copy_of: CopyOf,
}

/// An instruction that has a checking copy.
#[derive(Clone, Copy)]
pub struct Copied {
    pub instruction: Instruction,
    pub side: Side,
    /// Where its copy starts, with the check.
    pub copy: usize,
}

static ALL: RwLock<Vec<Rewritten>> = RwLock::new(Vec::new());
static GENERATION: AtomicUsize = AtomicUsize::new(0);

/// Takes the place of whatever was at these addresses before.
pub fn add(text: Span, side: Side, original: Box<[u8]>, copy_of: CopyOf) {
    remove(&text);
    let rewritten = Rewritten { text, side, original, copy_of };
    ALL.write().unwrap_or_else(PoisonError::into_inner).push(rewritten);
}

/// Forgets the code at these addresses. This must come before its copies are unmapped.
pub fn remove(addresses: &Span) {
    let mut all = ALL.write().unwrap_or_else(PoisonError::into_inner);
    let gone = all.extract_if(.., |old| !shadow::common(&old.text, addresses).is_empty()).count();
    GENERATION.fetch_add(gone, Relaxed);
}

/// It changes whenever an answer of [`at`] may have become wrong.
pub fn generation() -> usize {
    GENERATION.load(Relaxed)
}

/// The instruction that started at `pc` before the patches, if it has a copy.
pub fn at(pc: usize) -> Option<Copied> {
    let all = ALL.read().unwrap_or_else(PoisonError::into_inner);
    let Rewritten { text, side, original, copy_of } =
        all.iter().find(|it| it.text.contains(&pc))?;
    let copy = Some(copy_of(pc)).filter(|&copy| copy != pc)?;
    let bytes = &original[pc - text.start..];
    let instruction = Decoder::with_ip(64, bytes, pc as u64, DecoderOptions::NONE).decode();
    Some(Copied { instruction, side: *side, copy })
}
