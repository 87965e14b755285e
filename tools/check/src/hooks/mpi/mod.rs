//! Hooks that follow the buffers of MPI calls.
//!
//! Only the C interface is hooked. Each Fortran interface ends in it, with handles, descriptors and
//! `MPI_IN_PLACE` converted by the library itself.

mod buffers;
mod datatype;
mod library;
mod message;
mod relay;
mod requests;
mod signatures;

use self::library::Library;
use self::relay::Call;
use self::signatures::{Form, Routine};

/// The hook for an import, if that is a routine with buffers or requests, of an MPI that is known.
pub fn hook(name: &[u8], original: impl FnOnce() -> Option<usize>) -> Option<*const ()> {
    let name = str::from_utf8(name).ok()?;
    let name = name.strip_prefix('P').unwrap_or(name);
    let routine = Routine::named(name.strip_prefix("MPI_")?)?;
    let original = original()?;
    relay::entry(name, routine, original, Library::holding(original)?)
}

/// Makes the call, and returns its error code.
fn intercept(call: &mut Call) -> i32 {
    match call.entry.routine {
        Routine::Transfer { signature, form, is_large } => {
            let (sent, received) = buffers::of(call, signature, is_large);
            if form != Form::Persistent {
                sent.iter().for_each(|message| message.send(call));
            }
            requests::begin(call, signature, form, sent, received)
        }
        Routine::Start(requests) => requests::start(call, requests),
        Routine::Complete(completion) => requests::complete(call, completion),
        Routine::Free => requests::free(call),
    }
}
