//! The log of launches, by which a test compares two runtimes. A line holds all that a kernel is
//! given, in a form that does not depend on where memory lies.

use std::collections::BTreeMap;
use std::ffi::{CStr, c_char};
use std::fs::File;
use std::io::Write;
use std::ops::Range;
use std::sync::{LazyLock, Mutex};

use lighter_virtual_gpu::driver::{self, Function, Loaded, Status, Stream};

use crate::SUCCESS;

/// Where Linux puts the heap, the stack and the mappings of a position-independent program.
const ADDRESSES: Range<u64> = 0x5500_0000_0000..0x8000_0000_0000;

static LOG: LazyLock<Option<File>> = LazyLock::new(|| {
    let path = std::env::var_os("LIBCUDA_LAUNCHES")?;
    Some(File::options().create(true).append(true).open(path).expect("the log opens"))
});

/// By the address of their handles.
static KERNELS: Mutex<BTreeMap<usize, Kernel>> = Mutex::new(BTreeMap::new());

struct Kernel {
    name: String,
    /// The address and size of its image's device environment; zeros if it has none.
    environment: (usize, usize),
}

#[unsafe(no_mangle)]
unsafe extern "C" fn cuModuleGetFunction(
    function: &mut *const Function,
    module: &Loaded,
    name: *const c_char,
) -> Status {
    // SAFETY: the caller vouches for the name.
    let status = unsafe { driver::cuModuleGetFunction(Some(function), module, name) };
    if status == SUCCESS && LOG.is_some() {
        // SAFETY: likewise.
        let name = unsafe { CStr::from_ptr(name) }.to_string_lossy().into_owned();
        let kernel = Kernel { name, environment: device_environment(module) };
        KERNELS.lock().unwrap().insert(function.addr(), kernel);
    }
    status
}

fn device_environment(module: &Loaded) -> (usize, usize) {
    let (mut address, mut size, name) = (0, 0, c"__omp_rtl_device_environment".as_ptr());
    // SAFETY: the name ends in a zero.
    unsafe { driver::cuModuleGetGlobal_v2(Some(&mut address), Some(&mut size), module, name) };
    (address, size)
}

#[unsafe(no_mangle)]
#[allow(clippy::too_many_arguments)]
unsafe extern "C" fn cuLaunchKernel(
    function: &Function,
    bx: u32,
    by: u32,
    bz: u32,
    tx: u32,
    ty: u32,
    tz: u32,
    shared: u32,
    stream: Option<&Stream>,
    parameters: *const *const u8,
    extra: *const usize,
) -> Status {
    if let Some(mut log) = LOG.as_ref() {
        assert!(parameters.is_null(), "both runtimes pass one buffer");
        let Kernel { name, environment } =
            &KERNELS.lock().unwrap()[&std::ptr::from_ref(function).addr()];
        // SAFETY: the caller vouches for `extra`, and the kernel's image is loaded.
        let (arguments, environment) = unsafe { (words(buffer_in(extra)), words(*environment)) };
        let line = format!(
            "{name} blocks {bx},{by},{bz} threads {tx},{ty},{tz} shared {shared} \
             arguments [{arguments}] environment [{environment}]\n"
        );
        log.write_all(line.as_bytes()).expect("the log takes a line");
    }
    // SAFETY: the caller vouches for the arguments.
    unsafe {
        driver::cuLaunchKernel(function, bx, by, bz, tx, ty, tz, shared, stream, parameters, extra)
    }
}

/// The address and size of a launch's arguments.
///
/// # Safety
/// `extra` is null, or has the key and value of the buffer and then those of its size.
unsafe fn buffer_in(extra: *const usize) -> (usize, usize) {
    // SAFETY: the caller vouches for it.
    match unsafe { extra.cast::<[usize; 4]>().as_ref() } {
        // SAFETY: that value is the address of the size.
        Some(&[_, buffer, _, size]) => (buffer, unsafe { *(size as *const usize) }),
        None => (0, 0),
    }
}

/// # Safety
/// The bytes can be read.
unsafe fn words((address, size): (usize, usize)) -> String {
    // SAFETY: the caller vouches for them.
    let word = |index| unsafe { (address as *const u64).add(index).read_unaligned() };
    (0..size / 8).map(word).map(describe).collect::<Vec<_>>().join(" ")
}

/// The base of a section may lie outside its allocation, so an address is known only by its size.
/// A kernel that uses a wrong one faults.
fn describe(word: u64) -> String {
    if ADDRESSES.contains(&word) { "address".into() } else { format!("{word:#x}") }
}
