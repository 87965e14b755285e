//! Prints the lines of `LIBOMPTARGET_INFO`.

use std::cell::{Cell, RefCell};
use std::ffi::CString;
use std::fmt::Arguments;
use std::sync::Once;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use lighter_core::event::{Event, Observer};
use lighter_core::text::info::{self as text, Info, Sink};
use lighter_core::text::source::{Location, Text, Variable};
use lighter_core::{Entry, Mapping, Name};
use lighter_device_api::info_text::Report;
use lighter_os::log::{self, Component, Lines};
use lighter_os::{debug, settings};
use lighter_tool_api::tool::{Launching, Watcher};

use crate::device::{self, Device};
use crate::job::Call;
use crate::{device_list, libomp, source, trace};

/// The selected bits of [`Info`], `DEBUGGING` and `TOOLS`.
static FLAGS: AtomicU32 = AtomicU32::new(0);
const DEBUGGING: u32 = 1 << 31;
const TOOLS: u32 = 1 << 30;

/// Reads the settings, once.
pub(crate) fn initialize() {
    static READ: Once = Once::new();
    let _whole = crate::uninterrupted();
    READ.call_once(|| select(settings::mask("LIBOMPTARGET_INFO").unwrap_or(0)));
}

/// Replaces what `LIBOMPTARGET_INFO` selects.
pub fn set(mask: u32) {
    initialize();
    select(mask);
}

fn select(mask: u32) {
    let filtered =
        Info::all().iter().filter(|kind| log::selected(Component::Omptarget, kind.topic(), 1));
    let flags = Info::from_bits_truncate(mask) | filtered.collect();
    let bits = flags.bits() | if log::debugging() { DEBUGGING } else { 0 };
    FLAGS.update(Relaxed, Relaxed, |before| before & TOOLS | bits);
}

/// From now on, constructs and routines are shown to the tools.
pub(crate) fn attend_to_tools() {
    FLAGS.fetch_or(TOOLS, Relaxed);
}

/// Whether anything is printed.
pub(crate) fn prints() -> bool {
    FLAGS.load(Relaxed) & !TOOLS != 0
}

/// Whether anything is printed, or any tool watches.
#[inline(always)]
pub(crate) fn is_on() -> bool {
    FLAGS.load(Relaxed) != 0
}

/// Prints an event that belongs to no construct.
pub(crate) fn print_event(device: usize, event: &Event<'_>) {
    if prints() {
        Printer::new(device, Location::UNKNOWN).observe(event);
    }
}

pub(crate) fn started(device: &Device) {
    let printer = Printer::new(device.number, Location::UNKNOWN);
    if let (Component::Cuda | Component::VirtualGpu, Some(grid), true) =
        (device.backend.component, device.capabilities.grid, printer.wants(Info::LAUNCH))
    {
        printer.speaker.set("CUDA");
        printer.line(format_args!(
            "Device supports up to {} CUDA blocks and {} threads with a warp size of {}",
            grid.max_blocks, grid.max_threads, grid.warp
        ));
    }
}

/// Prints what is still mapped when the last library unregisters.
pub(crate) fn final_tables() {
    let location = Location { path: Text(b"libomptarget"), ..Location::UNKNOWN };
    let printer = Printer::new(0, location);
    if printer.wants(Info::TABLE) {
        (0..device_list::count()).rev().for_each(|number| printer.table(number));
    }
}

/// Prints every device's table to stdout.
pub fn dump_tables() {
    let location = Location { path: Text(b"libomptarget"), ..Location::UNKNOWN };
    let printer = Printer { stdout: true, ..Printer::new(0, location) };
    (0..device_list::count()).for_each(|number| printer.table(number));
}

/// Prints a device's properties to stdout. Returns false if there is no such device.
pub fn print_device(number: i64) -> bool {
    let _whole = crate::uninterrupted();
    let Some(listed) = device_list::get(number as usize) else {
        log::error(format_args!(
            "__tgt_print_device_info: {}",
            crate::Failure::NoSuchDevice(number)
        ));
        return false;
    };
    print(&Report { device: number as usize, info: &listed.accelerator.info() }.to_string());
    true
}

/// Writes through C's stdout, so that the text keeps its place among the program's own.
fn print(text: &str) {
    let text = CString::new(text.replace('\0', " ")).unwrap_or_default();
    let _deferred = lighter_os::cancellation::defer();
    // SAFETY: the format takes one C string.
    unsafe { libc::printf(c"%s".as_ptr(), text.as_ptr()) };
}

/// A device's mappings, by host address.
pub(crate) fn mappings(device: &Device) -> Vec<Mapping> {
    let mut all = Vec::new();
    device.engine.mappings(|mapping| {
        all.push(*mapping);
        None
    });
    all.sort_unstable_by_key(|mapping| mapping.host.begin);
    all
}

/// Prints the lines of one construct. They are written before each transfer and launch, so none
/// is lost if that crashes.
pub(crate) struct Printer {
    flags: u32,
    device: Cell<usize>,
    speaker: Cell<&'static str>,
    location: Location<'static>,
    blocking: bool,
    stdout: bool,
    lines: RefCell<Lines>,
}

impl Printer {
    pub fn new(device: usize, location: Location<'static>) -> Self {
        let (flags, device, speaker) = (FLAGS.load(Relaxed), device.into(), "omptarget".into());
        Self {
            flags,
            device,
            speaker,
            location,
            blocking: true,
            stdout: false,
            lines: RefCell::default(),
        }
    }

    /// Begins a construct's lines.
    pub fn of_construct(device: &Device, call: Call, entries: &[Entry]) -> Self {
        let entries = entries.iter().copied();
        let mut printer = Self::new(device.number, source::location(call.site));
        printer.blocking = !(call.nowait && libomp::has_task_team());
        if printer.flags & DEBUGGING != 0 {
            trace::construct(device.number, call, entries.clone());
        }
        if printer.wants(Info::ARGUMENTS) {
            text::construct(&printer, call.directive, call.nowait, entries);
        }
        printer
    }

    fn launch(&self, device: &Device, kernel: &Launching<'_>) {
        let (launch, trip_count) = (&kernel.launch, kernel.request.trip_count);
        let name = Text(kernel.name.to_bytes());
        if self.wants(Info::LAUNCH) {
            self.speaker.set("\"PluginInterface\"");
            text::launch(self, name, launch.grid, kernel.kernel.bounds.mode);
            if let Some(details) = device.accelerator().launch_details(launch, trip_count) {
                self.line(format_args!("{details}"));
            }
            self.speaker.set("omptarget");
        }
        self.flush();
        trace::launch(device.number, kernel);
    }

    /// Prints every device's table, if that is selected.
    pub fn tables(&self) {
        if self.wants(Info::TABLE) {
            (0..device_list::count()).for_each(|number| self.table(number));
        }
    }

    fn table(&self, number: usize) {
        // Syncing drops the names of libraries that have gone.
        let device = device::if_started(number)
            .filter(|device| device::ready(number as i64).is_some() || device.sync().is_ok());
        self.device.set(number);
        debug!(Omptarget, DumpTable, 1, "The table of device {number}:");
        text::table(self, &device.map(mappings).unwrap_or_default());
    }

    pub fn flush(&self) {
        self.lines.borrow_mut().flush();
    }
}

impl Sink for Printer {
    fn wants(&self, kind: Info) -> bool {
        self.flags & kind.bits() != 0
    }

    fn line(&self, text: Arguments<'_>) {
        let (speaker, device) = (self.speaker.get(), self.device.get());
        if self.stdout {
            print(&format!("{speaker} device {device} info: {text}\n"));
        } else if self.flags & DEBUGGING != 0 {
            log::debug(Component::Omptarget, text);
        } else {
            self.lines.borrow_mut().add(format_args!("{speaker} device {device} info: {text}"));
        }
    }

    fn variable(&self, name: Name) -> Variable<'_> {
        source::variable(name)
    }

    fn location(&self) -> Location<'_> {
        self.location
    }
}

impl Watcher for Printer {
    fn launching(&self, kernel: &Launching<'_>) {
        device::if_started(self.device.get()).inspect(|device| self.launch(device, kernel));
    }
}

impl Observer for Printer {
    fn observe(&self, event: &Event<'_>) {
        if self.blocking || *event != Event::Wait {
            text::event(self, event);
        }
        if self.flags & DEBUGGING != 0 {
            trace::event(self.device.get(), self.location, event);
        }
        if matches!(event, Event::Flush) {
            self.flush();
        }
    }
}
