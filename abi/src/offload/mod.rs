//! liboffload's C API (`OffloadAPI.h`), over the same devices and pools as the OpenMP entry points.

/// Defines `ol*` functions, each with its `WithCodeLoc` twin. A body returns a `Result`.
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
                    // SAFETY: the twin has the same contract, and its location is optional.
                    unsafe { located($($argument,)* None) }
                }
            }

            #[inline(never)]
            unsafe extern "C" fn located($($argument: $type,)* at: Option<&CodeLocation>) -> Status {
                let _deferred = lighter_os::cancellation::defer();
                let call = || -> lighter_runtime::offload::Result { $body };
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

/// Defines `olGet*Info` and `olGet*InfoSize` from a function that gives a property's bytes.
macro_rules! info_api {
    ($get:ident, $size:ident, $query:ident) => {
        api! {
            /// Copies out a property.
            fn $get(subject: usize, property: u32, room: usize, out: *mut u8) {
                let value = $query(subject, property)?;
                let too_small = format_args!("PropSize is {room}, and the value takes {}", value.len());
                lighter_runtime::offload::Code::InvalidSize.unless(value.len() <= room, too_small)?;
                error::address(out as usize, "PropValue")?;
                // SAFETY: the program gives `room` bytes at `out`.
                unsafe { out.copy_from_nonoverlapping(value.as_ptr(), value.len()) };
                Ok(())
            }

            /// The bytes that a property takes.
            fn $size(subject: usize, property: u32, out: Out<'_, usize>) {
                let size = $query(subject, property)?.len();
                answer(out, "PropSizeRet", || Ok(size))
            }
        }
    };
}

mod device;
mod error;
mod memory;
mod program;
mod queue;

/// A property as C reads it.
fn bytes(value: impl bytemuck::NoUninit) -> Vec<u8> {
    bytemuck::bytes_of(&value).into()
}
