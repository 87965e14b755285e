//! Floating-point formats and rounding modes, for all that the host's processor does not do as it is.
//!
//! A value of any format is held exactly in an `f64`. A result for a narrower format is first
//! rounded to odd there, which loses nothing that the second rounding needs.

use std::cmp::Ordering;

use half::{bf16, f16};
use rustc_apfloat::ieee::Double;
use rustc_apfloat::{Float, Round};

use crate::lower::Lowering;
use crate::ptx::{Kind, Type};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Rounding {
    #[default]
    Nearest,
    Zero,
    Down,
    Up,
}

impl Rounding {
    /// Takes `.rn` or its like with this suffix, which is `i` for rounding to an integer.
    pub fn take(at: &mut Lowering<'_>, suffix: &str) -> Option<Self> {
        at.take(|modifier| match modifier.strip_suffix(suffix)? {
            "rn" => Some(Self::Nearest),
            "rz" => Some(Self::Zero),
            "rm" => Some(Self::Down),
            "rp" => Some(Self::Up),
            _ => None,
        })
    }

    #[inline(always)]
    pub fn to_integer(self, value: f64) -> f64 {
        match self {
            Self::Nearest => value.round_ties_even(),
            Self::Zero => value.trunc(),
            Self::Down => value.floor(),
            Self::Up => value.ceil(),
        }
    }

    /// Whether a value of this sign is rounded away from zero, if it is not rounded to nearest.
    fn is_outward(self, is_negative: bool) -> bool {
        self == if is_negative { Self::Down } else { Self::Up }
    }
}

/// The nearest `f64` to a result, and on which side of that the result lies.
#[derive(Clone, Copy)]
pub struct Inexact(pub f64, pub Ordering);

impl Inexact {
    #[inline(always)]
    pub fn exact(value: f64) -> Self {
        Self(value, Ordering::Equal)
    }

    /// `error` is the result less `value`, or has that sign.
    #[inline(always)]
    fn with_error(value: f64, error: f64) -> Self {
        Self(value, error.partial_cmp(&0.0).unwrap_or(Ordering::Equal))
    }

    #[inline(always)]
    pub fn integer(value: i128) -> Self {
        let nearest = if value < 0 { value as i64 as f64 } else { value as u64 as f64 };
        let is_exact = value.unsigned_abs() >> f64::MANTISSA_DIGITS == 0;
        if is_exact { Self::exact(nearest) } else { Self(nearest, value.cmp(&(nearest as i128))) }
    }

    /// By Knuth's two-sum. Rounding down, opposite terms give a negative zero.
    #[inline(always)]
    pub fn sum(a: f64, b: f64, rounding: Rounding) -> Self {
        let sum = if rounding == Rounding::Down { -(-a - b) } else { a + b };
        let share = sum - a;
        Self::with_error(sum, (a - (sum - share)) + (b - share))
    }

    pub fn root(value: f64) -> Self {
        // The residual of a tiny value would underflow.
        let (root, scale) = (value.sqrt(), if value < 1.0 { power_of_two(256) } else { 1.0 });
        Self::with_error(root, (root * scale).mul_add(-root * scale, value * scale * scale))
    }

    #[inline(always)]
    fn neighbour(self) -> f64 {
        match self.1 {
            Ordering::Less => self.0.next_down(),
            Ordering::Equal => self.0,
            Ordering::Greater => self.0.next_up(),
        }
    }

    /// The value of type `ty` that it rounds to.
    #[inline(always)]
    pub fn round(self, ty: Type, rounding: Rounding) -> f64 {
        let (nearest, other) = (self.0, self.neighbour());
        match rounding {
            _ if ty.bits < 64 => {
                narrow(if nearest.to_bits() % 2 == 0 { other } else { nearest }, ty, rounding)
            }
            Rounding::Nearest => nearest,
            _ if rounding.is_outward(nearest < 0.0) == (other.abs() > nearest.abs()) => other,
            _ => nearest,
        }
    }
}

#[inline(always)]
fn power_of_two(exponent: i32) -> f64 {
    f64::from_bits(((exponent + 1023) as u64) << 52)
}

/// The bits of a format's fraction, and its greatest exponent.
#[inline(always)]
fn format(ty: Type) -> (i32, i32) {
    match (ty.kind, ty.bits) {
        (Kind::BrainFloat, _) => (7, 127),
        (_, 16) => (10, 15),
        (_, 32) => (23, 127),
        _ => (52, 1023),
    }
}

#[inline(always)]
fn narrow(value: f64, ty: Type, rounding: Rounding) -> f64 {
    let ((fraction, greatest), exponent) =
        (format(ty), (value.to_bits() >> 52 & 0x7ff) as i32 - 1023);
    let unit = exponent.clamp(1 - greatest, greatest) - fraction;
    let rounded = rounding.to_integer(value * power_of_two(-unit)) * power_of_two(unit);
    let largest = power_of_two(greatest + 1) - power_of_two(greatest - fraction);
    if rounded.abs() <= largest || !value.is_finite() {
        return rounded;
    }
    let overflows = rounding == Rounding::Nearest || rounding.is_outward(value < 0.0);
    if overflows { f64::INFINITY } else { largest }.copysign(value)
}

/// Zero in place of a subnormal number of type `ty`.
#[inline(always)]
pub fn flush(ty: Type, value: f64) -> f64 {
    if value.abs() < power_of_two(1 - format(ty).1) { 0f64.copysign(value) } else { value }
}

/// The value of one element in the low bits.
#[inline(always)]
pub fn decode(ty: Type, bits: u64) -> f64 {
    match (ty.kind, ty.bits) {
        (Kind::BrainFloat, _) => bf16::from_bits(bits as u16).to_f64(),
        (_, 16) => f16::from_bits(bits as u16).to_f64(),
        (_, 32) => f32::from_bits(bits as u32).into(),
        _ => f64::from_bits(bits),
    }
}

/// The bits of a value that `ty` has.
#[inline(always)]
pub fn encode(ty: Type, value: f64) -> u64 {
    match (ty.kind, ty.bits) {
        (Kind::BrainFloat, _) => bf16::from_f32(value as f32).to_bits().into(),
        (_, 16) => f16::from_f32(value as f32).to_bits().into(),
        (_, 32) => (value as f32).to_bits().into(),
        _ => value.to_bits(),
    }
}

/// An operation on `f64`s in software, since no wider format holds their products.
pub fn in_software<const N: usize>(
    operands: [f64; N],
    rounding: Rounding,
    operation: impl Fn([Double; N], Round) -> rustc_apfloat::StatusAnd<Double>,
) -> f64 {
    let round = match rounding {
        Rounding::Nearest => Round::NearestTiesToEven,
        Rounding::Zero => Round::TowardZero,
        Rounding::Down => Round::TowardNegative,
        Rounding::Up => Round::TowardPositive,
    };
    let operands = operands.map(|value| Double::from_bits(value.to_bits().into()));
    f64::from_bits(operation(operands, round).value.to_bits() as u64)
}
