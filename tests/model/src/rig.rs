//! An engine on a fake, for several threads to run constructs on.

use lighter_core::device::Batch;
use lighter_core::event::{Audience, Event, Observer};
use lighter_core::lock::Locking;
use lighter_core::storage::Growing;
use lighter_core::{
    Config, Construct, Device, Directive, Engine, Entry, Error, HostRange, MapType, PoolLimits,
    Site,
};

use crate::{Fake, Memory, On};

/// How the engine is set up, and how constructs are written.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Mode {
    /// A construct is one batch if it can be.
    pub remote: bool,
    /// Freed memory goes to the pool and is soon used again. Otherwise the lock is free while each
    /// new mapping is allocated.
    pub pooled: bool,
    /// Constructs have an observer.
    pub observed: bool,
    /// Each item comes with a member and a pointer into it, so its mapping has three items.
    pub aliased: bool,
}

impl Mode {
    /// Each kind of device, with and without aliases. An observer decides nothing, so half have one.
    pub const ALL: [Self; 8] = {
        let mut all = [Self { remote: false, pooled: false, observed: false, aliased: false }; 8];
        let mut bits = 0;
        while bits < all.len() {
            let (remote, pooled, aliased) = (bits & 1 != 0, bits & 2 != 0, bits & 4 != 0);
            all[bits] = Self { remote, pooled, observed: remote ^ pooled ^ aliased, aliased };
            bits += 1;
        }
        all
    };
}

/// An engine, and short ways to use it.
pub struct Rig<L: Locking> {
    /// The engine.
    pub engine: Engine<On<Growing, L>>,
    mode: Mode,
    /// Constructs are used again, as a thread's own is.
    spare: std::sync::Mutex<Vec<Construct<Growing>>>,
}

struct Deaf;

impl Observer for Deaf {
    fn observe(&self, _: &Event<'_>) {}
}

/// A member at an item's start, which is copied as the item is, and a pointer into its middle.
fn aliases(&entry: &Entry) -> [Entry; 2] {
    let map = (entry.map - MapType::TARGET_PARAM) | MapType::MEMBER;
    let middle = entry.begin.offset(entry.size / 2);
    let pointer = Entry { base: middle, begin: middle, size: 0, map: MapType::empty(), ..entry };
    [Entry { size: entry.size.min(size_of::<usize>()), map, ..entry }, pointer]
}

impl<L: Locking> Rig<L> {
    /// Each word of the host's `variables` starts as its own address. See [`Fake::new`] for `pause`.
    pub fn new(mode: Mode, variables: &[HostRange], pause: fn()) -> Self {
        let mut host = Memory::default();
        for HostRange { begin, end } in variables {
            let words = (begin.0..end.0).step_by(size_of::<usize>());
            host.insert(begin.0, words.flat_map(usize::to_ne_bytes).collect());
        }
        let pool = match mode.pooled {
            true => PoolLimits { largest: usize::MAX, idle: 16 << 20 },
            false => PoolLimits::OFF,
        };
        let config = Config { remote: mode.remote, alignment: 64, pool };
        Self {
            engine: Engine::new(Fake::new(host, pause), config),
            mode,
            spare: Default::default(),
        }
    }

    /// The device, with the host's memory.
    pub fn fake(&self) -> &Fake {
        self.engine.device()
    }

    fn observer(&self) -> Audience<'_> {
        self.mode.observed.then_some(&Deaf)
    }

    fn describe(&self, directive: Directive, entries: &[Entry]) -> Construct<Growing> {
        let mut construct = self.spare.lock().unwrap().pop().unwrap_or_default();
        construct.start(directive, Site(0));
        let aliased =
            entries.iter().filter(|e| self.mode.aliased && !e.map.contains(MapType::ATTACH));
        for entry in entries.iter().copied().chain(aliased.flat_map(aliases)) {
            construct.add(entry, self.fake()).expect("a valid entry");
        }
        construct
    }

    /// Runs a data construct.
    pub fn data(&self, directive: Directive, entries: &[Entry]) -> Result<(), Error> {
        let mut construct = self.describe(directive, entries);
        let outcome = self.engine.run(&mut construct, |_| None, self.observer());
        self.spare.lock().unwrap().push(construct);
        outcome
    }

    /// Runs a `target`. Its kernel gets the arguments.
    pub fn target(&self, entries: &[Entry], kernel: impl FnOnce(&[usize])) -> Result<(), Error> {
        let mut construct = self.describe(Directive::Target, entries);
        self.engine.begin(&mut construct, self.observer())?;
        let batch = construct.batch(None);
        let outcome = self.fake().run(&Batch { downloads: &[], ..batch }).and_then(|()| {
            kernel(construct.addresses());
            self.fake().run(&Batch { downloads: batch.downloads, ..Batch::default() })
        });
        let finished = self.engine.finish(&mut construct, outcome, self.observer());
        self.spare.lock().unwrap().push(construct);
        finished
    }

    /// Checks that nothing is mapped, and that the pool can give all memory back.
    pub fn assert_empty(&self) {
        self.engine.mappings(|mapping| panic!("still mapped: {mapping:x?}"));
        self.engine.trim();
        assert_eq!(self.fake().state().used(), 0, "bytes that leaked");
    }
}
