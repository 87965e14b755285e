//! The C entry points, in a folder for each interface. This crate knows the compilers' layouts, and
//! nothing beneath it does. Each function's contract is that of the compiler's call or of the routine.

/// Defines C entry points. With `no_mangle` the linker would leave them without a version, so
/// each gets its name from the assembler instead. `fn name[caller](...)` also gets its return
/// address.
macro_rules! export {
    ($($(#[$doc:meta])* fn $name:ident$([$caller:ident])?($($argument:ident: $type:ty),* $(,)?) $(-> $result:ty)? $body:block)*) => {$(
        $(#[$doc])*
        #[inline(never)]
        pub unsafe extern "C" fn $name($($caller: crate::caller::ReturnAddress,)? $($argument: $type),*) $(-> $result)? $body

        symbol!($name $($caller)?);
    )*};
}

#[macro_use]
mod caller;

mod offload;
mod omptarget;

#[global_allocator]
static HEAP: lighter_os::heap::Heap = lighter_os::heap::Heap;
