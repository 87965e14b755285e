use rustc_apfloat::ieee::{BFloat, Double, Half, Single};
use rustc_apfloat::{Float, FloatConvert, Round};

use crate::{check, kernel, launch};

const ROUNDINGS: [(&str, Round); 4] = [
    ("rn", Round::NearestTiesToEven),
    ("rz", Round::TowardZero),
    ("rm", Round::TowardNegative),
    ("rp", Round::TowardPositive),
];
const COUNT: usize = 2048;

/// Any bits, with many that are zero, subnormal, huge or of few digits.
fn samples(seed: u64, bits: usize) -> Vec<u64> {
    let mut random = fastrand::Rng::with_seed(seed);
    let mut sample = || {
        let (any, mask) = (random.u64(..), random.u64(..) >> random.u32(..64));
        let word = [any, any & !mask, any | mask, any & mask | any & 1 << 63][random.usize(..4)];
        word >> (64 - bits)
    };
    (0..COUNT).map(|_| sample()).collect()
}

/// Holds `instruction` against software arithmetic. Each thread has its own operands, which are the
/// words of `inputs`, in `%rd1` and on. The result is in `%rd0`.
fn compare<F: Float>(instruction: &str, inputs: &[Vec<u64>], expected: impl Fn(usize) -> F) {
    let load = |n: usize| format!("ld.global.u64 %rd{n}, [%data+{}];", 8 * COUNT * n);
    let loads: String = (1..=inputs.len()).map(load).collect();
    let body = format!("setp.ge.u32 %p0, %t, {COUNT}; @%p0 ret; {loads} {instruction};");
    let mut data = [vec![0; COUNT], inputs.concat()].concat();
    launch(&kernel("", &body), 128, &mut data);
    for (index, &found) in data[..COUNT].iter().enumerate() {
        let (found, expected) =
            (F::from_bits((found << (64 - F::BITS) >> (64 - F::BITS)).into()), expected(index));
        let operands: Vec<_> = inputs.iter().map(|input| input[index]).collect();
        let agree = found.bitwise_eq(expected) || found.is_nan() && expected.is_nan();
        assert!(agree, "{instruction} of {operands:x?} gives {found}, not {expected}");
    }
}

fn arithmetic<F: Float>(ty: &str, roundings: &[(&str, Round)]) {
    let inputs = [1, 2, 3].map(|seed| samples(seed, F::BITS));
    let operand = |which: usize, index: usize| F::from_bits(inputs[which][index].into());
    for &(name, round) in roundings {
        let binary = |operation: &str, f: fn(F, F, Round) -> rustc_apfloat::StatusAnd<F>| {
            let instruction = format!("{operation}.{name}.{ty} %rd0, %rd1, %rd2");
            compare(&instruction, &inputs, |at| f(operand(0, at), operand(1, at), round).value);
        };
        binary("add", F::add_r);
        binary("sub", F::sub_r);
        binary("mul", F::mul_r);
        binary("div", F::div_r);
        compare(&format!("fma.{name}.{ty} %rd0, %rd1, %rd2, %rd3"), &inputs, |at| {
            operand(0, at).mul_add_r(operand(1, at), operand(2, at), round).value
        });
    }
}

#[test]
fn arithmetic_rounds_once_in_each_mode() {
    arithmetic::<Single>("f32", &ROUNDINGS);
    arithmetic::<Double>("f64", &ROUNDINGS);
    arithmetic::<Half>("f16", &ROUNDINGS[..1]);
    arithmetic::<BFloat>("bf16", &ROUNDINGS[..1]);
}

fn conversions<F: Float>(ty: &str)
where
    Double: FloatConvert<F>,
{
    let inputs = [samples(4, 64)];
    // Most of those are beyond the range of a narrow format.
    let near = [inputs[0]
        .iter()
        .map(|&bits| f64::from(f32::from_bits((bits >> 32) as u32)).to_bits() ^ bits & 0xffff)
        .collect()];
    for (name, round) in ROUNDINGS {
        for inputs in [&inputs, &near] {
            compare::<F>(&format!("cvt.{name}.{ty}.f64 %rd0, %rd1"), inputs, |at| {
                Double::from_bits(inputs[0][at].into()).convert_r(round, &mut false).value
            });
        }
        compare(&format!("cvt.{name}.{ty}.s64 %rd0, %rd1"), &inputs, |at| {
            F::from_i128_r(inputs[0][at].cast_signed().into(), round).value
        });
        compare(&format!("cvt.{name}.{ty}.u64 %rd0, %rd1"), &inputs, |at| {
            F::from_u128_r(inputs[0][at].into(), round).value
        });
    }
}

#[test]
fn conversions_round_once_in_each_mode() {
    conversions::<Double>("f64");
    conversions::<Single>("f32");
    conversions::<Half>("f16");
    conversions::<BFloat>("bf16");
}

#[test]
fn roots_round_in_each_mode() {
    check(&[
        ("sqrt.rn.f64 %rd0, 2.0", 0x3ff6_a09e_667f_3bcd),
        ("sqrt.rp.f64 %rd0, 2.0", 0x3ff6_a09e_667f_3bcd),
        ("sqrt.rz.f64 %rd0, 2.0", 0x3ff6_a09e_667f_3bcc),
        ("sqrt.rm.f64 %rd0, 0d0000000000000002", 0x1e66_a09e_667f_3bcc),
        ("sqrt.rp.f32 %r0, 2.0", 0x3fb5_04f4),
        ("sqrt.rm.f32 %r0, 4.0", 0x4000_0000),
        ("rcp.rz.f64 %rd0, 10.0", 0x3fb9_9999_9999_9999),
    ]);
}

#[test]
fn floats_become_integers_that_saturate() {
    check(&[
        ("cvt.rni.s32.f32 %r0, 2.5", 2),
        ("cvt.rmi.s32.f32 %r0, -0.5", 0xffff_ffff),
        ("cvt.rpi.u64.f64 %rd0, 0.1", 1),
        ("cvt.rzi.s32.f64 %r0, 5000000000.0", 0x7fff_ffff),
        ("cvt.rzi.u32.f32 %r0, -3.0", 0),
        ("cvt.rzi.s16.f32 %rs0, -40000.0", 0x8000),
        ("cvt.rzi.s32.f32 %r0, 0f7FC00000", 0),
        ("cvt.rzi.s32.f64 %r0, 0d7FF8000000000000", 0x8000_0000),
        ("cvt.rzi.s64.f32 %rd0, 0f7FC00000", 1 << 63),
        ("cvt.rni.f32.f32 %r0, 3.5", 4f32.to_bits().into()),
        ("cvt.rzi.s32.f16 %r0, 0xC280", -3i32 as u32 as u64),
    ]);
}

#[test]
fn modifiers_flush_and_clamp() {
    check(&[
        ("mul.rn.f32 %r0, 0f00800000, 0.5", 0x0040_0000),
        ("mul.rn.ftz.f32 %r0, 0f80800000, 0.5", 0x8000_0000),
        ("add.ftz.f32 %r0, 0f00400000, 0f00400000", 0),
        ("setp.eq.ftz.f32 %p0, 0f00000001, 0.0", 1),
        ("cvt.sat.f32.f32 %r0, 1.5", 0x3f80_0000),
        ("cvt.sat.f32.f32 %r0, 0f7FC00000", 0),
        ("fma.rn.relu.f16 %rs0, 0x3C00, 0xC000, 0", 0),
    ]);
}

#[test]
fn a_nan_is_unordered_and_loses() {
    check(&[
        ("setp.ne.f32 %p0, 0f7FC00000, 1.0", 0),
        ("setp.neu.f32 %p0, 0f7FC00000, 1.0", 1),
        ("setp.ge.f64 %p0, 0d7FF8000000000000, 1.0", 0),
        ("setp.ltu.f64 %p0, 0d7FF8000000000000, 1.0", 1),
        ("setp.ltu.f64 %p0, 1.0, 1.0", 0),
        ("setp.geu.f32 %p0, 0.0, 1.0", 0),
        ("setp.nan.f16 %p0, 0x7E00, 0", 1),
        ("setp.num.f32 %p0, 2.0, 1.0", 1),
        ("testp.subnormal.f32 %p0, 0f00000001", 1),
        ("min.f32 %r0, 0f7FC00000, 1.0", 0x3f80_0000),
        ("min.f32 %r0, 0.0, -0.0", 0x8000_0000),
        ("max.f64 %rd0, -0.0, 0.0", 0),
        ("max.NaN.f32 %r1, 0f7FC00000, 1.0; testp.notanumber.f32 %p0, %r1", 1),
        ("copysign.f32 %r0, -1.0, 2.0", 0xc000_0000),
    ]);
}

#[test]
fn halves_come_in_pairs() {
    check(&[
        ("add.rn.f16x2 %r0, 0x3C004000, 0x3C004000", 0x4000_4400),
        ("neg.bf16x2 %r0, 0x3F80BF80", 0xbf80_3f80),
        ("cvt.rn.f16x2.f32 %r0, 1.0, 2.0", 0x3c00_4000),
        ("cvt.f32.bf16 %r0, 0x3FC0", 0x3fc0_0000),
        ("setp.lt.f16x2 %p1|%p0, 0x3C004400, 0x40004000", 1),
        ("setp.lt.f16x2 %p0|%p1, 0x3C004400, 0x40004000", 0),
    ]);
}

#[test]
fn approximations_are_close() {
    let bits = |value: f32| value.to_bits().into();
    check(&[
        ("ex2.approx.ftz.f32 %r0, 0.5", bits(std::f32::consts::SQRT_2)),
        ("lg2.approx.f32 %r0, 8.0", bits(3.0)),
        ("cos.approx.f32 %r0, 0.0", bits(1.0)),
        ("rsqrt.approx.f64 %rd0, 4.0", 0.5f64.to_bits()),
        ("rcp.approx.ftz.f64 %rd0, 4.0", 0.25f64.to_bits()),
        ("div.full.f32 %r0, 1.0, 8.0", bits(0.125)),
    ]);
}
