//! Replaces common runs of instructions by one that does the same, since each costs a loop of its own.

use super::names::{Body, Entry, Instruction, Name, Operand};
use super::usage::{instructions, registers_in, split};
use crate::ptx::{Literal, Type};

/// How many instructions before one are searched for those that compute its operands.
const REACH: usize = 8;

pub fn fuse(body: &mut Body<'_>) {
    let mut mentions = vec![0; body.registers.len()];
    let operands = instructions(&body.entries).flat_map(|at| at.operands.iter().chain(&at.guard));
    operands.flat_map(registers_in).for_each(|register| mentions[register] += 1);
    for mut entry in std::mem::take(&mut body.entries) {
        let earlier =
            Earlier { entries: &body.entries, types: &body.registers, mentions: &mentions };
        if let Entry::Instruction(last) = &mut entry
            && let Some(Fused { opcode, sources, mut replaced }) = earlier.fused(last)
        {
            last.opcode = opcode;
            last.operands.splice(1.., sources);
            replaced.sort_unstable();
            replaced.into_iter().rev().for_each(|at| _ = body.entries.remove(at));
        }
        body.entries.push(entry);
    }
}

/// What the last instruction of a run becomes, and the positions of the others.
struct Fused {
    opcode: &'static str,
    sources: Vec<Operand>,
    replaced: Vec<usize>,
}

/// What comes before the instruction at hand.
struct Earlier<'e, 'a> {
    entries: &'e [Entry<'a>],
    /// For each register, its type and how often the function names it.
    types: &'e [Type],
    mentions: &'e [usize],
}

impl Earlier<'_, '_> {
    fn fused(&self, last: &Instruction<'_>) -> Option<Fused> {
        let [_, a, b] = &last.operands[..] else { return None };
        match last.opcode {
            "add.s64" => self.scaled_sum(a, b).or_else(|| self.scaled_sum(b, a)),
            "or.b64" => self.halves(a, b).or_else(|| self.halves(b, a)),
            _ => None,
        }
    }

    /// `base + index * size`, which is the address of an element.
    fn scaled_sum(&self, base: &Operand, product: &Operand) -> Option<Fused> {
        let kinds = [("mul.wide.u32", "mad.wide.u32"), ("mul.wide.s32", "mad.wide.s32")];
        kinds.into_iter().find_map(|(multiply, opcode)| {
            let (at, [index, size]) = self.producer(product, multiply)?;
            let sources = vec![index.clone(), size.clone(), base.clone()];
            Some(Fused { opcode, sources, replaced: vec![at] })
        })
    }

    /// `high << 32 | low`, which is how two words become one after they are moved apart.
    fn halves(&self, low: &Operand, shifted: &Operand) -> Option<Fused> {
        let (shift, [high, amount]) = self.producer(shifted, "shl.b64")?;
        (*amount == Operand::Literal(Literal::Integer(32))).then_some(())?;
        let (first, [low]) = self.producer(low, "cvt.u64.u32")?;
        let (second, [high]) = self.producer(high, "cvt.u64.u32").filter(|(at, _)| *at < shift)?;
        let sources = vec![Operand::List(vec![low.clone(), high.clone()])];
        Some(Fused { opcode: "mov.b64", sources, replaced: vec![shift, first, second] })
    }

    /// The position and the sources of the instruction that computes a value of 64 bits, if it could
    /// as well come last: it always runs, its result has one reader, and its sources are unchanged.
    fn producer<const N: usize>(
        &self,
        value: &Operand,
        opcode: &str,
    ) -> Option<(usize, &[Operand; N])> {
        let Operand::Name(Name::Register(register), 0) = *value else { return None };
        (self.mentions[register as usize] == 2 && self.types[register as usize].bits == 64)
            .then_some(())?;
        let recent = self.entries.iter().enumerate().rev().take(REACH);
        let (at, found) = recent
            .map_while(|(at, entry)| Some((at, instructions(std::slice::from_ref(entry)).next()?)))
            .find(|(_, found)| found.operands.first() == Some(value))?;
        let written = || instructions(&self.entries[at..]).flat_map(|later| split(later).0);
        let is_kept = |source: &Operand| match *source {
            Operand::Name(Name::Register(register), 0) => {
                written().flat_map(registers_in).all(|other| other != register as usize)
            }
            _ => matches!(source, Operand::Literal(Literal::Integer(_))),
        };
        let sources: &[Operand; N] = found.operands[1..].try_into().ok()?;
        (found.opcode == opcode && found.guard.is_none() && sources.iter().all(is_kept))
            .then_some((at, sources))
    }
}
