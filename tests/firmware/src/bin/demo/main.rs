//! Offloads nested data, recovers from errors and shares the engine with an interrupt handler.

#![no_std]
#![no_main]

mod log;
mod stack;

use core::cell::Cell;
use core::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use cortex_m::peripheral::syst::SystClkSource;
use cortex_m::peripheral::{SCB, SYST};
use cortex_m_rt::{entry, exception};
use cortex_m_semihosting::debug;
use defmt::info;
use defmt_semihosting as _;
use lighter_core::Directive::{Enter, Exit, Target, Update};
use lighter_core::event::{Audience, Event, Observer};
use lighter_core::{Cause, Construct, Engine, Entry, HostAddr, MapType};

use crate::log::{OTHER, SAMPLES, SIGNAL};
use lighter_firmware::offload::{self, Board, Lists, engine, map, run};
use lighter_firmware::scratchpad::{ADD_GAIN, AMPLIFY, SCRATCHPAD};

const TO: MapType = MapType::TO;
const FROM: MapType = MapType::FROM;
const ARGUMENT: MapType = MapType::TARGET_PARAM;

/// Nested data: the accelerator follows `samples`.
#[repr(C)]
struct Signal {
    gain: Cell<usize>,
    count: usize,
    samples: Cell<*const Cell<usize>>,
}

/// What both the main program and the handler map.
static GAIN: AtomicUsize = AtomicUsize::new(5);
/// How often the handler's construct has worked, and how often it has met a transfer.
static HANDLED: AtomicUsize = AtomicUsize::new(0);
static BUSY: AtomicUsize = AtomicUsize::new(0);

#[entry]
fn main() -> ! {
    offload::start();
    let start_up = stack::deepest();
    let log = log::from_command_line();
    nested_data(Some(&log));
    full_table();
    full_scratchpad();
    let constructs = stack::deepest();
    interrupt_during_a_transfer();
    interrupts_at_any_time(defmt::unwrap!(cortex_m::Peripherals::take()).SYST);
    info!("{} mappings are left, and {} bytes are free", mappings(), SCRATCHPAD.free_bytes());
    info!("figure engine {}", size_of::<Engine<Board>>());
    info!("figure construct {}", size_of::<Construct<Lists>>());
    info!("figure stack at start {}", start_up);
    info!("figure stack {}", constructs);
    info!("figure stack with handler {}", stack::deepest());
    exit(debug::EXIT_SUCCESS)
}

fn mappings() -> usize {
    let mut count = 0;
    engine().mappings(|_| {
        count += 1;
        None
    });
    count
}

/// Maps a structure and its array, launches, updates, launches again and unmaps.
#[inline(never)]
fn nested_data(log: Audience<'_>) {
    let samples = [1, 2, 3, 4].map(Cell::new);
    let signal = Signal { gain: 2.into(), count: 4, samples: samples.as_ptr().into() };
    let (whole, array) = (|how| map(how, &signal, SIGNAL), |how| map(how, &samples, SAMPLES));
    let amplify = |log| run(Target, &[whole(TO | ARGUMENT)], Some(AMPLIFY), log);
    let show = |what: &str, result| {
        info!("{=str}: {}, {}", what, result, samples.each_ref().map(Cell::get))
    };

    show("without its array", amplify(None));
    let pointer = HostAddr(signal.samples.as_ptr() as usize);
    let attach = Entry { base: pointer, size: size_of::<usize>(), ..array(MapType::ATTACH) };
    show("enter", run(Enter, &[whole(TO), array(TO), attach], None, log));
    show("launch", amplify(log));
    signal.gain.set(10);
    show("update", run(Update, &[whole(TO), array(FROM)], None, log));
    show("launch", amplify(log));
    show("exit", run(Exit, &[whole(FROM), array(FROM)], None, log));
    info!("the host keeps its pointer: {}", signal.samples.get() == samples.as_ptr());
}

#[inline(never)]
fn full_table() {
    let bytes = [const { Cell::new(0u8) }; 33];
    let byte = |index: usize| map(TO, &bytes[index], OTHER);
    let enter = |entries: &[Entry]| run(Enter, entries, None, None);
    (0..31).for_each(|index| _ = enter(&[byte(index)]));
    info!("two more: {}, {} mappings", enter(&[byte(31), byte(32)]), mappings());
    info!("one more: {}, {} mappings", enter(&[byte(32)]), mappings());
    (0..33).for_each(|index| _ = run(Exit, &[byte(index)], None, None));
}

#[inline(never)]
fn full_scratchpad() {
    // Constants, so that they take no room on the stack.
    static TABLES: [[u8; 600]; 2] = [[1; _], [2; _]];
    let both = TABLES.each_ref().map(|table| map(TO, table, OTHER));
    let enter = |entries| run(Enter, entries, None, None);
    info!("two tables: {}, {} bytes free", enter(&both), SCRATCHPAD.free_bytes());
    info!("one table: {}, {} mappings", enter(&both[1..]), mappings());
    _ = run(Exit, &both, None, None);
}

/// Adds the gain to a word on the accelerator, and checks the sum.
fn add_gain(audience: Audience<'_>) -> Result<(), Cause> {
    let sum = Cell::new(1usize);
    let entries = [map(TO | ARGUMENT, &GAIN, OTHER), map(TO | FROM | ARGUMENT, &sum, OTHER)];
    run(Target, &entries, Some(ADD_GAIN), audience).inspect(|()| defmt::assert!(sum.get() == 6))
}

#[exception]
fn SysTick() {
    let counter = match add_gain(None) {
        Ok(()) => &HANDLED,
        // The interrupted code cannot go on until this returns. The next tick tries again.
        Err(Cause::Busy) => &BUSY,
        failed => defmt::panic!("in the handler: {}", failed),
    };
    // A Cortex-M0 has no atomic addition, and nothing else writes these.
    counter.store(counter.load(Relaxed) + 1, Relaxed);
}

/// Raises the interrupt just before the transfers of a construct.
struct Interrupter;

impl Observer for Interrupter {
    fn observe(&self, event: &Event<'_>) {
        if matches!(event, Event::Flush) {
            SCB::set_pendst();
            cortex_m::asm::dsb();
            cortex_m::asm::isb();
        }
    }
}

/// The handler meets the gain first while it is arriving, and then once it is there.
fn interrupt_during_a_transfer() {
    let show = |what: &str, result| {
        let (handled, busy) = (HANDLED.load(Relaxed), BUSY.load(Relaxed));
        info!("{=str}: {}, handled {}, busy {}", what, result, handled, busy);
    };
    show("interrupted enter", run(Enter, &[map(TO, &GAIN, OTHER)], None, Some(&Interrupter)));
    show("interrupted launch", add_gain(Some(&Interrupter)));
    _ = run(Exit, &[map(TO, &GAIN, OTHER)], None, None);
}

fn interrupts_at_any_time(mut timer: SYST) {
    timer.set_clock_source(SystClkSource::Core);
    timer.set_reload(19_997);
    timer.clear_current();
    timer.enable_interrupt();
    timer.enable_counter();
    let mut result = Ok(());
    while result.is_ok() && HANDLED.load(Relaxed) < 200 {
        result = add_gain(None);
    }
    timer.disable_interrupt();
    info!("launches under a timer: {}", result);
}

fn exit(status: debug::ExitStatus) -> ! {
    loop {
        debug::exit(status);
    }
}

#[panic_handler]
fn panic(_: &core::panic::PanicInfo<'_>) -> ! {
    defmt::error!("panicked");
    exit(debug::EXIT_FAILURE)
}
