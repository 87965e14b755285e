//! Finds where an instruction takes bad bits by running it aside, with other values in their place.
//! An output bit is bad if it changes. That is exact for moves, shuffles, masks and blends, and
//! needs no table of what each instruction does.

use std::arch::asm;

use iced_x86::Mnemonic;

use super::Machine;
use super::instruction::{self, Operand, Stepped};
use super::taint::{Holder, Taint, Taints};
use crate::access::WIDEST;
use crate::ledger::{Bad, Origin};
use crate::shadow::{self, Span};

/// Each operand has a slot, and memory has the last.
pub const SLOTS: usize = 8;
pub const MEMORY_SLOT: usize = SLOTS - 1;

/// What bad bytes are replaced by. The first two show whether they are only moved. With the others
/// they are the extremes of signed and unsigned numbers, and two irregular ones. Those change from
/// slot to slot by the second number, so that two bad operands do not cancel.
const PATTERNS: [(u8, u8); 6] = [(0, 0), (0xff, 0), (0x7f, 0), (0x80, 0), (0x15, 13), (0xea, 243)];

pub type Value = [u8; WIDEST];

#[derive(Clone, Copy)]
#[repr(C, align(64))]
struct Slots([Value; SLOTS]);

type Inputs = [Option<Taint>; SLOTS];

#[derive(Default)]
pub struct Outcome {
    /// Whether it read bad bits.
    pub touched: bool,
    /// The bad bits that it stores, and the whole value.
    pub stored: Option<(Taint, Value)>,
    /// A bad value that goes where it cannot be followed.
    pub lost: Option<Origin>,
}

/// Changes the registers' bad bits as the instruction is about to. `memory` is what it loads, and
/// the place of its memory operand.
pub fn propagate(
    machine: &Machine<'_>,
    at: &Stepped,
    taints: &mut Taints,
    memory: Option<&(Option<Taint>, Span)>,
) -> Outcome {
    let loaded = memory.and_then(|(taint, _)| *taint);
    if at.original.mnemonic() == Mnemonic::Vzeroupper
        || loaded.is_none()
            && at.operands.iter().all(|operand| taints.get(operand.holder).is_none())
    {
        return Outcome::default();
    }
    let is_read = |operand: &Operand, taint: &Taint| taint.touches(operand.read.clone());
    let read = at.operands.iter().filter_map(|operand| {
        taints.get(operand.holder).filter(|taint| is_read(operand, taint)).copied()
    });
    // What is left over from earlier values lies in the upper lanes.
    let source = loaded
        .into_iter()
        .chain(read)
        .min_by_key(|taint| taint.bad.bits.iter().position(|&bits| bits != 0).map(|at| at / 8));
    let mut inputs: Inputs = [None; SLOTS];
    inputs[MEMORY_SLOT] = loaded;
    for (index, operand) in at.operands.iter().enumerate() {
        let Some(taint) = taints.get(operand.holder) else { continue };
        inputs[..MEMORY_SLOT].get_mut(index).into_iter().for_each(|input| *input = Some(*taint));
        taint.is_unread &= !is_read(operand, taint);
    }
    let outcome = match at.trial {
        Some(code) => tried(code, values(machine, at, memory), at, &inputs, source, taints),
        None => untried(at, source, taints),
    };
    Outcome { touched: source.is_some(), ..outcome }
}

fn values(machine: &Machine<'_>, at: &Stepped, memory: Option<&(Option<Taint>, Span)>) -> Slots {
    let mut slots = Slots([[0; WIDEST]; SLOTS]);
    for (slot, operand) in slots.0.iter_mut().zip(&at.operands) {
        match operand.holder {
            Holder::Register(register) => *slot = machine.bytes(register),
            Holder::Flags => slot[..8].copy_from_slice(
                &(machine.flags() & instruction::flag_bits(u32::MAX)).to_le_bytes(),
            ),
        }
    }
    if let (Some(operand), Some((_, span))) = (&at.memory, memory)
        && match operand.is_masked() {
            true => [span.start, span.end - 1].into_iter().all(shadow::is_readable),
            false => operand.reading.is_some(),
        }
    {
        // SAFETY: the instruction is about to read these bytes, or they have just been probed.
        slots.0[MEMORY_SLOT][..span.len()].copy_from_slice(unsafe { shadow::memory(span) });
    }
    slots
}

fn run(code: usize, mut slots: Slots) -> Slots {
    // SAFETY: the code is a trial, which touches only these slots and the registers named here.
    unsafe {
        asm!(
            "push rbx", "push rbp", "call rax", "pop rbp", "pop rbx",
            in("rax") code, in("rdi") &raw mut slots,
            out("r12") _, out("r13") _, out("r14") _, out("r15") _, clobber_abi("C"),
        );
    }
    slots
}

/// The outputs' bad bits, and which of those are more than an input's bits in another place.
fn differences(
    code: usize,
    actual: Slots,
    real: &Slots,
    at: &Stepped,
    inputs: &Inputs,
) -> [Slots; 2] {
    let [mut changed, mut computed] = [Slots([[0; WIDEST]; SLOTS]); 2];
    let with = |pattern: &dyn Fn(u8) -> Value| {
        let mut slots = actual;
        for ((slot, taint), index) in slots.0.iter_mut().zip(inputs).zip(0..) {
            let Some(taint) = taint else { continue };
            for ((byte, bits), pattern) in slot.iter_mut().zip(&taint.bad.bits).zip(pattern(index))
            {
                *byte = *byte & !bits | pattern & bits;
            }
        }
        run(code, slots)
    };
    let outputs = PATTERNS
        .map(|(first, step)| with(&|slot| [first.wrapping_add(step.wrapping_mul(slot)); WIDEST]));
    // A test of a range may pass only for the least or the greatest value of a signed lane.
    let compared = at.compares_lanes.then(|| {
        let size = at.original.memory_size().element_size().max(1);
        let least = std::array::from_fn(|at| 0x80 * u8::from((at + 1).is_multiple_of(size)));
        [
            run(code, made_equal(actual, at, inputs)),
            with(&|_| least),
            with(&|_| least.map(|byte| !byte)),
        ]
    });
    for output in outputs.iter().chain(compared.iter().flatten()) {
        let bytes = output.0.as_flattened().iter().zip(real.0.as_flattened());
        changed
            .0
            .as_flattened_mut()
            .iter_mut()
            .zip(bytes)
            .for_each(|(bits, (one, other))| *bits |= one ^ other);
    }
    let extremes = outputs[0].0.as_flattened().iter().zip(outputs[1].0.as_flattened());
    let both = computed.0.as_flattened_mut().iter_mut().zip(changed.0.as_flattened());
    both.zip(extremes)
        .for_each(|((bits, changed), (zeros, ones))| *bits = changed & (zeros | !ones));
    [changed, computed]
}

/// No pattern is likely to equal the other operand, so this zeroes both in each lane that is bad.
fn made_equal(mut slots: Slots, at: &Stepped, inputs: &Inputs) -> Slots {
    let size = at.original.memory_size().element_size().max(1);
    let is_vector = |index: usize| {
        at.operands.get(index).is_none_or(
            |operand| matches!(operand.holder, Holder::Register(register) if register.is_zmm()),
        )
    };
    let bad =
        || (0..SLOTS).filter(|&index| is_vector(index)).filter_map(|index| inputs[index].as_ref());
    for lane in (0..WIDEST).step_by(size).map(|start| start..WIDEST.min(start + size)) {
        if bad().any(|taint| taint.touches(lane.clone())) && !at.original.is_broadcast() {
            (0..SLOTS)
                .filter(|&index| is_vector(index))
                .for_each(|index| slots.0[index][lane.clone()].fill(0));
        }
    }
    slots
}

/// Whether it sets the zero flag for one value of its operand, which no pattern is likely to be.
fn tests_equality(at: &Stepped) -> bool {
    use Mnemonic::*;
    matches!(
        at.original.mnemonic(),
        Cmp | Sub
            | Add
            | Inc
            | Dec
            | Xor
            | Ucomiss
            | Ucomisd
            | Comiss
            | Comisd
            | Vucomiss
            | Vucomisd
            | Vcomiss
            | Vcomisd
    )
}

fn tried(
    code: usize,
    actual: Slots,
    at: &Stepped,
    inputs: &Inputs,
    source: Option<Taint>,
    taints: &mut Taints,
) -> Outcome {
    let real = run(code, actual);
    let [mut changed, computed] = differences(code, actual, &real, at, inputs);
    if let Some(index) = at.operands.iter().position(|operand| operand.holder == Holder::Flags) {
        changed.0[index][0] |=
            instruction::ZERO as u8 * u8::from(source.is_some() && tests_equality(at));
    }
    // A few patterns may leave some bit of a sum unchanged by chance. A bit-field is no number.
    let has_whole_bytes =
        |taint: &Taint| taint.bad.bits.iter().all(|bits| matches!(bits, 0 | 0xff));
    if at.is_arithmetic && inputs.iter().flatten().all(has_whole_bytes) {
        let flags = at.operands.iter().position(|operand| operand.holder == Holder::Flags);
        let numbers = changed.0.iter_mut().enumerate().filter(|(index, _)| Some(*index) != flags);
        numbers.flat_map(|(_, bits)| bits).for_each(|bits| *bits = u8::MAX * u8::from(*bits != 0));
    }
    // Saving and restoring a register brings its value no nearer to a use.
    let is_saved = at.original.is_stack_instruction();
    let output = |index: usize, width: usize, is_flags: bool| {
        let from = source.or(inputs[index]).filter(|_| changed.0[index] != [0; WIDEST])?;
        let is_computed = is_flags || at.is_arithmetic || computed.0[index] != [0; WIDEST];
        let new = Taint::new(
            Bad { bits: changed.0[index], origin: from.bad.origin.computed_if(is_computed) },
            width,
        );
        Some(Taint { is_unread: if is_saved { from.is_unread } else { source.is_some() }, ..new })
    };
    for (index, operand) in
        at.operands.iter().enumerate().filter(|(_, operand)| operand.written > 0)
    {
        let is_copy = operand.holder != Holder::Flags
            && at.memory.is_none()
            && !at.is_arithmetic
            && at.original.op_count() == 2
            && computed.0[index] == [0; WIDEST];
        // A shift may take the bad bits out of the value's old width.
        let stays =
            |source: &Taint| changed.0[index].iter().take(source.width).any(|&bits| bits != 0);
        let width = source
            .filter(|source| is_copy && stays(source))
            .map_or(operand.written, |source| source.width.min(operand.written));
        taints.set(operand.holder, output(index, width, operand.holder == Holder::Flags));
    }
    let stored = at
        .memory
        .as_ref()
        .filter(|memory| memory.writes)
        .and_then(|_| output(MEMORY_SLOT, 8, false));
    // Another thread may come between, so what an atomic operation stores is not known.
    match at.original.has_lock_prefix() {
        true => Outcome { lost: stored.map(|taint| taint.bad.origin), ..Outcome::default() },
        false => Outcome {
            stored: stored.map(|taint| (taint, real.0[MEMORY_SLOT])),
            ..Outcome::default()
        },
    }
}

/// All that such an instruction writes to general and vector registers is bad if any input is.
fn untried(at: &Stepped, source: Option<Taint>, taints: &mut Taints) -> Outcome {
    let origin = source.map(|taint| taint.bad.origin.computed_if(true));
    let mut is_followed = false;
    for operand in at.operands.iter().filter(|operand| operand.written > 0) {
        let mut bits = [0; WIDEST];
        match operand.holder {
            Holder::Flags => bits[..8].copy_from_slice(
                &instruction::flag_bits(at.original.rflags_modified()).to_le_bytes(),
            ),
            Holder::Register(iced_x86::Register::RSP) => continue,
            Holder::Register(register) if register.is_gpr() || register.is_zmm() => {
                bits[..operand.written].fill(u8::MAX)
            }
            Holder::Register(_) => continue,
        }
        is_followed = true;
        taints.set(
            operand.holder,
            origin.map(|origin| Taint::new(Bad { bits, origin }, operand.written)),
        );
    }
    // The x87 registers are not followed, and a load into one may be only a copy.
    let lost = if at.original.mnemonic() == Mnemonic::Fld {
        source.map(|it| it.bad.origin)
    } else {
        origin
    };
    Outcome { lost: lost.filter(|_| !is_followed), ..Outcome::default() }
}
