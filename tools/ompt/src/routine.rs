//! One memory routine, told to the tool.

use lighter_tool_api::journal::now;
use lighter_tool_api::tool::{Address, Caller, Perform, Routine, Watched};

use crate::api::{DataKind, Endpoint};
use crate::device::Device;
use crate::link;
use crate::scope::{End, Movement, NOWHERE, Scope, fresh_id};

pub fn run(routine: &Routine<'_>, caller: Caller, proceed: Perform<'_>) {
    let Some((device, mut movement)) = describe(routine) else {
        proceed();
        return;
    };
    let (scope, mut id) = (Scope::new(Device::of(device), caller, 0), fresh_id());
    scope.data(Endpoint::Begin, &mut id, movement);
    let start = scope.device.trace.is_running().then(now);
    let result = proceed();
    let time = start.map(|start| start..now());
    if movement.kind == DataKind::Allocate {
        movement.to.0 = result.unwrap_or(0);
    }
    scope.data(Endpoint::End, &mut id, movement);
    if let Some(time) = time.filter(|_| result.is_some()) {
        scope.record_data(id, movement, time);
    }
}

/// The device that does it, and what it is in the tool's terms.
fn describe(routine: &Routine<'_>) -> Option<(Watched, Movement)> {
    let host = |addr| (addr, (link::host().number)());
    let on = |device, addr| (addr, Device::of(device).number);
    let end =
        |(device, addr): Address| -> End { device.map_or(host(addr), |device| on(device, addr)) };
    let (device, kind, from, to, size) = match *routine {
        Routine::Allocate { device, size } => {
            (device, DataKind::Allocate, host(0), on(device, 0), size)
        }
        Routine::Free { device, addr } => {
            (device, DataKind::Delete, on(device, addr.0), NOWHERE, 0)
        }
        Routine::Copy { from, to, shape } => {
            let kind = if from.0.is_some() { DataKind::FromDevice } else { DataKind::ToDevice };
            (from.0.or(to.0)?, kind, end(from), end(to), shape.size())
        }
        Routine::Associate { device, host: range, copy } => {
            (device, DataKind::Associate, host(range.begin.0), on(device, copy.0), range.size())
        }
        Routine::Disassociate { device, host: addr } => {
            (device, DataKind::Disassociate, host(addr.0), on(device, 0), 0)
        }
        Routine::Fill { device, addr, size, .. } => {
            (device, DataKind::Memset, host(0), on(device, addr.0), size)
        }
    };
    Some((device, Movement { kind, from, to, size }))
}
