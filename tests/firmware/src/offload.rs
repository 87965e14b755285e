//! The engine, as the main program and its interrupt handler share it.

use core::cell::Cell;

use critical_section::Mutex;
use lighter_core::device::{Convention, HostMemory, KernelId, Launch};
use lighter_core::event::Audience;
use lighter_core::geometry::Grid;
use lighter_core::lock::CriticalSection;
use lighter_core::storage::Fixed;
use lighter_core::{
    Cause, Config, Construct, Directive, Engine, Entry, HostAddr, MapType, Name, Platform,
    PoolLimits, Site,
};

use crate::scratchpad::{CELL, SCRATCHPAD, Scratchpad};

/// 32 mappings, and 4 items in a construct.
pub type Lists = Fixed<32, 4>;

pub struct Board;

impl Platform for Board {
    type Storage = Lists;
    type Locking = CriticalSection;
    type Device = &'static Scratchpad;
}

static ENGINE: Mutex<Cell<Option<&Engine<Board>>>> = Mutex::new(Cell::new(None));

/// Makes the engine. It is not inlined, so that the stack that this takes is soon free again.
#[inline(never)]
pub fn start() {
    let config = Config { remote: false, alignment: CELL, pool: PoolLimits::OFF };
    let engine = cortex_m::singleton!(: Engine<Board> = Engine::new(&SCRATCHPAD, config));
    critical_section::with(|token| ENGINE.borrow(token).set(engine.map(|engine| &*engine)));
}

pub fn engine() -> &'static Engine<Board> {
    critical_section::with(|token| ENGINE.borrow(token).get()).expect("it was started")
}

struct Ram;

impl HostMemory for Ram {
    fn read_pointer(&self, addr: HostAddr) -> HostAddr {
        // SAFETY: the engine reads only the pointers that the program asks it to attach.
        HostAddr(unsafe { (addr.0 as *const usize).read() })
    }
}

/// A map clause. The variable is made of cells, since the engine changes it behind any borrow.
pub fn map<T: ?Sized>(map: MapType, variable: &T, name: Name) -> Entry {
    let begin = HostAddr(core::ptr::from_ref(variable).cast::<u8>() as usize);
    Entry { base: begin, begin, size: size_of_val(variable), map, name }
}

/// Runs one construct. Its scratch space is on the stack, so a handler has its own.
#[inline(never)]
pub fn run(
    directive: Directive,
    entries: &[Entry],
    kernel: Option<KernelId>,
    audience: Audience<'_>,
) -> Result<(), Cause> {
    let mut construct = Construct::<Lists>::default();
    construct.start(directive, Site::default());
    let added = entries.iter().try_for_each(|&entry| construct.add(entry, &Ram));
    let (grid, convention) = (Grid::SINGLE, Convention::Plain);
    let outcome = added.and_then(|()| {
        engine().run(
            &mut construct,
            |arguments| Some(Launch::new(kernel?, grid, convention, arguments)),
            audience,
        )
    });
    outcome.map_err(|error| error.cause)
}
