//! Ends a `target data` on the device where it began, although its body has changed the default.
//!
//! With no `device` clause, both of its calls say "the default device", and they are the calls of
//! `enter data` and `exit data`. What pairs them is that they pass the same arrays.

use std::cell::RefCell;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use lighter_core::{Directive, MapType};
use lighter_runtime::{device_list, libomp};

use super::map_args::MapArgs;

/// A call that may have begun a `target data`.
#[derive(PartialEq)]
struct Begun {
    /// The addresses of two of its arrays. The first is in the caller's frame.
    bases: usize,
    types: usize,
    device: i32,
}

thread_local! {
    static BEGUN: RefCell<Vec<Begun>> = const { RefCell::new(Vec::new()) };
}

/// Whether an end on device 0 must look for its beginning. It need not while every call has begun
/// there, with a list that no later `exit data` could share.
static CHECKS_ENDS: AtomicBool = AtomicBool::new(false);

/// The number of the device for a data construct that has no `device` clause.
#[inline(always)]
pub fn default_device(directive: Directive, args: MapArgs<'_>) -> i64 {
    let mut device = libomp::default_device();
    match directive {
        Directive::Enter => note(args, device),
        Directive::Exit if device != 0 || CHECKS_ENDS.load(Relaxed) => {
            device = take_begun(args).unwrap_or(device);
        }
        _ => {}
    }
    // As a default, -1 is the host.
    if device == -1 { device_list::count() as i64 } else { device.into() }
}

#[inline(always)]
fn note(args: MapArgs<'_>, device: i32) {
    let this =
        Begun { bases: args.arrays().bases.addr(), types: args.arrays().types.addr(), device };
    _ = BEGUN.try_with(|begun| {
        let mut begun = begun.borrow_mut();
        if begun.last() != Some(&this) {
            add(&mut begun, this, args);
        }
    });
}

/// Also forgets the calls whose frames have ended, which lay deeper in the stack than this one.
#[inline(never)]
fn add(begun: &mut Vec<Begun>, this: Begun, args: MapArgs<'_>) {
    if !CHECKS_ENDS.load(Relaxed) && (this.device != 0 || has(args, MapType::FROM)) {
        CHECKS_ENDS.store(true, Relaxed);
    }
    if let Some(earlier) = begun.iter_mut().rfind(|earlier| earlier.bases == this.bases) {
        return *earlier = this;
    }
    let depth = (&raw const this).addr();
    begun.retain(|earlier| earlier.bases > depth);
    begun.push(this);
}

/// The device of the `target data` that this call ends, if it ends one. That is then forgotten: an
/// `exit data` with the same map types may later have its arrays in the same place.
#[inline(never)]
fn take_begun(args: MapArgs<'_>) -> Option<i32> {
    let arrays = (args.arrays().bases.addr(), args.arrays().types.addr());
    let take = |begun: &RefCell<Vec<Begun>>| {
        let mut begun = begun.borrow_mut();
        let at = begun.iter().rposition(|earlier| (earlier.bases, earlier.types) == arrays)?;
        Some(begun.remove(at).device)
    };
    // `enter data` has no `from` and `exit data` no `to`, so only lists with neither can be both's.
    BEGUN.try_with(take).ok()?.filter(|_| has(args, MapType::TO | MapType::FROM))
}

fn has(args: MapArgs<'_>, any_of: MapType) -> bool {
    args.entries().any(|entry| entry.map.intersects(any_of))
}
