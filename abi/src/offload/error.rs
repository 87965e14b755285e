//! liboffload's results: null, or a code and a text that stay valid for good.

use std::collections::BTreeMap;
use std::ffi::{CStr, CString, c_char};
use std::fmt::{self, Display, Formatter};
use std::mem::MaybeUninit;
use std::sync::Mutex;

use lighter_core::text::source::Text;
use lighter_core::{Cause, DeviceError};
use lighter_os::debug;
use lighter_runtime::{Failure, lock};

/// Results are never freed, so beyond this many different ones only the code is kept.
const MOST_TEXTS: usize = 4096;

/// The values of `ol_errc_t` that lighter returns.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[repr(u32)]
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

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Error(Code, String);

pub type Result<T = ()> = std::result::Result<T, Error>;

/// Where a call puts a value.
pub type Out<'a, T> = Option<&'a mut MaybeUninit<T>>;

/// `ol_error_struct_t`
#[repr(C)]
pub struct Record {
    code: Code,
    details: usize,
}

/// `ol_result_t`
pub type Status = Option<&'static Record>;

/// `ol_code_location_t`
#[repr(C)]
pub struct CodeLocation {
    _function: *const c_char,
    file: *const c_char,
    line: u32,
    column: u32,
}

impl Code {
    pub fn because(self, details: impl Display) -> Error {
        Error(self, details.to_string())
    }

    pub fn unless(self, condition: bool, details: impl Display) -> Result {
        if condition { Ok(()) } else { Err(self.because(details)) }
    }

    fn of(error: DeviceError) -> Self {
        match error {
            DeviceError::OutOfMemory => Self::OutOfResources,
            DeviceError::Unsupported(_) => Self::Unsupported,
            _ => Self::BackendFailure,
        }
    }
}

impl From<DeviceError> for Error {
    fn from(error: DeviceError) -> Self {
        Code::of(error).because(error)
    }
}

impl From<Failure> for Error {
    fn from(failure: Failure) -> Self {
        match &failure {
            Failure::Engine(error) if let Cause::Device(error) = error.cause => error.into(),
            _ => Code::BackendFailure.because(failure),
        }
    }
}

/// A pointer argument that may not be null.
pub fn required<T>(pointer: Option<T>, name: &str) -> Result<T> {
    pointer.ok_or_else(|| Code::InvalidNullPointer.because(format_args!("{name} is null")))
}

/// The same, for an address.
pub fn address(addr: usize, name: &str) -> Result<usize> {
    required((addr != 0).then_some(addr), name)
}

/// The error for a value that an enumeration does not have.
pub fn unknown(enumeration: &str, value: u32) -> Error {
    Code::InvalidEnumeration.because(format_args!("{value} is no {enumeration}"))
}

/// Logs a call, and turns its result into C's.
pub fn status(function: &str, at: Option<&CodeLocation>, result: Result) -> Status {
    let at = At(at.filter(|at| !at.file.is_null()));
    debug!(Omptarget, Interface, 1, "{function}{at}");
    let error = result.err()?;
    debug!(Omptarget, Error, 1, "{function}{at} failed with {:?}: {}", error.0, error.1);
    Some(intern(error))
}

fn intern(mut error: Error) -> &'static Record {
    static RECORDS: Mutex<BTreeMap<Error, &'static Record>> = Mutex::new(BTreeMap::new());
    let mut records = lock(&RECORDS);
    if records.len() >= MOST_TEXTS && !records.contains_key(&error) {
        error.1 = "LIBOFFLOAD_DEBUG=Error shows the details".into();
    }
    records.entry(error).or_insert_with_key(|Error(code, details)| {
        let details = CString::new(details.replace('\0', " ")).unwrap_or_default();
        Box::leak(Box::new(Record { code: *code, details: details.into_raw() as usize }))
    })
}

struct At<'a>(Option<&'a CodeLocation>);

impl Display for At<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let Some(&CodeLocation { file, line, column, .. }) = self.0 else { return Ok(()) };
        // SAFETY: only the program makes a location, and promises a C string.
        write!(f, " at {}:{line}:{column}", Text(unsafe { CStr::from_ptr(file) }.to_bytes()))
    }
}
