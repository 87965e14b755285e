//! liboffload's C API (`OffloadAPI.h`), over the same devices and pools as the OpenMP entry points.

/// Defines `ol*` functions, each with its `WithCodeLoc` twin. A body returns an [`error::Result`].
macro_rules! api {
    ($($(#[$doc:meta])* fn $name:ident($($argument:ident: $type:ty),* $(,)?) $body:block)*) => {$(
        $(#[$doc])*
        #[allow(non_snake_case)]
        mod $name {
            use super::*;
            use $crate::offload::error::{self, CodeLocation, Status};

            export! {
                /// The call without a location.
                fn $name($($argument: $type),*) -> Status {
                    // SAFETY: the program's promise.
                    unsafe { located($($argument,)* None) }
                }
            }

            #[inline(never)]
            unsafe extern "C" fn located($($argument: $type,)* at: Option<&CodeLocation>) -> Status {
                let _deferred = lighter_os::cancellation::defer();
                let call = || -> error::Result { $body };
                error::status(stringify!($name), at, call())
            }

            std::arch::global_asm!(
                concat!(".globl ", stringify!($name), "WithCodeLoc"),
                concat!(".set ", stringify!($name), "WithCodeLoc, {}"),
                sym located,
            );
        }
    )*};
}

/// Defines `olGet*Info` and `olGet*InfoSize` from a function that gives a [`value::Value`].
macro_rules! info_api {
    ($get:ident, $size:ident, $query:ident) => {
        api! {
            /// Copies out a property.
            fn $get(subject: usize, property: u32, size: usize, out: *mut u8) {
                // SAFETY: the program's promise.
                unsafe { $query(subject, property)?.write(size, out) }
            }

            /// The bytes that a property takes.
            fn $size(subject: usize, property: u32, out: Out<'_, usize>) {
                let size = $query(subject, property)?.size();
                required(out, "PropSizeRet")?.write(size);
                Ok(())
            }
        }
    };
}

mod device;
mod error;
mod memory;
mod program;
mod queue;
mod session;
mod value;
