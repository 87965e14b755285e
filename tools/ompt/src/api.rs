//! The constants and layouts of OpenMP's tools interface that concern devices.

use std::ffi::{c_char, c_void};

/// `ompt_data_t`
pub type Data = u64;
/// `ompt_function_lookup_t`
pub type Lookup = unsafe extern "C" fn(*const c_char) -> *const c_void;

/// `ompt_start_tool_result_t`
#[repr(C)]
pub struct Connection {
    pub(crate) initialize: unsafe extern "C" fn(Lookup, i32, *mut Data) -> i32,
    pub(crate) finalize: extern "C" fn(*mut Data),
    pub(crate) data: Data,
}

/// `ompt_scope_endpoint_t`
#[derive(Clone, Copy, PartialEq, Eq)]
#[repr(u32)]
pub enum Endpoint {
    Begin = 1,
    End = 2,
}

/// `ompt_target_data_op_t`
#[derive(Clone, Copy, PartialEq, Eq)]
#[repr(u32)]
pub enum DataKind {
    Allocate = 1,
    ToDevice = 2,
    FromDevice = 3,
    Delete = 4,
    Associate = 5,
    Disassociate = 6,
    Memset = 8,
}

/// What `nowait` adds to an `ompt_target_t`.
pub const NOWAIT: u32 = 8;

/// `ompt_set_result_t`
pub mod set {
    pub const ERROR: u32 = 0;
    pub const NEVER: u32 = 1;
    pub const ALWAYS: u32 = 5;
}

/// A member of `ompt_callbacks_t`, with the type of its function.
pub trait Callback {
    const CODE: u32;
    type Function: Copy;
}

macro_rules! callbacks {
    ($($name:ident = $code:literal: fn($($type:ty),*);)*) => {$(
        pub struct $name;

        impl Callback for $name {
            const CODE: u32 = $code;
            type Function = extern "C" fn($($type),*);
        }
    )*};
}

callbacks! {
    Target = 8: fn(u32, Endpoint, i32, *mut Data, u64, usize);
    DataOp = 9: fn(u64, u64, DataKind, usize, i32, usize, i32, usize, usize);
    Submit = 10: fn(u64, u64, u32);
    Initialize = 12: fn(i32, *const c_char, *const c_void, Lookup, *const c_char);
    Finalize = 13: fn(i32);
    Load = 14: fn(i32, *const c_char, i64, usize, usize, usize, usize, u64);
    TargetEmi = 33: fn(u32, Endpoint, i32, *mut Data, *mut Data, *mut Data, usize);
    DataOpEmi = 34: fn(Endpoint, *mut Data, *mut Data, *mut u64, DataKind, usize, i32, usize, i32, usize, usize);
    SubmitEmi = 35: fn(Endpoint, *mut Data, *mut u64, u32);
}

/// `ompt_record_ompt_t`
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Record {
    pub code: u32,
    pub time: u64,
    pub thread: u64,
    pub target: u64,
    pub body: Body,
}

#[derive(Clone, Copy)]
#[repr(C)]
pub union Body {
    pub target: TargetRecord,
    pub data: DataRecord,
    pub kernel: KernelRecord,
}

#[derive(Clone, Copy)]
#[repr(C)]
pub struct TargetRecord {
    pub kind: u32,
    pub endpoint: Endpoint,
    pub device: i32,
    pub task: u64,
    pub target: u64,
    pub caller: usize,
}

#[derive(Clone, Copy)]
#[repr(C)]
pub struct DataRecord {
    pub id: u64,
    pub kind: DataKind,
    pub from: usize,
    pub from_device: i32,
    pub to: usize,
    pub to_device: i32,
    pub size: usize,
    pub end: u64,
    pub caller: usize,
}

#[derive(Clone, Copy)]
#[repr(C)]
pub struct KernelRecord {
    pub id: u64,
    pub requested_teams: u32,
    pub granted_teams: u32,
    pub end: u64,
}
