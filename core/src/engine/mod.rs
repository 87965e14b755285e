//! The mapping rules.
//!
//! A construct is one unit. With its shards locked it finds or makes a record for every item
//! (`resolve`), gives the new ones memory (`place`), lists the transfers (`transfer`, `attach`)
//! and only then changes any count (`lifetime`). `steps` puts these in order for each directive.
//! Long transfers and all kernels run with no lock held.

mod allocations;
mod attach;
mod fork;
mod functions;
mod lease;
mod lifetime;
mod narrate;
mod place;
mod resolve;
mod routines;
mod single;
mod steps;
mod strided;
mod transfer;

use core::sync::atomic::{AtomicBool, AtomicU8, AtomicU16, Ordering::Relaxed};

pub use fork::Frozen;
pub(crate) use lease::Leased;
pub use routines::Owner;

use crate::device::Launch;
use crate::event::{Audience, Event};
use crate::lock::Locking;
use crate::pool::{PoolLimits, Reserve, Supply};
use crate::storage::{Capacity, Full, Storage};
use crate::table::{Contended, Locked, Refusal, Shard, ShardSet, Table};
use crate::{Cause, Construct, Device, DeviceError, Directive, Error};

/// What an engine is built from.
pub trait Platform: 'static {
    /// Where it keeps its lists.
    type Storage: Storage + 'static;
    /// How it locks them.
    type Locking: Locking;
    /// What it drives.
    type Device: Device;
}

/// How an engine treats its device.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Config {
    /// Whether a batch costs far more than a small copy. Then a construct is one batch if it can
    /// be. Otherwise small copies are made at once, under the lock.
    pub remote: bool,
    /// The greatest alignment that a copy keeps: a power of two.
    pub alignment: usize,
    /// What the memory pool may keep.
    pub pool: PoolLimits,
}

/// The mappings and the memory of one device.
pub struct Engine<P: Platform> {
    table: Table<P::Storage, P::Locking>,
    reserve: Mutex<P, Reserve<P::Storage>>,
    lanes: <P::Storage as Storage>::Shards<Mutex<P, lease::Lane<P::Storage>>>,
    last_lane: AtomicU8,
    /// The shards in which the program has ever allocated. It changes under the reserve's lock.
    allocating: AtomicU16,
    device: P::Device,
    config: Config,
    unified_memory: AtomicBool,
    zero_copy: AtomicBool,
    /// Set when a thread had to wait. So many further kernels share their new data while they run.
    sharing: AtomicU8,
}

/// A step failed, and the construct's `error` says why.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Failed;

/// Why a look at the table ended early. It changed nothing.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Stop {
    /// Start again, and lock this shard in its turn.
    Contended(u8),
    /// Start again when another thread's transfer is done.
    Wait,
    /// A list is full.
    Full,
    /// The construct's `error` says why.
    Failed,
}

impl Stop {
    /// Gives up, and makes sure that `error` says why.
    #[cold]
    fn explain(self, error: &mut Error) -> Failed {
        match self {
            Self::Contended(_) | Self::Wait => *error = Cause::Busy.into(),
            Self::Full => *error = Cause::Full.into(),
            Self::Failed => {}
        }
        Failed
    }
}

impl From<Contended> for Stop {
    fn from(Contended(shard): Contended) -> Self {
        Self::Contended(shard)
    }
}

impl From<Full> for Stop {
    fn from(Full: Full) -> Self {
        Self::Full
    }
}

impl From<Refusal> for Stop {
    fn from(refusal: Refusal) -> Self {
        match refusal {
            Refusal::Contended(contended) => contended.into(),
            Refusal::Full => Self::Full,
        }
    }
}

type Mutex<P, T> = <<P as Platform>::Locking as Locking>::Mutex<T>;
type View<'a, 't, P> = Locked<'a, 't, <P as Platform>::Storage, <P as Platform>::Locking>;

/// A construct's look at the table, with locks held.
struct Step<'s, 'a, 't, P: Platform> {
    engine: &'a Engine<P>,
    table: &'s mut View<'a, 't, P>,
    construct: &'s mut Construct<P::Storage>,
    observed: bool,
}

impl<P: Platform> Step<'_, '_, '_, P> {
    #[cold]
    fn fail(&mut self, error: Error) -> Stop {
        self.construct.error = error;
        Stop::Failed
    }
}

/// The pool's way to the device.
struct Source<'a, 't, P: Platform>(&'a Engine<P>, <P::Locking as Locking>::Token<'t>);

impl<P: Platform> Supply<P::Storage> for Source<'_, '_, P> {
    fn device(&self) -> &impl Device {
        &self.0.device
    }

    #[inline]
    fn limits(&self) -> PoolLimits {
        self.0.config.pool
    }

    fn with_reserve<R>(&self, work: impl FnOnce(&mut Reserve<P::Storage>) -> R) -> R {
        work(&mut P::Locking::lock(&self.0.reserve, self.1))
    }
}

impl<P: Platform> Engine<P> {
    /// Whether the storage has room for a pool.
    const POOLS: bool = !<P::Storage as Storage>::Pool::NONE;

    /// An engine with an empty table.
    pub fn new(device: P::Device, config: Config) -> Self {
        Self {
            table: Table::new(),
            reserve: P::Locking::mutex(Reserve::default()),
            lanes: P::Storage::shards(|_| P::Locking::mutex(lease::Lane::default())),
            last_lane: AtomicU8::new(0),
            allocating: AtomicU16::new(0),
            device,
            config,
            unified_memory: AtomicBool::new(false),
            zero_copy: AtomicBool::new(false),
            sharing: AtomicU8::new(0),
        }
    }

    /// The device.
    pub fn device(&self) -> &P::Device {
        &self.device
    }

    /// From now on the device uses the host's own memory for whatever is not mapped `close`.
    pub fn require_unified_memory(&self) {
        self.unified_memory.store(true, Relaxed);
    }

    /// The same for a program that was not compiled for it. Its globals have copies on the device,
    /// so the pointers among them are attached to the host's data.
    pub fn use_zero_copy(&self) {
        self.require_unified_memory();
        self.zero_copy.store(true, Relaxed);
    }

    #[cfg_attr(feature = "inline", inline(always))]
    fn is_unified(&self) -> bool {
        self.unified_memory.load(Relaxed)
    }

    #[cfg_attr(feature = "inline", inline(always))]
    fn is_zero_copy(&self) -> bool {
        self.zero_copy.load(Relaxed)
    }

    /// Runs a whole construct. `launch` gets a `Target`'s arguments and describes its kernel.
    pub fn run(
        &self,
        construct: &mut Construct<P::Storage>,
        launch: impl for<'a> FnOnce(&'a [usize]) -> Option<Launch<'a>>,
        audience: Audience<'_>,
    ) -> Result<(), Error> {
        self.begin(construct, audience)?;
        let launch = launch(construct.addresses());
        let outcome = match launch.is_none() && construct.work.is_empty() {
            true => Ok(()),
            false => self.device.run(&construct.batch(launch)),
        };
        self.finish(construct, outcome, audience)
    }

    /// Decides a construct. Unless this fails, the device must then run the construct's
    /// [`batch`](Construct::batch), and some thread must call [`finish`](Self::finish).
    #[cfg_attr(feature = "inline", inline(always))]
    pub fn begin(
        &self,
        construct: &mut Construct<P::Storage>,
        audience: Audience<'_>,
    ) -> Result<(), Error> {
        construct.reset();
        let begun = match construct.directive {
            _ if construct.items.is_empty() && construct.pointers.is_empty() => Ok(()),
            Directive::Target => self.begin_entering(construct, audience),
            _ if audience.is_none() && self.run_single(construct).is_some() => Ok(()),
            Directive::Enter => self.begin_entering(construct, audience),
            Directive::Exit | Directive::Update => self.begin_other(construct, audience),
        };
        begun.map_err(|Failed| construct.error)?;
        if let Some(observer) = audience.filter(|_| construct.directive != Directive::Target) {
            observer.observe(&Event::Wait);
            observer.observe(&Event::Flush);
        }
        Ok(())
    }

    /// Ends a construct whose batch had this `outcome`.
    #[cfg_attr(feature = "inline", inline(always))]
    pub fn finish(
        &self,
        construct: &mut Construct<P::Storage>,
        outcome: Result<(), DeviceError>,
        audience: Audience<'_>,
    ) -> Result<(), Error> {
        let mut outcome = construct.note(outcome);
        if construct.progress.pinned || !construct.leased.is_empty() || audience.is_some() {
            outcome = self.conclude(construct, outcome, audience);
        }
        outcome.map_err(|Failed| construct.error)
    }

    /// Runs `work` with `shards` locked.
    #[cfg_attr(feature = "inline", inline(always))]
    fn locked<R>(
        &self,
        shards: ShardSet,
        work: impl for<'a, 't> FnOnce(&'a Self, &mut View<'a, 't, P>) -> R,
    ) -> R {
        P::Locking::section(|token| {
            let mut table = Locked::new(&self.table, token);
            table.lock(shards);
            work(self, &mut table)
        })
    }

    /// Runs `work` with one shard locked.
    #[cfg_attr(feature = "inline", inline(always))]
    fn in_shard<R>(
        &self,
        shard: usize,
        work: impl FnOnce(&mut Shard<P::Storage>, &Source<'_, '_, P>) -> R,
    ) -> R {
        P::Locking::section(|token| {
            work(&mut P::Locking::lock(self.table.mutex(shard), token), &Source(self, token))
        })
    }

    /// Runs `work` until it gets its locks and meets no transfer in flight. If it fails, the
    /// `error` of its `state` says why.
    #[cfg_attr(feature = "inline", inline(always))]
    fn persist<T, R>(
        &self,
        state: &mut T,
        error: impl Fn(&mut T) -> &mut Error,
        work: impl for<'a, 't> Fn(&'a Self, &mut View<'a, 't, P>, &mut T) -> Result<R, Stop>,
    ) -> Result<R, Failed> {
        let mut retry = Retry::default();
        loop {
            let stop = self.locked(retry.shards, |engine, table| {
                table.contended = retry.shards != ShardSet::EMPTY;
                work(engine, table, state).inspect_err(|_| retry.shards = table.held())
            });
            match stop {
                Ok(done) => return Ok(done),
                Err(stop) => self.prepare(&mut retry, stop, error(state))?,
            }
        }
    }

    /// Readies another try, if one can help. Out of device memory, there is one more after the
    /// pool has given back what it keeps.
    #[cold]
    fn prepare(&self, retry: &mut Retry, stop: Stop, error: &mut Error) -> Result<(), Failed> {
        match stop {
            Stop::Contended(shard) => retry.shards |= ShardSet::single(shard.into()),
            Stop::Wait if P::Locking::pause(retry.waits) => {
                self.sharing.store(u8::MAX, Relaxed);
                retry.waits = retry.waits.saturating_add(1);
            }
            Stop::Failed if error.is_out_of_memory() && !retry.trimmed => {
                retry.trimmed = true;
                self.trim();
            }
            _ => return Err(stop.explain(error)),
        }
        Ok(())
    }
}

#[derive(Default)]
struct Retry {
    shards: ShardSet,
    waits: u32,
    trimmed: bool,
}
