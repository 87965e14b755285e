//! The address that an entry point returns to, which Rust has no way to ask for.
//!
//! A stub of two instructions passes it in the first floating-point register, where it moves none
//! of the caller's arguments.

use lighter_tool_api::tool::Caller;

/// The stub's argument.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct ReturnAddress(f64);

impl From<ReturnAddress> for Caller {
    #[inline(always)]
    fn from(ReturnAddress(bits): ReturnAddress) -> Self {
        Self(bits.to_bits() as usize)
    }
}

/// Gives a function its C name: directly, or through the stub.
macro_rules! symbol {
    ($name:ident) => {
        std::arch::global_asm!(
            concat!(".globl ", stringify!($name)),
            concat!(".set ", stringify!($name), ", {}"),
            sym $name,
        );
    };
    ($name:ident $caller:ident) => {
        std::arch::global_asm!(
            ".pushsection .text",
            ".p2align 4",
            concat!(".globl ", stringify!($name)),
            concat!(".type ", stringify!($name), ", @function"),
            concat!(stringify!($name), ":"),
            ".cfi_startproc",
            "movq xmm0, qword ptr [rsp]",
            "jmp {}",
            ".cfi_endproc",
            concat!(".size ", stringify!($name), ", . - ", stringify!($name)),
            ".popsection",
            sym $name,
        );
    };
}
