//! The calls that a compiler makes for `target`, `target data` and their kin.

use std::ffi::{c_char, c_void};

use lighter_core::device::{Convention, Fallback};
use lighter_core::geometry::Request;
use lighter_core::{Directive, HostAddr, Site};
use lighter_runtime::job::{Call, Job, LaunchRequest};

use super::data_regions;
use super::map_args::{Arrays, MapArgs};
use super::mapper::Mapper;

const NOWAIT: u64 = 0x1;
const FALLBACK_NULL: u64 = 0x4;
const FALLBACK_DEFAULT_MEM: u64 = 0x8;
const STRICT_GRID: u64 = 0x40;

/// A directive's place in the source.
#[repr(C)]
pub struct Ident {
    reserved: [i32; 4],
    source: *const c_char,
}

#[inline(always)]
pub(crate) fn site(ident: Option<&Ident>) -> Site {
    Site(ident.map_or(0, |ident| ident.source as usize))
}

/// The arguments of a launch.
#[repr(C)]
pub struct KernelArguments {
    version: u32,
    count: u32,
    arrays: Arrays,
    trip_count: u64,
    flags: u64,
    teams: [u32; 3],
    threads: [u32; 3],
    shared_bytes: u32,
}

impl KernelArguments {
    #[inline(always)]
    fn request(&self) -> LaunchRequest {
        let Self { mut teams, threads, trip_count, shared_bytes, flags, .. } = *self;
        // -1 says that there is no `teams` construct.
        if teams[0].cast_signed() < 0 {
            teams[0] = 1;
        }
        let grid = Request { teams, threads, trip_count, strict: flags & STRICT_GRID != 0 };
        let fallback = match flags & (FALLBACK_NULL | FALLBACK_DEFAULT_MEM) {
            FALLBACK_NULL => Fallback::Null,
            FALLBACK_DEFAULT_MEM => Fallback::DefaultMem,
            _ => Fallback::Abort,
        };
        LaunchRequest { grid, shared_bytes, fallback }
    }
}

#[cold]
fn unknown_version(version: u32) -> ! {
    lighter_runtime::fatal(format_args!(
        "kernel arguments of version {version} are from a compiler that lighter does not know; \
         it serves version 3 (LLVM 19 to 22) and version 5 (LLVM 23)"
    ))
}

export! {
    /// Runs a `target` region. Returns 0 if it ran, and -1 if the caller is to run it on the host.
    fn __tgt_target_kernel[caller](ident: Option<&Ident>, device: i64, _teams: i32, _threads: i32, id: usize, kernel: &KernelArguments) -> i32 {
        let (convention, count) = match kernel.version {
            3 => (Convention::EnvironmentFirst, kernel.count),
            // The last entry stands for the launch environment.
            5 => (Convention::EnvironmentLast, kernel.count.saturating_sub(1)),
            version => unknown_version(version),
        };
        let nowait = kernel.flags & NOWAIT != 0;
        let call = Call { directive: Directive::Target, site: site(ident), device, nowait, caller: caller.into() };
        // SAFETY: the arguments are the compiler's.
        let (job, args) = unsafe { (Job::open(call), MapArgs::new(count as usize, &kernel.arrays)) };
        let Some(mut job) = job else { return -1 };
        args.decode(&mut job);
        job.launch((HostAddr(id), convention), || kernel.request());
        0
    }

    /// Called by libomp until it clears the handle that a `nowait` construct has left in its task.
    fn __tgt_target_nowait_query(handle: &mut *mut c_void) {
        // SAFETY: only the runtime sets a task's handle.
        unsafe { lighter_runtime::nowait::query(handle) }
    }
}

/// # Safety
/// The arguments are the compiler's.
#[inline(always)]
unsafe fn data(mut call: Call, count: i32, arrays: &Arrays) {
    // SAFETY: the arrays are the compiler's, by the caller's promise.
    let args = unsafe { MapArgs::new(count.max(0) as usize, arrays) };
    if call.device == -1 && !call.nowait {
        call.device = data_regions::default_device(call.directive, args);
    }
    // SAFETY: so are the site and the entries.
    let Some(mut job) = (unsafe { Job::open(call) }) else { return };
    args.decode(&mut job);
    job.run();
    // A `nowait` construct asks for no addresses, and may have left with its scratch space.
    if let (addresses @ [_, ..], false) = (job.parts().1.addresses(), call.nowait) {
        args.return_addresses(addresses);
    }
}

/// The `nowait` forms have four more arguments, for dependences that libomp has resolved already.
macro_rules! data_constructs {
    ($($(#[$doc:meta])* $name:ident: $directive:ident, $nowait:literal;)*) => {export! {$(
        $(#[$doc])*
        fn $name[caller](
            ident: Option<&Ident>,
            device: i64,
            count: i32,
            bases: *mut usize,
            begins: *const usize,
            sizes: *const usize,
            types: *const u64,
            names: *const *const c_char,
            mappers: *const c_void,
        ) {
            let call = Call { directive: Directive::$directive, site: site(ident), device, nowait: $nowait, caller: caller.into() };
            let mappers = mappers.cast::<Option<Mapper>>();
            // SAFETY: the arguments are the compiler's.
            unsafe { data(call, count, &Arrays { bases, begins, sizes, types, names, mappers }) }
        }
    )*}};
}

data_constructs! {
    /// `target enter data`, and the start of `target data`.
    __tgt_target_data_begin_mapper: Enter, false;
    /// `target enter data nowait`.
    __tgt_target_data_begin_nowait_mapper: Enter, true;
    /// `target exit data`, and the end of `target data`.
    __tgt_target_data_end_mapper: Exit, false;
    /// `target exit data nowait`.
    __tgt_target_data_end_nowait_mapper: Exit, true;
    /// `target update`.
    __tgt_target_data_update_mapper: Update, false;
    /// `target update nowait`.
    __tgt_target_data_update_nowait_mapper: Update, true;
}
