//! `atom` and `red`. Lanes take their turns from the lowest.

use std::sync::atomic::{AtomicU16, AtomicU32, AtomicU64, Ordering::SeqCst};
use std::sync::{Mutex, PoisonError};

use lighter_device_api::accesses::Purpose;

use super::float::{Modes, extreme};
use super::lanewise::elementwise;
use super::memory::{SCOPES, is_global, site};
use super::require;
use super::rounding::{Inexact, Rounding};
use crate::lower::{Lowering, Operand, Refusal, Result};
use crate::machine::{Machine, Site, Source, Step, Target, lanes_in};
use crate::ptx::Type;

const OPERATIONS: [&str; 10] =
    ["add", "and", "or", "xor", "min", "max", "inc", "dec", "exch", "cas"];

/// Makes the new value from the old one and the operands.
type Update = Box<dyn Fn(u128, [u128; 2]) -> u128 + Send + Sync>;

/// A value's low and high 64 bits. The high ones are `None` if it has no more.
type Halves<T> = (T, Option<T>);

struct Atomic {
    site: Site,
    update: Update,
    operands: [Halves<Source<u64>>; 2],
    result: Halves<Target<u64>>,
    /// Whether it matters which block comes first.
    is_ordered: bool,
}

pub fn atomic(mnemonic: &str, at: &mut Lowering<'_>) -> Result {
    let (operation, ty) = (at.one_of(&OPERATIONS).ok_or(Refusal::Unsupported)?, at.ty()?);
    require(ty.size() >= 2)?;
    at.one_of(&["relaxed", "acquire", "release", "acq_rel"]);
    at.one_of(&SCOPES);
    at.has("noftz");
    let sink = Operand::Name(crate::lower::Name::Sink, 0);
    let (first, result) = if mnemonic == "atom" { (1, at.operand(0)?) } else { (0, &sink) };
    let is_read = at.is_read(result);
    let purpose = if operation == "exch" && !is_read { Purpose::Write } else { Purpose::Value };
    let site = site(at, first, ty.size(), purpose, true)?;
    let last = first + 1 + usize::from(operation == "cas");
    let operands = [source(at, first + 1, ty)?, source(at, last, ty)?];
    let result = match ty.bits {
        128 => at.pair(result).map(|[low, high]| (low, Some(high)))?,
        _ => (at.target(result)?, None),
    };
    let is_ordered = is_read || ty.is_float() || matches!(operation, "exch" | "cas");
    let atomic = Atomic { site, update: update(operation, ty)?, operands, result, is_ordered };
    at.emit(move |machine| atomic.run(machine));
    Ok(())
}

fn source(at: &mut Lowering<'_>, index: usize, ty: Type) -> Result<Halves<Source<u64>>> {
    if ty.bits < 128 {
        return Ok((at.input(index, ty)?, None));
    }
    let operand = at.operand(index)?;
    at.pair(operand).map(|[low, high]| (low.source(), Some(high.source())))
}

fn update(operation: &str, ty: Type) -> Result<Update> {
    let is_min = operation == "min";
    let value = move |bits: u128| ty.integer(bits as u64);
    Ok(match operation {
        "exch" => Box::new(|_, [new, _]| new),
        "cas" => Box::new(|old, [expected, new]| if old == expected { new } else { old }),
        "add" if ty.is_float() => on_floats(ty, |a, b| Inexact::sum(a, b, Rounding::Nearest)),
        "min" | "max" if ty.is_float() => {
            on_floats(ty, move |a, b| Inexact::exact(extreme(is_min, a, b)))
        }
        _ if !ty.is_integer() || ty.packed => return Err(Refusal::Unsupported),
        "add" => Box::new(|old, [more, _]| old + more),
        "and" => Box::new(|old, [bits, _]| old & bits),
        "or" => Box::new(|old, [bits, _]| old | bits),
        "xor" => Box::new(|old, [bits, _]| old ^ bits),
        "inc" => Box::new(|old, [last, _]| if old >= last { 0 } else { old + 1 }),
        "dec" => Box::new(|old, [last, _]| if old == 0 || old > last { last } else { old - 1 }),
        _ => Box::new(
            move |old, [new, _]| if (value(new) < value(old)) == is_min { new } else { old },
        ),
    })
}

fn on_floats(ty: Type, f: impl Fn(f64, f64) -> Inexact + Send + Sync + 'static) -> Update {
    let modes = Modes::default();
    let element =
        move |[a, b]: [u64; 2]| modes.result(ty, f(modes.operand(ty, a), modes.operand(ty, b)));
    Box::new(move |old, [other, _]| elementwise(ty, [old as u64, other as u64], &element).into())
}

impl Atomic {
    fn run(&self, machine: &mut Machine<'_>) -> Step {
        let (site, size) = (&self.site, self.site.size as usize);
        let is_global = is_global(machine, site);
        if self.is_ordered && is_global {
            machine.await_turn()?;
        }
        let (located, mask) = (machine.locate(site)?, u128::MAX >> (128 - 8 * size));
        let mut has_changed = false;
        for lane in lanes_in(machine.active) {
            let half = |row| u128::from(machine.get(row, lane));
            let operands =
                self.operands.map(|(low, high)| (high.map_or(0, half) << 64 | half(low)) & mask);
            let change = |old| (self.update)(old, operands) & mask;
            // SAFETY: the access has been located.
            let old = unsafe { exchange(machine.pointer(site, located, lane), size, change) };
            has_changed |= change(old) != old;
            machine.set(self.result.0, lane, old as u64);
            self.result.1.inspect(|&high| machine.set(high, lane, (old >> 64) as u64));
        }
        machine.block.has_progressed |= has_changed;
        machine.warp.polls += u32::from(!has_changed);
        machine.warp.has_synchronised = true;
        Ok(())
    }
}

/// No other thread changes a value that the host has no atomic for until the result is dropped.
pub fn freeze() -> impl Sized {
    static WIDE: Mutex<()> = Mutex::new(());
    WIDE.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Changes `size` bytes in one step, and returns what they were.
///
/// # Safety
/// They are valid and aligned, and their words are `pitch` apart from `start` on.
unsafe fn exchange(
    (start, pitch): (usize, usize),
    size: usize,
    change: impl Fn(u128) -> u128,
) -> u128 {
    macro_rules! on {
        ($atomic:ty) => {{
            // SAFETY: the caller vouches for the bytes.
            let atomic = unsafe { <$atomic>::from_ptr(start as _) };
            let found = atomic.fetch_update(SeqCst, SeqCst, |old| Some(change(old.into()) as _));
            found.unwrap_or_else(|old| old).into()
        }};
    }
    match (size, pitch) {
        (2, _) => on!(AtomicU16),
        (4, _) => on!(AtomicU32),
        (8, 4) => on!(AtomicU64),
        _ => {
            let _alone = freeze();
            let words =
                || (0..size / 4).map(|word| ((start + word * pitch) as *mut u32, 32 * word));
            // SAFETY: the caller vouches for the words.
            let old = words().map(|(word, shift)| u128::from(unsafe { *word }) << shift).sum();
            let new = change(old);
            // SAFETY: likewise.
            words().for_each(|(word, shift)| unsafe { *word = (new >> shift) as u32 });
            old
        }
    }
}
