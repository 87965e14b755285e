//! Instructions that set or use predicates.

use super::float::{Modes, with_float};
use super::lanewise::{Shared, with_integer, with_word};
use super::require;
use crate::lower::{Lowering, Refusal, Result};
use crate::machine::{ALL_LANES, FlagTarget, Scalar, Source, select};
use crate::ptx::Type;

/// Each comparison is one of these, perhaps with its operands swapped or its result inverted.
#[derive(Clone, Copy)]
enum Relation {
    Equal,
    Less,
    LessOrEqual,
    LessOrGreater,
    /// Neither is a NaN.
    Ordered,
}

#[derive(Clone, Copy)]
struct Comparison {
    relation: Relation,
    swaps: bool,
    inverts: bool,
}

impl Comparison {
    /// Those that end in `u` also hold if an operand is a NaN.
    fn named(name: &str, ty: Type) -> Option<Self> {
        use Relation::*;
        let (relation, swaps, inverts) = match (name, ty.is_float()) {
            ("eq", _) => (Equal, false, false),
            ("lt", _) | ("lo", false) => (Less, false, false),
            ("gt", _) | ("hi", false) => (Less, true, false),
            ("le", true) => (LessOrEqual, false, false),
            ("ge", true) => (LessOrEqual, true, false),
            ("ne", true) => (LessOrGreater, false, false),
            ("num", true) => (Ordered, false, false),
            ("ne", false) | ("neu", true) => (Equal, false, true),
            ("ge" | "hs", false) | ("geu", true) => (Less, false, true),
            ("le" | "ls", false) | ("leu", true) => (Less, true, true),
            ("gtu", true) => (LessOrEqual, false, true),
            ("ltu", true) => (LessOrEqual, true, true),
            ("equ", true) => (LessOrGreater, false, true),
            ("nan", true) => (Ordered, false, true),
            _ => return None,
        };
        Some(Self { relation, swaps, inverts })
    }

    fn emit<T: Scalar + PartialOrd>(
        self,
        at: &mut Lowering<'_>,
        to: FlagTarget,
        [a, b]: [Source<T>; 2],
    ) {
        let (operands, invert) =
            (if self.swaps { [b, a] } else { [a, b] }, if self.inverts { ALL_LANES } else { 0 });
        match self.relation {
            Relation::Equal => test(at, to, operands, invert, |a, b| a == b),
            Relation::Less => test(at, to, operands, invert, |a, b| a < b),
            Relation::LessOrEqual => test(at, to, operands, invert, |a, b| a <= b),
            Relation::LessOrGreater => test(at, to, operands, invert, |a, b| (a < b) | (b < a)),
            Relation::Ordered => test(at, to, operands, invert, |a, b| (a <= b) | (b < a)),
        }
    }
}

/// Sets a predicate from two rows, and inverts its bits that are set in `invert`.
pub fn test<T: Scalar>(
    at: &mut Lowering<'_>,
    to: FlagTarget,
    [a, b]: [Source<T>; 2],
    invert: u32,
    holds: impl Fn(T, T) -> bool + Shared,
) {
    at.emit(
        #[inline(always)]
        move |m| {
            m.test(
                to,
                invert,
                #[inline(always)]
                |m, lane| holds(m.get(a, lane), m.get(b, lane)),
            );
            Ok(())
        },
    );
}

pub fn setp(at: &mut Lowering<'_>) -> Result {
    let ty = at.ty()?;
    let comparison = at.take(|name| Comparison::named(name, ty)).ok_or(Refusal::Unsupported)?;
    let modes = if ty.is_float() { Modes::flushing(at) } else { Modes::default() };
    if ty.is_float() && !modes.is_native(ty) {
        return compare_decoded(at, ty, modes, comparison);
    }
    let to = at.output_flag()?;
    macro_rules! compare {
        ($T:ty) => {{
            let operands = [at.input::<$T>(1, ty)?, at.input(2, ty)?];
            comparison.emit(at, to, operands);
            Ok(())
        }};
    }
    if ty.is_float() {
        with_float!(ty, T => compare!(T))
    } else {
        with_integer!(ty, T => compare!(T))
    }
}

/// A packed type sets a predicate for each element.
fn compare_decoded(
    at: &mut Lowering<'_>,
    ty: Type,
    modes: Modes,
    comparison: Comparison,
) -> Result {
    let (results, operands) = (at.operand(0)?.elements(), at.inputs::<2>(ty)?);
    (results.len() == 1 + usize::from(ty.packed)).then_some(()).ok_or(Refusal::Operands)?;
    for (result, shift) in results.iter().zip([0, 16]) {
        let values = operands.map(|bits| {
            let value = at.scratch::<f64>();
            at.map(value, bits, move |bits| modes.operand(ty, bits >> shift));
            value.source()
        });
        let to = at.flag_target(result)?;
        comparison.emit(at, to, values);
    }
    Ok(())
}

pub fn testp(at: &mut Lowering<'_>) -> Result {
    let ty = at.ty()?;
    require(matches!(ty, Type::F32 | Type::F64))?;
    with_float!(ty, T => {
        let holds = at.take(|class| Some::<fn(T) -> bool>(match class {
            "finite" => T::is_finite,
            "infinite" => T::is_infinite,
            "number" => |value| !value.is_nan(),
            "notanumber" => T::is_nan,
            "normal" => |value| value.is_normal() || value == 0.0,
            "subnormal" => T::is_subnormal,
            _ => return None,
        }));
        let (holds, value, to) = (holds.ok_or(Refusal::Unsupported)?, at.input(1, ty)?, at.output_flag()?);
        test(at, to, [value; 2], 0, move |value, _| holds(value));
    });
    Ok(())
}

pub fn selp(at: &mut Lowering<'_>) -> Result {
    let ty = at.ty()?;
    with_word!(ty, T => {
            let (a, b, flag) = (at.input::<T>(1, ty)?, at.input::<T>(2, ty)?, at.input_flag(3)?);
            let to = at.output::<T>()?;
            at.emit(
                #[inline(always)]
                move |m| {
                    let mask = m.flag(flag);
    m.compute(to, #[inline(always)] |m, lane| select(mask, lane, m.get(a, lane), m.get(b, lane)));
                    Ok(())
                },
            );
            Ok(())
        })
}
