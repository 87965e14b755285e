//! Integer arithmetic. It wraps.

use super::lanewise::{with_integer, with_word};
use super::require;
use crate::lower::{Lowering, Refusal, Result};
use crate::machine::Source;
use crate::ptx::{Kind, Type};

pub fn integer_type(at: &mut Lowering<'_>) -> Result<Type> {
    at.ty().and_then(|ty| require(ty.is_integer() && ty.bits >= 16).map(|()| ty))
}

/// The integer of `ty` that is nearest to `value`.
pub fn saturate(ty: Type, value: i128) -> u64 {
    let (least, greatest) = ty.range();
    value.clamp(least, greatest) as u64
}

/// `add`, `sub`, `addc` and `subc`.
pub fn sum(mnemonic: &str, at: &mut Lowering<'_>) -> Result {
    let (ty, adds) = (integer_type(at)?, mnemonic.starts_with("add"));
    let (carries_in, carries_out) = (mnemonic.ends_with('c'), at.has("cc"));
    if carries_in || carries_out {
        let terms = at.inputs(ty)?;
        return with_carry(at, ty, terms, adds, [carries_in, carries_out]);
    }
    let exact = move |[a, b]: [u64; 2]| ty.integer(a) + ty.integer(b) * if adds { 1 } else { -1 };
    match (at.has("sat"), ty.packed, adds) {
        (true, ..) => at.each_element(ty, move |terms| saturate(ty, exact(terms))),
        (_, true, _) => at.each_element(ty, move |terms| exact(terms) as u64),
        (.., true) => with_word!(ty, T => at.binary(ty, T::wrapping_add)),
        (.., false) => with_word!(ty, T => at.binary(ty, T::wrapping_sub)),
    }
}

/// Adds or subtracts, with the carry or borrow coming in and going out as the flags say.
fn with_carry(
    at: &mut Lowering<'_>,
    ty: Type,
    [a, b]: [Source<u64>; 2],
    adds: bool,
    [carries_in, carries_out]: [bool; 2],
) -> Result {
    let (unsigned, carry) = (Type::new(Kind::Unsigned, ty.bits), at.carry());
    let exact = move |[a, b, carry]: [u64; 3]| {
        let more = unsigned.integer(b) + i128::from(carry & 1);
        unsigned.integer(a) + if adds { more } else { -more }
    };
    let sources = [a, b, if carries_in { carry.source() } else { at.constants.uniform(0) }];
    // The result may go to an operand's register, so it waits until the carry is known.
    let (result, to) = (at.scratch(), at.output::<u64>()?);
    at.map_each(result, sources, move |terms| exact(terms) as u64);
    if carries_out {
        at.map_each(carry, sources, move |terms| (exact(terms) >> ty.bits) as u64 & 1);
    }
    at.map(to, result.source(), |bits| bits);
    Ok(())
}

/// `mul`, `mad`, `madc`, `mul24` and `mad24`.
pub fn product(mnemonic: &str, at: &mut Lowering<'_>) -> Result {
    let (ty, half) = (integer_type(at)?, at.one_of(&["lo", "hi", "wide"]));
    require(!ty.packed)?;
    let carries = [mnemonic == "madc", mnemonic.starts_with("mad") && at.has("cc")];
    match (mnemonic, half.ok_or(Refusal::Unsupported)?, ty.is_signed(), ty.bits) {
        ("mul", "lo", ..) => with_word!(ty, T => at.binary(ty, T::wrapping_mul)),
        ("mad", "lo", ..) if carries == [false; 2] => {
            with_word!(ty, T => at.ternary(ty, |a: T, b, c: T| a.wrapping_mul(b).wrapping_add(c)))
        }
        ("mul", "hi", true, 32) => at.binary(ty, |a, b| (signed(a, b) >> 32) as i32),
        ("mul", "hi", false, 32) => at.binary(ty, |a, b| (unsigned(a, b) >> 32) as u32),
        ("mul", "wide", true, 32) => at.binary(ty, signed),
        ("mul", "wide", false, 32) => at.binary(ty, unsigned),
        ("mad", "wide", true, 32) => at.ternary(ty, |a, b, c| signed(a, b).wrapping_add(c)),
        ("mad", "wide", false, 32) => at.ternary(ty, |a, b, c| unsigned(a, b).wrapping_add(c)),
        (_, "wide", _, 64) => Err(Refusal::Unsupported),
        (_, half, ..) => rare_product(mnemonic, at, ty, half == "hi", carries),
    }
}

#[inline(always)]
fn signed(a: i32, b: i32) -> i64 {
    i64::from(a) * i64::from(b)
}

#[inline(always)]
fn unsigned(a: u32, b: u32) -> u64 {
    u64::from(a) * u64::from(b)
}

fn rare_product(
    mnemonic: &str,
    at: &mut Lowering<'_>,
    ty: Type,
    is_high: bool,
    carries: [bool; 2],
) -> Result {
    // Of a product of 24 bits by 24, the high half is the top 32 bits of the 48.
    let (bits, high) = if mnemonic.ends_with("24") { (24, 16) } else { (ty.bits, ty.bits) };
    let (factor, shift) = (Type::new(ty.kind, bits), if is_high { high } else { 0 });
    let multiply =
        move |[a, b]: [u64; 2]| (factor.integer(a).wrapping_mul(factor.integer(b)) >> shift) as u64;
    if mnemonic.starts_with("mul") {
        return at.each_lane(ty, multiply);
    } else if carries == [false; 2] {
        return at.each_lane(ty, move |[a, b, c]| multiply([a, b]).wrapping_add(c));
    }
    let ([a, b, c], product) = (at.inputs(ty)?, at.scratch());
    at.map_each(product, [a, b], multiply);
    with_carry(at, ty, [product.source(), c], true, carries)
}

/// `div` and `rem`. The manual leaves a division by zero open; GPUs give all ones.
pub fn quotient(mnemonic: &str, at: &mut Lowering<'_>) -> Result {
    let (ty, divides) = (integer_type(at)?, mnemonic == "div");
    with_integer!(ty, T => at.each_lane(ty, move |[a, b]| match (a as T, b as T) {
        (_, 0) => u64::MAX,
        (a, b) => i128::from(if divides { a.wrapping_div(b) } else { a.wrapping_rem(b) }) as u64,
    }))
}

/// `abs`, `neg`, `min`, `max` and `sad`.
pub fn other(mnemonic: &str, at: &mut Lowering<'_>) -> Result {
    let ty = integer_type(at)?;
    let value = move |bits| ty.integer(bits);
    let floor = if matches!(mnemonic, "min" | "max") && at.has("relu") { 0 } else { i128::MIN };
    match (mnemonic, ty.packed || floor == 0) {
        ("neg", false) => with_word!(ty, T => at.unary(ty, T::wrapping_neg)),
        ("min", false) => with_integer!(ty, T => at.binary(ty, T::min)),
        ("max", false) => with_integer!(ty, T => at.binary(ty, T::max)),
        ("min", _) => at.each_element(ty, move |[a, b]| value(a).min(value(b)).max(floor) as u64),
        ("max", _) => at.each_element(ty, move |[a, b]| value(a).max(value(b)).max(floor) as u64),
        ("abs", false) => at.each_lane(ty, move |[a]| value(a).unsigned_abs() as u64),
        ("sad", false) => {
            at.each_lane(ty, move |[a, b, c]| (value(a).abs_diff(value(b)) as u64).wrapping_add(c))
        }
        _ => Err(Refusal::Unsupported),
    }
}
