//! A device that is in use, and the way from a number to it.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Acquire, Ordering::Relaxed};
use std::sync::{Mutex, OnceLock};

use lighter_core::geometry::GridLimits;
use lighter_core::storage::Growing;
use lighter_core::{Config, Engine, Platform, PoolLimits};
use lighter_device_api::{Accelerator, Backend, Capabilities, Error};
use lighter_os::lock::{Hooks, HostLock};
use lighter_os::{debug, settings};
use lighter_tool_api::tool::Watched;

use crate::device_list::{self, Listed, MOST_DEVICES};
use crate::loader::Slots;
use crate::sharing::Turns;
use crate::symbols::Symbols;
use crate::{Failure, library, offload, tool, uninterrupted};

/// The most that a pool keeps idle by default, unless that is over a quarter of the device.
const IDLE_BYTES: usize = 512 << 20;

/// The engine's platform on a host.
pub struct Hosted;

impl Platform for Hosted {
    type Storage = Growing;
    type Locking = HostLock<Self>;
    type Device = &'static dyn Accelerator;

    fn reclaim_memory() {
        trim_all();
    }
}

impl Hooks for Hosted {
    fn make_progress() {
        crate::nowait::make_progress();
    }

    /// ThreadSanitizer sees the `memmove`s of what the lock guards, but not the lock.
    #[inline(always)]
    fn guarded<R>(work: impl FnOnce() -> R) -> R {
        lighter_sim::in_order(work)
    }
}

/// A device that has been started. It lives until the process ends.
pub struct Device {
    /// Its mappings and memory.
    pub engine: Engine<Hosted>,
    /// Its OpenMP device number.
    pub number: usize,
    /// Its kind.
    pub backend: &'static Backend,
    /// What it is like, with the settings applied.
    pub capabilities: Capabilities,
    /// The least dynamic shared memory that a launch gets.
    pub shared_bytes: u32,
    /// The generation of libraries whose globals are in the table.
    pub(crate) synced: AtomicUsize,
    pub(crate) slots: Mutex<Slots>,
    pub(crate) symbols: Mutex<Symbols>,
    pub(crate) turns: Mutex<Turns>,
    /// Whether an `indirect` function has ever been in its table.
    pub(crate) has_functions: AtomicBool,
    /// Its back end's side, without the tools' wrappers.
    pub(crate) unwatched: &'static dyn Accelerator,
    /// How many images it has ever loaded.
    pub(crate) images_loaded: AtomicUsize,
    /// Held while the globals of libraries that have gone leave the table.
    pub(crate) unloading: Mutex<()>,
}

static DEVICES: [OnceLock<Result<&'static Device, Box<Error>>>; MOST_DEVICES] =
    [const { OnceLock::new() }; _];

static ANY_REMOTE: AtomicBool = AtomicBool::new(false);

/// Whether a driver may have been opened.
#[inline(always)]
pub fn any_remote() -> bool {
    ANY_REMOTE.load(Relaxed)
}

/// Notes that a driver is about to be opened.
pub(crate) fn expect_remote() {
    ANY_REMOTE.store(true, Relaxed);
}

/// The device with this number, if it is ready for use without further ado.
#[inline(always)]
pub fn ready(number: i64) -> Option<&'static Device> {
    let device = DEVICES.get(number as usize)?.get()?.as_deref().ok()?;
    (device.synced.load(Acquire) == library::generation()).then_some(device)
}

/// The device with this number, started and with every library's globals; `None` if there is none.
#[cold]
pub fn open(number: i64) -> Result<Option<&'static Device>, Failure> {
    let _whole = uninterrupted();
    let Some(listed) = device_list::get(number as usize) else { return Ok(None) };
    let number = number as usize;
    tool::start();
    match DEVICES[number].get_or_init(|| Ok(Device::start(number, listed)?)) {
        Ok(device) => device.sync().map(|()| Some(&**device)),
        Err(error) => Err(Failure::Other(format!("Cannot start device {number}: {error}"))),
    }
}

/// The device with this number, if it has been started.
pub(crate) fn if_started(number: usize) -> Option<&'static Device> {
    DEVICES[number].get()?.as_deref().ok()
}

/// The devices that have been started.
pub fn started() -> impl Iterator<Item = &'static Device> {
    (0..device_list::listed()).filter_map(if_started)
}

/// Has the other devices give back what their pools keep, since they may share its memory.
#[cold]
pub fn trim_all() {
    started().chain(offload::unnumbered()).for_each(Device::trim);
}

impl Device {
    pub(crate) fn start(number: usize, listed: Listed) -> Result<&'static Self, Error> {
        let Listed { backend, mut accelerator } = listed;
        tool::each(|tool| accelerator = tool.wrap(number, backend, accelerator));
        let mut capabilities =
            offload::capabilities(listed).map_or_else(|| accelerator.start(), Ok)?;
        accelerator.set_number(number);
        listed.accelerator.set_out_of_memory_handler(trim_all);
        capabilities.grid = capabilities.grid.map(apply_settings);
        let quarter = usize::try_from(capabilities.memory / 4).unwrap_or(usize::MAX);
        let pool = PoolLimits {
            largest: settings::bytes("LIBOMPTARGET_MEMORY_MANAGER_THRESHOLD").unwrap_or(usize::MAX),
            idle: settings::bytes("LIGHTER_POOL_LIMIT").unwrap_or(IDLE_BYTES.min(quarter)),
        };
        let pool = if accelerator.pools() { pool } else { PoolLimits::OFF };
        debug!(
            Omptarget,
            Init, 1, "Started device {number}, with {} bytes of memory", capabilities.memory
        );
        debug!(
            Omptarget,
            Alloc, 1, "Device {number} keeps up to {} bytes of idle memory", pool.idle
        );
        let config = Config { remote: capabilities.remote, alignment: 2 << 20, pool };
        let shared = settings::bytes("LIBOMPTARGET_SHARED_MEMORY_SIZE").unwrap_or(0);
        let device = Self {
            engine: Engine::new(accelerator, config),
            number,
            backend,
            capabilities,
            shared_bytes: shared.try_into().unwrap_or(u32::MAX),
            synced: AtomicUsize::new(0),
            slots: Mutex::default(),
            symbols: Mutex::default(),
            turns: Mutex::default(),
            has_functions: AtomicBool::new(false),
            unwatched: listed.accelerator,
            images_loaded: AtomicUsize::new(0),
            unloading: Mutex::default(),
        };
        let device: &'static Self = Box::leak(Box::new(device));
        if capabilities.zero_copy {
            device.engine.use_zero_copy();
        }
        if settings::flag("LIBOMPTARGET_TREAT_ATTACH_AUTO_AS_ALWAYS") == Some(true) {
            device.engine.always_attach();
        }
        crate::info::started(device);
        tool::each(|tool| tool.device_started(device.watched()));
        Ok(device)
    }

    /// What tools see of it.
    pub(crate) fn watched(&'static self) -> Watched {
        let Self { number, backend, ref capabilities, ref engine, .. } = *self;
        Watched { number, backend, capabilities, engine }
    }

    /// Gives back the memory and the streams that it keeps for reuse.
    pub fn trim(&self) {
        self.engine.trim();
        self.accelerator().trim();
    }

    /// Its back end's side.
    #[inline]
    pub fn accelerator(&self) -> &'static dyn Accelerator {
        *self.engine.device()
    }
}

fn apply_settings(limits: GridLimits) -> GridLimits {
    let positive = |name| settings::number(name, 0..=u32::MAX).filter(|&number| number > 0);
    let lower = |limit: u32, name| positive(name).map_or(limit, |set| set.min(limit));
    GridLimits {
        max_blocks: lower(lower(limits.max_blocks, "OMP_NUM_TEAMS"), "OMP_TEAM_LIMIT"),
        max_threads: lower(limits.max_threads, "OMP_TEAMS_THREAD_LIMIT"),
        short_loop_threads: positive("LIBOMPTARGET_MIN_THREADS_FOR_LOW_TRIP_COUNT")
            .unwrap_or(limits.short_loop_threads),
        reuse_blocks: settings::flag("LIBOMPTARGET_REUSE_BLOCKS_FOR_HIGH_TRIP_COUNT")
            .unwrap_or(limits.reuse_blocks),
        ..limits
    }
}
