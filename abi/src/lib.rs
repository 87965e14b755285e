//! libomptarget's C entry points. This crate knows the compilers' layouts, and nothing beneath it
//! does. Each function's contract is that of the compiler's call or of the OpenMP routine.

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

mod allocators;
mod asynchronous;
mod compiler;
mod constructs;
mod data_regions;
mod devices;
mod flang;
mod interop;
mod lifecycle;
mod map_args;
mod mapper;
mod memory;
mod offload;
mod records;
mod registration;
mod section;
mod spaces;

#[global_allocator]
static HEAP: lighter_os::heap::Heap = lighter_os::heap::Heap;
