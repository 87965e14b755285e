//! The `interop` construct, and the routines that read its objects.

use std::ffi::{CStr, c_char, c_void};
use std::ptr::null;

use lighter_runtime::interop::Object;
use lighter_runtime::libomp;

use crate::asynchronous::Dependence;
use crate::constructs::{Ident, site};

/// The values of `omp_interop_rc_t`.
const NO_VALUE: i32 = 1;
const SUCCESS: i32 = 0;
const EMPTY: i32 = -1;
const OUT_OF_RANGE: i32 = -2;
const TYPE_INT: i32 = -3;
const TYPE_PTR: i32 = -4;
const TYPE_STR: i32 = -5;
const OTHER: i32 = -6;

libomp! {
    fn __kmpc_omp_wait_deps(
        location: Option<&Ident>, thread: i32,
        count: i32, dependences: *mut Dependence, unaliased_count: i32, unaliased: *const c_void
    );
}

/// Waits for the tasks that the construct depends on. Its own task is never deferred, so later
/// tasks find it done.
///
/// # Safety
/// The arguments are the compiler's.
unsafe fn await_tasks(ident: Option<&Ident>, thread: i32, count: i32, list: *mut Dependence) {
    if count > 0 {
        // SAFETY: the caller's promise.
        unsafe { __kmpc_omp_wait_deps(ident, thread, count, list, 0, null()) }
    }
}

/// The values of `omp_interop_property_t`.
#[derive(Clone, Copy)]
enum Property {
    RuntimeId,
    RuntimeName,
    Vendor,
    VendorName,
    DeviceNumber,
    Platform,
    Device,
    Context,
    Stream,
}

/// What CUDA's driver calls a device is a number; every other handle is a pointer.
const CUDA_DRIVER: u32 = 2;

enum Value {
    Int(isize),
    Str(&'static CStr),
    Ptr(usize),
    Absent,
}

impl Property {
    fn of(id: i32) -> Option<Self> {
        Some(match id {
            -1 => Self::RuntimeId,
            -2 => Self::RuntimeName,
            -3 => Self::Vendor,
            -4 => Self::VendorName,
            -5 => Self::DeviceNumber,
            -6 => Self::Platform,
            -7 => Self::Device,
            -8 => Self::Context,
            -9 => Self::Stream,
            _ => return None,
        })
    }

    fn name(self) -> &'static CStr {
        match self {
            Self::RuntimeId => c"fr_id",
            Self::RuntimeName => c"fr_name",
            Self::Vendor => c"vendor",
            Self::VendorName => c"vendor_name",
            Self::DeviceNumber => c"device_num",
            Self::Platform => c"platform",
            Self::Device => c"device",
            Self::Context => c"device_context",
            Self::Stream => c"targetsync",
        }
    }

    fn value(self, object: &Object) -> Value {
        let handles = object.handles;
        let pointer = |handle| if handle == 0 { Value::Absent } else { Value::Ptr(handle) };
        match self {
            Self::RuntimeId => Value::Int(handles.runtime.0 as isize),
            Self::RuntimeName => Value::Str(handles.runtime.1),
            Self::Vendor => Value::Int(handles.vendor.0 as isize),
            Self::VendorName => Value::Str(handles.vendor.1),
            Self::DeviceNumber => Value::Int(object.device.number as isize),
            Self::Platform => pointer(handles.platform),
            Self::Device if handles.runtime.0 == CUDA_DRIVER => Value::Int(handles.device as isize),
            Self::Device => pointer(handles.device),
            Self::Context => pointer(handles.context),
            Self::Stream => pointer(handles.stream),
        }
    }
}

/// The value of a property if its type is `wanted`, and else zero. `code` says which.
fn get(object: Option<&Object>, id: i32, wanted: i32, code: Option<&mut i32>) -> usize {
    let (kind, value) = match (object, Property::of(id)) {
        (None, _) => (EMPTY, 0),
        (_, None) => (OUT_OF_RANGE, 0),
        (Some(object), Some(property)) => match property.value(object) {
            Value::Int(number) => (TYPE_INT, number as usize),
            Value::Str(text) => (TYPE_STR, text.as_ptr() as usize),
            Value::Ptr(handle) => (TYPE_PTR, handle),
            Value::Absent => (NO_VALUE, 0),
        },
    };
    let (outcome, value) = if kind == wanted { (SUCCESS, value) } else { (kind, 0) };
    if let Some(code) = code {
        *code = outcome;
    }
    value
}

fn describe_code(code: i32) -> *const c_char {
    match code {
        NO_VALUE => c"the property has no value",
        SUCCESS => c"success",
        EMPTY => c"the object is omp_interop_none",
        OUT_OF_RANGE => c"there is no such property",
        TYPE_INT => c"the property is an integer; use omp_get_interop_int",
        TYPE_PTR => c"the property is a pointer; use omp_get_interop_ptr",
        TYPE_STR => c"the property is a string; use omp_get_interop_str",
        OTHER => c"another error",
        _ => return null(),
    }
    .as_ptr()
}

export! {
    /// `interop init`. clang passes the same type for `target` and for `target, targetsync`, so
    /// every object gets a stream.
    fn __tgt_interop_init(ident: Option<&Ident>, thread: i32, variable: *mut Option<Box<Object>>, _type: i32, device: i32, count: i32, dependences: *mut Dependence) {
        // SAFETY: the arguments are the compiler's. The variable need not hold a value yet.
        unsafe {
            await_tasks(ident, thread, count, dependences);
            variable.write(Object::new(device.into(), site(ident)).map(Box::new));
        }
    }

    /// `interop use`.
    fn __tgt_interop_use(ident: Option<&Ident>, thread: i32, variable: *const Option<&Object>, _device: i32, count: i32, dependences: *mut Dependence) {
        // SAFETY: the arguments are the compiler's, and the variable is initialized.
        let object = unsafe {
            await_tasks(ident, thread, count, dependences);
            *variable
        };
        object.inspect(|object| object.wait(site(ident)));
    }

    /// `interop destroy`.
    fn __tgt_interop_destroy(ident: Option<&Ident>, thread: i32, variable: *mut Option<Box<Object>>, _device: i32, count: i32, dependences: *mut Dependence) {
        // SAFETY: the arguments are the compiler's, and the variable is initialized.
        let object = unsafe {
            await_tasks(ident, thread, count, dependences);
            variable.replace(None)
        };
        object.inspect(|object| object.wait(site(ident)));
    }

    /// Has the next `interop use` or `destroy` call `callback(data)` when the stream is idle.
    fn ompx_interop_add_completion_callback(object: Option<&Object>, callback: Option<unsafe extern "C" fn(usize)>, data: usize) -> i32 {
        let Some((object, callback)) = object.zip(callback) else { return OTHER };
        // SAFETY: the program's promise.
        object.after_wait(Box::new(move || unsafe { callback(data) }));
        SUCCESS
    }

    /// The number of properties beside the standard ones.
    fn omp_get_num_interop_properties(_object: Option<&Object>) -> i32 {
        0
    }

    /// An integer property.
    fn omp_get_interop_int(object: Option<&Object>, id: i32, code: Option<&mut i32>) -> usize {
        get(object, id, TYPE_INT, code)
    }

    /// A pointer property.
    fn omp_get_interop_ptr(object: Option<&Object>, id: i32, code: Option<&mut i32>) -> usize {
        get(object, id, TYPE_PTR, code)
    }

    /// A string property.
    fn omp_get_interop_str(object: Option<&Object>, id: i32, code: Option<&mut i32>) -> usize {
        get(object, id, TYPE_STR, code)
    }

    /// A property's name, or null.
    fn omp_get_interop_name(_object: Option<&Object>, id: i32) -> *const c_char {
        Property::of(id).map_or(null(), |property| property.name().as_ptr())
    }

    /// A property's C type, or null if it has no value.
    fn omp_get_interop_type_desc(object: Option<&Object>, id: i32) -> *const c_char {
        match object.zip(Property::of(id)).map(|(object, property)| property.value(object)) {
            Some(Value::Int(_)) => c"int".as_ptr(),
            Some(Value::Str(_)) => c"const char *".as_ptr(),
            Some(Value::Ptr(_)) => c"void *".as_ptr(),
            Some(Value::Absent) | None => null(),
        }
    }

    /// What a return code means.
    fn omp_get_interop_rc_desc(_object: Option<&Object>, code: i32) -> *const c_char {
        describe_code(code)
    }

    /// The same, as libomp spells it when it looks the routine up.
    fn omp_get_interop_rec_desc(_object: Option<&Object>, code: i32) -> *const c_char {
        describe_code(code)
    }
}
