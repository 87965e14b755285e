//! All that one thread needs to run a batch, kept for the next one.

use std::sync::OnceLock;
use std::sync::atomic::Ordering;

use lighter_core::device::{Batch, Convention, Launch};
use lighter_core::{DeviceAddr, DeviceRange};
use lighter_device_api::{Progress, Running};
use lighter_os::copy;
use lighter_os::pages::is_read_only;

use crate::device::Gpu;
use crate::environment::{self, Environment};
use crate::module::Kernel;
use crate::plan::Plan;
use crate::rpc::{Attendance, Service};
use crate::staging::StagingRing;
use crate::{Direction, Driver, HostAccess, Move, Result, Stream};

/// From this size, a span is checked for being pinned already.
const DIRECT_BYTES: usize = 32 << 10;
/// The longest span that is sent as a row among others.
const MAX_ROW_BYTES: usize = 16 << 10;
/// A core copies memory more slowly than a GPU's link moves it, so a span gets a thread for each
/// so many bytes.
const THREAD_BYTES: usize = 8 << 20;
/// The most batches that run unattended on a device. Others are waited for.
const MAX_RUNNING: usize = 64;

/// A context in which anything has failed is dropped, and that waits for what is left on its stream.
pub struct StreamContext<D: Driver> {
    gpu: Gpu<D>,
    staging: StagingRing<D>,
    /// It is dropped after the wait for the kernel, which dropping `staging` makes too.
    rpc: Option<Attendance<D>>,
    environment: Environment<D>,
    uploads: Plan,
    downloads: Plan,
    fresh: Vec<DeviceRange>,
    arguments: Vec<usize>,
    /// Whether the downloads are yet to be queued.
    deferred: bool,
    /// Whether the device times the kernel.
    timed: bool,
    /// Its place among the batches that run unattended.
    ticket: Option<Ticket<D>>,
}

impl<D: Driver> Gpu<D> {
    fn context(self) -> Result<Box<StreamContext<D>>> {
        self.state().contexts.take().map_or_else(|| StreamContext::new(self), Ok)
    }

    /// Opens a staging ring for `copies` of `bytes` in all, lets `queue` fill it, and waits.
    pub(crate) fn with_staging(
        self,
        [copies, bytes]: [usize; 2],
        downloads: &Plan,
        queue: impl FnOnce(&mut StagingRing<D>) -> Result,
    ) -> Result {
        let mut context = self.context()?;
        self.driver().enter()?;
        context.staging.open(copies, bytes)?;
        queue(&mut context.staging)?;
        context.staging.finish(downloads)?;
        self.state().contexts.put(context);
        Ok(())
    }

    pub(crate) fn run_batch(self, batch: &Batch<'_>) -> Result {
        let mut context = self.context()?;
        context.start(batch)?;
        context.finish()
    }

    pub(crate) fn run_batch_timed(self, batch: &Batch<'_>) -> Result<Option<u64>> {
        let mut context = self.context()?;
        context.timed = batch.launch.is_some();
        context.start(batch)?;
        context.drain()?;
        let time = std::mem::take(&mut context.timed)
            .then(|| context.staging.stream.kernel_time())
            .transpose()?;
        self.state().contexts.put(context);
        Ok(time)
    }

    pub(crate) fn begin_batch(self, batch: &Batch<'_>) -> Progress {
        let Some(ticket) = Ticket::take(self) else { return self.run_batch(batch).map(|()| None) };
        let mut context = self.context()?;
        context.ticket = Some(ticket);
        context.start(batch)?;
        if context.staging.has_room(&context.downloads) {
            context.download()?;
        }
        Ok(Some(context))
    }

    /// Uploads the spans of a plan. Gaps that hold data cannot be crossed, but those between like
    /// objects are regular, and a two-dimensional copy steps over them.
    fn upload(self, staging: &mut StagingRing<D>, plan: &Plan) -> Result {
        let mut rest = &plan.spans[..];
        while !rest.is_empty() {
            let (spans, later) = rest.split_at(self.rows(rest));
            match spans {
                [a, b, ..] => staging.send_rows(plan, spans, b.begin.since(a.begin)),
                _ => self.transfer(staging, plan, spans[0], Direction::Upload),
            }?;
            rest = later;
        }
        Ok(())
    }

    /// How many of the first spans are rows of one copy; at least one.
    fn rows(self, spans: &[DeviceRange]) -> usize {
        let [first, second, third, ..] = *spans else { return 1 };
        let (size, pitch) = (first.size(), second.begin.since(first.begin));
        let row = |index: usize| first.begin.offset(index * pitch).range(size);
        if size > MAX_ROW_BYTES || [second, third] != [row(1), row(2)] {
            return 1;
        }
        let allocation = self.allocation(first.begin).unwrap_or_default();
        let is_row = |&(index, &span): &_| span == row(index) && allocation.contains(span);
        spans.iter().enumerate().take_while(is_row).count().max(1)
    }

    /// Moves one span of a plan.
    fn transfer(
        self,
        staging: &mut StagingRing<D>,
        plan: &Plan,
        span: DeviceRange,
        direction: Direction,
    ) -> Result {
        let staged = |staging: &mut StagingRing<D>, range| match direction {
            Direction::Upload => staging.send(plan, range),
            _ => staging.receive(plan, range),
        };
        let threads = copy::threads_for(span.size(), THREAD_BYTES);
        if let Some(host) = self.in_place(staging, plan, span, direction, threads) {
            return staging.copy(Move::between(host, span, direction));
        }
        if threads == 1 {
            return staged(staging, span);
        }
        // The other streams must not run ahead of this one's kernel.
        staging.stream.wait()?;
        let failure = OnceLock::new();
        copy::in_parts(span.size(), threads, |start, size| {
            let part = span.begin.offset(start).range(size);
            _ = self
                .with_staging([1, size], plan, |staging| staged(staging, part))
                .map_err(|error| failure.set(error));
        });
        failure.into_inner().map_or(Ok(()), Err)
    }

    /// Where the device finds the host's end of a span, if that needs no staging.
    fn in_place(
        self,
        staging: &mut StagingRing<D>,
        plan: &Plan,
        span: DeviceRange,
        direction: Direction,
        threads: usize,
    ) -> Option<usize> {
        let size = Some(span.size()).filter(|&size| size >= DIRECT_BYTES)?;
        let mut pieces = plan.within(span);
        let (Some(piece), None) = (pieces.next(), pieces.next()) else { return None };
        let range = piece.host.range(size);
        // Only a staged download can skip the constants that `tofrom` brings back.
        let is_constant = || direction == Direction::Download && is_read_only(range.begin.0);
        self.pinned(range).or_else(|| match self.driver().host_access(range, threads) {
            HostAccess::Staged => None,
            _ if is_constant() => None,
            HostAccess::Direct(addr) => Some(addr),
            HostAccess::Pin => staging.pin(range),
        })
    }
}

impl<D: Driver> StreamContext<D> {
    fn new(gpu: Gpu<D>) -> Result<Box<Self>> {
        gpu.driver().enter()?;
        Ok(Box::new(Self {
            gpu,
            staging: StagingRing::new(gpu)?,
            rpc: None,
            environment: Environment::NONE,
            uploads: Plan::default(),
            downloads: Plan::default(),
            fresh: Vec::new(),
            arguments: Vec::new(),
            deferred: false,
            timed: false,
            ticket: None,
        }))
    }

    /// Directs this thread to the device.
    fn enter(&self, will_copy: bool) -> Result {
        if will_copy { self.gpu.driver().enter() } else { self.gpu.driver().enter_for_launch() }
    }

    /// Queues the uploads and the launch.
    fn start(&mut self, batch: &Batch<'_>) -> Result {
        self.plan(batch);
        // SAFETY: the runtime launches only the kernels of modules that it holds.
        let launch = batch.launch.as_ref().map(|l| (l, unsafe { Kernel::<D>::of(l.kernel) }));
        let environment = launch.and_then(|(l, k)| environment::needs(k.environment.as_ref()?, l));
        let extra = usize::from(environment.is_some());
        let copies = self.uploads.spans.len() + self.downloads.spans.len() + extra;
        let bytes = self.uploads.size() + self.downloads.size() + extra * environment::SIZE;
        self.enter(copies > 0)?;
        self.staging.open(copies, bytes)?;
        self.deferred = true;
        self.gpu.upload(&mut self.staging, &self.uploads)?;
        launch.map_or(Ok(()), |(launch, kernel)| self.launch(launch, kernel))
    }

    /// A driver refuses a copy that leaves its allocation, and a gap may be written only where it
    /// is fresh.
    fn plan(&mut self, batch: &Batch<'_>) {
        self.fresh.clear();
        self.fresh.extend(batch.fresh);
        self.fresh.sort_unstable_by_key(|range| range.begin);
        let is_fresh = |range: DeviceRange| {
            let before = self.fresh.partition_point(|fresh| fresh.begin <= range.begin);
            self.fresh[..before].last().is_some_and(|fresh| fresh.contains(range))
        };
        let mut known = DeviceAddr(0).range(0);
        let mut is_one_allocation = |range: DeviceRange| {
            if !known.contains(range.begin.range(1)) {
                known = self.gpu.allocation(range.begin).unwrap_or_default();
            }
            known.contains(range)
        };
        self.uploads.collect(batch.uploads, batch.patches);
        self.uploads.join(|range, gap| is_fresh(range) || gap == 0 && is_one_allocation(range));
        self.downloads.collect(batch.downloads, &[]);
        self.downloads.join(|range, _| is_fresh(range) || is_one_allocation(range));
    }

    fn launch(&mut self, launch: &Launch<'_>, kernel: &Kernel<D>) -> Result {
        self.arguments.clear();
        self.arguments.extend(launch.arguments);
        if launch.convention != Convention::Plain {
            let environment =
                self.environment.prepare(self.gpu, &mut self.staging, kernel, launch)?;
            let first = launch.convention == Convention::EnvironmentFirst;
            self.arguments.insert(if first { 0 } else { launch.arguments.len() }, environment);
        }
        trace!(PluginKernel, 3, "Queued a kernel on {:?} with {:x?}", launch.grid, self.arguments);
        self.rpc = kernel.rpc.as_ref().map(Service::attend).transpose()?;
        let shared_bytes = environment::fallback(kernel, launch).map_or(launch.shared_bytes, |_| 0);
        let (stream, launch) = (
            &mut self.staging.stream,
            Launch { arguments: &self.arguments, shared_bytes, ..*launch },
        );
        // A driver allocates a kernel's stacks, and perhaps its code, when it first launches it.
        self.gpu.with_room(|| stream.launch(&kernel.function, &launch, self.timed))
    }

    fn download(&mut self) -> Result {
        self.deferred = false;
        let Self { gpu, staging, downloads: plan, .. } = self;
        plan.spans
            .iter()
            .try_for_each(|&span| gpu.transfer(staging, plan, span, Direction::Download))
    }

    fn drain(&mut self) -> Result {
        if self.deferred {
            self.download()?;
        }
        self.staging.finish(&self.downloads)?;
        self.rpc = None;
        Ok(())
    }

    fn finish(mut self: Box<Self>) -> Result {
        self.drain()?;
        self.ticket = None;
        self.gpu.state().contexts.put(self);
        Ok(())
    }
}

impl<D: Driver> Running for StreamContext<D> {
    fn poll(mut self: Box<Self>) -> Progress {
        self.enter(self.deferred)?;
        if self.staging.stream.is_idle()? { self.finish().map(|()| None) } else { Ok(Some(self)) }
    }
}

struct Ticket<D: Driver>(Gpu<D>);

impl<D: Driver> Ticket<D> {
    fn take(gpu: Gpu<D>) -> Option<Self> {
        let (before, ticket) = (gpu.state().running.fetch_add(1, Ordering::Relaxed), Self(gpu));
        (before < MAX_RUNNING).then_some(ticket)
    }
}

impl<D: Driver> Drop for Ticket<D> {
    fn drop(&mut self) {
        self.0.state().running.fetch_sub(1, Ordering::Relaxed);
    }
}
