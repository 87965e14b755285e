//! The tools that watch this process, and the way to tell them things.

use std::ffi::c_void;
use std::sync::{Once, OnceLock};

use lighter_core::Construct;
use lighter_core::event::{Event, Observer};
use lighter_core::storage::Growing;
use lighter_os::debug;
use lighter_tool_api::tool::{Caller, Ending, Launching, Reached, Routine, Tool, Watcher};

use crate::{Failure, device_list, libomp};

/// Outermost first. Devices are wrapped in the opposite order.
static ACTIVE: OnceLock<Vec<&'static dyn Tool>> = OnceLock::new();

/// Runs after the destructors of the program, and of every library that is linked to this one.
#[used]
#[unsafe(link_section = ".fini_array.00099")]
static AT_EXIT: extern "C" fn() = at_exit;

extern "C" fn at_exit() {
    end(Ending::Exit);
}

/// Lets the tools report, and exits if one of them has a status for that.
pub(crate) fn end(ending: Ending) {
    started().for_each(|tool| tool.end(ending));
    if let Some(status) = started().find_map(|tool| tool.exit_status()) {
        lighter_os::streams::flush_before_end();
        // SAFETY: it has no preconditions.
        unsafe { libc::_exit(status) }
    }
}

/// The active tools, innermost first. Before a device is used, those that started early.
pub(crate) fn started() -> impl Iterator<Item = &'static dyn Tool> {
    active().iter().rev().copied().chain(lighter_check::started().filter(|_| !any()))
}

/// A kernel's `exit` ends the program by `quick_exit` too.
fn end_at_quick_exit() {
    static ONCE: Once = Once::new();
    ONCE.call_once(|| _ = at_quick_exit(at_exit));
}

unsafe extern "C" {
    safe fn at_quick_exit(handler: extern "C" fn()) -> i32;
}

/// The tools that start with the first library, before the program runs. The profiler starts
/// later, but must see the program's descriptors as they are now.
pub(crate) fn early() -> impl Iterator<Item = &'static dyn Tool> {
    lighter_profile::options::note_descriptors();
    lighter_check::start().inspect(|_| end_at_quick_exit()).into_iter()
}

/// Starts the tools that are asked for, once. Counting devices is too early for this: libomp does
/// that while it is still starting its own tool.
pub(crate) fn start() {
    if ACTIVE.get().is_some() {
        return;
    }
    // This may wait for the dynamic loader's lock, whose holder may be about to start them too.
    let connect = lighter_os::libomp::find(c"ompt_libomp_connect");
    ACTIVE.get_or_init(|| {
        let tools = [connect.and_then(ompt), lighter_profile::start(), lighter_check::start()];
        let tools: Vec<_> = tools.into_iter().flatten().collect();
        crate::fork::install_first();
        debug!(Omptarget, Tool, 1, "{} tool(s) watch this process", tools.len());
        if !tools.is_empty() {
            crate::info::attend_to_tools();
            end_at_quick_exit();
        }
        tools
    });
}

fn ompt(connect: *mut c_void) -> Option<&'static dyn Tool> {
    lighter_ompt::start(lighter_ompt::Host {
        // SAFETY: libomp's function of this name has that type.
        connect: unsafe { std::mem::transmute::<*mut c_void, lighter_ompt::Connect>(connect) },
        number: || device_list::count() as i32,
        thread: libomp::thread_number,
        seconds: libomp::seconds,
    })
}

fn active() -> &'static [&'static dyn Tool] {
    ACTIVE.get().map_or(&[], Vec::as_slice)
}

pub(crate) fn any() -> bool {
    !active().is_empty()
}

/// Visits each active tool, innermost first.
pub(crate) fn each(visit: impl FnMut(&'static dyn Tool)) {
    active().iter().rev().copied().for_each(visit);
}

/// Runs a construct inside every tool. `work` gets all their watchers as one.
pub(crate) fn construct(
    reached: &Reached<'_>,
    mut work: impl FnMut(Option<&dyn Watcher>) -> Result<(), Failure>,
) -> Result<(), Failure> {
    let mut outcome = Ok(());
    enter(active(), reached, None, &mut |watcher| {
        outcome = work(watcher);
        outcome.is_ok()
    });
    outcome
}

fn enter(
    tools: &[&dyn Tool],
    reached: &Reached<'_>,
    outer: Option<&dyn Watcher>,
    work: &mut dyn FnMut(Option<&dyn Watcher>) -> bool,
) -> bool {
    let Some((tool, rest)) = tools.split_first() else { return work(outer) };
    let mut succeeded = false;
    tool.construct(reached, &mut |own| {
        succeeded = match (outer, own) {
            (Some(outer), Some(own)) => enter(rest, reached, Some(&Both(outer, own)), work),
            (None, own) => enter(rest, reached, own, work),
            (outer, None) => enter(rest, reached, outer, work),
        };
        succeeded
    });
    succeeded
}

/// Runs a memory routine inside every tool. `work` returns what it allocated, or zero.
#[inline(never)]
pub(crate) fn routine(
    routine: &Routine<'_>,
    caller: Caller,
    work: &mut dyn FnMut() -> Result<usize, Failure>,
) -> Result<usize, Failure> {
    let _deferred = lighter_os::cancellation::defer();
    let mut outcome = Ok(0);
    perform(active(), routine, caller, &mut || {
        outcome = work();
        outcome.as_ref().ok().copied()
    });
    outcome
}

fn perform(
    tools: &[&dyn Tool],
    routine: &Routine<'_>,
    caller: Caller,
    work: &mut dyn FnMut() -> Option<usize>,
) -> Option<usize> {
    let Some((tool, rest)) = tools.split_first() else { return work() };
    let mut result = None;
    tool.routine(routine, caller, &mut || {
        result = perform(rest, routine, caller, work);
        result
    });
    result
}

/// Two watchers as one.
pub(crate) struct Both<'a>(pub &'a dyn Watcher, pub &'a dyn Watcher);

impl Observer for Both<'_> {
    fn observe(&self, event: &Event<'_>) {
        self.0.observe(event);
        self.1.observe(event);
    }
}

impl Watcher for Both<'_> {
    fn decoded(&self, construct: &Construct<Growing>) {
        self.0.decoded(construct);
        self.1.decoded(construct);
    }

    fn launching(&self, kernel: &Launching<'_>) {
        self.0.launching(kernel);
        self.1.launching(kernel);
    }

    fn wants_kernel_time(&self) -> bool {
        self.0.wants_kernel_time() || self.1.wants_kernel_time()
    }

    fn kernel_took(&self, nanoseconds: u64) {
        self.0.kernel_took(nanoseconds);
        self.1.kernel_took(nanoseconds);
    }

    fn ran(&self) {
        self.1.ran();
        self.0.ran();
    }
}
