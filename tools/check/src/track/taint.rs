//! The bad bits that a thread holds, in its registers and in the variables of its frames.

use std::ops::Range;

use iced_x86::Register;

use crate::access::WIDEST;
use crate::ledger::{Bad, Origin};
use crate::shadow::{self, Span};

/// The most pieces of its frames that a thread keeps track of.
const MOST_VARIABLES: usize = 64;
const INTEGER_ARGUMENTS: [Register; 6] =
    [Register::RDI, Register::RSI, Register::RDX, Register::RCX, Register::R8, Register::R9];
const VECTOR_ARGUMENTS: usize = 8;

/// A whole register.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Holder {
    Register(Register),
    Flags,
}

impl Holder {
    pub fn of(register: Register) -> Self {
        Self::Register(register.full_register())
    }

    pub fn holds_results(self) -> bool {
        [Register::RAX, Register::RDX, Register::XMM0, Register::XMM1].map(Self::of).contains(&self)
    }

    pub fn survives_calls(self) -> bool {
        use Register::{R12, R13, R14, R15, RBP, RBX};
        matches!(self, Self::Register(RBX | RBP | R12 | R13 | R14 | R15))
    }
}

#[derive(Clone, Copy)]
pub struct Taint {
    pub bad: Bad,
    /// The size of the value at its start, as the instruction that wrote it shows.
    pub width: usize,
    /// Whether nothing has read it yet. A compiler makes a value for a purpose, so it is to come.
    pub is_unread: bool,
    /// Whether it may have been loaded for nothing: for the arm of a branch that was not taken, or
    /// for a function that ignores it.
    pub is_speculated: bool,
    /// Whether a function has left it in a register for results.
    pub is_result: bool,
}

impl Taint {
    pub fn new(bad: Bad, width: usize) -> Self {
        Self { bad, width, is_unread: true, is_speculated: false, is_result: false }
    }

    pub fn touches(&self, bytes: Range<usize>) -> bool {
        self.bad.bits[bytes].iter().any(|&bits| bits != 0)
    }

    /// Whether it is bad as a scalar. One that is only partly unwritten is a structure with padding.
    pub fn is_bad_scalar(&self) -> bool {
        let bits = &self.bad.bits[..self.width.clamp(1, 8)];
        if self.bad.origin.is_likely_used() {
            bits.iter().any(|&bits| bits != 0)
        } else {
            !bits.contains(&0)
        }
    }

    /// Whether a call that follows gets it on purpose, if it is in one of the registers for that.
    fn is_handed_over(&self) -> bool {
        self.is_unread
            && (!self.is_speculated || self.bad.origin.is_computed)
            && self.is_bad_scalar()
    }
}

#[derive(Default)]
pub struct Taints {
    registers: Vec<(Holder, Taint)>,
    /// Memory whose marks no check would see, or that is about to be read again. Pieces may
    /// overlap, but not in their bad bits.
    frame: Vec<(Span, Taint)>,
}

impl Taints {
    pub fn is_empty(&self) -> bool {
        self.registers.is_empty() && self.frame.is_empty()
    }

    pub fn clear(&mut self) {
        self.registers.clear();
        self.frame.clear();
    }

    pub fn has_unread(&self) -> bool {
        self.unread(|_| true, true).next().is_some()
    }

    pub fn get(&mut self, holder: Holder) -> Option<&mut Taint> {
        self.registers.iter_mut().find(|(known, _)| *known == holder).map(|(_, taint)| taint)
    }

    pub fn set(&mut self, holder: Holder, taint: Option<Taint>) {
        self.registers.retain(|(known, _)| *known != holder);
        self.registers.extend(taint.map(|taint| (holder, taint)));
    }

    /// Where they came from, if any of these bits of a register's first word is bad.
    pub fn origin_within(&mut self, holder: Holder, bits: u64) -> Option<Origin> {
        let Bad { bits: bad, origin } = &self.get(holder)?.bad;
        (u64::from_le_bytes(*bad.first_chunk()?) & bits != 0).then_some(*origin)
    }

    /// Drops what has been reported.
    pub fn forget(&mut self, origin: &Origin) {
        self.registers.retain(|(_, taint)| !taint.bad.origin.shares_cause(origin));
        self.frame.retain(|(_, taint)| !taint.bad.origin.shares_cause(origin));
    }

    /// The registers whose values have been loaded for a purpose that is still to come.
    pub fn awaiting(&self) -> Vec<Holder> {
        let awaits = |taint: &Taint| taint.is_unread && !taint.is_speculated;
        let found = self.registers.iter().filter(|(_, taint)| awaits(taint));
        found.map(|(holder, _)| *holder).filter(|holder| *holder != Holder::Flags).collect()
    }

    pub fn read_frame(&mut self, span: &Span) -> Option<Taint> {
        let mut found: Option<Taint> = None;
        for (piece, taint) in &mut self.frame {
            let common = shadow::common(piece, span);
            if common.is_empty()
                || !taint.touches(common.start - piece.start..common.end - piece.start)
            {
                continue;
            }
            let empty =
                Taint { bad: Bad { bits: [0; WIDEST], ..taint.bad }, width: span.len(), ..*taint };
            let bits = &mut found.get_or_insert(empty).bad.bits;
            common.for_each(|addr| bits[addr - span.start] |= taint.bad.bits[addr - piece.start]);
            taint.is_unread = false;
        }
        found
    }

    /// Notes a write. Returns false if there is no room for its bad bits.
    pub fn set_frame(&mut self, span: &Span, new: Option<&Taint>) -> bool {
        self.frame.retain_mut(|(piece, taint)| {
            shadow::common(piece, span).for_each(|addr| taint.bad.bits[addr - piece.start] = 0);
            taint.touches(0..WIDEST)
        });
        let has_room = self.frame.len() < MOST_VARIABLES;
        self.frame.extend(new.filter(|_| has_room).map(|taint| (span.clone(), *taint)));
        has_room
    }

    /// A checked function is called. It need not read an unwritten argument, which may then still be
    /// in its register when that function calls a library.
    pub fn begin_frame(&mut self) {
        for (_, taint) in &mut self.registers {
            taint.is_speculated |= taint.bad.origin.is_unwritten;
        }
    }

    /// A function has returned, and left the stack pointer at `sp`.
    pub fn end_frame(&mut self, sp: usize) {
        let is_dead =
            |piece: &Span| sp.wrapping_sub(piece.start) <= super::FRAME_BYTES && piece.start != sp;
        self.frame.retain(|(piece, _)| !is_dead(piece));
        // GCC may keep a value in any register across a call of its own, so none is dropped.
        for (holder, taint) in &mut self.registers {
            taint.is_unread &= holder.survives_calls() || holder.holds_results();
            taint.is_result = holder.holds_results();
        }
    }

    /// Another call is being prepared, so a result that nothing has taken is not wanted.
    pub fn ignore_results(&mut self) {
        self.registers.iter_mut().for_each(|(_, taint)| taint.is_unread &= !taint.is_result);
    }

    /// A bad argument of a call. `vectors`: how many of those it has, if it is variadic.
    pub fn arguments(&self, vectors: Option<usize>) -> Option<Origin> {
        let is_argument = |(holder, taint): &&(Holder, Taint)| match (*holder, vectors) {
            (Holder::Register(register), Some(count)) if register.is_zmm() => {
                register.number() < count && taint.is_bad_scalar()
            }
            (Holder::Register(register), None) if register.is_zmm() => {
                register.number() < VECTOR_ARGUMENTS && taint.is_handed_over()
            }
            (Holder::Register(register), _) => {
                INTEGER_ARGUMENTS.contains(&register) && taint.is_handed_over()
            }
            (Holder::Flags, _) => false,
        };
        self.registers.iter().find(is_argument).map(|(_, taint)| taint.bad.origin)
    }

    /// A bad result for a library, such as that of `main`.
    pub fn returned(&mut self) -> Option<Origin> {
        self.get(Holder::of(Register::RAX))
            .filter(|taint| taint.is_handed_over())
            .map(|taint| taint.bad.origin)
    }

    /// The scalars and results that are yet to be read: in `live` registers and, if asked, in frames.
    pub fn unread(
        &self,
        live: fn(Holder) -> bool,
        in_frames: bool,
    ) -> impl Iterator<Item = Origin> {
        let registers = self
            .registers
            .iter()
            .filter(move |(holder, _)| *holder != Holder::Flags && live(*holder));
        let held = registers.map(|(_, taint)| (taint, taint.is_bad_scalar()));
        let frames = self.frame.iter().filter(move |_| in_frames);
        let stored = frames.map(|(piece, taint)| (taint, piece.len() <= 8));
        let is_due = |&(taint, is_scalar): &(&Taint, bool)| {
            taint.is_unread && (is_scalar || taint.bad.origin.is_computed)
        };
        held.chain(stored).filter(is_due).map(|(taint, _)| taint.bad.origin)
    }

    pub fn frame(&self) -> impl Iterator<Item = (Span, Bad)> {
        self.frame.iter().map(|(piece, taint)| (piece.clone(), taint.bad))
    }
}
