//! The descriptor in which a program or library hands over its images.

use std::ffi::{CStr, c_char};

use bytemuck::AnyBitPattern;
use lighter_core::HostAddr;
use lighter_runtime::library::{self, Contents};
use lighter_runtime::requires::Requirements;
use lighter_tool_api::tool::Caller;

const INDIRECT: u32 = 0x8;
const REQUIRES: u32 = 0x10;
const VIRTUAL_TABLE: u32 = 0x20;
const KIND_OPENMP: u16 = 1;

/// What the compiler's constructor registers.
#[repr(C)]
pub struct Descriptor {
    image_count: i32,
    images: *const DeviceImage,
    entries: *const u8,
    entries_end: *const u8,
}

#[repr(C)]
struct DeviceImage {
    start: *const u8,
    end: *const u8,
    entries: [usize; 2],
}

/// An entry from clang 20 on, and from flang.
#[derive(Clone, Copy, AnyBitPattern)]
#[repr(C)]
struct Entry {
    zero: u64,
    version: u16,
    kind: u16,
    flags: u32,
    addr: usize,
    name: usize,
    size: usize,
    data: u64,
    auxiliary: usize,
}

#[derive(Clone, Copy, AnyBitPattern)]
#[repr(C)]
struct Clang19Entry {
    addr: usize,
    name: usize,
    size: usize,
    flags: u32,
    data: u32,
}

impl From<Clang19Entry> for Entry {
    fn from(Clang19Entry { addr, name, size, flags, data }: Clang19Entry) -> Self {
        let (kind, data) = (KIND_OPENMP, data.into());
        Self { zero: 0, version: 1, kind, flags, addr, name, size, data, auxiliary: 0 }
    }
}

/// # Safety
/// The bytes between the two pointers are the library's own.
unsafe fn between(start: *const u8, end: *const u8) -> &'static [u8] {
    let size = (end as usize).saturating_sub(start as usize);
    // SAFETY: the caller vouches for the bytes.
    if start.is_null() { &[] } else { unsafe { std::slice::from_raw_parts(start, size) } }
}

fn entries<T: AnyBitPattern>(table: &[u8]) -> impl Iterator<Item = T> {
    table.chunks_exact(size_of::<T>()).map(bytemuck::pod_read_unaligned)
}

/// Tells the two layouts apart by the first entry. From clang 20 on, its first word is zero. In
/// clang 19 that word is an address, which only a `requires` entry lacks. Such an entry ends in its
/// flags and a few bits of data, where the later layout has the address of a name.
fn is_clang_19(table: &[u8]) -> bool {
    entries::<Clang19Entry>(table).next().is_some_and(|first| {
        first.addr != 0 || (first.size, first.flags) == (0, REQUIRES) && first.data < 0x100
    })
}

/// # Safety
/// The entry's name is a C string.
unsafe fn add(contents: &mut Contents, entry: Entry) {
    if entry.version != 1 {
        let version = entry.version;
        lighter_runtime::fatal(format_args!(
            "offload entry version {version} is from a compiler that lighter does not know; \
             it serves LLVM 19's entries and version 1 (LLVM 20 to 23)"
        ));
    }
    // SAFETY: the caller vouches for the name.
    let name = || unsafe { CStr::from_ptr(entry.name as *const c_char) };
    let addr = HostAddr(entry.addr);
    match entry {
        Entry { kind, .. } if kind != KIND_OPENMP => {}
        Entry { flags, data, .. } if flags & REQUIRES != 0 => {
            contents.requirements.push(Requirements {
                reverse_offload: data & 0x2 != 0,
                unified_address: data & 0x4 != 0,
                unified_shared_memory: data & 0x8 != 0,
            })
        }
        Entry { addr: 0, .. } => {}
        Entry { flags, size, .. } if flags & (INDIRECT | VIRTUAL_TABLE) != 0 => {
            contents.indirect.push((addr.range(size), name()))
        }
        Entry { size: 0, .. } => contents.kernels.push((addr, name())),
        Entry { size, .. } => contents.globals.push((addr.range(size), name())),
    }
}

/// # Safety
/// The descriptor is the compiler's.
unsafe fn read(descriptor: &Descriptor) -> Contents {
    let mut contents = Contents::default();
    // SAFETY: a compiler's descriptor, and all that it points at, are constants of its library.
    unsafe {
        let images =
            (0..descriptor.image_count as isize).map(|index| &*descriptor.images.offset(index));
        contents.images = images.map(|image| between(image.start, image.end)).collect();
        let table = between(descriptor.entries, descriptor.entries_end);
        if is_clang_19(table) {
            entries::<Clang19Entry>(table).for_each(|entry| add(&mut contents, entry.into()));
        } else {
            entries(table).for_each(|entry| add(&mut contents, entry));
        }
    }
    contents
}

export! {
    /// Registers a program's or a library's images, from its constructor.
    fn __tgt_register_lib(descriptor: *const Descriptor) {
        // SAFETY: the compiler passes its descriptor, and unregisters it in an exit handler.
        unsafe { library::register(descriptor as usize, read(&*descriptor)) }
    }

    /// Called when that library is closed, or the process exits.
    fn __tgt_unregister_lib(descriptor: *const Descriptor) {
        library::unregister(descriptor as usize);
    }

    /// Registers a server for further RPC opcodes, as flang 23's runtime does for `print`.
    fn __tgt_register_rpc_callback(callback: Option<lighter_runtime::RpcCallback>) {
        // SAFETY: the caller vouches for the callback.
        callback.into_iter().for_each(|callback| unsafe { lighter_runtime::register_rpc_callback(callback) });
    }

    /// What clang 23's images for the simulator call with a function's or a virtual table's address.
    fn __llvm_omp_indirect_call_lookup[caller](addr: usize) -> usize {
        lighter_runtime::indirect::look_up(Caller::from(caller).0, addr)
    }
}
