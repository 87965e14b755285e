//! Finds a libLLVM that can read some bitcode, and the functions of its C interface.

use std::ffi::{c_char, c_int, c_uint, c_void};
use std::ops::RangeInclusive;
use std::sync::{Mutex, PoisonError};

use libloading::Library;
use lighter_device_api::Error;
use lighter_image::bitstream::{self, Block, Item, Stream};
use lighter_os::{debug, settings};

/// The versions of LLVM that lighter serves.
const KNOWN: RangeInclusive<u32> = 19..=23;
const SETTING: &str = "LIGHTER_JIT_LLVM";
const IDENTIFICATION_BLOCK: u64 = 13;

/// Any of LLVM's objects.
pub type Ref = *mut c_void;
/// Where LLVM leaves a message that the caller must dispose of.
type Message = *mut *mut c_char;

macro_rules! functions {
    ($(fn $name:ident($($type:ty),*) $(-> $result:ty)?;)*) => {
        /// A libLLVM, which stays loaded.
        #[allow(non_snake_case)]
        pub struct Llvm {
            library: Library,
            $(pub $name: unsafe extern "C" fn($($type),*) $(-> $result)?,)*
        }

        impl Llvm {
            fn find(library: Library) -> Result<Self, libloading::Error> {
                // SAFETY: the types are those of LLVM's headers, and the table keeps the library.
                unsafe { Ok(Self { $($name: *library.get(stringify!($name))?,)* library }) }
            }
        }
    };
}

functions! {
    fn LLVMGetVersion(*mut c_uint, *mut c_uint, *mut c_uint);
    fn LLVMDisposeMessage(*mut c_char);
    fn LLVMContextCreate() -> Ref;
    fn LLVMContextDispose(Ref);
    fn LLVMContextSetDiagnosticHandler(Ref, unsafe extern "C" fn(Ref, *const c_void), *const c_void);
    fn LLVMGetDiagInfoDescription(Ref) -> *mut c_char;
    fn LLVMGetDiagInfoSeverity(Ref) -> c_uint;
    fn LLVMCreateMemoryBufferWithMemoryRangeCopy(*const u8, usize, *const c_char) -> Ref;
    fn LLVMGetBufferStart(Ref) -> *const u8;
    fn LLVMGetBufferSize(Ref) -> usize;
    fn LLVMDisposeMemoryBuffer(Ref);
    fn LLVMParseIRInContext(Ref, Ref, *mut Ref, Message) -> c_int;
    fn LLVMVerifyModule(Ref, c_uint, Message) -> c_int;
    fn LLVMPrintModuleToFile(Ref, *const c_char, Message) -> c_int;
    fn LLVMGetTarget(Ref) -> *const c_char;
    fn LLVMGetFirstFunction(Ref) -> Ref;
    fn LLVMGetNextFunction(Ref) -> Ref;
    fn LLVMGetStringAttributeAtIndex(Ref, c_uint, *const u8, c_uint) -> Ref;
    fn LLVMGetStringAttributeValue(Ref, *mut c_uint) -> *const u8;
    fn LLVMGetTargetFromTriple(*const c_char, *mut Ref, Message) -> c_int;
    fn LLVMCreateTargetMachine(Ref, *const c_char, *const c_char, *const c_char, c_uint, c_uint, c_uint) -> Ref;
    fn LLVMDisposeTargetMachine(Ref);
    fn LLVMCreatePassBuilderOptions() -> Ref;
    fn LLVMPassBuilderOptionsSetLoopVectorization(Ref, c_int);
    fn LLVMPassBuilderOptionsSetSLPVectorization(Ref, c_int);
    fn LLVMDisposePassBuilderOptions(Ref);
    fn LLVMRunPasses(Ref, *const c_char, Ref, Ref) -> Ref;
    fn LLVMGetErrorMessage(Ref) -> *mut c_char;
    fn LLVMDisposeErrorMessage(*mut c_char);
    fn LLVMTargetMachineEmitToMemoryBuffer(Ref, Ref, c_uint, Message, *mut Ref) -> c_int;
}

impl Llvm {
    /// One that is no older than the compiler of `bitcode`, and as close to it as there is.
    pub fn for_bitcode(bitcode: &[u8]) -> Result<&'static Self, Error> {
        static OPEN: Mutex<Vec<&'static Llvm>> = Mutex::new(Vec::new());
        let major = producer(bitcode).unwrap_or(*KNOWN.start());
        if major > *KNOWN.end() {
            let (first, last) = KNOWN.into_inner();
            return Err(Error::Other(format!(
                "it is bitcode from LLVM {major}, which lighter does not know; it serves LLVM \
                 {first} to {last}"
            )));
        }
        let mut open = OPEN.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(llvm) = open.iter().find(|llvm| llvm.major() >= major) {
            return Ok(llvm);
        }
        let llvm = Box::leak(Box::new(Self::search(major.max(*KNOWN.start()))?));
        open.push(llvm);
        Ok(llvm)
    }

    fn search(major: u32) -> Result<Self, Error> {
        let sonames = || (major..=*KNOWN.end()).map(|major| format!("libLLVM.so.{major}.1"));
        let names = settings::text(SETTING).map_or_else(|| sonames().collect(), |path| vec![path]);
        let mut first = None;
        for name in names {
            match Self::open(&name, major) {
                Ok(llvm) => return Ok(llvm),
                Err(cause) => first = first.or(Some(cause)),
            }
        }
        Err(Error::Other(format!(
            "it is bitcode, which takes libLLVM {major} or later to compile ({}). Install that \
             (on Debian: apt install libllvm{major}), set {SETTING} to its path, or build without \
             -fopenmp-target-jit",
            first.unwrap_or_default()
        )))
    }

    fn open(name: &str, least: u32) -> Result<Self, String> {
        // SAFETY: libLLVM's constructors may run at any time.
        let llvm = unsafe { Library::new(name) }.and_then(Self::find);
        let llvm = llvm.map_err(|e| std::error::Error::source(&e).unwrap_or(&e).to_string())?;
        if llvm.major() < least {
            return Err(format!("{name} is LLVM {}", llvm.major()));
        }
        for target in ["X86", "NVPTX"] {
            for part in ["TargetInfo", "Target", "TargetMC", "AsmPrinter", "AsmParser"] {
                // SAFETY: each takes nothing, and may be called again. A libLLVM that was built
                // without a target says so when it is asked for that.
                unsafe {
                    let name = format!("LLVMInitialize{target}{part}");
                    _ = llvm.library.get::<unsafe extern "C" fn()>(&name).map(|start| start());
                }
            }
        }
        debug!(Omptarget, Module, 1, "Opened {name}, which is LLVM {}", llvm.major());
        Ok(llvm)
    }

    fn major(&self) -> u32 {
        let [mut major, mut minor, mut patch] = [0; 3];
        // SAFETY: each result has a place.
        unsafe { (self.LLVMGetVersion)(&raw mut major, &raw mut minor, &raw mut patch) };
        major
    }
}

/// The major version in the first record of bitcode, which reads `LLVM22.1.8`.
fn producer(bitcode: &[u8]) -> Option<u32> {
    let (mut stream, mut file) = (Stream::default(), Block::file(bitcode));
    let mut block = stream.find(&mut file, IDENTIFICATION_BLOCK).ok()?;
    let Item::Record(record) = stream.next(&mut block).ok()?? else { return None };
    bitstream::text(&record.operands).strip_prefix("LLVM")?.split('.').next()?.parse().ok()
}
