//! The callbacks and records of the operations in one construct or routine.

use std::cell::Cell;
use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use lighter_tool_api::tool::Caller;

use crate::api::{
    Body, Data, DataKind, DataOp, DataOpEmi, DataRecord, Endpoint, Submit, SubmitEmi,
};
use crate::device::Device;
use crate::link::{self, callback};
use crate::trace;

/// A number that no other region or operation has.
pub fn fresh_id() -> u64 {
    static NEXT: AtomicU64 = AtomicU64::new(1);
    NEXT.fetch_add(1, Relaxed)
}

/// An address and a device number.
pub type End = (usize, i32);

/// The other end of a deletion.
pub const NOWHERE: End = (0, -1);

/// A data operation.
#[derive(Clone, Copy)]
pub struct Movement {
    pub kind: DataKind,
    pub from: End,
    pub to: End,
    pub size: usize,
}

pub struct Scope {
    pub device: &'static Device,
    pub host: i32,
    pub caller: usize,
    pub task: *mut Data,
    pub target_task: *mut Data,
    /// The tool's own data for the region, which starts as `ompt_data_none`.
    pub target: Cell<Data>,
    /// Zero outside a region.
    id: u64,
    thread: u64,
}

impl Scope {
    pub fn new(device: &'static Device, Caller(caller): Caller, id: u64) -> Self {
        // libomp has task data only for the threads that it knows.
        let thread = (link::host().thread)() as u64 + 1;
        let ([task, target_task], host) = (link::tasks(), (link::host().number)());
        Self { device, host, caller, task, target_task, target: Cell::new(0), id, thread }
    }

    /// What stands for the region in records and plain callbacks: the tool's data, if it has any.
    pub fn target_id(&self) -> u64 {
        if self.target.get() == 0 { self.id } else { self.target.get() }
    }

    /// The plain callback comes once: when an allocation has its address, and before all else.
    pub fn data(
        &self,
        endpoint: Endpoint,
        id: &mut u64,
        Movement { kind, from, mut to, size }: Movement,
    ) {
        let allocates = kind == DataKind::Allocate;
        if let Some(emi) = callback::<DataOpEmi>() {
            if allocates && endpoint == Endpoint::Begin {
                to.0 = 0;
            }
            let (task, target) = (self.target_task, self.target.as_ptr());
            emi(endpoint, task, target, id, kind, from.0, from.1, to.0, to.1, size, self.caller);
        } else if let Some(plain) = callback::<DataOp>()
            && allocates == (endpoint == Endpoint::End)
        {
            plain(self.target_id(), *id, kind, from.0, from.1, to.0, to.1, size, self.caller);
        }
    }

    pub fn submit(&self, endpoint: Endpoint, id: &mut u64, teams: u32) {
        if let Some(emi) = callback::<SubmitEmi>() {
            emi(endpoint, self.target.as_ptr(), id, teams);
        } else if let (Some(plain), Endpoint::Begin) = (callback::<Submit>(), endpoint) {
            plain(self.target_id(), *id, teams);
        }
    }

    pub fn record(&self, codes: trace::Codes, time: u64, body: Body) {
        self.device.trace.add(codes, time, [self.thread, self.target_id()], body);
    }

    pub fn record_data(&self, id: u64, movement: Movement, time: Range<u64>) {
        let Movement { kind, from: (from, from_device), to: (to, to_device), size } = movement;
        let (end, caller) = (time.end, self.caller);
        let data = DataRecord { id, kind, from, from_device, to, to_device, size, end, caller };
        self.record(trace::DATA, time.start, Body { data });
    }
}
