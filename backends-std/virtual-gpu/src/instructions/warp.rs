//! Instructions between the lanes of a warp.
//!
//! The members of one may reach different copies of it, at different times. So each lane first
//! puts its value in the warp's exchange, and all take their results once all have arrived.

use super::lanewise::Shared;
use super::require;
use crate::code::Exit;
use crate::lower::{Lowering, Refusal, Result};
use crate::machine::{ALL_LANES, Machine, Row, Source, Word, lanes_in, mask_of, merge, row_of};
use crate::ops::Op;
use crate::processor;
use crate::ptx::Type;

pub fn activemask(at: &mut Lowering<'_>) -> Result {
    require(at.ty()?.bits == 32)?;
    at.output::<u32>().map(|to| at.fill(to, |machine| machine.active.into()))
}

/// Takes `.sync`, and returns the mask of members, which is the last operand.
fn members(at: &mut Lowering<'_>, index: usize) -> Result<Source<u32>> {
    require(at.has("sync"))?;
    at.input(index, Type::U32)
}

/// `bar.warp.sync`
pub fn synchronise(at: &mut Lowering<'_>) -> Result {
    members(at, 0).map(|members| collective(at, members, None))
}

/// Waits for the members, and then has all of them do an operation.
fn collective(at: &mut Lowering<'_>, members: Source<u32>, op: Option<Op>) {
    at.end_block(Exit::Collective(members));
    op.into_iter().for_each(|op| at.push(op));
    at.end_block(Exit::Jump);
}

/// Puts a value's words in the exchange.
fn give<W: Word>(at: &mut Lowering<'_>, value: Source<W>) {
    at.emit(
        #[inline(always)]
        move |m| {
            for word in 0..size_of::<W>() / 4 {
                let exchange = &raw mut m.warp.exchange[word];
                // SAFETY: the exchange is valid, and reading a register does not touch it.
                unsafe {
                    merge(exchange, m.active, |lane| {
                        (m.get(value, lane).bits() >> (32 * word)) as u32
                    })
                };
            }
            Ok(())
        },
    );
}

/// Waits for the members. Then each lane gets a word and a predicate, for as many of them as the
/// first operand names.
fn take(
    at: &mut Lowering<'_>,
    members: Source<u32>,
    is_predicate: bool,
    words: impl Fn(&Machine<'_>) -> Row<u32> + Shared,
    flags: impl Fn(&Machine<'_>) -> u32 + Shared,
) -> Result {
    let (to, flag) = match at.operand(0)?.elements() {
        [flag] if is_predicate => (None, Some(at.flag_target(flag)?)),
        [to] => (Some(at.target::<u32>(to)?), None),
        [to, flag] => (Some(at.target(to)?), Some(at.flag_target(flag)?)),
        _ => return Err(Refusal::Operands),
    };
    let op = Op::new(
        #[inline(always)]
        move |machine| {
            if let Some(flag) = flag {
                machine.write_flag(flag, flags(machine));
            }
            if let Some(to) = to {
                machine.write(to, &words(machine));
            }
            Ok(())
        },
    );
    collective(at, members, Some(op));
    Ok(())
}

/// `shfl`. Its third value has two fields. Bits 8 to 12 mask the bits of a lane's number that name
/// its segment, and bits 0 to 4 give the lane of the segment beyond which it may not read.
pub fn shuffle(at: &mut Lowering<'_>) -> Result {
    let (members, ty) = (members(at, 4)?, at.ty()?);
    require(ty.bits == 32)?;
    let (value, b, c) = (at.input::<u32>(1, ty)?, at.input(2, ty)?, at.input(3, ty)?);
    give(at, value);
    match at.one_of(&["idx", "up", "down", "bfly"]).ok_or(Refusal::Unsupported)? {
        // The whole warp is one segment, so no choice lies beyond it.
        "idx" if at.literal(3) == Some(31) => take(
            at,
            members,
            false,
            #[inline(always)]
            move |m| processor::permute(&m.warp.exchange[0], m.row(b)),
            |_| ALL_LANES,
        ),
        "idx" => {
            pick::<false>(at, members, [b, c], |lane, b, segment| lane & segment | b & !segment)
        }
        "up" => pick::<true>(at, members, [b, c], |lane, b, _| lane - b),
        "down" => pick::<false>(at, members, [b, c], |lane, b, _| lane + b),
        _ => pick::<false>(at, members, [b, c], |lane, b, _| lane ^ b),
    }
}

/// A lane whose choice lies beyond the bound keeps its own value.
fn pick<const BOUND_IS_LOWER: bool>(
    at: &mut Lowering<'_>,
    members: Source<u32>,
    [b, c]: [Source<i32>; 2],
    choose: impl Fn(i32, i32, i32) -> i32 + Shared + Copy,
) -> Result {
    let choice = move |m: &Machine<'_>, lane: usize| {
        let (segment, clamp) = (m.get(c, lane) >> 8 & 31, m.get(c, lane) & 31);
        let bound = lane as i32 & segment | clamp & !segment;
        let choice = choose(lane as i32, m.get(b, lane) & 31, segment);
        let is_inside = if BOUND_IS_LOWER { choice >= bound } else { choice <= bound };
        (if is_inside { choice as u32 } else { lane as u32 }, is_inside)
    };
    take(
        at,
        members,
        false,
        #[inline(always)]
        move |m| processor::permute(&m.warp.exchange[0], &row_of(|lane| choice(m, lane).0)),
        move |m| mask_of(|lane| choice(m, lane).1),
    )
}

/// The members of a lane's mask that have not ended.
fn living(machine: &Machine<'_>, members: Source<u32>, lane: usize) -> u32 {
    machine.get(members, lane) & machine.warp.living
}

pub fn vote(at: &mut Lowering<'_>) -> Result {
    let (members, flag, _) = (members(at, 2)?, at.input_flag(1)?, at.ty()?);
    let mode = at.one_of(&["all", "any", "uni", "ballot"]).ok_or(Refusal::Unsupported)?;
    let holds: fn(u32, u32) -> bool = match mode {
        "all" => |ayes, voters| ayes == voters,
        "any" => |ayes, _| ayes != 0,
        _ => |ayes, voters| ayes == voters || ayes == 0,
    };
    let value = at.scratch::<u32>();
    at.emit(move |machine| {
        machine.write(value, &row_of(|lane| machine.flag(flag) >> lane & 1));
        Ok(())
    });
    give(at, value.source());
    let ayes = move |m: &Machine<'_>| {
        let all = mask_of(|lane| m.warp.exchange[0][lane] != 0);
        row_of(|lane| all & living(m, members, lane))
    };
    take(at, members, mode != "ballot", ayes, move |m| {
        let ayes = ayes(m);
        mask_of(|lane| holds(ayes[lane], living(m, members, lane)))
    })
}

/// `match`
pub fn find_equal(at: &mut Lowering<'_>) -> Result {
    let (members, ty) = (members(at, 2)?, at.ty()?);
    let needs_all = at.one_of(&["any", "all"]).ok_or(Refusal::Unsupported)? == "all";
    require(matches!(ty.bits, 32 | 64))?;
    at.input::<u64>(1, ty).map(|value| give(at, value))?;
    let equal = move |m: &Machine<'_>, lane: usize| {
        let value = |lane: usize| (m.warp.exchange[0][lane], m.warp.exchange[1][lane]);
        mask_of(|other| value(other) == value(lane)) & living(m, members, lane)
    };
    let agree = move |m: &Machine<'_>, lane| equal(m, lane) == living(m, members, lane);
    let word =
        move |m: &Machine<'_>, lane| if needs_all && !agree(m, lane) { 0 } else { equal(m, lane) };
    take(
        at,
        members,
        false,
        move |m| row_of(|lane| word(m, lane)),
        move |m| mask_of(|lane| agree(m, lane)),
    )
}

/// `redux`
pub fn reduce(at: &mut Lowering<'_>) -> Result {
    let (members, ty) = (members(at, 2)?, at.ty()?);
    require(ty.is_integer() && ty.bits == 32)?;
    let join = at.take(|name| {
        Some::<fn(i128, i128) -> i128>(match name {
            "add" => |a, b| a + b,
            "min" => i128::min,
            "max" => i128::max,
            "and" => |a, b| a & b,
            "or" => |a, b| a | b,
            "xor" => |a, b| a ^ b,
            _ => return None,
        })
    });
    let join = join.ok_or(Refusal::Unsupported)?;
    at.input::<u32>(1, ty).map(|value| give(at, value))?;
    let totals = move |machine: &Machine<'_>| {
        let value = |lane: usize| ty.integer(machine.warp.exchange[0][lane].into());
        let total = |lane| lanes_in(living(machine, members, lane)).map(value).reduce(join);
        row_of(|lane| total(lane).unwrap_or(0) as u32)
    };
    take(at, members, false, totals, |_| 0)
}
