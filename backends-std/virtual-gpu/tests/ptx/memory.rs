use crate::{check, check_threads, run_grid};

#[test]
fn narrow_loads_extend_and_narrow_stores_cut() {
    for space in ["[%data]", "[cell]"] {
        let with = |rest: &str| {
            format!(
                ".local .align 8 .b8 cell[8]; st.b64 {space}, 0x1122334480ff8081; {}",
                rest.replace('@', space)
            )
        };
        check(&[
            (&with("ld.s8 %rd0, @"), 0xffff_ffff_ffff_ff81),
            (&with("ld.u8 %rs0, @"), 0x81),
            (&with("ld.s16 %r0, @"), 0xffff_8081),
            (&with("ld.s32 %rd0, @"), 0xffff_ffff_80ff_8081),
            (&with("ld.v4.u16 {%rs1, _, _, %rs0}, @"), 0x1122),
            (&with("mov.b64 %rd1, 0x1234; st.u8 @, %rd1; ld.b64 %rd0, @"), 0x1122_3344_80ff_8034),
            (&with("st.v2.u32 @, {1, 2}; ld.b64 %rd0, @"), 0x2_0000_0001),
        ]);
    }
}

#[test]
fn atomics_return_the_old_value_and_store_the_new() {
    let after = |start: &str, atomic: &str| {
        format!("st.b64 [%data], {start}; {atomic}; ld.b64 %rd0, [%data]")
    };
    check(&[
        ("st.b64 [%data], 5; atom.add.u32 %r0, [%data], 1", 5),
        (&after("0x1ffffffff", "red.global.add.u32 [%data], 1"), 1 << 32),
        (&after("3", "atom.inc.u32 %r1, [%data], 3"), 0),
        (&after("0", "atom.dec.u32 %r1, [%data], 7"), 7),
        (&after("1", "atom.min.s32 %r1, [%data], -1"), 0xffff_ffff),
        (&after("1", "atom.min.u32 %r1, [%data], -1"), 1),
        (&after("-1", "atom.max.s64 %rd1, [%data], 2"), 2),
        (&after("6", "atom.cas.b16 %rs1, [%data], 5, 9"), 6),
        (&after("0d3FF0000000000000", "atom.add.f64 %rd1, [%data], 0.5"), 1.5f64.to_bits()),
        (&after("0x3C004000", "atom.add.noftz.f16x2 %r1, [%data], 0x3C003C00"), 0x4000_4200),
        (
            ".local .align 16 .b8 cell[16]; .reg .b128 old, new; st.v2.b64 [cell], {1, 2};
            mov.b128 old, {1, 2}; mov.b128 new, {3, 4}; atom.cas.b128 old, [cell], old, new;
            ld.b64 %rd0, [cell+8]",
            4,
        ),
    ]);
}

#[test]
fn one_load_may_reach_three_spaces() {
    let globals = ".global .u64 far = 30; .shared .u64 near;";
    let body =
        ".local .u64 own; cvt.u64.u32 %rd1, %t; st.local.u64 [own], %rd1; st.shared.u64 [near], 20;
        cvta.local.u64 %rd1, own; cvta.shared.u64 %rd2, near; mov.u64 %rd3, far;
        setp.lt.u32 %p0, %t, 10; selp.b64 %rd1, %rd1, %rd2, %p0;
        setp.lt.u32 %p0, %t, 20; selp.b64 %rd1, %rd1, %rd3, %p0;
        ld.u64 %rd2, [%rd1]; cvt.u32.u64 %r0, %rd2;
        isspacep.shared %p1, %rd1; @%p1 add.u32 %r0, %r0, 1;";
    check_threads(globals, body, 32, |t| [t, 21, 30, 30][t as usize / 10]);
}

#[test]
fn each_lane_indexes_its_own_array() {
    let body = ".local .align 8 .b8 array[64]; mov.u64 %rd1, array;
        and.b32 %r1, %t, 7; mad.wide.u32 %rd2, %r1, 8, %rd1; mul.wide.u32 %rd3, %t, 0x80000000;
        st.local.u64 [array+24], 0; st.local.u64 [%rd2], %rd3; ld.local.u32 %r0, [array+28];";
    check_threads("", body, 32, |t| if t % 8 == 3 { t / 2 } else { 0 });
}

#[test]
fn alloca_gives_each_lane_its_size() {
    let callee = ".func scribble() { .local .u64 own; st.local.u64 [own], -1; }";
    let body = "mov.b32 %r3, 0; again: stacksave.u64 %rd4;
        mad.wide.u32 %rd1, %t, 4, 4; alloca.u64 %rd2, %rd1, 16; alloca.u64 %rd3, 4;
        mad.wide.u32 %rd2, %t, 4, %rd2; st.local.u32 [%rd2], %t; st.local.u32 [%rd3], 1000;
        call scribble, (); ld.local.u32 %r0, [%rd2]; ld.local.u32 %r1, [%rd3]; add.u32 %r0, %r0, %r1;
        stackrestore.u64 %rd4; add.u32 %r3, %r3, 1; setp.lt.u32 %p0, %r3, 100; @%p0 bra again;";
    check_threads(callee, body, 32, |t| 1000 + t);
}

/// Together they take more than a stack has.
#[test]
fn each_block_gets_back_what_the_last_took_with_alloca() {
    let body = "stacksave.u64 %rd0; alloca.u64 %rd1, 512, 8; st.local.u64 [%rd1+504], %rd0;";
    let starts = run_grid("", body, 40, 1);
    assert!(starts.iter().all(|start| *start == starts[0]), "{starts:?}");
}

#[test]
fn lanes_gather_in_any_order_up_to_the_ends_of_a_variable() {
    let body = "mov.u64 %rd1, table; mad.wide.u32 %rd2, %t, 4, %rd1; st.shared.u32 [%rd2], %t;
        bar.sync 0; mul.lo.u32 %r1, %t, 7; and.b32 %r1, %r1, 31; mad.wide.u32 %rd2, %r1, 4, %rd1;
        ld.shared.u32 %r0, [%rd2];
        setp.gt.u32 %p0, %t, 20; selp.b64 %rd2, -1, %rd2, %p0; @!%p0 ld.shared.u32 %r2, [%rd2];
        @!%p0 add.u32 %r0, %r0, %r2;";
    let expected = |t| t * 7 % 32 * if t > 20 { 1 } else { 2 };
    check_threads(".shared .align 4 .u32 table[32];", body, 32, expected);
}
