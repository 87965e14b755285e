//! `cvt`

use super::float::{Modes, with_float};
use super::integer::saturate;
use super::lanewise::with_integer;
use super::require;
use super::rounding::{Inexact, Rounding};
use crate::lower::{Lowering, Refusal, Result};
use crate::ptx::Type;

pub fn cvt(at: &mut Lowering<'_>) -> Result {
    let (to, from) = (at.ty()?, at.ty()?);
    require([to, from].iter().all(|ty| ty.is_float() || ty.is_integer() && !ty.packed))?;
    require(!from.packed && (!to.packed || from == Type::F32))?;
    let (to_integer, modes) = (Rounding::take(at, "i"), Modes::take(at));
    match (from.is_float(), to.is_float(), to_integer) {
        (false, false, None) if modes.saturates => {
            at.each_lane(from, move |[bits]| saturate(to, from.integer(bits)))
        }
        (false, false, None) => between_integers(at, to, from),
        (false, true, None) => from_integer(at, to, from, modes),
        (true, false, Some(rounding)) => at.each_lane(from, move |[bits]| {
            integer(to, from, rounding.to_integer(operand(from, modes, bits)))
        }),
        (true, true, _) => between_floats(at, to, from, modes, to_integer),
        _ => Err(Refusal::Unsupported),
    }
}

/// Here `.ftz` concerns only `f32`.
#[inline(always)]
fn for_type(ty: Type, modes: Modes) -> Modes {
    let mut modes = modes;
    modes.flushes &= ty == Type::F32;
    modes
}

#[inline(always)]
fn operand(ty: Type, modes: Modes, bits: u64) -> f64 {
    for_type(ty, modes).operand(ty, bits)
}

/// The narrower type says which bits count, and how they are extended.
fn between_integers(at: &mut Lowering<'_>, to: Type, from: Type) -> Result {
    let (result, source) = (at.operand(0)?, at.operand(1)?);
    let widths = (at.is_wide(result), at.is_wide(source));
    let ty = if to.bits <= from.bits { to } else { from };
    macro_rules! through {
        ($T:ty) => {
            match widths {
                (true, _) => at.unary(ty, |value: $T| value as i64),
                (false, true) => at.unary(ty, |value: u64| value as $T),
                (false, false) => at.unary(ty, |value: $T| value),
            }
        };
    }
    match (ty.bits, ty.is_signed()) {
        (8, false) => through!(u8),
        (8, true) => through!(i8),
        _ => with_integer!(ty, T => through!(T)),
    }
}

fn from_integer(at: &mut Lowering<'_>, to: Type, from: Type, modes: Modes) -> Result {
    if modes.is_native(to) && from.bits > 8 {
        return with_float!(to, F => with_integer!(from, T => at.unary(from, |value: T| value as F)));
    }
    at.each_lane(from, move |[bits]| modes.result(to, Inexact::integer(from.integer(bits))))
}

/// A value that is out of range saturates. What a NaN gives depends on the types.
#[inline(always)]
fn integer(to: Type, from: Type, value: f64) -> u64 {
    match value {
        _ if value.is_nan() => u64::from(from.bits == 64 || to.bits == 64) << (to.bits - 1),
        _ if to.is_signed() => saturate(to, (value as i64).into()),
        _ => saturate(to, (value as u64).into()),
    }
}

fn between_floats(
    at: &mut Lowering<'_>,
    to: Type,
    from: Type,
    modes: Modes,
    to_integer: Option<Rounding>,
) -> Result {
    if modes.is_native(to) && modes.is_native(from) && to_integer.is_none() {
        return with_float!(to, F => with_float!(from, T => at.unary(from, |value: T| value as F)));
    }
    let element = Type { packed: false, ..to };
    let convert = move |bits| {
        let value = operand(from, modes, bits);
        let value = to_integer.map_or(value, |rounding| rounding.to_integer(value));
        for_type(element, modes).result(element, Inexact::exact(value))
    };
    match to.packed {
        true => at.each_lane(from, move |[high, low]| convert(high) << 16 | convert(low)),
        false => at.each_lane(from, move |[bits]| convert(bits)),
    }
}
