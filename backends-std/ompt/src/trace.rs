//! A device's trace: records in buffers that the tool lends. It is never called under a lock.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::{Mutex, MutexGuard, PoisonError};

use crate::api::{
    Body, Callback, DataOp, DataOpEmi, Record, Submit, SubmitEmi, Target, TargetEmi, set,
};
use crate::link;

pub const RECORD: usize = size_of::<Record>();

/// The plain and the EMI code of each kind of record.
pub type Codes = [u32; 2];
pub const TARGET: Codes = [Target::CODE, TargetEmi::CODE];
pub const DATA: Codes = [DataOp::CODE, DataOpEmi::CODE];
pub const KERNEL: Codes = [Submit::CODE, SubmitEmi::CODE];

/// The tool's side of the buffers.
#[derive(Clone, Copy)]
pub struct Lender {
    pub request: extern "C" fn(i32, *mut usize, *mut usize),
    pub complete: extern "C" fn(i32, usize, usize, u64, i32),
}

struct Buffer {
    lender: Lender,
    start: usize,
    size: usize,
    used: usize,
}

#[derive(Default)]
struct State {
    lender: Option<Lender>,
    /// It has room for a record.
    buffer: Option<Buffer>,
}

#[derive(Default)]
pub struct Trace {
    device: i32,
    /// A bit for each code that is selected.
    selected: AtomicU64,
    /// Started and not paused.
    running: AtomicBool,
    state: Mutex<State>,
}

impl Trace {
    pub fn new(device: i32) -> Self {
        Self { device, ..Self::default() }
    }

    /// Selects records by their code, or all with zero.
    pub fn select(&self, enable: bool, code: u32) -> u32 {
        let all = [TARGET, DATA, KERNEL];
        let bits = match code {
            0 if enable => all.iter().map(|[plain, _]| 1 << plain).sum(),
            0 => u64::MAX,
            _ if all.as_flattened().contains(&code) => 1 << code,
            _ => return set::NEVER,
        };
        match enable {
            true => self.selected.fetch_or(bits, Relaxed),
            false => self.selected.fetch_and(!bits, Relaxed),
        };
        set::ALWAYS
    }

    pub fn start(&self, lender: Lender) {
        self.lock().lender = Some(lender);
        self.running.store(true, Relaxed);
    }

    /// False if the trace has not been started.
    pub fn pause(&self, paused: bool) -> bool {
        self.lock().lender.inspect(|_| self.running.store(!paused, Relaxed)).is_some()
    }

    pub fn stop(&self) {
        self.running.store(false, Relaxed);
        self.lock().lender = None;
        self.flush();
    }

    pub fn flush(&self) {
        let buffer = self.lock().buffer.take();
        self.complete(buffer);
    }

    pub fn is_running(&self) -> bool {
        self.running.load(Relaxed)
    }

    /// Adds a record if its kind is selected. It is lost if the tool lends no room for it.
    pub fn add(&self, codes: Codes, time: u64, [thread, target]: [u64; 2], body: Body) {
        let selected = self.selected.load(Relaxed);
        let code = codes.into_iter().rev().find(|code| selected & 1 << code != 0);
        let Some(code) = code.filter(|_| self.is_running() && link::is_attached()) else { return };
        let (mut state, mut spare) = (self.lock(), None);
        if let State { lender: Some(lender), buffer: None } = *state {
            drop(state);
            spare = self.borrow(lender);
            state = self.lock();
            if state.lender.is_some() && state.buffer.is_none() {
                state.buffer = spare.take_if(|buffer| buffer.size >= RECORD);
            }
        }
        if let Some(buffer) = &mut state.buffer {
            let place = (buffer.start + buffer.used) as *mut Record;
            // SAFETY: the tool has lent this memory, and there is room.
            unsafe { place.write_unaligned(Record { code, time, thread, target, body }) };
            buffer.used += RECORD;
        }
        let full = state.buffer.take_if(|buffer| buffer.size - buffer.used < RECORD);
        drop(state);
        self.complete(spare);
        self.complete(full);
    }

    fn borrow(&self, lender: Lender) -> Option<Buffer> {
        let (mut start, mut size) = (0, 0);
        (lender.request)(self.device, &raw mut start, &raw mut size);
        (start != 0 && size != 0).then_some(Buffer { lender, start, size, used: 0 })
    }

    /// A cursor is a record's distance from the start of its buffer.
    fn complete(&self, buffer: Option<Buffer>) {
        if let Some(Buffer { lender, start, used, .. }) = buffer.filter(|_| link::is_attached()) {
            (lender.complete)(self.device, start, used, 0, 1);
        }
    }

    fn lock(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
