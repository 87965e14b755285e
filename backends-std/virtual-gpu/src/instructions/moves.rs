//! `mov`, and conversions between the addresses of state spaces.

use super::lanewise::with_word;
use super::{bits, compare, require};
use crate::lower::{Lowering, Name, Operand, Refusal, Result};
use crate::machine::{Source, Target, Window};
use crate::ptx::{Space, Type};

pub fn mov(at: &mut Lowering<'_>) -> Result {
    let (ty, to, from) = (at.ty()?, at.operand(0)?, at.operand(1)?);
    match (to, from) {
        _ if ty == Type::PREDICATE => bits::predicates::<1>(at, |[a]| a),
        _ if ty.bits == 128 => move_halves(at, to, from),
        (Operand::List(parts), _) => unpack(at, ty, parts),
        (_, Operand::List(parts)) => pack(at, ty, parts),
        (_, Operand::Literal(_) | Operand::Name(Name::Register(_), _)) => {
            with_word!(ty, T => at.unary(ty, |word: T| word))
        }
        _ => with_word!(ty, T => at.output::<T>().and_then(|to| at.evaluate(from, to))),
    }
}

/// The bits of each part of a value. The first is the lowest.
fn part_bits(ty: Type, parts: &[Operand]) -> Result<u32> {
    let is_whole = matches!(parts.len(), 2 | 4) && ty.size() >= parts.len();
    is_whole.then(|| 8 * (ty.size() / parts.len()) as u32).ok_or(Refusal::Operands)
}

fn unpack(at: &mut Lowering<'_>, ty: Type, parts: &[Operand]) -> Result {
    let (bits, whole) = (part_bits(ty, parts)?, at.input::<u64>(1, ty)?);
    for (part, index) in parts.iter().zip(0..).filter(|(part, _)| !part.names().eq([&Name::Sink])) {
        let to = at.target::<u32>(part)?;
        at.map(to, whole, move |whole| (whole >> (bits * index)) as u32);
    }
    Ok(())
}

fn pack(at: &mut Lowering<'_>, ty: Type, parts: &[Operand]) -> Result {
    let (bits, mut whole) = (part_bits(ty, parts)?, at.constants.uniform::<u64>(0));
    if let ([low, high], 32) = (parts, bits) {
        let (low, high) = (at.source(low, Type::U32)?, at.source(high, Type::U32)?);
        let to = at.output()?;
        at.combine(to, low, high, |low: u32, high: u32| u64::from(high) << 32 | u64::from(low));
        return Ok(());
    }
    let mask = u32::MAX >> (32 - bits);
    for (index, part) in parts.iter().enumerate().rev() {
        let part = at.source::<u32>(part, Type::U32)?;
        let to = if index == 0 { at.output()? } else { at.scratch() };
        at.combine(to, whole, part, move |whole, part| whole << bits | u64::from(part & mask));
        whole = to.source();
    }
    Ok(())
}

/// A value of 128 bits is a register of that size, or two of 64.
fn move_halves(at: &mut Lowering<'_>, to: &Operand, from: &Operand) -> Result {
    let from: [Source<u64>; 2] = match from.elements() {
        [low, high] => [at.source(low, Type::U64)?, at.source(high, Type::U64)?],
        _ => at.pair(from)?.map(Target::source),
    };
    let to: [Target<u64>; 2] = match to.elements() {
        [low, high] => [at.target(low)?, at.target(high)?],
        _ => at.pair(to)?,
    };
    to.into_iter().zip(from).for_each(|(to, from)| at.map(to, from, |half| half));
    Ok(())
}

fn space(at: &mut Lowering<'_>) -> Result<Space> {
    at.take(Space::named).ok_or(Refusal::Unsupported)
}

pub fn cvta(at: &mut Lowering<'_>) -> Result {
    let (leaves_generic, space, ty) = (at.has("to"), space(at)?, at.ty()?);
    require(ty.is_integer() && ty.bits >= 32)?;
    let (keep, window) = Window::conversion(Some(space));
    let window = if leaves_generic { 0 } else { window };
    at.unary(ty, move |address: u64| address & keep | window)
}

pub fn isspacep(at: &mut Lowering<'_>) -> Result {
    let window = match space(at)? {
        Space::Shared => Some(Window::Shared),
        Space::Local => Some(Window::Local),
        Space::Param => Some(Window::Arguments),
        Space::Global => None,
        Space::Const => return Err(Refusal::Unsupported),
    };
    let (address, to) = (at.input::<u64>(1, Type::U64)?, at.output_flag()?);
    compare::test(at, to, [address; 2], 0, move |address, _| Window::of(address) == window);
    Ok(())
}
