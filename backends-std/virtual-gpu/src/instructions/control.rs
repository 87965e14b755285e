//! Branches, calls, barriers and the stack.

use super::require;
use crate::code::{Barrier, Call, Exit, Parameter};
use crate::fault::Cause;
use crate::lower::{Lowering, Name, Operand, Refusal, Result};
use crate::machine::{ALL_LANES, Machine, Source, Step, Target, Votes, lanes_in};
use crate::module::Symbol;
use crate::ptx::{Literal, Type};

/// What `alloca` aligns to if it does not say.
const ALLOCA_ALIGNMENT: u64 = 8;

pub fn branch(at: &mut Lowering<'_>) -> Result {
    at.has("uni");
    let Operand::Name(Name::Label(label), 0) = *at.operand(0)? else {
        return Err(Refusal::Operands);
    };
    at.jump(label);
    Ok(())
}

pub fn switch(at: &mut Lowering<'_>) -> Result {
    require(at.has("idx"))?;
    at.has("uni");
    let Operand::Name(Name::Targets(list), 0) = *at.operand(1)? else {
        return Err(Refusal::Operands);
    };
    let index = at.input(0, Type::U32)?;
    at.end_block(Exit::Switch(index, at.targets(list).into()));
    Ok(())
}

/// `call (results), callee, (arguments), prototype;` where only the callee is always there.
pub fn call(at: &mut Lowering<'_>) -> Result {
    at.has("uni");
    let first = usize::from(matches!(at.operand(0)?, Operand::List(_)));
    let results = if first == 1 { parameters(at.operand(0)?)? } else { Vec::new() };
    let callee = match *at.operand(first)? {
        Operand::Name(Name::Symbol(function @ Symbol::Function(_)), 0) => {
            at.constants.uniform(function.address())
        }
        _ => at.input(first, Type::U64)?,
    };
    let mut arguments = Vec::new();
    for index in first + 1..at.operand_count().min(first + 3) {
        match at.operand(index)? {
            Operand::Name(Name::Targets(_), 0) => {}
            list => arguments = parameters(list)?,
        }
    }
    at.end_block(Exit::Call(Box::new(Call { callee, arguments, results })));
    Ok(())
}

fn parameters(list: &Operand) -> Result<Vec<Parameter>> {
    let parameter = |operand: &Operand| match *operand {
        Operand::Name(Name::Parameter(start, end), 0) => Ok(start..end),
        _ => Err(Refusal::Operands),
    };
    list.elements().iter().map(parameter).collect()
}

/// `ret`, `exit`, `trap` and `brkpt`, which traps where there is no debugger.
pub fn leave(mnemonic: &str, at: &mut Lowering<'_>) -> Result {
    at.has("uni");
    if matches!(mnemonic, "trap" | "brkpt") {
        at.emit(|machine| Err(machine.fault(machine.first_lane(), Cause::Trap)));
    }
    at.end_block(if mnemonic == "ret" { Exit::Return } else { Exit::End });
    Ok(())
}

/// A thread sleeps because it waits for another. It may wake at once.
pub fn nanosleep(at: &mut Lowering<'_>) -> Result {
    let ty = at.ty()?;
    at.input::<u32>(0, ty)?;
    at.emit(|machine| {
        machine.warp.polls += 1;
        Ok(())
    });
    Ok(())
}

/// `bar` and `barrier`: `.sync`, `.arrive` and `.red`.
pub fn barrier(at: &mut Lowering<'_>) -> Result {
    at.has("cta");
    at.has("aligned");
    let kind = at.one_of(&["sync", "arrive", "red"]).ok_or(Refusal::Unsupported)?;
    if kind == "sync" && at.operand_count() == 1 && at.literal(0) == Some(0) {
        at.end_block(Exit::Synchronise);
        return Ok(());
    }
    let first = usize::from(kind == "red");
    let (number, end) = (at.input(first, Type::U32)?, at.operand_count() - first);
    let threads = (end > first + 1).then(|| at.input(first + 1, Type::U32)).transpose()?;
    let vote = (kind == "red").then(|| at.input_flag(end)).transpose()?;
    at.end_block(Exit::Barrier(Box::new(Barrier {
        number,
        threads,
        vote,
        waits: kind != "arrive",
    })));
    vote.map_or(Ok(()), |_| count_votes(at))
}

fn count_votes(at: &mut Lowering<'_>) -> Result {
    let (operation, _) = (at.one_of(&["popc", "and", "or"]).ok_or(Refusal::Unsupported)?, at.ty()?);
    if operation == "popc" {
        return at.output::<u32>().map(|to| at.fill(to, |machine| machine.warp.votes.ayes.into()));
    }
    let (to, needs_all) = (at.output_flag()?, operation == "and");
    at.emit(move |machine| {
        let Votes { ayes, noes } = machine.warp.votes;
        let holds = if needs_all { noes == 0 } else { ayes > 0 };
        machine.write_flag(to, if holds { ALL_LANES } else { 0 });
        Ok(())
    });
    Ok(())
}

/// What a function that moves its stack pointer does first.
pub fn start_stack_pointer(at: &mut Lowering<'_>) {
    let pointer = at.stack_pointer();
    at.fill(pointer, |machine| machine.frame_end().into());
}

/// `alloca`, `stacksave` and `stackrestore`.
pub fn stack(mnemonic: &str, at: &mut Lowering<'_>) -> Result {
    let (ty, pointer) = (at.ty()?, at.stack_pointer());
    match mnemonic {
        "stacksave" => at.output().map(|to| at.map(to, pointer.source(), |offset| offset)),
        "stackrestore" => at.input::<u32>(0, ty).map(|from| at.map(pointer, from, u64::from)),
        _ => {
            let align = match (at.operand_count() > 2).then(|| at.operand(2)).transpose()? {
                None => ALLOCA_ALIGNMENT,
                Some(&Operand::Literal(Literal::Integer(align @ ..=0x80_0000))) => {
                    align.max(ALLOCA_ALIGNMENT)
                }
                Some(_) => return Err(Refusal::Operands),
            };
            let (size, to) = (at.input(1, ty)?, at.output()?);
            at.emit(move |machine| allocate(machine, pointer, size, align, to));
            Ok(())
        }
    }
}

fn allocate(
    machine: &mut Machine<'_>,
    pointer: Target<u64>,
    size: Source<u64>,
    align: u64,
    to: Target<u64>,
) -> Step {
    for lane in lanes_in(machine.active) {
        let start = machine.get(pointer.source(), lane).next_multiple_of(align);
        let end = start.saturating_add(machine.get(size, lane));
        machine.extend_frame(end)?;
        machine.set(pointer, lane, end);
        machine.set(to, lane, start);
    }
    Ok(())
}
