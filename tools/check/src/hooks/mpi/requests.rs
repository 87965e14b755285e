//! Follows a transfer to its end, where the bytes that have come become the host's newest values.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use super::library::{Handle, Query, integer_at};
use super::message::Message;
use super::relay::Call;
use super::signatures::{Completion, Form, Kind, Requests, Signature};

struct Transfer {
    sent: Option<Message>,
    received: Option<Message>,
    /// Whether its status tells how much has come.
    has_status: bool,
    is_persistent: bool,
}

/// The transfers of the requests that exist, and whether each is under way.
static TRANSFERS: Mutex<BTreeMap<Handle, (Arc<Transfer>, bool)>> = Mutex::new(BTreeMap::new());

fn transfers() -> MutexGuard<'static, BTreeMap<Handle, (Arc<Transfer>, bool)>> {
    TRANSFERS.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Transfer {
    fn end(&self, call: &Call, status: usize) {
        let Some(message) = &self.received else { return };
        let library = call.entry.library;
        // SAFETY: the library has just filled the status.
        let count = || unsafe { library.ask::<i32, 1>(Query::Get_count, &[status, library.byte]) };
        // A size that an `int` cannot hold is given as undefined, which is negative.
        let size = self.has_status.then(count).flatten().and_then(|[it]| usize::try_from(it).ok());
        message.receive(call, size.unwrap_or(usize::MAX));
    }
}

/// Gives a call room for so many statuses, if the program ignores them. It lasts as the result does.
fn ask_for_statuses(call: &mut Call, argument: usize, count: usize) -> Vec<u64> {
    let abi = &call.entry.library.abi;
    if call.arguments[argument] != abi.status_ignore {
        return Vec::new();
    }
    let mut room = vec![0; (count * abi.status_size).div_ceil(8)];
    call.arguments[argument] = room.as_mut_ptr() as usize;
    room
}

/// Makes a call that has buffers.
pub fn begin(
    call: &mut Call,
    signature: &Signature,
    form: Form,
    sent: Option<Message>,
    received: Option<Message>,
) -> i32 {
    let (is_collective, after) = (signature.kind != Kind::PointToPoint, signature.arity);
    // MPICH leaves the status of an `MPI_Isendrecv` empty.
    let is_combined = form == Form::Immediate && signature.sent.is_some();
    let has_status = !is_collective && received.is_some() && !is_combined;
    let transfer = Transfer { sent, received, has_status, is_persistent: form == Form::Persistent };
    let _room = (has_status && form == Form::Blocking).then(|| ask_for_statuses(call, after, 1));
    let error = call.proceed();
    if error == 0 && form == Form::Blocking {
        transfer.end(call, call.arguments[after]);
    } else if error == 0 {
        let place = call.arguments[after + usize::from(is_collective && transfer.is_persistent)];
        // SAFETY: the library has just put a request there.
        let request = unsafe { call.entry.library.handle_at(place, 0) };
        match transfer.is_persistent || transfer.received.is_some() {
            true => transfers().insert(request, (transfer.into(), form == Form::Immediate)),
            false => transfers().remove(&request),
        };
    }
    error
}

/// The requests that a call is given, and the place of its next argument.
fn given(call: &Call, requests: Requests) -> (Vec<Handle>, usize) {
    let (count, array) = match requests {
        Requests::One => (1, 0),
        Requests::Many => (call.int(0).max(0) as usize, 1),
    };
    let count = if call.arguments[array] == 0 { 0 } else { count };
    // SAFETY: the routine is about to read so many requests there.
    let request = |index| unsafe { call.entry.library.handle_at(call.arguments[array], index) };
    ((0..count).map(request).collect(), array + 1)
}

pub fn start(call: &Call, requests: Requests) -> i32 {
    for request in given(call, requests).0 {
        let started = transfers().get_mut(&request).map(|(transfer, is_active)| {
            *is_active = true;
            transfer.clone()
        });
        started.iter().flat_map(|transfer| &transfer.sent).for_each(|message| message.send(call));
    }
    call.proceed()
}

pub fn free(call: &Call) -> i32 {
    given(call, Requests::One).0.iter().for_each(|request| _ = transfers().remove(request));
    call.proceed()
}

pub fn complete(call: &mut Call, completion: Completion) -> i32 {
    let (requests, next) = match completion {
        Completion::Waited(requests) | Completion::Tested(requests) => given(call, requests),
        Completion::Any { .. } | Completion::Some => given(call, Requests::Many),
    };
    // They are looked up first, since another thread may be given a handle as soon as it is free.
    let active = |request| transfers().get(request).filter(|it| it.1).map(|it| it.0.clone());
    let active: Vec<_> = requests.iter().map(active).collect();
    if active.iter().all(Option::is_none) {
        return call.proceed();
    }
    let statuses = match completion {
        Completion::Waited(_) => next,
        Completion::Tested(_) => next + 1,
        Completion::Any { status } => status,
        Completion::Some => next + 2,
    };
    let _room = ask_for_statuses(call, statuses, requests.len());
    let error = call.proceed();
    let done = if error == 0 { completed(call, completion, next, requests.len()) } else { vec![] };
    for (order, index) in done.into_iter().enumerate() {
        let Some(Some(transfer)) = active.get(index) else { continue };
        retire(requests[index], transfer);
        transfer.end(call, call.arguments[statuses] + order * call.entry.library.abi.status_size);
    }
    error
}

/// The indices of the requests that a call has completed, in the order of their statuses.
fn completed(call: &Call, completion: Completion, next: usize, count: usize) -> Vec<usize> {
    // SAFETY: the call has succeeded, so it has written these results.
    let result = |argument: usize, at| unsafe { integer_at(call.arguments[argument], at, false) };
    match completion {
        Completion::Tested(_) if result(next, 0) == 0 => Vec::new(),
        Completion::Waited(_) | Completion::Tested(_) => (0..count).collect(),
        Completion::Any { .. } => usize::try_from(result(next, 0)).into_iter().collect(),
        Completion::Some => {
            (0..result(next, 0)).map(|at| result(next + 1, at as usize) as usize).collect()
        }
    }
}

fn retire(request: Handle, transfer: &Arc<Transfer>) {
    let mut transfers = transfers();
    match transfers.get_mut(&request).filter(|(known, _)| Arc::ptr_eq(known, transfer)) {
        Some((_, is_active)) if transfer.is_persistent => *is_active = false,
        Some(_) => _ = transfers.remove(&request),
        None => {}
    }
}
