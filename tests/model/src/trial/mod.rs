//! Runs one random program on the engine and on the model.

mod check;
mod construct;
mod routines;

use std::collections::BTreeMap;
use std::sync::LazyLock;

use lighter_core::storage::Storage;
use lighter_core::{Config, Construct, DeviceRange, Directive, Engine, Entry, PoolLimits};

use crate::clauses::{LARGEST, VARIABLES, Writer, part};
use crate::model::Model;
use crate::{Dice, Fake, Fault, Memory, On};

/// How often each kind of thing happened, so that a test can tell that all of them did.
pub type Tally = BTreeMap<&'static str, usize>;

/// Bytes that differ from those at any small distance.
static NOISE: LazyLock<Vec<u8>> = LazyLock::new(|| {
    let period: Vec<_> = (0..4093u32).map(|i| (i * i).wrapping_mul(0x9e37_79b9) >> 24).collect();
    period.iter().map(|&byte| byte as u8).collect::<Vec<_>>().repeat(LARGEST / period.len() + 2)
});

struct Trial<'d, S: Storage + 'static> {
    dice: Dice<'d>,
    config: Config,
    observed: bool,
    engine: Engine<On<S>>,
    construct: Construct<S>,
    model: Model,
    /// What the program has allocated itself.
    allocations: Vec<DeviceRange>,
    tally: Tally,
    /// The constructs so far, to show when a check fails.
    history: Vec<(Directive, Vec<Entry>)>,
}

impl<S: Storage> Drop for Trial<'_, S> {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("{:?}, unified memory: {}", self.config, self.model.unified_memory);
            for (directive, entries) in self.history.iter().rev().take(3).rev() {
                eprintln!("{directive:?}");
                entries.iter().for_each(|entry| eprintln!("    {entry:x?}"));
            }
        }
    }
}

pub fn run<S: Storage + 'static>(dice: Dice<'_>) -> Tally {
    let mut trial = Trial::<S>::new(dice);
    while !trial.dice.rest().is_empty() {
        trial.step();
    }
    trial.unmap_all();
    std::mem::take(&mut trial.tally)
}

impl<'d, S: Storage> Trial<'d, S> {
    fn new(mut dice: Dice<'d>) -> Self {
        // From 16 MiB, eight ended mappings are parked.
        let all = usize::MAX;
        let pools =
            [(0, 0), (all, 16 << 20), (all, 256 << 20), (all, 1 << 20), (all, 64 << 10), (1024, 0)];
        let (largest, idle) = dice.pick(&pools);
        let config = Config {
            remote: dice.one_in(2),
            alignment: dice.pick(&[2 << 20, 4096, 16]),
            pool: PoolLimits { largest, idle },
        };
        let mut host = Memory::default();
        for (index, variable) in VARIABLES.iter().enumerate() {
            host.insert(variable.begin.0, NOISE[index..][..variable.size()].to_vec());
        }
        let engine = Engine::new(Fake::new(host.clone(), || {}), config);
        let model = Model { host, replicas: Vec::new(), unified_memory: dice.one_in(4) };
        if model.unified_memory {
            engine.require_unified_memory();
        }
        let (observed, (construct, allocations, tally, history)) =
            (dice.one_in(2), Default::default());
        Self { dice, config, observed, engine, construct, model, allocations, tally, history }
    }

    fn step(&mut self) {
        self.engine.device().state().fault = match self.dice.below(16) {
            14 => Some(Fault::Allocation(self.dice.below(3))),
            15 => Some(Fault::Transfer(self.dice.below(3))),
            _ => None,
        };
        self.scribble_on_host();
        match self.dice.below(32) {
            0..7 => self.random_construct(Directive::Enter),
            7..15 => self.random_construct(Directive::Target),
            15..23 => self.random_construct(Directive::Exit),
            23..26 => self.random_construct(Directive::Update),
            26..28 => self.strided_update(),
            28 => self.associate(),
            29 | 30 => self.disassociate(),
            _ if self.dice.one_in(2) => self.engine.trim(),
            _ => self.unmap_all(),
        }
        self.check_all();
    }

    fn note(&mut self, what: &'static str, times: usize) {
        *self.tally.entry(what).or_default() += times;
    }

    fn noise(&mut self) -> &'static [u8] {
        &NOISE[self.dice.below(256)..]
    }

    fn writer(&mut self, directive: Directive) -> Writer<'_, 'd> {
        let known = self.model.replicas.iter().map(|replica| replica.host).collect();
        Writer { dice: &mut self.dice, directive, host: &mut self.model.host, known }
    }

    /// Makes the host's bytes differ from the device's, so that a missing or an extra copy shows.
    fn scribble_on_host(&mut self) {
        let whole = self.writer(Directive::Update).range();
        let range = if self.dice.one_in(2) { part(&mut self.dice, whole) } else { whole };
        let noise = &self.noise()[..range.size()];
        self.model.host.write(range.begin.0, noise);
        self.engine.device().state().host.write(range.begin.0, noise);
    }

    /// Gives the fake the model's bytes, after the program or a kernel has changed those.
    fn store(&self) {
        let mut state = self.engine.device().state();
        self.model.host.blocks().for_each(|(addr, bytes)| state.host.write(addr, bytes));
        self.model.replicas.iter().for_each(|copy| state.device.write(copy.device.0, &copy.bytes));
    }
}
