//! Which pieces of the address space hold state. They come in pairs, one of which is reserved for
//! the state of the other.

use std::sync::atomic::Ordering::Relaxed;

use super::{BIT, PAGE, PIECE, PIECES, RESERVED, SKEW, Span, bit, map};

/// How far into its piece, and into the next, a reservation lies.
const OFFSET: usize = SKEW / PAGE * PAGE;
/// The distances between the pieces of a pair that are tried. The partner of piece zero can never
/// be given to the program, and with the first it is at no address that programs are fond of.
const STEPS: [usize; 4] = [8, 16, 32, 64];

/// Reserves half of the address space, so that whatever is mapped later has its state in it.
pub fn reserve() -> Result<(), String> {
    let used = used_pieces().map_err(|error| error.to_string())?;
    let parts = |step: &usize| used.iter().all(|piece| !used.contains(&(piece ^ step)));
    let step = STEPS.into_iter().find(parts).ok_or("the address space is too full")?;
    // Heaps and stacks keep room to grow.
    let distance = |piece: usize| used.iter().map(|used| used.abs_diff(piece)).min();
    for lower in (0..PIECES).filter(|piece| piece & step == 0) {
        let piece = if distance(lower) < distance(lower ^ step) { lower ^ step } else { lower };
        take(piece)
            .ok_or("there is a limit on address space (ulimit -v, vm.overcommit_memory=2)")?;
    }
    BIT.store((step * PIECE).ilog2() as u8, Relaxed);
    Ok(())
}

/// Piece zero is always among them, since a null pointer must have a state.
fn used_pieces() -> std::io::Result<Vec<usize>> {
    let mut used = vec![0];
    for line in std::fs::read_to_string("/proc/self/maps")?.lines() {
        let mut ends = line.split(['-', ' ']).map(|word| usize::from_str_radix(word, 16));
        if let (Some(Ok(start)), Some(Ok(end))) = (ends.next(), ends.next()) {
            used.extend(start / PIECE..end.div_ceil(PIECE).min(PIECES));
        }
    }
    used.dedup();
    Ok(used)
}

fn take(piece: usize) -> Option<()> {
    map(piece * PIECE + OFFSET, PIECE, true)?;
    RESERVED[piece].store(true, Relaxed);
    Some(())
}

/// Frees these addresses for the program, by reserving the partners of the pieces that are in the
/// way. Returns false if the program has memory in one of those. The caller holds the ledger's lock.
pub fn make_room(span: &Span) -> bool {
    // The state of a piece's last bytes lies in the next reservation.
    let (first, last) = (span.start.saturating_sub(OFFSET), span.end.saturating_add(PAGE));
    let pieces = first / PIECE..last.div_ceil(PIECE).min(PIECES);
    let step = (1 << bit()) / PIECE;
    let swap = |piece: usize| {
        let partner = piece ^ step;
        let is_taken = partner != 0 && !pieces.contains(&partner) && take(partner).is_some();
        if is_taken {
            RESERVED[piece].store(false, Relaxed);
            // SAFETY: it is the state of its partner, which had no memory.
            unsafe { libc::munmap((piece * PIECE + OFFSET) as _, PIECE) };
        }
        is_taken
    };
    pieces.clone().filter(|&piece| RESERVED[piece].load(Relaxed)).all(swap)
}
