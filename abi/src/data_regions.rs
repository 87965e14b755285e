//! Ends a `target data` on the device where it began, although its body has changed the default.
//!
//! With no `device` clause, both of its calls say "the default device", and they are the calls of
//! `enter data` and `exit data`. What pairs them is that they pass the same arrays.

use std::cell::RefCell;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use lighter_core::{Directive, MapType};
use lighter_runtime::{libomp, roster};

use crate::clauses::{Given, map_type};

/// A call that may have begun a `target data`.
struct Begun {
    /// The addresses of two of its arrays. The first is in the caller's frame.
    bases: usize,
    types: usize,
    device: i32,
}

thread_local! {
    static BEGUN: RefCell<Vec<Begun>> = const { RefCell::new(Vec::new()) };
}

/// Whether any has begun on a device other than 0. Until then, one that ends there began there.
static ANY_ELSEWHERE: AtomicBool = AtomicBool::new(false);

/// The number of the device for a data construct that has no `device` clause.
#[inline(always)]
pub fn default_device(directive: Directive, given: &Given<'_>) -> i64 {
    let mut device = libomp::default_device();
    match directive {
        Directive::Enter => note(given, device),
        Directive::Exit if device != 0 || ANY_ELSEWHERE.load(Relaxed) => {
            device = where_begun(given).unwrap_or(device);
        }
        _ => {}
    }
    // As a default, -1 is the host.
    if device == -1 { roster::count() as i64 } else { device.into() }
}

#[inline(always)]
fn note(given: &Given<'_>, device: i32) {
    if device != 0 && !ANY_ELSEWHERE.load(Relaxed) {
        ANY_ELSEWHERE.store(true, Relaxed);
    }
    let this = Begun { bases: given.arrays.bases.addr(), types: given.arrays.types.addr(), device };
    _ = BEGUN.try_with(|begun| {
        let mut begun = begun.borrow_mut();
        match begun.iter_mut().rfind(|earlier| earlier.bases == this.bases) {
            Some(earlier) => *earlier = this,
            None => add(&mut begun, this),
        }
    });
}

/// The device of the `target data` that this call ends, if it ends one.
#[inline(never)]
fn where_begun(given: &Given<'_>) -> Option<i32> {
    let arrays = (given.arrays.bases.addr(), given.arrays.types.addr());
    let find = |begun: &RefCell<Vec<Begun>>| {
        Some(
            begun.borrow().iter().rfind(|earlier| (earlier.bases, earlier.types) == arrays)?.device,
        )
    };
    BEGUN.try_with(find).ok()?.filter(|_| copies(given))
}

/// Also forgets the calls whose frames have ended, which lay deeper in the stack than this one.
#[cold]
fn add(begun: &mut Vec<Begun>, this: Begun) {
    let depth = (&raw const this).addr();
    begun.retain(|earlier| earlier.bases > depth);
    begun.push(this);
}

/// `enter data` has no `from` and `exit data` no `to`, so only lists with neither can be both's.
fn copies(given: &Given<'_>) -> bool {
    (0..given.count)
        .any(|index| map_type(given.bits(index)).intersects(MapType::TO | MapType::FROM))
}
