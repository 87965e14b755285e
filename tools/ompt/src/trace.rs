//! A device's trace: records in buffers that the tool lends, one buffer at a time.

use std::cell::Cell;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::{Mutex, MutexGuard, PoisonError};

use lighter_os::{cancellation, dynamic_loader, fork, threads};

use crate::api::{
    Body, Callback, DataOp, DataOpEmi, Record, Submit, SubmitEmi, Target, TargetEmi, set,
};
use crate::link;

pub const RECORD: usize = size_of::<Record>();
pub const RECOMMENDED_BYTES: usize = 4096 * RECORD;
/// A cursor is a record's distance from the start of its buffer. This is that of an empty buffer.
const NO_RECORD: u64 = u64::MAX;

thread_local! {
    /// The device whose buffer callback this thread is in. The tool may call the trace from there.
    static IN_CALLBACK: Cell<Option<i32>> = const { Cell::new(None) };
}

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

impl Buffer {
    fn is_full(&self) -> bool {
        self.size - self.used < RECORD
    }
}

/// What a record has left of its buffer.
enum Room {
    Left,
    UsedUp,
}

#[derive(Default)]
struct State {
    lender: Option<Lender>,
    buffer: Option<Buffer>,
}

#[derive(Default)]
pub struct Trace {
    device: i32,
    /// A bit for each code that is selected.
    selected: AtomicU64,
    /// Started and not paused.
    running: AtomicBool,
    /// The tool is never called under this lock.
    state: Mutex<State>,
    /// Held while the tool lends or takes back a buffer, so that a flush waits for that.
    exchange: Mutex<()>,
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
            _ => match all.iter().find(|codes| codes.contains(&code)) {
                Some(_) if enable => 1 << code,
                // Both codes stand for the same events.
                Some([plain, emi]) => 1 << plain | 1 << emi,
                None => return set::NEVER,
            },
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
        self.exchanging(|| self.hand_back_if(|_| true));
    }

    pub fn is_running(&self) -> bool {
        self.running.load(Relaxed)
    }

    /// Adds a record if its kind is selected. It is lost if the tool lends no room for it.
    pub fn add(&self, codes: Codes, time: u64, [thread, target]: [u64; 2], body: Body) {
        let selected = self.selected.load(Relaxed);
        let code = codes.into_iter().rev().find(|code| selected & 1 << code != 0);
        let Some(code) = code.filter(|_| self.is_running() && link::is_attached()) else { return };
        let record = Record { code, time, thread, target, body };
        let mut room = self.write(record);
        while room.is_none() && self.exchanging(|| self.renew()) == Some(true) {
            room = self.write(record);
        }
        if let Some(Room::UsedUp) = room {
            self.exchanging(|| self.hand_back_if(Buffer::is_full));
        }
    }

    /// `None` if there is no room for it.
    fn write(&self, record: Record) -> Option<Room> {
        let mut state = self.lock();
        let buffer = state.buffer.as_mut().filter(|buffer| !buffer.is_full())?;
        // SAFETY: the tool has lent this memory, and there is room.
        unsafe { ((buffer.start + buffer.used) as *mut Record).write_unaligned(record) };
        buffer.used += RECORD;
        Some(if buffer.is_full() { Room::UsedUp } else { Room::Left })
    }

    /// Runs `work` as the only thread that deals with the tool; not from the tool's own callback.
    fn exchanging<R>(&self, work: impl FnOnce() -> R) -> Option<R> {
        (IN_CALLBACK.get() != Some(self.device)).then(|| {
            let _whole = (fork::postpone(), cancellation::defer());
            let _turn = self.exchange.lock().unwrap_or_else(PoisonError::into_inner);
            work()
        })
    }

    /// Makes room for a record, unless another thread has. Returns whether there is some.
    fn renew(&self) -> bool {
        self.hand_back_if(Buffer::is_full);
        let state = self.lock();
        let State { lender: Some(lender), buffer: None } = *state else {
            return state.lender.is_some();
        };
        drop(state);
        // The size goes in as the least that is of use.
        let (mut start, mut size) = (0, RECORD);
        in_callback(self.device, || (lender.request)(self.device, &raw mut start, &raw mut size));
        if start == 0 || size == 0 {
            return false;
        }
        let mut state = self.lock();
        state.buffer = Some(Buffer { lender, start, size, used: 0 });
        let is_usable = size >= RECORD && state.lender.is_some();
        drop(state);
        self.hand_back_if(|_| !is_usable);
        is_usable
    }

    /// The specification has this callback come on a thread that is not OpenMP's. Under the dynamic
    /// loader's lock, for which such a thread might wait, it comes on the caller's.
    fn hand_back_if(&self, is_due: impl FnOnce(&Buffer) -> bool) {
        let buffer = self.lock().buffer.take_if(|buffer| is_due(buffer));
        let Some(Buffer { lender, start, used, .. }) = buffer.filter(|_| link::is_attached())
        else {
            return;
        };
        let (device, first) = (self.device, if used == 0 { NO_RECORD } else { 0 });
        let complete =
            move || in_callback(device, || (lender.complete)(device, start, used, first, 1));
        if dynamic_loader::is_calling() || threads::spawn_joinable(0, complete).is_none() {
            complete();
        }
    }

    fn lock(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

fn in_callback(device: i32, call: impl FnOnce()) {
    let outer = IN_CALLBACK.replace(Some(device));
    call();
    IN_CALLBACK.set(outer);
}
