//! One module of IR on its way through LLVM.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::ffi::{CStr, CString, c_char, c_int, c_void};
use std::ptr::null_mut;

use lighter_device_api::Error;
use lighter_os::{debug, log};

use crate::llvm::{Llvm, Ref};

const SEVERITY_ERROR: u32 = 0;
const VERIFY_QUIETLY: u32 = 2;
const FUNCTION_ATTRIBUTES: u32 = u32::MAX;
const POSITION_INDEPENDENT: u32 = 2;
const DEFAULT_CODE_MODEL: u32 = 0;

/// What is made, with LLVM's number for that kind of file.
#[derive(Clone, Copy)]
pub enum Output {
    Ptx = 0,
    X86Object = 1,
}

/// What code is generated for.
pub struct Aim {
    pub output: Output,
    pub processor: String,
    pub features: String,
}

/// One of LLVM's objects, with the function that disposes of it.
pub struct Owned(Ref, unsafe extern "C" fn(Ref));

impl Drop for Owned {
    fn drop(&mut self) {
        // SAFETY: the function is the one for this object.
        unsafe { (self.1)(self.0) }
    }
}

/// Collects LLVM's errors, which would otherwise end the process.
struct Diagnostics {
    llvm: &'static Llvm,
    errors: RefCell<Vec<String>>,
}

unsafe extern "C" fn diagnose(info: Ref, diagnostics: *const c_void) {
    // SAFETY: LLVM passes a diagnostic, and the pointer that `parse` gave it.
    let (diagnostics, text, severity) = unsafe {
        let diagnostics = &*diagnostics.cast::<Diagnostics>();
        let llvm = diagnostics.llvm;
        let text = take(llvm, (llvm.LLVMGetDiagInfoDescription)(info));
        (diagnostics, text, (llvm.LLVMGetDiagInfoSeverity)(info))
    };
    match severity {
        SEVERITY_ERROR => diagnostics.errors.borrow_mut().push(text),
        _ => debug!(Omptarget, Module, 2, "LLVM says: {text}"),
    }
}

/// # Safety
/// `message` is null, or one of LLVM's that the caller owns.
unsafe fn take(llvm: &Llvm, message: *mut c_char) -> String {
    if message.is_null() {
        return String::new();
    }
    // SAFETY: the caller's promise.
    unsafe {
        let text = CStr::from_ptr(message).to_string_lossy().trim().to_owned();
        (llvm.LLVMDisposeMessage)(message);
        text
    }
}

fn c_string(text: &str) -> CString {
    CString::new(text.replace('\0', "")).unwrap_or_default()
}

pub struct Module {
    llvm: &'static Llvm,
    raw: Ref,
    /// It owns the module, and goes before the diagnostics do.
    context: Owned,
    diagnostics: Box<Diagnostics>,
}

impl Module {
    /// Reads and verifies IR, as bitcode or as text.
    pub fn parse(llvm: &'static Llvm, ir: &[u8]) -> Result<Self, Error> {
        let diagnostics = Box::new(Diagnostics { llvm, errors: RefCell::default() });
        // SAFETY: the diagnostics outlive the context, and parsing takes over the buffer.
        unsafe {
            let context = Owned((llvm.LLVMContextCreate)(), llvm.LLVMContextDispose);
            let collector = (&raw const *diagnostics).cast();
            (llvm.LLVMContextSetDiagnosticHandler)(context.0, diagnose, collector);
            let (mut module, mut raw) =
                (Self { llvm, raw: null_mut(), context, diagnostics }, null_mut());
            let copy = llvm.LLVMCreateMemoryBufferWithMemoryRangeCopy;
            let buffer = copy(ir.as_ptr(), ir.len(), c"image".as_ptr());
            module.attempt("read", |message| {
                (llvm.LLVMParseIRInContext)(module.context.0, buffer, &raw mut raw, message)
            })?;
            module.raw = raw;
            module.attempt("verify", |text| (llvm.LLVMVerifyModule)(raw, VERIFY_QUIETLY, text))?;
            Ok(module)
        }
    }

    /// Makes a call that may leave a message, and fails if it does or if LLVM diagnosed an error.
    fn attempt(
        &self,
        verb: &str,
        call: impl FnOnce(*mut *mut c_char) -> c_int,
    ) -> Result<(), Error> {
        let mut message = null_mut();
        let failed = call(&raw mut message) != 0;
        // SAFETY: LLVM has left a message there, or nothing.
        let message = unsafe { take(self.llvm, message) };
        let mut errors = self.diagnostics.errors.take();
        errors.extend(failed.then_some(message));
        errors.first().map_or(Ok(()), |cause| Err(refusal(verb, cause)))
    }

    /// The values that its functions have for an attribute.
    pub fn attributes(&self, key: &str) -> BTreeSet<String> {
        let llvm = self.llvm;
        let some = |object: Ref| (!object.is_null()).then_some(object);
        // SAFETY: the functions, their attributes and the values are the module's.
        unsafe {
            let value = |function| {
                let (get, mut length) = (llvm.LLVMGetStringAttributeAtIndex, 0);
                let found = get(function, FUNCTION_ATTRIBUTES, key.as_ptr(), key.len() as u32);
                let text = (llvm.LLVMGetStringAttributeValue)(some(found)?, &raw mut length);
                let text =
                    (length > 0).then(|| std::slice::from_raw_parts(text, length as usize))?;
                Some(String::from_utf8_lossy(text).into())
            };
            let first = some((llvm.LLVMGetFirstFunction)(self.raw));
            let next = |&function: &Ref| some((llvm.LLVMGetNextFunction)(function));
            std::iter::successors(first, next).filter_map(value).collect()
        }
    }

    /// A code generator for the module's triple.
    pub fn machine(&self, aim: &Aim, level: u32) -> Result<Owned, Error> {
        let (llvm, mut target) = (self.llvm, null_mut());
        let [processor, features] = [&aim.processor, &aim.features].map(|text| c_string(text));
        // SAFETY: the triple is the module's, and the strings outlive the calls.
        unsafe {
            let triple = (llvm.LLVMGetTarget)(self.raw);
            self.attempt("compile", |message| {
                (llvm.LLVMGetTargetFromTriple)(triple, &raw mut target, message)
            })?;
            let machine = (llvm.LLVMCreateTargetMachine)(
                target,
                triple,
                processor.as_ptr(),
                features.as_ptr(),
                level,
                POSITION_INDEPENDENT,
                DEFAULT_CODE_MODEL,
            );
            Ok(Owned(machine, llvm.LLVMDisposeTargetMachine))
        }
    }

    /// Runs the pipeline that clang runs at this level.
    pub fn optimize(&self, machine: &Owned, level: u32) -> Result<(), Error> {
        let (llvm, passes) = (self.llvm, c_string(&format!("default<O{level}>")));
        // SAFETY: the objects are alive, and reading an error's message consumes the error.
        unsafe {
            let options =
                Owned((llvm.LLVMCreatePassBuilderOptions)(), llvm.LLVMDisposePassBuilderOptions);
            (llvm.LLVMPassBuilderOptionsSetLoopVectorization)(options.0, (level > 1).into());
            (llvm.LLVMPassBuilderOptionsSetSLPVectorization)(options.0, (level > 1).into());
            let error = (llvm.LLVMRunPasses)(self.raw, passes.as_ptr(), machine.0, options.0);
            if !error.is_null() {
                let message = (llvm.LLVMGetErrorMessage)(error);
                let refusal = refusal("optimize", &CStr::from_ptr(message).to_string_lossy());
                (llvm.LLVMDisposeErrorMessage)(message);
                return Err(refusal);
            }
        }
        self.attempt("optimize", |_| 0)
    }

    /// Writes the IR as text; `-` is stdout. A failure is only a warning.
    pub fn print_to(&self, path: &str) {
        let (print, name) = (self.llvm.LLVMPrintModuleToFile, c_string(path));
        // SAFETY: the module is alive.
        let printed = self.attempt("save", |text| unsafe { print(self.raw, name.as_ptr(), text) });
        if let Err(error) = printed {
            log::warning(format_args!("{path:?}: {error}"));
        }
    }

    pub fn emit(&self, machine: &Owned, output: Output) -> Result<Vec<u8>, Error> {
        let (llvm, mut buffer) = (self.llvm, null_mut());
        // SAFETY: the objects are alive, and the call makes a buffer whether or not it fails.
        unsafe {
            let emit = llvm.LLVMTargetMachineEmitToMemoryBuffer;
            let emitted = self.attempt("compile", |message| {
                emit(machine.0, self.raw, output as u32, message, &raw mut buffer)
            });
            let buffer = Owned(buffer, llvm.LLVMDisposeMemoryBuffer);
            emitted?;
            let start = (llvm.LLVMGetBufferStart)(buffer.0);
            Ok(std::slice::from_raw_parts(start, (llvm.LLVMGetBufferSize)(buffer.0)).to_vec())
        }
    }
}

fn refusal(verb: &str, cause: &str) -> Error {
    Error::Other(format!("LLVM cannot {verb} the IR: {cause}"))
}
