//! libomptarget's C entry points. This crate knows the compilers' layouts, and nothing beneath it
//! does. Each function's contract is that of the compiler's call or of the OpenMP routine.

/// Defines C entry points. With `no_mangle` the linker would leave them without a version, so
/// each gets its name from the assembler instead.
macro_rules! export {
    ($($(#[$doc:meta])* fn $name:ident($($argument:ident: $type:ty),* $(,)?) $(-> $result:ty)? $body:block)*) => {$(
        $(#[$doc])*
        #[inline(never)]
        pub unsafe extern "C" fn $name($($argument: $type),*) $(-> $result)? $body

        std::arch::global_asm!(
            concat!(".globl ", stringify!($name)),
            concat!(".set ", stringify!($name), ", {}"),
            sym $name,
        );
    )*};
}

mod asynchronous;
mod clauses;
mod constructs;
mod devices;
mod mapper;
mod memory;
mod registration;
mod section;
