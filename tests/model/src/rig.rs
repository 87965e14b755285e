//! An engine on a fake, for several threads to run constructs on.

use lighter_core::device::Batch;
use lighter_core::event::{Audience, Event, Observer};
use lighter_core::lock::Locking;
use lighter_core::storage::Growing;
use lighter_core::{
    Config, Construct, Device, Directive, Engine, Entry, Error, HostRange, PoolLimits, Site,
};

use crate::{Fake, Memory, On};

/// The ways in which the engine orders its locks and its transfers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mode {
    /// Small copies are made under the lock.
    Local,
    /// All copies are made outside the lock, since an observer hears of them first.
    Observed,
    /// A construct is one batch if it can be.
    Remote,
    /// The same, and freed memory goes to the pool and is soon used again.
    Pooled,
}

impl Mode {
    /// Each of them.
    pub const ALL: [Self; 4] = [Self::Local, Self::Observed, Self::Remote, Self::Pooled];
}

/// An engine, and short ways to use it.
pub struct Rig<L: Locking> {
    /// The engine.
    pub engine: Engine<On<Growing, L>>,
    audience: bool,
    /// Constructs are used again, as a thread's own is, so that they keep their leases.
    spare: std::sync::Mutex<Vec<Construct<Growing>>>,
}

struct Deaf;

impl Observer for Deaf {
    fn observe(&self, _: &Event<'_>) {}
}

impl<L: Locking> Rig<L> {
    /// Each word of the host's `variables` starts as its own address. See [`Fake::new`] for `pause`.
    pub fn new(mode: Mode, variables: &[HostRange], pause: fn()) -> Self {
        let mut host = Memory::default();
        for HostRange { begin, end } in variables {
            let words = (begin.0..end.0).step_by(size_of::<usize>());
            host.insert(begin.0, words.flat_map(usize::to_ne_bytes).collect());
        }
        let pool = match mode {
            Mode::Pooled => PoolLimits { largest: usize::MAX, idle: 1 << 20 },
            _ => PoolLimits::OFF,
        };
        let remote = matches!(mode, Mode::Remote | Mode::Pooled);
        let engine = Engine::new(Fake::new(host, pause), Config { remote, alignment: 64, pool });
        Self { engine, audience: mode == Mode::Observed, spare: Default::default() }
    }

    /// The device, with the host's memory.
    pub fn fake(&self) -> &Fake {
        self.engine.device()
    }

    fn audience(&self) -> Audience<'_> {
        self.audience.then_some(&Deaf)
    }

    fn describe(&self, directive: Directive, entries: &[Entry]) -> Construct<Growing> {
        let mut construct = self.spare.lock().unwrap().pop().unwrap_or_default();
        construct.start(directive, Site(0));
        entries.iter().for_each(|&entry| construct.add(entry, self.fake()).expect("a valid entry"));
        construct
    }

    /// Runs a data construct.
    pub fn data(&self, directive: Directive, entries: &[Entry]) -> Result<(), Error> {
        let mut construct = self.describe(directive, entries);
        let outcome = self.engine.run(&mut construct, |_| None, self.audience());
        self.spare.lock().unwrap().push(construct);
        outcome
    }

    /// Runs a `target`. Its kernel gets the arguments.
    pub fn target(&self, entries: &[Entry], kernel: impl FnOnce(&[usize])) -> Result<(), Error> {
        let mut construct = self.describe(Directive::Target, entries);
        self.engine.begin(&mut construct, self.audience())?;
        let batch = construct.batch(None);
        let outcome = self.fake().run(&Batch { downloads: &[], ..batch }).and_then(|()| {
            kernel(construct.addresses());
            self.fake().run(&Batch { downloads: batch.downloads, ..Batch::default() })
        });
        let finished = self.engine.finish(&mut construct, outcome, self.audience());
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
