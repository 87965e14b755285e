//! What NVIDIA's driver provides to kernels. The prelude makes functions of these instructions.

use lighter_device_api::accesses::Purpose;

use super::printf::{self, Reader};
use crate::code::Exit;
use crate::fault::Cause;
use crate::lower::{Lowering, Refusal, Result};
use crate::machine::{Address, Machine, Site, Step, lanes_in};
use crate::memory::{Allocation, Kind};
use crate::ptx::Type;

const HEAP_ALIGNMENT: usize = 16;
/// How many of a block's freed allocations stay usable.
const KEPT: usize = 1024;

pub fn service(at: &mut Lowering<'_>) -> Result {
    let name = at.one_of(&["printf", "malloc", "free", "assert"]).ok_or(Refusal::Unsupported)?;
    let (first, to) = (at.input::<u64>(1, Type::U64)?, at.output::<u64>()?);
    let second = if name == "printf" { at.input(2, Type::U64)? } else { first };
    let (address, purpose, line) = (Address::Fixed(0), Purpose::Value, at.line);
    let site = Site { address, size: 1, purpose, writes: false, entry: 0, line };
    let serve: fn(Reader<'_, '_>, [u64; 2]) -> Step<u64> = match name {
        "printf" => printf::print,
        "malloc" => |reader, [size, _]| Ok(allocate(reader.machine, size)),
        "free" => |reader, [address, _]| free(reader.machine, reader.lane, address).map(|()| 0),
        _ => fail,
    };
    let prints = matches!(name, "printf" | "assert");
    at.emit(move |machine| {
        if prints {
            machine.await_turn()?;
        }
        lanes_in(machine.active).try_for_each(|lane| {
            let arguments = [first, second].map(|row| machine.get(row, lane));
            let result = serve(Reader { machine, lane, site }, arguments)?;
            machine.set(to, lane, result);
            Ok(())
        })
    });
    // In the dynamic schedules of LLVM's device runtime, thread 0 allocates a table while other
    // warps test whether there is one, and frees it while they read it. On a GPU they are quicker.
    if !prints {
        at.end_block(Exit::Yield);
    }
    Ok(())
}

fn allocate(machine: &Machine<'_>, size: u64) -> u64 {
    let heap = Some(&machine.launch.device.heap);
    let new = Allocation::new(Kind::Heap, size as usize, HEAP_ALIGNMENT, heap);
    new.map_or(0, |new| new.range.start as u64)
}

/// The memory stays usable for a while, for the sake of those schedules.
fn free(machine: &mut Machine<'_>, lane: usize, address: u64) -> Step {
    match Allocation::free(address as usize, &Kind::Heap) {
        Some(freed) => machine.block.freed.push_back(freed),
        None if address == 0 => {}
        None => return Err(machine.fault(lane, Cause::BadFree(address))),
    }
    if machine.block.freed.len() > KEPT {
        machine.block.freed.pop_front().inspect(|oldest| oldest.unlist());
    }
    Ok(())
}

fn fail(mut reader: Reader<'_, '_>, [condition, _]: [u64; 2]) -> Step<u64> {
    let condition = String::from_utf8_lossy(&reader.string(condition, None)?).into_owned();
    Err(reader.machine.fault(reader.lane, Cause::Assertion(condition)))
}
