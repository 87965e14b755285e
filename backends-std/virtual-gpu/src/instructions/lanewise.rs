//! Instructions that compute their first operand from the others, in each lane by itself.
//!
//! [`unary`](Lowering::unary) and its kin become vector loops over all lanes, so their functions
//! must be cheap and take any bits. [`each_lane`](Lowering::each_lane) visits only active lanes.

use crate::lower::{Lowering, Result};
use crate::machine::{Scalar, Source, Target, each, lanes_in};
use crate::ptx::Type;

/// What an operation may hold.
pub trait Shared: Send + Sync + 'static {}

impl<T: Send + Sync + 'static> Shared for T {}

/// Evaluates `$body` with `$T` as the Rust type for an integer type of 16 bits or more.
macro_rules! with_integer {
    ($ty:expr, $T:ident => $body:expr) => {
        with_integer!(@ $ty, $T => $body;
            (false, 16, u16) (true, 16, i16) (false, 32, u32) (true, 32, i32)
            (false, 64, u64) (true, 64, i64))
    };
    (@ $ty:expr, $T:ident => $body:expr; $(($signed:pat, $bits:pat, $rust:ty))*) => {
        match ($ty.is_integer() && !$ty.packed, $ty.is_signed(), $ty.bits) {
            $((true, $signed, $bits) => {
                type $T = $rust;
                $body
            })*
            _ => Err(crate::lower::Refusal::Unsupported),
        }
    };
}
pub(super) use with_integer;

/// The same with the type of a register's word, where neither the sign nor the high bits matter.
macro_rules! with_word {
    ($ty:expr, $T:ident => $body:expr) => {
        match $ty.size() {
            2 | 4 => {
                type $T = u32;
                $body
            }
            8 => {
                type $T = u64;
                $body
            }
            _ => Err(crate::lower::Refusal::Unsupported),
        }
    };
}
pub(super) use with_word;

impl Lowering<'_> {
    pub(super) fn map<A: Scalar, R: Scalar>(
        &mut self,
        to: Target<R>,
        a: Source<A>,
        f: impl Fn(A) -> R + Shared,
    ) {
        self.emit(
            #[inline(always)]
            move |m| {
                m.compute(
                    to,
                    #[inline(always)]
                    |m, lane| f(m.get(a, lane)),
                );
                Ok(())
            },
        );
    }

    pub(super) fn unary<A: Scalar, R: Scalar>(
        &mut self,
        ty: Type,
        f: impl Fn(A) -> R + Shared,
    ) -> Result {
        let (a, to) = (self.input(1, ty)?, self.output()?);
        self.map(to, a, f);
        Ok(())
    }

    pub(super) fn binary<A: Scalar, B: Scalar, R: Scalar>(
        &mut self,
        ty: Type,
        f: impl Fn(A, B) -> R + Shared,
    ) -> Result {
        let (a, b, to) = (self.input(1, ty)?, self.input(2, ty)?, self.output()?);
        self.combine(to, a, b, f);
        Ok(())
    }

    pub(super) fn combine<A: Scalar, B: Scalar, R: Scalar>(
        &mut self,
        to: Target<R>,
        a: Source<A>,
        b: Source<B>,
        f: impl Fn(A, B) -> R + Shared,
    ) {
        self.emit(
            #[inline(always)]
            move |m| {
                m.compute(
                    to,
                    #[inline(always)]
                    |m, lane| f(m.get(a, lane), m.get(b, lane)),
                );
                Ok(())
            },
        );
    }

    /// The last operand is of the result's type.
    pub(super) fn ternary<A: Scalar, R: Scalar>(
        &mut self,
        ty: Type,
        f: impl Fn(A, A, R) -> R + Shared,
    ) -> Result {
        let (a, b, c) = (self.input(1, ty)?, self.input(2, ty)?, self.input(3, ty)?);
        let to = self.output::<R>()?;
        self.emit(
            #[inline(always)]
            move |m| {
                m.compute(
                    to,
                    #[inline(always)]
                    |m, lane| f(m.get(a, lane), m.get(b, lane), m.get(c, lane)),
                );
                Ok(())
            },
        );
        Ok(())
    }

    /// The `N` operands after the first, as their bits.
    pub(super) fn inputs<const N: usize>(&mut self, ty: Type) -> Result<[Source<u64>; N]> {
        let mut sources = [self.constants.uniform(0); N];
        for (index, source) in sources.iter_mut().enumerate() {
            *source = self.input(index + 1, ty)?;
        }
        Ok(sources)
    }

    /// Computes the bits of the first operand from those of the others.
    pub(super) fn each_lane<const N: usize>(
        &mut self,
        ty: Type,
        f: impl Fn([u64; N]) -> u64 + Shared,
    ) -> Result {
        let (sources, to) = (self.inputs(ty)?, self.output()?);
        self.map_each(to, sources, f);
        Ok(())
    }

    pub(super) fn map_each<const N: usize>(
        &mut self,
        to: Target<u64>,
        sources: [Source<u64>; N],
        f: impl Fn([u64; N]) -> u64 + Shared,
    ) {
        self.emit(
            #[inline(always)]
            move |m| {
                for lane in lanes_in(m.active) {
                    m.set(to, lane, f(each(sources, |source| m.get(source, lane))));
                }
                Ok(())
            },
        );
    }

    /// The same for each element of a type that may be packed.
    pub(super) fn each_element<const N: usize>(
        &mut self,
        ty: Type,
        f: impl Fn([u64; N]) -> u64 + Shared,
    ) -> Result {
        self.each_lane(ty, move |operands| elementwise(ty, operands, &f))
    }
}

#[inline(always)]
pub fn elementwise<const N: usize>(
    ty: Type,
    operands: [u64; N],
    f: impl Fn([u64; N]) -> u64,
) -> u64 {
    let mut result = 0;
    for shift in [0, 16].into_iter().take(1 + usize::from(ty.packed)) {
        result |= (f(each(operands, |bits| bits >> shift)) & u64::MAX >> (64 - ty.bits)) << shift;
    }
    result
}
