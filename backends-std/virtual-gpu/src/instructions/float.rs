//! Floating-point arithmetic. An `.approx` result is the correctly rounded one, or next to it.

use rustc_apfloat::Float as _;

use super::lanewise::Shared;
use super::require;
use super::rounding::{Inexact, Rounding, decode, encode, flush, in_software};
use crate::lower::{Lowering, Refusal, Result};
use crate::machine::each;
use crate::ptx::Type;

/// Evaluates `$body` with `$T` as `f32` or `f64`.
macro_rules! with_float {
    ($ty:expr, $T:ident => $body:expr) => {
        if $ty == crate::ptx::Type::F32 {
            type $T = f32;
            $body
        } else {
            type $T = f64;
            $body
        }
    };
}
pub(super) use with_float;

/// What an instruction does to its operands and its result, beside computing.
#[derive(Clone, Copy, Default, PartialEq)]
pub struct Modes {
    pub rounding: Rounding,
    /// `.ftz`: subnormal numbers count as zero.
    pub flushes: bool,
    /// `.sat`: the result is from 0 to 1.
    pub saturates: bool,
    /// `.relu`: it is not negative.
    rectifies: bool,
}

impl Modes {
    pub fn take(at: &mut Lowering<'_>) -> Self {
        let rounding = Rounding::take(at, "").unwrap_or_default();
        Self {
            rounding,
            flushes: at.has("ftz"),
            saturates: at.has("sat"),
            rectifies: at.has("relu"),
        }
    }

    /// Takes only `.ftz`.
    pub fn flushing(at: &mut Lowering<'_>) -> Self {
        Self { flushes: at.has("ftz"), ..Self::default() }
    }

    /// Whether the host's own arithmetic does it.
    pub fn is_native(self, ty: Type) -> bool {
        self == Self::default() && matches!(ty, Type::F32 | Type::F64)
    }

    #[inline(always)]
    pub fn operand(self, ty: Type, bits: u64) -> f64 {
        if self.flushes { flush(ty, decode(ty, bits)) } else { decode(ty, bits) }
    }

    #[inline(always)]
    pub fn result(self, ty: Type, result: Inexact) -> u64 {
        let rounded = result.round(ty, self.rounding);
        let value = match rounded {
            _ if self.saturates && rounded > 0.0 => rounded.min(1.0),
            _ if self.saturates || self.rectifies && rounded < 0.0 => 0.0,
            _ => rounded,
        };
        encode(ty, if self.flushes { flush(ty, value) } else { value })
    }
}

fn float_type(at: &mut Lowering<'_>) -> Result<Type> {
    at.ty().and_then(|ty| require(ty.is_float()).map(|()| ty))
}

/// An instruction in any format and any modes.
fn general<const N: usize>(
    at: &mut Lowering<'_>,
    ty: Type,
    modes: Modes,
    f: impl Fn([f64; N]) -> Inexact + Shared,
) -> Result {
    at.each_element(ty, move |bits| modes.result(ty, f(each(bits, |bits| modes.operand(ty, bits)))))
}

/// `add`, `sub`, `mul`, `fma`, `mad`, `div`, `rcp` and `sqrt`.
pub fn arithmetic(mnemonic: &str, at: &mut Lowering<'_>) -> Result {
    let (ty, modes) = (float_type(at)?, Modes::take(at));
    if matches!(mnemonic, "div" | "rcp" | "sqrt") {
        at.one_of(&["approx", "full"]);
    }
    if modes.is_native(ty) {
        return with_float!(ty, T => match mnemonic {
            "add" => at.binary(ty, |a: T, b: T| a + b),
            "sub" => at.binary(ty, |a: T, b: T| a - b),
            "mul" => at.binary(ty, |a: T, b: T| a * b),
            "div" => at.binary(ty, |a: T, b: T| a / b),
            "rcp" => at.unary(ty, T::recip),
            "sqrt" => at.unary(ty, T::sqrt),
            _ => at.ternary(ty, T::mul_add),
        });
    }
    let rounding = modes.rounding;
    match mnemonic {
        "sqrt" => general(at, ty, modes, |[a]| Inexact::root(a)),
        _ if ty == Type::F64 && rounding != Rounding::Nearest => directed(mnemonic, at, modes),
        "add" => general(at, ty, modes, move |[a, b]| Inexact::sum(a, b, rounding)),
        "sub" => general(at, ty, modes, move |[a, b]| Inexact::sum(a, -b, rounding)),
        // A product of narrower values is exact, and a quotient is never near enough to a value
        // of their format to be taken for it.
        "mul" => general(at, ty, modes, |[a, b]| Inexact::exact(a * b)),
        "div" => general(at, ty, modes, |[a, b]| Inexact::exact(a / b)),
        "rcp" => general(at, ty, modes, |[a]| Inexact::exact(a.recip())),
        _ if ty == Type::F64 => Err(Refusal::Unsupported),
        _ => general(at, ty, modes, move |[a, b, c]| Inexact::sum(a * b, c, rounding)),
    }
}

/// The same for `f64`s that are not rounded to nearest.
fn directed(mnemonic: &str, at: &mut Lowering<'_>, modes: Modes) -> Result {
    macro_rules! software {
        ($operands:pat => $values:expr, $operation:expr) => {
            general(at, Type::F64, modes, move |$operands| {
                Inexact::exact(in_software($values, modes.rounding, $operation))
            })
        };
    }
    match mnemonic {
        "add" => software!(both => both, |[a, b], round| a.add_r(b, round)),
        "sub" => software!(both => both, |[a, b], round| a.sub_r(b, round)),
        "mul" => software!(both => both, |[a, b], round| a.mul_r(b, round)),
        "div" => software!(both => both, |[a, b], round| a.div_r(b, round)),
        "rcp" => software!([a] => [1.0, a], |[one, a], round| one.div_r(a, round)),
        _ => software!(all => all, |[a, b, c], round| a.mul_add_r(b, c, round)),
    }
}

/// The lesser or the greater value. A number wins over a NaN, and -0 is less than +0.
macro_rules! extreme {
    ($T:ty, $method:ident, $join:tt) => {
        |a: $T, b: $T| if a == b { <$T>::from_bits(a.to_bits() $join b.to_bits()) } else { a.$method(b) }
    };
}

/// `min` or `max` in any format.
pub fn extreme(is_min: bool, a: f64, b: f64) -> f64 {
    if is_min { extreme!(f64, min, |)(a, b) } else { extreme!(f64, max, &)(a, b) }
}

/// `abs`, `neg`, `min`, `max` and `copysign`, which round nothing.
pub fn exact(mnemonic: &str, at: &mut Lowering<'_>) -> Result {
    let (ty, modes) = (float_type(at)?, Modes::flushing(at));
    let (is_min, keeps_nan) = (mnemonic == "min", mnemonic.starts_with('m') && at.has("NaN"));
    if modes.is_native(ty) && !keeps_nan {
        return with_float!(ty, T => match mnemonic {
            "abs" => at.unary(ty, T::abs),
            "neg" => at.unary(ty, |a: T| -a),
            "min" => at.binary(ty, extreme!(T, min, |)),
            "max" => at.binary(ty, extreme!(T, max, &)),
            _ => at.binary(ty, |sign: T, size: T| size.copysign(sign)),
        });
    }
    match mnemonic {
        "abs" => general(at, ty, modes, |[a]| Inexact::exact(a.abs())),
        "neg" => general(at, ty, modes, |[a]| Inexact::exact(-a)),
        "copysign" => Err(Refusal::Unsupported),
        _ => general(at, ty, modes, move |[a, b]| {
            let is_nan = keeps_nan && (a.is_nan() || b.is_nan());
            Inexact::exact(if is_nan { f64::NAN } else { extreme(is_min, a, b) })
        }),
    }
}

/// `rsqrt`, `sin`, `cos`, `ex2`, `lg2` and `tanh`. They do not use the host's maths library, so
/// all machines give the same bits.
pub fn approximate(mnemonic: &str, at: &mut Lowering<'_>) -> Result {
    let (ty, modes) = (float_type(at)?, Modes::flushing(at));
    require(at.has("approx"))?;
    let f: fn(f64) -> f64 = match mnemonic {
        "rsqrt" => |a| a.sqrt().recip(),
        "sin" => libm::sin,
        "cos" => libm::cos,
        "ex2" => libm::exp2,
        "lg2" => libm::log2,
        _ => libm::tanh,
    };
    general(at, ty, modes, move |[a]| Inexact::exact(f(a)))
}
