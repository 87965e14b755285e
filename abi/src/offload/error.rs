//! Checks of arguments, and liboffload's results: null, or a code and a text that stay valid for good.

use std::collections::BTreeMap;
use std::ffi::{CStr, CString, c_char};
use std::fmt::{self, Display, Formatter};
use std::mem::MaybeUninit;
use std::sync::Mutex;

use lighter_core::text::source::Text;
use lighter_os::debug;
use lighter_runtime::lock;
use lighter_runtime::offload::{Code, Error, Result};

/// Results are never freed, so beyond this many different ones only the code is kept.
const MOST_TEXTS: usize = 4096;

/// Where a call puts a value.
pub type Out<'a, T> = Option<&'a mut MaybeUninit<T>>;

/// `ol_error_struct_t`
#[repr(C)]
pub struct ErrorStruct {
    code: Code,
    details: usize,
}

/// `ol_result_t`
pub type Status = Option<&'static ErrorStruct>;

/// `ol_code_location_t`
#[repr(C)]
pub struct CodeLocation {
    _function: *const c_char,
    file: *const c_char,
    line: u32,
    column: u32,
}

/// A pointer argument that may not be null.
pub fn required<T>(pointer: Option<T>, name: &str) -> Result<T> {
    pointer.ok_or_else(|| Code::InvalidNullPointer.because(format_args!("{name} is null")))
}

/// An address argument that may not be null.
pub fn address(addr: usize, name: &str) -> Result<usize> {
    required((addr != 0).then_some(addr), name)
}

/// A size argument that is no negative number.
pub fn length(size: usize, name: &str) -> Result<usize> {
    Code::InvalidSize.unless(size.cast_signed() >= 0, format_args!("{name} is negative"))?;
    Ok(size)
}

/// Does `work` only if there is a place for its value, and puts that there.
pub fn answer<T>(out: Out<'_, T>, name: &str, work: impl FnOnce() -> Result<T>) -> Result {
    required(out, name)?.write(work()?);
    Ok(())
}

/// The error for a value that an enumeration does not have.
pub fn unknown(enumeration: &str, value: u32) -> Box<Error> {
    Code::InvalidEnumeration.because(format_args!("{value} is no {enumeration}"))
}

/// Logs a call, and turns its result into C's.
#[inline]
pub fn status(function: &str, at: Option<&CodeLocation>, result: Result) -> Status {
    let at = At(at.filter(|at| !at.file.is_null()));
    debug!(Omptarget, Interface, 1, "{function}{at}");
    let error = result.err()?;
    debug!(Omptarget, Error, 1, "{function}{at} failed with {:?}: {}", error.0, error.1);
    Some(intern(*error))
}

#[cold]
fn intern(mut error: Error) -> &'static ErrorStruct {
    static INTERNED: Mutex<BTreeMap<Error, &'static ErrorStruct>> = Mutex::new(BTreeMap::new());
    let mut interned = lock(&INTERNED);
    if interned.len() >= MOST_TEXTS && !interned.contains_key(&error) {
        error.1 = "LIBOFFLOAD_DEBUG=Error shows the details".into();
    }
    interned.entry(error).or_insert_with_key(|Error(code, details)| {
        let details = CString::new(details.replace('\0', " ")).unwrap_or_default();
        Box::leak(Box::new(ErrorStruct { code: *code, details: details.into_raw() as usize }))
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
