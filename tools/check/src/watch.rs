//! Follows the runtime's constructs and routines.

use std::cell::RefCell;
use std::ops::Range;

use lighter_core::event::{Direction, Event, Observer};
use lighter_core::storage::Growing;
use lighter_core::{Construct, Counts, Directive, Entry, MapType, Mapping, Name, Site};
use lighter_device_api::{Accelerator, Backend};
use lighter_os::log::{self, Component};
use lighter_tool_api::tool::{
    Caller, Ending, Failed, Launching, Loaded, Perform, Proceed, Reached, Routine, Tool, Watched,
    Watcher,
};

use crate::device::{Checked, ERRAND, Errand};
use crate::ledger::{self, Launch, Ledger, Pointer};
use crate::process;
use crate::report::{Received, Step};

/// The largest item that flang maps in place of passing its value.
const SCALAR_BYTES: usize = 16;

/// The entries that are searched for a new mapping's own. Only mappers make more.
const SEARCHED: usize = 256;

fn searched(entries: &[Entry]) -> &[Entry] {
    &entries[..entries.len().min(SEARCHED)]
}

pub struct Checker;

fn is_checked(backend: &Backend) -> bool {
    matches!(backend.component, Component::Sim | Component::VirtualGpu)
}

/// Runs `work` as a step of the program.
fn on_errand<R>(
    what: &'static str,
    site: Site,
    caller: Caller,
    explicit: bool,
    work: impl FnOnce(Step) -> R,
) -> R {
    process::note_thread();
    let step = ledger::with(|ledger| {
        let step = ledger.reports.step(what, site, caller.0);
        ledger.reports.reached(step, caller.0, &ledger.own_stack());
        step
    });
    let step = step.unwrap_or_default();
    let outer = ERRAND.replace(Errand { step, explicit, reach: 0 });
    let result = work(step);
    ERRAND.set(outer);
    result
}

impl Tool for Checker {
    fn library_opening(&self, addr: usize, unified_memory: bool) {
        ledger::with(|ledger| ledger.unified_memory |= unified_memory);
        crate::process::library_opening(addr);
    }

    fn watches_accesses(&self) -> bool {
        true
    }

    fn wrap(
        &self,
        number: usize,
        backend: &'static Backend,
        accelerator: &'static dyn Accelerator,
    ) -> &'static dyn Accelerator {
        if is_checked(backend) {
            return Box::leak(Box::new(Checked::new(accelerator)));
        }
        let why = "only the simulator (-fopenmp-targets=x86_64-pc-linux-gnu) and the virtual GPU (--virtual-gpu) are";
        log::warning(format_args!("device {number} is not checked: {why}"));
        self.no_device(&format!("device {number} is not checked: {why}"));
        ledger::with(|ledger| ledger.reports.not_watched(&format!("device {number}"), why));
        accelerator
    }

    fn image_loaded(&self, device: Watched, image: &Loaded<'_>) {
        if is_checked(device.backend) {
            ledger::with(|ledger| {
                image
                    .globals
                    .iter()
                    .for_each(|global| ledger.adopt(device.number, global, Step::NONE));
            });
        }
    }

    fn construct(&self, construct: &Reached<'_>, proceed: Proceed<'_>) {
        if !is_checked(construct.device.backend) {
            proceed(None);
            return;
        }
        let (call, device) = (construct.call, construct.device.number);
        let what = match call.directive {
            Directive::Target => "target",
            Directive::Enter => "target enter data",
            Directive::Exit => "target exit data",
            Directive::Update => "target update",
        };
        on_errand(what, call.site, call.caller, call.directive == Directive::Update, |step| {
            let (entries, directive) = (RefCell::default(), call.directive);
            let watch = Watch { step, device, directive, entries, construct };
            if proceed(Some(&watch)) {
                watch.note_idle_clauses(Direction::ToHost);
            }
            ledger::with(Ledger::construct_ended);
        });
    }

    fn routine(&self, routine: &Routine<'_>, caller: Caller, proceed: Perform<'_>) {
        let what = match routine {
            Routine::Allocate { .. } => "omp_target_alloc",
            Routine::Free { .. } => "omp_target_free",
            Routine::Copy { .. } => "omp_target_memcpy",
            Routine::Fill { .. } => "omp_target_memset",
            Routine::Associate { .. } => "omp_target_associate_ptr",
            Routine::Disassociate { .. } => "omp_target_disassociate_ptr",
        };
        on_errand(what, Site::default(), caller, true, |step| match (*routine, proceed()) {
            (Routine::Associate { device, host, copy }, Some(_)) if is_checked(device.backend) => {
                let counts = Counts { dynamic: lighter_core::Count::Infinite, hold: 0 };
                let mapping = Mapping {
                    host,
                    base: host.begin,
                    device: copy,
                    counts,
                    name: Name::default(),
                    site: Site::default(),
                };
                ledger::with(|ledger| ledger.adopt(device.number, &mapping, step));
            }
            (Routine::Disassociate { device, host }, Some(_)) => {
                ledger::with(|ledger| ledger.disassociate(device.number, host.0, step));
            }
            _ => {}
        });
    }

    fn library_closing(&self, addresses: Range<usize>) {
        process::library_closing(&addresses);
    }

    fn end(&self, ending: Ending) {
        if self.exit_status().is_some() {
            lighter_os::streams::flush_before_end();
        }
        ledger::with(|ledger| {
            if ending == Ending::Exit && !ledger.reports.is_child() {
                ledger.report_leaks();
            }
            ledger.reports.conclude(ending);
        });
    }

    fn exit_status(&self) -> Option<i32> {
        ledger::with(|ledger| ledger.reports.exit_status())?
    }

    fn no_device(&self, why: &str) {
        ledger::with(|ledger| ledger.reports.no_device(why));
    }

    fn failed(&self, failed: &Failed<'_>) {
        let callers = crate::report::failure::return_addresses();
        ledger::with(|ledger| ledger.runtime_failed(failed, &callers));
    }
}

/// One construct. It lies on the stack below the program's frames and above the kernel's.
struct Watch<'a> {
    step: Step,
    device: usize,
    directive: Directive,
    entries: RefCell<Vec<Entry>>,
    construct: &'a Reached<'a>,
}

impl Watch<'_> {
    fn frame(&self) -> usize {
        std::ptr::from_ref(self) as usize
    }

    /// Looks for forms that the compiler gets wrong, the first time that the directive is reached.
    fn examine_clauses(&self, ledger: &mut Ledger, kernel: Option<&Launching<'_>>) {
        if !ledger.reports.is_to_be_examined(self.step) {
            return;
        }
        let mut given = Vec::new();
        (self.construct.entries)(&mut |entry| given.push(entry));
        ledger.reports.examine_clauses(
            self.step,
            &Received {
                given: searched(&given),
                contiguous: searched(&self.entries.borrow()),
                is_for_gpu: self.construct.device.backend.component == Component::VirtualGpu,
                threads: kernel.map_or(0, |kernel| kernel.request.threads[0]),
            },
        );
    }

    /// Only the end of a data region comes with the `to` of its start.
    fn note_closing_clauses(&self, ledger: &mut Ledger) {
        // flang gives `always, to` to the descriptor of a member, on `exit data` too.
        let descriptor = MapType::ALWAYS | MapType::MEMBER;
        let has_to = |entry: &&Entry| {
            entry.map.contains(MapType::TO)
                && entry.map & (descriptor | MapType::PTR_AND_OBJ) != descriptor
        };
        for entry in self.entries.borrow().iter().filter(has_to) {
            if let Some(pair) = ledger.pair_of(self.device, entry.begin.0) {
                pair.history.closed_with_to = Some(self.step);
            }
        }
    }

    /// Remembers each `to` or `from` that has copied nothing.
    fn note_idle_clauses(&self, direction: Direction) {
        let wanted = match (direction, self.directive) {
            (Direction::ToDevice, Directive::Target | Directive::Enter) => MapType::TO,
            (Direction::ToHost, Directive::Target | Directive::Exit) => MapType::FROM,
            _ => return,
        };
        let unasked = MapType::IMPLICIT | MapType::ALWAYS | MapType::LITERAL | MapType::PRIVATE;
        ledger::with(|ledger| {
            for entry in self
                .entries
                .borrow()
                .iter()
                .filter(|entry| entry.map & (wanted | unasked) == wanted)
            {
                let Some(pair) = ledger.pair_of(self.device, entry.begin.0) else { continue };
                match direction {
                    Direction::ToDevice => pair.history.idle_to = Some(self.step),
                    Direction::ToHost => pair.history.idle_from = Some(self.step),
                }
            }
        });
    }
}

impl Observer for Watch<'_> {
    fn observe(&self, event: &Event<'_>) {
        if let Event::Created { mapping, .. } = event {
            let by_value = |entry: &Entry| {
                entry.begin == mapping.host.begin
                    && entry.map & (MapType::IMPLICIT | MapType::FROM) == MapType::IMPLICIT
            };
            let entries = self.entries.borrow();
            let entries = &ledger::rejoined(searched(&entries));
            let private = mapping.host.size() <= SCALAR_BYTES && entries.iter().any(by_value);
            ledger::with(|ledger| ledger.mapped(self.device, mapping, entries, self.step, private));
        }
    }
}

impl Watcher for Watch<'_> {
    fn decoded(&self, construct: &Construct<Growing>) {
        let entries: Vec<_> = construct.entries().collect();
        let sections = entries
            .iter()
            .filter(|entry| !entry.map.intersects(MapType::PTR_AND_OBJ | MapType::ATTACH));
        let reach =
            sections.filter_map(|entry| entry.begin.0.checked_sub(entry.base.0)).max().unwrap_or(0);
        if self.directive != Directive::Exit {
            ledger::with(|ledger| ledger.check_scopes(self.device, self.step, &entries));
        }
        ledger::with(|ledger| ledger.check_deferred(self.device, self.step, &entries));
        let surplus = ledger::with(|ledger| {
            let parts = searched(&entries).iter().filter(|entry| {
                entry.size > 0 && !entry.map.intersects(MapType::LITERAL | MapType::ATTACH)
            });
            parts.map(|entry| ledger.surplus(&(entry.begin.0..entry.begin.0 + entry.size))).max()
        });
        ERRAND.set(Errand { reach: reach.max(surplus.flatten().unwrap_or(0)), ..ERRAND.get() });
        self.entries.replace(entries);
        self.note_idle_clauses(Direction::ToDevice);
        if self.directive == Directive::Exit {
            ledger::with(|ledger| self.note_closing_clauses(ledger));
        }
        if self.directive != Directive::Target {
            ledger::with(|ledger| self.examine_clauses(ledger, None));
        }
    }

    fn launching(&self, kernel: &Launching<'_>) {
        let entries = self.entries.borrow();
        let named = entries
            .iter()
            .filter(|entry| !entry.map.intersects(MapType::LITERAL | MapType::PRIVATE));
        let named = named.map(|entry| entry.begin.0).collect();
        let is_pointer = |entry: &&Entry| {
            entry.size == 0 || entry.map.contains(MapType::LITERAL) && entry.base.0 != 0
        };
        ledger::with(|ledger| {
            let symbol = kernel.name.to_string_lossy();
            ledger.label_arguments(
                self.device,
                self.step,
                &symbol,
                &ledger::rejoined(searched(&entries)),
            );
            self.examine_clauses(ledger, Some(kernel));
            let pointer = |entry: &Entry| Pointer {
                value: entry.base.0,
                name: ledger.reports.name(entry.name, &|_| ()).unwrap_or_default(),
            };
            let pointers = entries.iter().filter(is_pointer).map(pointer).collect();
            ledger.launch(Launch {
                step: self.step,
                device: self.device,
                frame: self.frame(),
                named,
                pointers,
                strays: Vec::new(),
            });
        });
    }

    fn ran(&self) {
        if self.directive == Directive::Target {
            ledger::with(|ledger| ledger.land(self.frame()));
        }
    }
}
