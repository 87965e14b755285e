//! A naive model of OpenMP's mapping rules, and fake memory to compare the engine with it on.
//!
//! [`on_growing`] and [`on_fixed`] read any bytes as a program of constructs and routines, run it
//! on the engine and on the model, and panic at the first difference. The property test feeds them
//! seeded noise, and the fuzzer its inputs. [`with_many`] does the same with over a thousand
//! mappings. For threads there are a [`Rig`], a [`crowd`] and a [`schedule`].

#![forbid(unsafe_code)]

mod clauses;
pub mod crowd;
mod dice;
mod fake;
mod memory;
mod model;
mod multitude;
mod plan;
mod rig;
pub mod schedule;
mod trial;

use core::marker::PhantomData;

pub use dice::Dice;
pub use fake::{Fake, Fault};
use lighter_core::lock::{Locking, Spin};
use lighter_core::storage::{Fixed, Growing, Storage};
use lighter_core::{Entry, HostRange, MapType, Name, Platform};
pub use memory::Memory;
pub use rig::{Mode, Rig};
pub use trial::Tally;

/// The distance between variables that lie far apart.
pub const REGION: usize = 4 << 20;

/// The platform of a [`Fake`].
pub struct On<S, L = Spin>(PhantomData<(S, L)>);

impl<S: Storage + 'static, L: Locking> Platform for On<S, L> {
    type Storage = S;
    type Locking = L;
    type Device = Fake;
}

/// The entry for a whole variable.
pub fn entry(host: HostRange, map: MapType) -> Entry {
    Entry { base: host.begin, begin: host.begin, size: host.size(), map, name: Name(0) }
}

/// Runs a program on storage that grows.
pub fn on_growing(program: &[u8]) -> Tally {
    trial::run::<Growing>(Dice::new(program))
}

/// Runs a program on storage so small that each of its lists fills up at times.
pub fn on_fixed(program: &[u8]) -> Tally {
    trial::run::<Fixed<14, 10, 1, 0, 44, 12>>(Dice::new(program))
}

/// Runs a program with many mappings on each storage. Returns the most that each held at once.
pub fn with_many(program: &[u8]) -> [usize; 2] {
    let runs = [multitude::run::<Growing>, multitude::run::<Fixed<300, 8, 14, 1, 52, 8>>];
    runs.map(|run| run(Dice::new(program)))
}
