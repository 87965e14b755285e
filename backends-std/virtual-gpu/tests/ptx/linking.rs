use crate::check_threads;

#[test]
fn initialisers_hold_numbers_and_addresses() {
    let globals = ".global .u64 pointer = generic(table)+4;
        .const .align 4 .u32 table[4] = {1, 0x20, 3};
        .global .align 1 .u8 packed[9] = {7, 0xFF(table), 0xFF00(table), 0xFF0000(table),
            0xFF000000(table), 0xFF00000000(table), 0xFF0000000000(table),
            0xFF000000000000(table), 0xFF00000000000000(table)};";
    check_threads(globals, "ld.u64 %rd1, [pointer]; ld.u32 %r0, [%rd1];", 1, |_| 0x20);
    check_threads(globals, "ld.const.u32 %r0, [table+12];", 1, |_| 0);
    let second_byte = "ld.u8 %r0, [packed+2]; mov.u64 %rd1, table; bfe.u64 %rd1, %rd1, 8, 8;
        cvt.u32.u64 %r1, %rd1; sub.u32 %r0, %r0, %r1;";
    check_threads(globals, second_byte, 1, |_| 0);
}

const FUNCTIONS: &str = "
    .func (.param .b32 r) sum(.param .b32 n) {
      .reg .b32 n0, rest; .reg .pred done;
      ld.param.b32 n0, [n]; mov.b32 rest, 0; setp.eq.u32 done, n0, 0; @done bra end;
      { .param .b32 a; .param .b32 b; .reg .b32 less;
        sub.u32 less, n0, 1; st.param.b32 [a], less; call (b), sum, (a); ld.param.b32 rest, [b]; }
      end: add.u32 rest, rest, n0; st.param.b32 [r], rest; ret;
    }
    .weak .func (.param .b32 r) seven(.param .b32 n) { st.param.b32 [r], 6; ret; }
    .visible .func (.param .b32 r) seven(.param .b32 n) { st.param.b32 [r], 7; ret; }
    .alias other, seven;
    .global .u64 functions[2] = {sum, other};";

#[test]
fn lanes_call_different_functions_to_different_depths() {
    let body = "and.b32 %r1, %t, 1; mov.u64 %rd1, functions; mad.wide.u32 %rd1, %r1, 8, %rd1; ld.u64 %rd1, [%rd1];
        { .param .b32 a; .param .b32 b; st.param.b32 [a], %t;
          shape: .callprototype (.param .b32 _) _ (.param .b32 _);
          call (b), %rd1, (a), shape; ld.param.b32 %r0, [b]; }";
    check_threads(FUNCTIONS, body, 40, |t| if t % 2 == 0 { t * (t + 1) / 2 } else { 7 });
}

#[test]
fn inner_names_shadow_outer_ones() {
    let body = "mov.b32 %r0, 1; { .reg .b32 %r0; bra over; over: mov.b32 %r0, 2; } { bra over; trap; over: }";
    check_threads("", body, 1, |_| 1);
}

#[test]
fn the_prelude_supplies_what_an_optimised_cubin_lacks() {
    let import = ".extern .func (.param .b32 r) __kmpc_get_hardware_thread_id_in_block();";
    let body = "{ .param .b32 r; call (r), __kmpc_get_hardware_thread_id_in_block, (); ld.param.b32 %r0, [r]; }";
    check_threads(import, body, 50, |t| t);
}
