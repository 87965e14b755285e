//! Takes each finished construct and routine to the table, the blocks, the trace and the timeline.

use std::ops::Range;

use lighter_core::event::Direction;
use lighter_core::{DeviceAddr, DeviceRange, HostAddr, Mapping, Site};
use lighter_tool_api::journal::{Kind, Operation, now};
use lighter_tool_api::tool::{Caller, Reached, Watched};

use crate::Gauge;
use crate::advice::Misstep;
use crate::block::{Bill, Block, Carried, Reach};
use crate::blocks::Blocks;
use crate::evidence::{Ends, Evidence};
use crate::report::Tally;
use crate::table::{RowId, Table, Token};
use crate::timeline::{Activity, Span, Timeline};
use crate::trace::Trace;
use crate::watch::Story;

/// What is known of one device's memory.
#[derive(Default)]
pub struct Memory {
    /// `None` until it is started.
    pub device: Option<Watched>,
    /// By host address.
    mapped: Blocks,
    /// What `omp_target_alloc` returned, by device address.
    allocated: Blocks,
    /// Its kernels so far, and all else that may have read or written any block within reach.
    kernels: u64,
}

#[derive(Default)]
pub struct Recorder {
    pub table: Table,
    /// By device number.
    pub memories: Vec<Memory>,
    pub trace: Option<Trace>,
    pub timeline: Option<Timeline>,
    pub waste: bool,
}

/// A copy between the host and a device, by a routine.
pub struct Memcpy {
    pub direction: Direction,
    pub range: DeviceRange,
    /// `None` if its bytes have not been read.
    pub evidence: Option<Evidence>,
    pub time: Range<u64>,
}

impl Recorder {
    pub fn start(&mut self, device: Watched) {
        self.memories.resize_with(self.memories.len().max(device.number + 1), Memory::default);
        self.memories[device.number].device = Some(device);
    }

    pub fn global(&mut self, device: Watched, &Mapping { host, device: copy, .. }: &Mapping) {
        let memory = &mut self.memories[device.number];
        let mut block = Block::new(host.end.0, [host.begin.0, copy.0], None, memory.kernels);
        block.reach = Reach::Kernels;
        memory.mapped.add(host.begin.0, block, &mut self.table);
    }

    pub fn lend(&mut self, device: Watched, host: HostAddr) {
        self.memories[device.number].mapped.expose(host.0, Reach::Anybody);
    }

    /// Whether an upload repeats bytes that a kernel may have changed, once so many more have run.
    pub fn doubts(&mut self, device: Watched, ends: Ends, hash: Option<u64>, more: u64) -> bool {
        let Memory { mapped, allocated, kernels, .. } = &self.memories[device.number];
        [mapped, allocated].into_iter().zip(ends.ranges()).any(|(blocks, range)| {
            blocks
                .nearest(range.start)
                .is_some_and(|block| block.doubts(range, hash, kernels + more))
        })
    }

    pub fn library_closing(&mut self, addresses: &Range<usize>) {
        self.table.forget(addresses);
        self.trace.iter_mut().for_each(Trace::forget_sites);
    }

    pub fn construct(&mut self, reached: &Reached<'_>, story: &Story, time: Range<u64>) {
        let (device, operations) = (reached.device, &story.journal.operations);
        let Memory { mapped, kernels, .. } = &mut self.memories[device.number];
        for (Mapping { host, device: copy, .. }, hash) in &story.leaving {
            if let Some(block) = mapped.holding(host.begin.0, copy.0) {
                block.confirm(host.begin.0..host.end.0, *hash, *kernels);
            }
        }
        if let Some(trace) = &mut self.trace {
            trace.construct(reached.call, &mut self.table, time);
        }
        let kernel = operations.iter().position(|op| op.kind == Kind::Kernel);
        let (before, after) = operations.split_at(kernel.unwrap_or(operations.len()));
        before.iter().for_each(|operation| self.operation(reached, story, operation));
        let mapped = &mut self.memories[device.number].mapped;
        story.exposed.iter().for_each(|&(addr, reach)| mapped.expose(addr.0, reach));
        after.iter().for_each(|operation| self.operation(reached, story, operation));
        if self.trace.is_some() || self.timeline.is_some() {
            if let Some(op) = operations.iter().find(|op| matches!(op.kind, Kind::Allocate { .. }))
            {
                self.level(device, op.time.start, story.memory[0]);
            }
            if let Some(op) = operations.iter().rfind(|op| op.kind == Kind::Delete) {
                self.level(device, op.time.end, story.memory[1]);
            }
        }
    }

    #[inline]
    fn operation(&mut self, reached: &Reached<'_>, story: &Story, operation: &Operation<Evidence>) {
        let Operation { kind, name, host: HostAddr(host), device: DeviceAddr(copy), size, .. } =
            *operation;
        let (device, call) = (reached.device, reached.call);
        let is_descriptor = story.descriptors.binary_search(&operation.host).is_ok();
        let variable = if is_descriptor { Token::Descriptor(name) } else { Token::Variable(name) };
        let (token, activity) = match kind {
            Kind::Attach => return,
            Kind::Delete if operation.private => return,
            Kind::Delete => {
                let Memory { mapped, kernels, .. } = &mut self.memories[device.number];
                if let Some(block) = mapped.retire(host, &mut self.table) {
                    block.end(*kernels, &mut self.table);
                }
                return;
            }
            Kind::Kernel => (Token::Kernel, Activity::Kernel),
            Kind::Allocate { .. } => (variable, Activity::Allocate),
            Kind::Copy(direction) | Kind::Strided(direction) => (variable, direction.into()),
        };
        let row = self.table.row(call.site, call.caller, token, reached.entries);
        let bill = self.count(device, row, activity, size, &operation.time);
        let Memory { mapped, allocated, kernels, .. } = &mut self.memories[device.number];
        match kind {
            _ if operation.private => {}
            Kind::Allocate { base } => {
                let block = Block::new(host + size, [base.0, copy], Some(bill), *kernels);
                mapped.add(host, block, &mut self.table);
            }
            Kind::Copy(direction) if self.waste => {
                let carried = |start| Carried {
                    range: start..start + size,
                    direction,
                    evidence: operation.note,
                    bill,
                };
                if let Some(block) = mapped.holding(host, copy) {
                    block.carry(carried(host), *kernels, &mut self.table);
                } else if let Some(block) = allocated.holding(copy, copy) {
                    block.carry(carried(copy), *kernels, &mut self.table);
                }
            }
            Kind::Strided(direction) => {
                if let Some(block) = mapped.holding(host, copy).or(allocated.holding(copy, copy)) {
                    block.blur(direction);
                }
            }
            Kind::Kernel => *kernels += 1,
            _ => {}
        }
    }

    pub fn allocate(
        &mut self,
        device: Watched,
        caller: Caller,
        range: DeviceRange,
        time: Range<u64>,
        in_use: u64,
    ) {
        let (row, size) = (self.routine(caller, Token::Allocate, &time), range.size());
        let bill = self.count(device, row, Activity::Allocate, size, &time);
        if let (freed, spare @ 1..) = &mut self.table[row].freed
            && *freed == size
        {
            *spare -= 1;
            bill.charge(&mut self.table, Misstep::AllocatedAgain);
        }
        let memory = &mut self.memories[device.number];
        let mut block = Block::new(range.end.0, [range.begin.0; 2], Some(bill), memory.kernels);
        block.reach = Reach::Kernels;
        memory.allocated.add(range.begin.0, block, &mut self.table);
        self.level(device, time.start, in_use);
    }

    pub fn free(&mut self, device: Watched, addr: DeviceAddr, gauge: &Gauge) {
        let Memory { allocated, kernels, .. } = &mut self.memories[device.number];
        let Some(block) = allocated.retire(addr.0, &mut self.table) else { return };
        block.end(*kernels, &mut self.table);
        let size = block.end - addr.0;
        if let Some(Bill { row, .. }) = block.allocation {
            let freed = &mut self.table[row].freed;
            *freed = (size, if freed.0 == size { freed.1 + 1 } else { 1 });
        }
        allocated.forget(addr.0);
        self.level(device, now(), gauge.shrink(size));
    }

    pub fn memcpy(&mut self, device: Watched, caller: Caller, copy: Memcpy) {
        let Memcpy { direction, range: DeviceRange { begin, end }, evidence, time } = copy;
        let row = self.routine(caller, Token::Copy, &time);
        let bill = self.count(device, row, direction.into(), end.since(begin), &time);
        let Memory { allocated, kernels, .. } = &mut self.memories[device.number];
        match allocated.holding(begin.0, begin.0).zip(evidence) {
            Some((block, evidence)) => {
                let carried = Carried { range: begin.0..end.0, direction, evidence, bill };
                block.carry(carried, *kernels, &mut self.table);
            }
            None => self.blur(device, begin, direction),
        }
    }

    pub fn across(
        &mut self,
        [from, to]: [Watched; 2],
        caller: Caller,
        size: usize,
        time: Range<u64>,
    ) {
        let row = self.routine(caller, Token::Copy, &time);
        self.count(to, row, Activity::Across, size, &time);
        // It reads and writes device memory unseen, as a kernel does.
        [from, to].iter().for_each(|device| self.memories[device.number].kernels += 1);
    }

    /// The bytes from `addr` on have been read or written in a way that is not followed.
    pub fn blur(&mut self, device: Watched, addr: DeviceAddr, direction: Direction) {
        let Memory { allocated, kernels, .. } = &mut self.memories[device.number];
        match allocated.holding(addr.0, addr.0) {
            Some(block) => block.blur(direction),
            None => *kernels += 1,
        }
    }

    /// The program is over, so what no kernel has used will never be.
    pub fn end(&mut self) {
        for Memory { mapped, allocated, kernels, .. } in &mut self.memories {
            for blocks in [mapped, allocated] {
                blocks.each_live(|block| block.end(*kernels, &mut self.table));
            }
        }
    }

    fn routine(&mut self, caller: Caller, token: Token, time: &Range<u64>) -> RowId {
        let row = self.table.row(Site(0), caller, token, &|_| ());
        if let Some(trace) = &mut self.trace {
            trace.routine(&self.table[row].label, time.clone());
        }
        row
    }

    #[inline]
    fn count(
        &mut self,
        device: Watched,
        row: RowId,
        activity: Activity,
        size: usize,
        time: &Range<u64>,
    ) -> Bill {
        let cost = Tally { count: 1, bytes: size as u64, ns: time.end.saturating_sub(time.start) };
        *self.table[row].costs.of(activity) += cost;
        if self.trace.is_some() || self.timeline.is_some() {
            self.show(Span {
                device: device.number,
                activity,
                row: Some(row),
                time: time.clone(),
                cost,
            });
        }
        Bill { row, cost }
    }

    #[inline(never)]
    fn show(&mut self, span: Span) {
        if let (Some(trace), Some(row)) = (&mut self.trace, span.row) {
            trace.operation(&span, row, &self.table[row].label);
        }
        if let Some(timeline) = &mut self.timeline {
            timeline.add(span);
        }
    }

    fn level(&mut self, device: Watched, time: u64, bytes: u64) {
        if let Some(trace) = &mut self.trace {
            trace.level(device.number, time, bytes);
        }
        if let Some(timeline) = &mut self.timeline {
            timeline.level(device.number, time, bytes);
        }
    }
}
