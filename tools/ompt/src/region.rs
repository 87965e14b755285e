//! One construct, told to the tool.
//!
//! The device takes many copies as one batch, and a tool expects them one after another. So the
//! first begins before the batch, and ends after it; then each of the others begins and ends.
//! The times between the callbacks add up, and at each end the bytes have arrived.

use std::cell::{Cell, RefCell};

use lighter_core::event::{Direction, Event, Observer};
use lighter_core::storage::Growing;
use lighter_core::{Construct, Directive};
use lighter_tool_api::journal::{Journal, Kind, Operation, now};
use lighter_tool_api::tool::{Launching, Proceed, Reached, Watcher};

use crate::api::Endpoint::{self, Begin, End};
use crate::api::{Body, DataKind, KernelRecord, NOWAIT, Target, TargetEmi, TargetRecord};
use crate::device::Device;
use crate::link::callback;
use crate::scope::{Movement, NOWHERE, Scope, fresh_id};
use crate::trace;

/// A journal of more operations than this is not kept for the next construct.
const MANY: usize = 1 << 12;

thread_local!(static IDLE: Cell<Journal<u64>> = Cell::default());

struct Region {
    scope: Scope,
    kind: u32,
    /// Each operation's note is its id, from when it begins.
    journal: RefCell<Journal<u64>>,
    /// How many operations have ended.
    ended: Cell<usize>,
    /// Whether the next one has begun.
    open: Cell<bool>,
    /// Requested and granted.
    teams: Cell<[u32; 2]>,
}

pub fn run(reached: &Reached<'_>, proceed: Proceed<'_>) {
    let kind = match reached.call.directive {
        Directive::Target => 1,
        Directive::Enter => 2,
        Directive::Exit => 3,
        Directive::Update => 4,
    } + if reached.call.nowait { NOWAIT } else { 0 };
    let scope = Scope::new(Device::of(reached.device), reached.call.caller, fresh_id());
    let journal = IDLE.try_with(Cell::take).unwrap_or_default().into();
    let (ended, open, teams) = Default::default();
    let region = Region { scope, kind, journal, ended, open, teams };
    region.target(Begin);
    let traced = region.scope.device.trace.is_running();
    region.journal.borrow_mut().untimed = !traced;
    if proceed(Some(&region)) {
        region.journal.borrow_mut().close();
        region.catch_up(|_| false);
        if traced {
            region.record_operations();
        }
    }
    region.target(End);
    let mut journal = region.journal.into_inner();
    if journal.operations.len() <= MANY {
        journal.clear();
        _ = IDLE.try_with(|idle| idle.set(journal));
    }
}

impl Region {
    fn target(&self, endpoint: Endpoint) {
        let Self {
            kind, scope: Scope { device, task, target_task, ref target, caller, .. }, ..
        } = *self;
        if let Some(emi) = callback::<TargetEmi>() {
            emi(kind, endpoint, device.number, task, target_task, target.as_ptr(), caller);
        } else if let Some(plain) = callback::<Target>() {
            plain(kind, endpoint, device.number, task, self.scope.target_id(), caller);
        }
        if device.trace.is_running() {
            // SAFETY: libomp keeps the data of the task that is running.
            let task = unsafe { task.as_ref() }.copied().unwrap_or(0);
            let (device, target) = (device.number, self.scope.target_id());
            let target = TargetRecord { kind, endpoint, device, task, target, caller };
            self.scope.record(trace::TARGET, now(), Body { target });
        }
    }

    /// Tells the operations so far, and leaves the first that `waits` begun and not ended.
    fn catch_up(&self, waits: impl Fn(Kind) -> bool) {
        for operation in &mut self.journal.borrow_mut().operations[self.ended.get()..] {
            if !self.open.replace(true) {
                operation.note = fresh_id();
                self.tell(Begin, operation);
            }
            if waits(operation.kind) {
                return;
            }
            self.tell(End, operation);
            self.open.set(false);
            self.ended.update(|ended| ended + 1);
        }
    }

    fn tell(&self, endpoint: Endpoint, operation: &mut Operation<u64>) {
        match self.movement(operation) {
            Some(movement) => self.scope.data(endpoint, &mut operation.note, movement),
            None => self.scope.submit(endpoint, &mut operation.note, self.teams.get()[0]),
        }
    }

    fn movement(&self, operation: &Operation<u64>) -> Option<Movement> {
        let host = (operation.host.0, self.scope.host);
        let (copy, size) = ((operation.device.0, self.scope.device.number), operation.size);
        let (kind, from, to, size) = match (operation.kind, operation.kind.direction()) {
            (_, Some(Direction::ToDevice)) => (DataKind::ToDevice, host, copy, size),
            (_, Some(Direction::ToHost)) => (DataKind::FromDevice, copy, host, size),
            (Kind::Allocate { .. }, _) => (DataKind::Allocate, host, copy, size),
            (Kind::Delete, _) => (DataKind::Delete, copy, NOWHERE, 0),
            _ => return None,
        };
        Some(Movement { kind, from, to, size })
    }

    fn record_operations(&self) {
        let [requested_teams, granted_teams] = self.teams.get();
        for operation in &self.journal.borrow().operations {
            let (id, time) = (operation.note, operation.time.clone());
            let kernel = KernelRecord { id, requested_teams, granted_teams, end: time.end };
            match self.movement(operation) {
                Some(movement) => self.scope.record_data(id, movement, time),
                None => self.scope.record(trace::KERNEL, time.start, Body { kernel }),
            }
        }
    }
}

impl Observer for Region {
    fn observe(&self, event: &Event<'_>) {
        if matches!(event, Event::Flush) {
            self.catch_up(|kind| kind.direction().is_some());
        }
        self.journal.borrow_mut().observe(event);
    }
}

impl Watcher for Region {
    fn decoded(&self, construct: &Construct<Growing>) {
        self.journal.borrow_mut().decoded(construct);
        self.catch_up(|_| false);
    }

    fn launching(&self, kernel: &Launching<'_>) {
        let (requested, blocks) = (kernel.request.teams[0], kernel.launch.grid.blocks);
        // The simulator launches one call, in which it makes each team that is asked for.
        let granted = match self.scope.device.has_grids {
            true => blocks.iter().product(),
            false => requested.max(1),
        };
        self.teams.set([requested, granted]);
        self.journal.borrow_mut().land();
        self.catch_up(|_| false);
        self.journal.borrow_mut().launching();
        self.catch_up(|kind| kind == Kind::Kernel);
    }

    fn wants_kernel_time(&self) -> bool {
        !self.journal.borrow().untimed
    }

    fn kernel_took(&self, nanoseconds: u64) {
        self.journal.borrow_mut().kernel_took(nanoseconds);
    }

    fn ran(&self) {
        self.journal.borrow_mut().ran();
        self.catch_up(|_| false);
    }
}
