use crate::{check, check_threads};

#[test]
fn sums_wrap_or_saturate() {
    check(&[
        ("add.s32 %r0, 0x7fffffff, 1", 0x8000_0000),
        ("add.sat.s32 %r0, 0x7fffffff, 1", 0x7fff_ffff),
        ("sub.sat.s32 %r0, -2147483647, 5", 0x8000_0000),
        ("sub.u16 %rs0, 1, 2", 0xffff),
        ("add.s16x2 %r0, 0x0001ffff, 0x00020003", 0x0003_0002),
        ("neg.s64 %rd0, 1", u64::MAX),
        ("abs.s16 %rs0, -7", 7),
        ("sad.s32 %r0, -3, 4, 10", 17),
        ("min.s32 %r0, -1, 1", 0xffff_ffff),
        ("min.u32 %r0, -1, 1", 1),
        ("max.s16x2 %r0, 0xffff0005, 0x0001fffe", 0x0001_0005),
        ("min.relu.s32 %r0, -4, 9", 0),
    ]);
}

#[test]
fn carries_pass_from_word_to_word() {
    check(&[
        ("add.cc.u32 %r1, -1, 1; addc.u32 %r0, 5, 0", 6),
        ("add.cc.u32 %r1, 1, 1; addc.u32 %r0, 5, 0", 5),
        ("add.cc.u64 %rd1, -1, 2; addc.cc.u64 %rd1, -1, 0; addc.u64 %rd0, 0, 0", 1),
        ("sub.cc.u32 %r1, 0, 1; subc.u32 %r0, 5, 1", 3),
        ("sub.cc.s64 %rd1, 1, 1; subc.s64 %rd0, 5, 1", 4),
        ("mov.b32 %r1, -1; add.cc.u32 %r1, %r1, %r1; addc.u32 %r0, %r1, 0", 0xffff_ffff),
        ("mad.lo.cc.u32 %r1, -1, -1, -1; madc.hi.u32 %r0, -1, -1, 0", 0xffff_ffff),
    ]);
}

#[test]
fn products_have_two_halves() {
    check(&[
        ("mul.lo.s16 %rs0, 300, 300", 90_000 % 65_536),
        ("mul.hi.s32 %r0, -2, 3", 0xffff_ffff),
        ("mul.hi.u32 %r0, -2, 3", 2),
        ("mul.hi.u64 %rd0, -1, -1", u64::MAX - 1),
        ("mul.hi.s64 %rd0, -1, -1", 0),
        ("mul.hi.s16 %rs0, -32768, 4", 0xfffe),
        ("mul.wide.s16 %r0, -2, 3", 0xffff_fffa),
        ("mul.wide.u16 %r0, -1, -1", 0xfffe_0001),
        ("mul.wide.s32 %rd0, -2, 3", -6i64 as u64),
        ("mad.wide.u32 %rd0, -1, 2, 0x100000000", 0x2_ffff_fffe),
        ("mad.wide.s16 %r0, -2, 3, 0x10000", 0xfffa),
        ("mul24.lo.s32 %r0, 0x01ffffff, 3", 0xffff_fffd),
        ("mul24.hi.u32 %r0, 0x800000, 0x800000", 0x4000_0000),
    ]);
}

#[test]
fn no_division_traps() {
    check(&[
        ("div.s32 %r0, -7, 2", -3i32 as u32 as u64),
        ("rem.s32 %r0, -7, 2", 0xffff_ffff),
        ("div.u16 %rs0, -1, 2", 0x7fff),
        ("div.u32 %r0, 7, 0", 0xffff_ffff),
        ("div.s64 %rd0, 0x8000000000000000, -1", 1 << 63),
        ("rem.s64 %rd0, 0x8000000000000000, -1", 0),
    ]);
}

#[test]
fn shifts_clamp_their_amount() {
    check(&[
        ("shl.b32 %r0, 1, 32", 0),
        ("shl.b16 %rs0, 3, 15", 0x8000),
        ("shr.s32 %r0, -8, 99", 0xffff_ffff),
        ("shr.s16 %rs0, 0x8000, 4", 0xf800),
        ("shr.u16 %rs0, -1, 4", 0x0fff),
        ("shr.b64 %rd0, -1, 64", 0),
        ("shf.l.wrap.b32 %r0, 0x80000000, 1, 33", 3),
        ("shf.l.clamp.b32 %r0, 7, 9, 40", 7),
        ("shf.r.wrap.b32 %r0, 2, 1, 1", 0x8000_0001),
        ("shf.r.clamp.b32 %r0, 7, 9, 40", 9),
    ]);
}

#[test]
fn bits_are_found_and_moved() {
    check(&[
        ("popc.b64 %r0, -1", 64),
        ("clz.b32 %r0, 0", 32),
        ("clz.b64 %r0, 0x100", 55),
        ("brev.b32 %r0, 3", 0xc000_0000),
        ("bfind.u32 %r0, 0", 0xffff_ffff),
        ("bfind.s32 %r0, -5", 2),
        ("bfind.shiftamt.u64 %r0, 4", 61),
        ("bfe.u32 %r0, 0xabcd, 4, 8", 0xbc),
        ("bfe.s32 %r0, 0xabcd, 4, 8", 0xffff_ffbc),
        ("bfe.s32 %r0, 0x80000000, 28, 8", 0xffff_fff8),
        ("bfe.u32 %r0, 0x80000000, 28, 8", 8),
        ("bfe.s64 %rd0, -1, 3, 0", 0),
        ("bfi.b32 %r0, 0xfab, 0x11111111, 8, 8", 0x1111_ab11),
        ("bfi.b64 %rd0, 3, 0, 63, 8", 1 << 63),
        ("szext.clamp.s32 %r0, 0x80, 8", 0xffff_ff80),
        ("bmsk.wrap.b32 %r0, 4, 35", 0x70),
        ("prmt.b32 %r0, 0x33221100, 0x77665544, 0x0257", 0x0022_5577),
        ("prmt.b32 %r0, 0x80, 0, 0x9880", 0x00ff_ff80),
        ("prmt.b32.f4e %r0, 0x33221100, 0x77665544, 1", 0x4433_2211),
        ("prmt.b32.b4e %r0, 0x33221100, 0x77665544, 1", 0x6677_0011),
    ]);
}

#[test]
fn conversions_extend_as_the_source_is() {
    check(&[
        ("cvt.s64.s32 %rd0, -1", u64::MAX),
        ("cvt.u64.s32 %rd0, -1", u64::MAX),
        ("cvt.s64.u32 %rd0, -1", 0xffff_ffff),
        ("cvt.s32.s8 %r0, 0x180", 0xffff_ff80),
        ("cvt.s8.s32 %rs0, 0x180", 0xff80),
        ("mov.b64 %rd1, 0x123456789; cvt.u32.u64 %r0, %rd1", 0x2345_6789),
        ("mov.b64 %rd1, 0x180000000; cvt.s64.s32 %rd0, %rd1", 0xffff_ffff_8000_0000),
        ("sub.s16 %rs1, 0, 1; cvt.u32.u16 %r0, %rs1", 0xffff),
        ("cvt.sat.u8.s32 %r0, 300", 255),
        ("cvt.sat.u32.s32 %r0, -3", 0),
    ]);
}

#[test]
fn values_are_packed_and_unpacked() {
    check(&[
        ("mov.b64 %rd0, {1, 2}", 0x2_0000_0001),
        ("mov.b64 {_, %r0}, 0x200000001", 2),
        ("sub.s16 %rs1, 0, 1; mov.b32 %r0, {%rs1, 2}", 0x2_ffff),
        ("mov.b64 {_, _, %rs0, _}, 0x4000300020001", 3),
        ("{ .reg .b128 w; mov.b128 w, {5, 6}; mov.b128 {_, %rd0}, w; }", 6),
    ]);
}

#[test]
fn comparisons_know_their_sign() {
    check(&[
        ("setp.lt.s32 %p0, -1, 0", 1),
        ("setp.lt.u32 %p0, -1, 0", 0),
        ("setp.hs.u64 %p0, 5, 5", 1),
        ("setp.le.s16 %p0, 0x8000, 0x7fff", 1),
        ("add.u16 %rs1, 0xffff, 1; setp.eq.b16 %p0, %rs1, 0", 1),
        ("mov.pred %p1, -1; xor.pred %p0, !%p1, %p1", 1),
    ]);
}

#[test]
fn a_guard_picks_lanes() {
    let body =
        "mov.b32 %r0, 7; setp.lt.u32 %p0, %t, 5; @%p0 mov.b32 %r0, 1; @!%p0 add.s32 %r0, %r0, %t;";
    check_threads("", body, 40, |t| if t < 5 { 1 } else { 7 + t });
}

/// The lowering joins such runs, but not past a write of what they read.
#[test]
fn runs_of_instructions_compute_what_each_does() {
    let halves = "cvt.u64.u32 %rd1, %r1; shl.b64 %rd2, %rd1, 32; cvt.u64.u32 %rd3, %r2;";
    let product = "mul.wide.s32 %rd1, %r1, 8;";
    let start = "mov.b64 %rd0, 100; mov.b32 %r1, -2; mov.b32 %r2, 7; mov.pred %p1, 0;";
    for (code, expected) in [
        (format!("{halves} or.b64 %rd0, %rd2, %rd3"), 0xffff_fffe_0000_0007),
        (format!("{halves} mov.b32 %r1, 0; or.b64 %rd0, %rd3, %rd2"), 0xffff_fffe_0000_0007),
        (format!("{} or.b64 %rd0, %rd2, %rd3", halves.replace(", 32", ", 4")), 0xf_ffff_ffe7),
        (format!("{product} add.s64 %rd0, %rd0, %rd1"), 84),
        (format!("{product} add.s64 %rd0, %rd1, 20"), 4),
        (format!("{product} add.s64 %rd0, %rd1, 0x100000010"), 1 << 32),
        (format!("{product} add.s64 %rd0, %rd1, %rd1"), -32i64 as u64),
        (format!("{product} mov.b32 %r1, 0; add.s64 %rd0, %rd0, %rd1"), 84),
        (format!("{product} @%p1 add.s64 %rd0, %rd0, %rd1"), 100),
        ("mul.wide.u32 %rd1, %r1, 2; add.s64 %rd0, %rd0, %rd1".into(), 0x2_0000_0060),
    ] {
        check(&[(&format!("{start} {code}"), expected)]);
    }
}

#[test]
fn a_basic_block_may_be_of_any_length() {
    let step = "ld.global.u32 %r1, [%data]; add.u32 %r0, %r1, 1; st.global.u32 [%data], %r0;";
    check_threads("", &step.repeat(500), 32, |_| 500);
}
