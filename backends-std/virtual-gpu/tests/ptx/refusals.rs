use lighter_virtual_gpu::validate;

use crate::{HEADER, kernel};

fn refusal(body: &str) -> String {
    let ptx = format!("{HEADER}.entry k() {{\n.reg .b32 %r<2>;\n{body}\n}}");
    validate(ptx.as_bytes()).unwrap_err()
}

#[test]
fn what_is_not_covered_is_refused_by_name_and_line() {
    for opcode in
        ["wgmma.fence.sync.aligned", "add.s32.surprise", "add.rn.s32", "ld.shared::cluster.b32"]
    {
        let operands = if opcode.starts_with("ld") { "%r0, [%r1]" } else { "%r0, %r1, 1" };
        let expected = format!("line 6 of the PTX: the instruction `{opcode}` is not supported");
        assert_eq!(refusal(&format!("{opcode} {operands};")), expected);
    }
}

#[test]
fn a_vector_of_128_bit_elements_is_refused() {
    for access in ["ld.v2.b128 {%q0, %q1}, [%r0];", "st.v2.b128 [%r0], {%q0, %q1};"] {
        assert!(refusal(&format!(".reg .b128 %q<2>; {access}")).ends_with("is not supported"));
    }
}

#[test]
fn mistakes_are_named() {
    for (body, message) in [
        ("add.s32 %r0, %r1;", "`add.s32` does not take these operands"),
        ("add.s32 %r0, %r1, 1, 2;", "`add.s32` does not take these operands"),
        ("mov.b32 %r2, 0;", "in `mov.b32`, `%r2` is no known register"),
        ("mov.b32 %r0, %clusterid.x;", "in `mov.b32`, `%clusterid.x` is no known register"),
        ("bra nowhere;", "in `bra`, no PTX defines `nowhere`"),
        ("mov.b32 %r0, 0xZ;", "expected a number, but found `0xZ`"),
        (".local .align 3 .b8 a[4];", "an alignment of 3 bytes is not possible"),
    ] {
        assert_eq!(refusal(body), format!("line 6 of the PTX: {message}"));
    }
}

#[test]
fn a_text_that_is_cut_anywhere_gets_an_error_with_its_last_line() {
    let whole = kernel("", "{ .param .b64 p; st.param.b64 [p+0], %rd0; } @!%p0 bra end; end: ret;");
    assert!(validate(whole.as_bytes()).is_ok());
    for end in whole.find(".visible").unwrap() + 1..whole.len() {
        let (error, lines) =
            (validate(&whole.as_bytes()[..end]).unwrap_err(), whole[..end].split('\n').count());
        assert!(
            error.starts_with(&format!("line {lines} of the PTX: expected ")),
            "{end}: {error}"
        );
    }
}
