//! The `interop` construct, and the routines that read its objects.

use std::ffi::{CStr, c_char};
use std::ptr::{from_ref, null};

use lighter_core::Site;
use lighter_runtime::interop::Object;
use lighter_runtime::tasks::{self, Dependence};

use super::constructs::{Ident, site};

/// The values of `omp_interop_rc_t`.
const NO_VALUE: i32 = 1;
const SUCCESS: i32 = 0;
const EMPTY: i32 = -1;
const OUT_OF_RANGE: i32 = -2;
const TYPE_INT: i32 = -3;
const TYPE_PTR: i32 = -4;
const TYPE_STR: i32 = -5;
const OTHER: i32 = -6;

/// What CUDA's driver calls a device is a number; every other handle is a pointer.
const CUDA_DRIVER: u32 = 2;

/// A property's type or an error, as one of the codes above, and the property's bits.
type Value = (i32, usize);
type Property = (&'static CStr, fn(&Object) -> Value);

/// Each `omp_interop_property_t`, from -1 down.
const PROPERTIES: [Property; 9] = [
    (c"fr_id", |it| (TYPE_INT, it.handles.runtime.0 as usize)),
    (c"fr_name", |it| (TYPE_STR, it.handles.runtime.1.as_ptr() as usize)),
    (c"vendor", |it| (TYPE_INT, it.handles.vendor.0 as usize)),
    (c"vendor_name", |it| (TYPE_STR, it.handles.vendor.1.as_ptr() as usize)),
    (c"device_num", |it| (TYPE_INT, it.device.number)),
    (c"platform", |it| pointer(it.handles.platform)),
    (c"device", |it| match it.handles.runtime.0 {
        CUDA_DRIVER => (TYPE_INT, it.handles.device),
        _ => pointer(it.handles.device),
    }),
    (c"device_context", |it| pointer(it.handles.context)),
    (c"targetsync", |it| pointer(it.handles.stream)),
];

fn pointer(handle: usize) -> Value {
    (if handle == 0 { NO_VALUE } else { TYPE_PTR }, handle)
}

fn property(id: i32) -> Option<&'static Property> {
    PROPERTIES.get((-1 - id) as usize)
}

fn value(object: Option<&Object>, id: i32) -> Value {
    let Some(object) = object else { return (EMPTY, 0) };
    property(id).map_or((OUT_OF_RANGE, 0), |(_, read)| read(object))
}

/// The bits of a value if its type is `wanted`, and else zero. `code` says which.
fn expect((kind, bits): Value, wanted: i32, code: Option<&mut i32>) -> usize {
    if let Some(code) = code {
        *code = if kind == wanted { SUCCESS } else { kind };
    }
    if kind == wanted { bits } else { 0 }
}

/// Waits for the tasks that an `interop` construct depends on, and returns its site.
///
/// # Safety
/// The arguments are the compiler's.
unsafe fn begin(ident: Option<&Ident>, thread: i32, count: i32, list: *mut Dependence) -> Site {
    // SAFETY: the compiler passes its location and thread number, and `count` dependences.
    unsafe { tasks::wait_for(ident.map_or(null(), from_ref).cast(), thread, count, list) };
    site(ident)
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
            let site = begin(ident, thread, count, dependences);
            variable.write(Object::new(device.into(), site).map(Box::new));
        }
    }

    /// `interop use`.
    fn __tgt_interop_use(ident: Option<&Ident>, thread: i32, variable: *const Option<&Object>, _device: i32, count: i32, dependences: *mut Dependence) {
        // SAFETY: the arguments are the compiler's, and the variable is initialized.
        unsafe {
            let site = begin(ident, thread, count, dependences);
            (*variable).inspect(|object| object.wait(site));
        }
    }

    /// `interop destroy`.
    fn __tgt_interop_destroy(ident: Option<&Ident>, thread: i32, variable: *mut Option<Box<Object>>, _device: i32, count: i32, dependences: *mut Dependence) {
        // SAFETY: the arguments are the compiler's, and the variable is initialized.
        unsafe {
            let site = begin(ident, thread, count, dependences);
            variable.replace(None).inspect(|object| object.wait(site));
        }
    }

    /// Has the next `interop use` or `destroy` call `callback(data)` when the stream is idle.
    fn ompx_interop_add_completion_callback(object: Option<&Object>, callback: Option<unsafe extern "C" fn(usize)>, data: usize) -> i32 {
        let Some((object, callback)) = object.zip(callback) else { return OTHER };
        // SAFETY: the program asks for this very call.
        object.after_wait(Box::new(move || unsafe { callback(data) }));
        SUCCESS
    }

    /// The number of properties beside the standard ones.
    fn omp_get_num_interop_properties(_object: Option<&Object>) -> i32 {
        0
    }

    /// An integer property.
    fn omp_get_interop_int(object: Option<&Object>, id: i32, code: Option<&mut i32>) -> usize {
        expect(value(object, id), TYPE_INT, code)
    }

    /// A pointer property.
    fn omp_get_interop_ptr(object: Option<&Object>, id: i32, code: Option<&mut i32>) -> usize {
        expect(value(object, id), TYPE_PTR, code)
    }

    /// A string property.
    fn omp_get_interop_str(object: Option<&Object>, id: i32, code: Option<&mut i32>) -> usize {
        expect(value(object, id), TYPE_STR, code)
    }

    /// A property's name, or null.
    fn omp_get_interop_name(_object: Option<&Object>, id: i32) -> *const c_char {
        property(id).map_or(null(), |(name, _)| name.as_ptr())
    }

    /// A property's C type, or null if it has no value.
    fn omp_get_interop_type_desc(object: Option<&Object>, id: i32) -> *const c_char {
        match value(object, id).0 {
            TYPE_INT => c"int".as_ptr(),
            TYPE_STR => c"const char *".as_ptr(),
            TYPE_PTR => c"void *".as_ptr(),
            _ => null(),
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
