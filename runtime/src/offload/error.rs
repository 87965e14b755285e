//! Why a call of liboffload failed.

use std::fmt::Display;

use lighter_core::{Cause, DeviceError};

use crate::Failure;

/// Those of liboffload's error codes that lighter returns.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[repr(u32)]
#[allow(missing_docs)]
pub enum Code {
    InvalidBinary = 3,
    InvalidNullPointer = 4,
    InvalidArgument = 5,
    NotFound = 6,
    OutOfResources = 7,
    InvalidSize = 8,
    InvalidEnumeration = 9,
    InvalidValue = 11,
    Unsupported = 13,
    BackendFailure = 17,
    Uninitialized = 18,
    InvalidNullHandle = 19,
    InvalidPlatform = 20,
    InvalidDevice = 21,
    InvalidQueue = 22,
    InvalidEvent = 23,
    SymbolKind = 24,
}

/// A code, and the cause in a phrase.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Error(pub Code, pub String);

/// The outcome of a call. With the error boxed, a success is returned in registers.
pub type Result<T = ()> = std::result::Result<T, Box<Error>>;

impl Code {
    /// An error with this code.
    #[cold]
    pub fn because(self, details: impl Display) -> Box<Error> {
        Box::new(Error(self, details.to_string()))
    }

    /// Fails with this code if `condition` is false.
    #[inline]
    pub fn unless(self, condition: bool, details: impl Display) -> Result {
        if condition { Ok(()) } else { Err(self.because(details)) }
    }

    /// The error for a handle that names no object of this kind.
    #[cold]
    pub(super) fn bad_handle(self, handle: usize, kind: &str) -> Box<Error> {
        match handle {
            0 => Self::InvalidNullHandle.because(format_args!("the {kind} handle is null")),
            _ => self.because(format_args!("the handle is not that of a live {kind}")),
        }
    }
}

impl From<DeviceError> for Box<Error> {
    fn from(error: DeviceError) -> Self {
        match error {
            DeviceError::OutOfMemory => Code::OutOfResources.because(error),
            DeviceError::Unsupported(_) => Code::Unsupported.because(error),
            _ => Code::BackendFailure.because(error),
        }
    }
}

impl From<Failure> for Box<Error> {
    fn from(failure: Failure) -> Self {
        match &failure {
            Failure::Engine(error) if let Cause::Device(error) = error.cause => error.into(),
            _ => Code::BackendFailure.because(failure),
        }
    }
}
