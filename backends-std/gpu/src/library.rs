//! Drivers that are opened at run time.

use std::ffi::CStr;

use libloading::Library;
use lighter_device_api::Error;
use lighter_os::log::{self, Component, Topic};

/// Declares a table of a driver's functions, each of which returns a 32-bit status.
///
/// Each gets an unsafe method that passes its name and any status but zero to `self.failure`.
/// A status is never an enum, since a newer driver has codes that no header here names.
/// After the soname comes the function that gives the words for a status, if there is one.
#[macro_export]
macro_rules! driver_api {
    (
        $table:ident, $soname:literal $(, $describe:ident)?;
        $(fn $name:ident($($argument:ident: $type:ty),* $(,)?);)*
    ) => {
        /// The driver's functions.
        #[allow(non_snake_case)]
        pub struct $table {
            /// The driver, for the functions that return no status.
            #[allow(dead_code)]
            pub library: $crate::library::Symbols,
            $($describe: unsafe extern "C" fn(u32, *mut *const std::ffi::c_char) -> u32,)?
            $($name: unsafe extern "C" fn($($type),*) -> u32,)*
        }

        #[allow(non_snake_case, clippy::too_many_arguments)]
        impl $table {
            /// Opens the driver for the life of the process, and finds every function.
            pub fn open() -> Result<&'static Self, lighter_device_api::Error> {
                Self::bind($crate::library::open($soname)?)
            }

            /// Finds every function among some that have the vendor's names and types.
            pub fn bind(library: $crate::library::Symbols) -> Result<&'static Self, lighter_device_api::Error> {
                // SAFETY: the types are those of the vendor's header.
                let table = unsafe {
                    Self {
                        library,
                        $($name: $crate::library::function(library, stringify!($name))?,)*
                        $($describe: $crate::library::function(library, stringify!($describe))?,)?
                    }
                };
                Ok(Box::leak(Box::new(table)))
            }

            $(
                /// The driver's words for a status.
                pub fn text(&self, code: u32) -> Option<&'static str> {
                    let mut text = std::ptr::null();
                    // SAFETY: it stores the address of a constant string, if it knows the code.
                    unsafe {
                        (self.$describe)(code, &raw mut text);
                        text.as_ref().and_then(|_| std::ffi::CStr::from_ptr(text).to_str().ok())
                    }
                }
            )?

            $(
                #[inline]
                pub unsafe fn $name(&self, $($argument: $type),*) -> $crate::Result {
                    // SAFETY: the caller meets the driver's conditions.
                    match unsafe { (self.$name)($($argument),*) } {
                        0 => Ok(()),
                        code => Err(self.failure(stringify!($name), code)),
                    }
                }
            )*
        }
    };
}

/// Declares a vendor's constants and structs under their C names, and `LAYOUT`, which lets a test
/// hold them against the vendor's header. Fields are integers, and pointers are `usize`.
#[macro_export]
macro_rules! vendor_types {
    (
        $(const $constant:ident = $value:expr;)*
        $(struct $name:ident { $($field:ident: $type:ty),* $(,)? })*
    ) => {
        $(#[allow(non_upper_case_globals)] pub const $constant: u32 = $value;)*
        $(
            #[repr(C)]
            #[derive(Clone, Copy)]
            #[allow(non_camel_case_types, non_snake_case)]
            pub struct $name { $(pub $field: $type),* }

            impl Default for $name {
                fn default() -> Self {
                    // SAFETY: every field is made of integers.
                    unsafe { std::mem::zeroed() }
                }
            }
        )*

        /// C expressions, each with the value that this back end takes it to have.
        pub const LAYOUT: &[(&str, usize)] = &[
            $((stringify!($constant), $constant as usize),)*
            $(
                (concat!("sizeof(", stringify!($name), ")"), size_of::<$name>()),
                $(
                    (
                        concat!("offsetof(", stringify!($name), ", ", stringify!($field), ")"),
                        std::mem::offset_of!($name, $field),
                    ),
                    (
                        concat!("sizeof(((", stringify!($name), "*)0)->", stringify!($field), ")"),
                        size_of::<$type>(),
                    ),
                )*
            )*
        ];
    };
}

/// Finds the address of a driver's function by its name.
pub type Symbols = &'static (dyn Fn(&str) -> Result<*const (), Error> + Sync);

/// Opens a driver, which then stays loaded.
pub fn open(soname: &str) -> Result<Symbols, Error> {
    // SAFETY: a vendor's driver may be initialised at any time.
    let library = unsafe { Library::new(soname) }.map_err(explain)?;
    // SAFETY: any symbol has an address.
    let find = move |name: &str| Ok(*unsafe { library.get::<*const ()>(name) }.map_err(explain)?);
    Ok(Box::leak(Box::new(find)))
}

/// Finds a driver's function.
///
/// # Safety
/// `F` must be its type.
pub unsafe fn function<F: Copy>(library: Symbols, name: &str) -> Result<F, Error> {
    const { assert!(size_of::<F>() == size_of::<*const ()>()) };
    // SAFETY: the caller vouches for the type, and the library is never closed.
    Ok(unsafe { std::mem::transmute_copy(&library(name)?) })
}

/// The dynamic loader's own words, which name the file and the symbol.
fn explain(error: libloading::Error) -> Error {
    Error::Other(std::error::Error::source(&error).unwrap_or(&error).to_string())
}

/// What `call` stores through the pointer that it is given.
pub fn output<T: Default>(call: impl FnOnce(*mut T) -> crate::Result) -> crate::Result<T> {
    let mut value = T::default();
    call(&raw mut value).map(|()| value)
}

/// `None` in place of the driver's error `code`.
pub fn unless<T>(code: u32, result: crate::Result<T>) -> crate::Result<Option<T>> {
    match result {
        Err(lighter_core::DeviceError::Driver(error)) if error.code == code.into() => Ok(None),
        result => result.map(Some),
    }
}

/// Notes the failure of a call that nobody can act on, such as one that gives something back.
pub fn tolerate(component: Component, result: crate::Result) {
    if let (Err(error), true) = (result, log::selected(component, Topic::Error, 1)) {
        log::debug(component, error);
    }
}

/// The text in a buffer that a driver has filled.
pub fn text(buffer: &[u8]) -> String {
    let bytes = CStr::from_bytes_until_nul(buffer).map_or(buffer, CStr::to_bytes);
    String::from_utf8_lossy(bytes).trim().to_owned()
}

/// A UUID in its usual form, after `GPU-`.
pub fn uid(uuid: [u8; 16]) -> String {
    let hex = format!("{:032x}", u128::from_be_bytes(uuid));
    format!("GPU-{}-{}-{}-{}-{}", &hex[..8], &hex[8..12], &hex[12..16], &hex[16..20], &hex[20..])
}
