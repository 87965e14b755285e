//! Logic, shifts and fields of bits.

use super::integer::integer_type;
use super::lanewise::{Shared, with_integer, with_word};
use super::require;
use crate::lower::{Lowering, Refusal, Result};
use crate::machine::each;
use crate::ptx::{Kind, Type};

/// `and`, `or`, `xor` and `not`.
pub fn logic(mnemonic: &str, at: &mut Lowering<'_>) -> Result {
    let ty = at.ty()?;
    match (mnemonic, ty == Type::PREDICATE) {
        ("and", true) => predicates::<2>(at, |[a, b]| a & b),
        ("or", true) => predicates::<2>(at, |[a, b]| a | b),
        ("xor", true) => predicates::<2>(at, |[a, b]| a ^ b),
        (_, true) => predicates::<1>(at, |[a]| !a),
        ("and", _) => with_word!(ty, T => at.binary(ty, |a: T, b: T| a & b)),
        ("or", _) => with_word!(ty, T => at.binary(ty, |a: T, b: T| a | b)),
        ("xor", _) => with_word!(ty, T => at.binary(ty, |a: T, b: T| a ^ b)),
        _ => with_word!(ty, T => at.unary(ty, |a: T| !a)),
    }
}

/// Computes a predicate from `N` others, with a bit for each lane.
pub fn predicates<const N: usize>(
    at: &mut Lowering<'_>,
    f: impl Fn([u32; N]) -> u32 + Shared,
) -> Result {
    let (mut flags, to) = ([at.constants.flag(false); N], at.output_flag()?);
    for (index, flag) in flags.iter_mut().enumerate() {
        *flag = at.input_flag(index + 1)?;
    }
    at.emit(
        #[inline(always)]
        move |m| {
            m.write_flag(to, f(each(flags, |flag| m.flag(flag))));
            Ok(())
        },
    );
    Ok(())
}

/// `shl` and `shr`. An amount beyond the width shifts everything out.
pub fn shift(mnemonic: &str, at: &mut Lowering<'_>) -> Result {
    let ty = integer_type(at)?;
    // An amount that is the same for all lanes makes a quicker loop.
    let fixed = at.literal(2).filter(|&amount| amount < ty.bits.into()).map(|amount| amount as u32);
    match (mnemonic, fixed) {
        ("shl", Some(by)) => with_word!(ty, T => at.unary(ty, move |a: T| a.wrapping_shl(by))),
        (_, Some(by)) => with_integer!(ty, T => at.unary(ty, move |a: T| a.wrapping_shr(by))),
        ("shl", _) => with_word!(ty, T => at.binary(ty, T::unbounded_shl)),
        _ => with_integer!(ty, T => at.binary(ty, T::unbounded_shr)),
    }
}

/// `shf` shifts two words as one, and keeps the half that the bits move into.
pub fn funnel_shift(at: &mut Lowering<'_>) -> Result {
    let (ty, side, mode) = (at.ty()?, at.one_of(&["l", "r"]), at.one_of(&["wrap", "clamp"]));
    require(ty.bits == 32 && side.is_some() && mode.is_some())?;
    let (is_left, wraps) = (side == Some("l"), mode == Some("wrap"));
    at.ternary(ty, move |low: u32, high: u32, amount: u32| {
        let amount = if wraps { amount % 32 } else { amount.min(32) };
        let shift = if is_left { 32 - amount } else { amount };
        ((u64::from(high) << 32 | u64::from(low)) >> shift) as u32
    })
}

/// `popc`, `clz`, `brev`, `bfind` and `cnot`.
pub fn scan(mnemonic: &str, at: &mut Lowering<'_>) -> Result {
    let ty = integer_type(at)?;
    let spare = 64 - ty.bits;
    match mnemonic {
        "popc" => at.each_lane(ty, move |[a]| (a << spare).count_ones().into()),
        "clz" => at.each_lane(ty, move |[a]| (a << spare).leading_zeros().min(ty.bits).into()),
        "brev" => at.each_lane(ty, move |[a]| (a << spare).reverse_bits()),
        "cnot" => at.each_lane(ty, move |[a]| u64::from(a << spare == 0)),
        _ => {
            let wants_shift = at.has("shiftamt");
            at.each_lane(ty, move |[a]| {
                // The highest bit that differs from the sign.
                let value = ty.integer(a);
                let found = if value < 0 { !value } else { value }.checked_ilog2();
                found
                    .map_or(u32::MAX, |bit| if wants_shift { ty.bits - 1 - bit } else { bit })
                    .into()
            })
        }
    }
}

/// So many ones from bit 0.
fn ones(count: u64) -> u64 {
    !u64::MAX.unbounded_shl(count as u32)
}

/// `bfe`, `bfi`, `szext` and `bmsk`.
pub fn field(mnemonic: &str, at: &mut Lowering<'_>) -> Result {
    let ty = integer_type(at)?;
    match mnemonic {
        "bfe" => {
            at.each_lane(ty, move |[a, start, length]| extract(ty, a, start & 0xff, length & 0xff))
        }
        "bfi" => at.each_lane(ty, |[new, old, start, length]| {
            let place = |bits: u64| bits.unbounded_shl(start as u32 & 0xff);
            let mask = place(ones(length & 0xff));
            old & !mask | place(new) & mask
        }),
        _ => {
            let wraps = at.one_of(&["wrap", "clamp"]).ok_or(Refusal::Unsupported)? == "wrap";
            let count = move |n: u64| if wraps { n % 32 } else { u64::from(n as u32).min(32) };
            match mnemonic {
                "szext" => at.each_lane(ty, move |[a, length]| extract(ty, a, 0, count(length))),
                _ => at.each_lane(ty, move |[start, length]| ones(count(length)) << count(start)),
            }
        }
    }
}

/// A field that reaches past the top of a signed value goes on with its sign.
fn extract(ty: Type, bits: u64, start: u64, length: u64) -> u64 {
    let rest = ty.integer(bits).unbounded_shr(start as u32) as u64;
    if length == 0 { 0 } else { Type::new(ty.kind, length.min(64) as u32).integer(rest) as u64 }
}

/// `prmt` picks four of the eight bytes of two words, or their signs.
pub fn permute(at: &mut Lowering<'_>) -> Result {
    let ty = at.ty()?;
    require(ty == Type::new(Kind::Bits, 32))?;
    // Each mode has four selectors, of which the last operand picks one.
    let mode: Option<[u64; 4]> = at.take(|mode| match mode {
        "f4e" => Some([0x3210, 0x4321, 0x5432, 0x6543]),
        "b4e" => Some([0x5670, 0x6701, 0x7012, 0x0123]),
        "rc8" => Some([0x0000, 0x1111, 0x2222, 0x3333]),
        "ecl" => Some([0x3210, 0x3211, 0x3222, 0x3333]),
        "ecr" => Some([0x0000, 0x1110, 0x2210, 0x3210]),
        "rc16" => Some([0x1010, 0x3232, 0x1010, 0x3232]),
        _ => None,
    });
    at.each_lane(ty, move |[low, high, selector]| {
        let selector = mode.map_or(selector, |selectors| selectors[selector as usize % 4]);
        let bytes = (high << 32 | u64::from(low as u32)).to_le_bytes();
        let pick = |place: u64| {
            let (byte, is_sign) =
                (bytes[(selector >> (4 * place)) as usize % 8], selector >> (4 * place) & 8 != 0);
            if is_sign { (byte.cast_signed() >> 7).cast_unsigned() } else { byte }
        };
        u32::from_le_bytes([0, 1, 2, 3].map(pick)).into()
    })
}
