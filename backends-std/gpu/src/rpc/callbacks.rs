//! Functions of the program that serve opcodes of their own, as flang's runtime does for `print`.

use std::ffi::{CString, c_void};
use std::ops::Range;
use std::sync::Mutex;

use lighter_os::{dynamic_loader, fork};

use super::fatal;
use super::ports::Port;
use super::service::lock;

/// It takes LLVM 23's `rpc::Server::Port` and the number of lanes in a warp, and returns a status.
pub type Callback = unsafe extern "C" fn(port: *mut c_void, lanes: u32) -> u32;

const SERVED: u32 = 0;
const NOT_MINE: u32 = 0x1001;

/// A library never takes its callback back, so this also tells whether it is still loaded.
struct Registered {
    callback: Callback,
    library: Option<(CString, Range<usize>)>,
}

static CALLBACKS: Mutex<Vec<Registered>> = Mutex::new(Vec::new());

/// Has each request offered to `callback` before the server looks at it.
///
/// # Safety
/// The callback must serve a request to its end, or leave it alone.
pub unsafe fn register_callback(callback: Callback) {
    let _postponed = fork::postpone();
    let mut callbacks = lock(&CALLBACKS);
    callbacks.retain(|earlier| earlier.callback as usize != callback as usize);
    callbacks.push(Registered { callback, library: dynamic_loader::object_at(callback as usize) });
}

/// Whether a callback has served the request.
pub fn offer(port: &mut Port<'_>, opcode: u32) -> bool {
    loaded().into_iter().any(|callback| {
        let lanes = port.lanes;
        // SAFETY: the port has that layout, and whoever registered the callback vouches for it.
        match unsafe { callback(std::ptr::from_mut(port).cast(), lanes) } {
            SERVED => true,
            NOT_MINE => false,
            status => fatal(format_args!(
                "a callback failed with {status:#x} on a kernel's RPC opcode {opcode:#x}"
            )),
        }
    })
}

fn loaded() -> Vec<Callback> {
    let _postponed = fork::postpone();
    let mut callbacks = lock(&CALLBACKS);
    callbacks.retain(|it| dynamic_loader::object_at(it.callback as usize) == it.library);
    callbacks.iter().map(|it| it.callback).collect()
}
