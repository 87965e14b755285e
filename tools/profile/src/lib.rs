//! The profiler: time, bytes and waste for each source line and variable, as a report, a trace
//! and a page.

mod advice;
mod block;
mod blocks;
mod evidence;
pub mod options;
mod recorder;
pub mod report;
mod summary;
mod table;
mod timeline;
mod trace;
mod watch;

use std::ops::Range;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use lighter_core::HostAddr;
use lighter_core::text::source::Text;
use lighter_device_api::MOST_DEVICES;
use lighter_os::lock::HostLock;
use lighter_tool_api::journal::now;
use lighter_tool_api::rank;
use lighter_tool_api::signals::{self, FAULTS, REQUESTS};
use lighter_tool_api::tool::{
    Caller, Ending, Loaded, Perform, Proceed, Reached, Routine, Tool, Watched,
};
use lock_api::{Mutex, MutexGuard};

use crate::options::Options;
use crate::recorder::Recorder;
use crate::report::{Device, Report};
use crate::summary::Destinations;
use crate::timeline::Timeline;
use crate::trace::Trace;

static PROFILER: OnceLock<Box<Profiler>> = OnceLock::new();

/// Starts the profiler if the settings ask for it.
pub fn start() -> Option<&'static dyn Tool> {
    let options = Options::read()?;
    let profiler = PROFILER.get_or_init(|| Box::new(Profiler::new(options)));
    signals::reserve_stack();
    signals::install::<Profiler>(FAULTS.into_iter().chain([libc::SIGTRAP]).chain(REQUESTS));
    // The child of a `fork` must not find the lock held by a thread that it does not have.
    // SAFETY: the handlers live as long as the process, and only the first has locked.
    unsafe { libc::pthread_atfork(Some(hold), Some(release), Some(release)) };
    Some(&**profiler)
}

unsafe extern "C" fn hold() {
    std::mem::forget(PROFILER.get().map(|profiler| profiler.state.lock()));
}

unsafe extern "C" fn release() {
    // SAFETY: `hold` has locked it on this thread.
    PROFILER.get().inspect(|profiler| unsafe { profiler.state.force_unlock() });
}

/// A device's bytes in use.
#[derive(Default)]
struct Gauge {
    now: AtomicU64,
    peak: AtomicU64,
}

impl Gauge {
    fn grow(&self, bytes: usize) -> u64 {
        let now = self.now.fetch_add(bytes as u64, Relaxed) + bytes as u64;
        if now > self.peak.load(Relaxed) {
            self.peak.fetch_max(now, Relaxed);
        }
        now
    }

    fn shrink(&self, bytes: usize) -> u64 {
        self.now.fetch_sub(bytes as u64, Relaxed).saturating_sub(bytes as u64)
    }
}

/// `None` once the outputs have been written.
type State = Option<(Recorder, Destinations)>;

struct Profiler {
    state: Mutex<HostLock, State>,
    gauges: [Gauge; MOST_DEVICES],
    /// What is known of the report from the start.
    heading: Report,
    started: u64,
    process: u32,
    tracing: bool,
    waste: bool,
}

impl Profiler {
    fn new(Options { form, report, trace, html, waste }: Options) -> Self {
        let program = std::env::args_os().next().unwrap_or_default();
        let program = Text(program.as_encoded_bytes()).to_string();
        let heading =
            Report { program, rank: rank::rank(), waste_checked: waste, ..Report::default() };
        let (started, tracing) = (now(), trace.is_some());
        let trace = trace.map(|output| Trace::new(output, &heading.title()));
        let timeline = html.as_ref().map(|_| Timeline::new(started));
        let recorder = Recorder { trace, timeline, waste, ..Recorder::default() };
        let state = Mutex::new(Some((recorder, Destinations { form, report, html })));
        let gauges = std::array::from_fn(|_| Gauge::default());
        Self { state, gauges, heading, started, process: std::process::id(), tracing, waste }
    }

    fn gauge(&self, device: Watched) -> &Gauge {
        &self.gauges[device.number]
    }

    #[inline]
    fn record<R>(&self, work: impl FnOnce(&mut Recorder) -> R) -> Option<R> {
        self.state.lock().as_mut().map(|(recorder, _)| work(recorder))
    }

    /// The lock is held throughout, so that a second thread that fails waits for the outputs.
    fn finish(&self, mut state: MutexGuard<'_, HostLock, State>, ending: Ending) {
        let Some((recorder, to)) = state.take() else { return };
        // Freeing it would only take time, and in the child of a `fork` write what is the parent's.
        let mut recorder = std::mem::ManuallyDrop::new(recorder);
        if std::process::id() != self.process {
            return;
        }
        let (wall_ns, complete) = (now() - self.started, ending == Ending::Exit);
        recorder.trace.take().into_iter().for_each(Trace::finish);
        if to.form.is_none() && to.html.is_none() {
            return;
        }
        if complete {
            recorder.end();
        }
        let devices =
            recorder.memories.iter().filter_map(|memory| memory.device).map(|device| Device {
                number: device.number,
                backend: device.backend.component.name().into(),
                peak_bytes: self.gauge(device).peak.load(Relaxed),
            });
        let report =
            Report { wall_ns, complete, devices: devices.collect(), ..self.heading.clone() };
        summary::write(&recorder, report, to);
    }
}

impl signals::Outputs for Profiler {
    /// The interrupted thread may hold the lock.
    fn write() -> bool {
        let Some(profiler) = PROFILER.get() else { return true };
        profiler.state.try_lock().map(|state| profiler.finish(state, Ending::Abort)).is_some()
    }
}

impl Tool for Profiler {
    fn device_started(&self, device: Watched) {
        self.record(|recorder| recorder.start(device));
    }

    fn image_loaded(&self, device: Watched, image: &Loaded<'_>) {
        self.record(|recorder| {
            image.globals.iter().for_each(|global| recorder.global(device, global))
        });
    }

    fn construct(&self, construct: &Reached<'_>, proceed: Proceed<'_>) {
        watch::construct(self, construct, proceed);
    }

    fn routine(&self, routine: &Routine<'_>, caller: Caller, proceed: Perform<'_>) {
        watch::routine(self, routine, caller, proceed);
    }

    fn address_taken(&self, device: Watched, host: HostAddr) {
        self.record(|recorder| recorder.lend(device, host));
    }

    fn library_closing(&self, addresses: Range<usize>) {
        self.record(|recorder| recorder.library_closing(&addresses));
    }

    fn end(&self, ending: Ending) {
        self.finish(self.state.lock(), ending);
    }
}
