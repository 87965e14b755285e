//! Follows one construct or routine, and hands it to the recorder when it is done.

use std::cell::{Cell, RefCell};

use lighter_core::event::{Direction, Event, Observer};
use lighter_core::storage::Growing;
use lighter_core::{Construct, Count, DeviceAddr, Directive, Entry, HostAddr, MapType, Mapping};
use lighter_tool_api::journal::{Journal, Kind, Operation, now};
use lighter_tool_api::tool::{
    Caller, Launching, Perform, Proceed, Reached, Routine, Watched, Watcher,
};

use crate::Profiler;
use crate::block::Reach;
use crate::evidence::{self, Ends, Evidence};
use crate::recorder::Memcpy;

/// Lists for more operations than this are not kept for the next construct.
const MANY: usize = 1 << 16;
/// The most list items of one construct for which a GPU's memory is read.
const MOST_LOOKS: usize = 64;

/// All that is learned of one construct.
#[derive(Default)]
pub struct Story {
    pub journal: Journal<Evidence>,
    /// Host addresses whose copies it lets a kernel or the program reach.
    pub exposed: Vec<(HostAddr, Reach)>,
    /// Mappings that it ends without a copy, each with a hash of what the device holds.
    pub leaving: Vec<(Mapping, u64)>,
    /// Where Fortran's descriptors and their parts begin, in order.
    pub descriptors: Vec<HostAddr>,
    /// On a GPU, the items that are sent and do not come back.
    one_way: Vec<HostAddr>,
    looks: usize,
    /// The device's bytes in use, at their highest and at the end.
    pub memory: [u64; 2],
    /// Bytes that it has allocated and that are not in the device's count yet.
    uncounted: usize,
    /// Whether a look-up hands an address to the device.
    entering: bool,
}

struct Watch<'a> {
    profiler: &'a Profiler,
    reached: &'a Reached<'a>,
    readable: bool,
    story: RefCell<&'a mut Story>,
}

thread_local! {
    static IDLE: Cell<Option<Box<Story>>> = const { Cell::new(None) };
}

pub fn construct(profiler: &Profiler, reached: &Reached<'_>, proceed: Proceed<'_>) {
    let mut story = IDLE.try_with(Cell::take).ok().flatten().unwrap_or_default();
    story.journal.clear();
    story.exposed.clear();
    story.leaving.clear();
    story.descriptors.clear();
    story.one_way.clear();
    (story.memory, story.uncounted, story.looks) = Default::default();
    story.entering = matches!(reached.call.directive, Directive::Target | Directive::Enter);
    let start = if profiler.tracing { now() } else { 0 };
    let readable = evidence::is_readable(reached.device);
    let watch = Watch { profiler, reached, readable, story: RefCell::new(&mut story) };
    if proceed(Some(&watch)) {
        watch.finish();
        let time = start..if profiler.tracing { now() } else { 0 };
        profiler.record(|recorder| recorder.construct(reached, &story, time));
    }
    if story.journal.operations.len().max(story.exposed.len()) <= MANY {
        _ = IDLE.try_with(|idle| idle.set(Some(story)));
    }
}

impl Watch<'_> {
    fn ends(&self, operation: &Operation<Evidence>) -> Ends {
        let Operation { host, device, size, .. } = *operation;
        // SAFETY: the operation is a copy of the construct that is running, which holds both ends.
        unsafe { Ends::new(host, device, size, self.readable) }
    }

    /// The copies in one direction whose bytes are of interest.
    fn copies<'s>(
        &self,
        journal: &'s mut Journal<Evidence>,
        direction: Direction,
    ) -> impl Iterator<Item = &'s mut Operation<Evidence>> {
        let wanted = self.profiler.waste;
        let all = journal.operations.iter_mut();
        all.filter(move |op| wanted && op.kind == Kind::Copy(direction) && !op.private)
    }

    /// Memory is counted before the kernel runs, so that constructs which overlap add up.
    fn count_memory(&self, story: &mut Story) {
        if story.uncounted > 0 {
            let bytes = std::mem::take(&mut story.uncounted);
            story.memory = [self.profiler.gauge(self.reached.device).grow(bytes); 2];
        }
    }

    fn finish(&self) {
        let story = &mut **self.story.borrow_mut();
        story.journal.close();
        self.count_memory(story);
        self.copies(&mut story.journal, Direction::ToHost)
            .for_each(|op| self.ends(op).after_download(&mut op.note));
        let deleted = story.journal.operations.iter().filter(|op| op.kind == Kind::Delete);
        if let bytes @ 1.. = deleted.map(|op| op.size).sum() {
            story.memory[1] = self.profiler.gauge(self.reached.device).shrink(bytes);
        }
    }

    /// Whether the device holds the bytes of an upload, with `more` kernels since the last record.
    fn look(&self, looks: &mut usize, op: &Operation<Evidence>, more: u64) -> Option<bool> {
        let look = || look(self.profiler, self.reached.device, self.ends(op), op.note.hash, more);
        (*looks < MOST_LOOKS).then(look)?.inspect(|_| *looks += 1)
    }

    /// The mapping that an entry of an `exit data` ends, and a hash of its bytes on the device.
    fn last_look(&self, begin: HostAddr, map: MapType) -> Option<(Mapping, u64)> {
        let (device, readable) = (self.reached.device, self.readable);
        let mapping @ Mapping { host, counts, .. } = device.engine.mapping_at(begin)?;
        let Count::Finite(count) = counts.dynamic else { return None };
        // SAFETY: this construct has yet to give up its reference to the mapping.
        let ends = unsafe { Ends::new(host.begin, mapping.device, host.size(), readable) };
        let worth_it = (count == 1 || map.contains(MapType::DELETE))
            && (readable
                || self.profiler.record(|recorder| recorder.doubts(device, ends, None, 0))?);
        Some((mapping, worth_it.then(|| ends.device_hash(device))??))
    }

    /// flang maps an array as its descriptor, the pointer at the start of that, and the data.
    fn find_descriptors(&self, found: &mut Vec<HostAddr>) {
        const WORD: usize = size_of::<usize>();
        let mut last = [(HostAddr(0), 0); 2];
        (self.reached.entries)(&mut |Entry { base, begin, size, map, .. }| {
            let ([(bounds, length), pointer], parts) = (last, [base, base.offset(WORD)]);
            let described =
                parts.contains(&bounds) && length >= 2 * WORD && pointer == (base, WORD);
            if described && map.contains(MapType::PTR_AND_OBJ) {
                found.extend(parts);
            }
            last = [pointer, (begin, size)];
        });
        found.sort_unstable();
    }
}

/// Whether a GPU holds the bytes of an upload. It is read only if they were sent before, and only
/// a look can tell a duplicate from an upload that undoes a kernel's changes.
fn look(profiler: &Profiler, device: Watched, ends: Ends, hash: u64, more: u64) -> Option<bool> {
    let doubted = profiler.record(|recorder| recorder.doubts(device, ends, Some(hash), more))?;
    Some(doubted.then(|| ends.device_hash(device))?? == hash)
}

impl Observer for Watch<'_> {
    fn observe(&self, event: &Event<'_>) {
        let story = &mut **self.story.borrow_mut();
        match *event {
            Event::Found(found) if story.entering && found.name.is_none() => {
                story.exposed.push((found.host.begin, Reach::Kernels));
            }
            Event::Created { mapping, .. } => story.uncounted += mapping.host.size(),
            _ => {}
        }
        let before = story.journal.operations.last();
        let fresh =
            before.filter(|op| matches!(op.kind, Kind::Allocate { .. })).map(|op| op.device);
        match story.journal.observe(event) {
            Some(op) if op.private => story.uncounted += op.size,
            Some(op @ &mut Operation { kind: Kind::Copy(direction), .. })
                if self.profiler.waste =>
            {
                let (present, uploads) =
                    (fresh != Some(op.device), direction == Direction::ToDevice);
                // A GPU's copies back from a kernel have been made when they are told.
                let late =
                    !self.readable && !uploads && self.reached.call.directive == Directive::Target;
                op.note = self.ends(op).before(direction, present && !late);
                if uploads && present && !self.readable {
                    op.note.same = self.look(&mut story.looks, op, 0);
                }
            }
            _ => {}
        }
    }
}

impl Watcher for Watch<'_> {
    fn decoded(&self, construct: &Construct<Growing>) {
        let story = &mut **self.story.borrow_mut();
        story.journal.land();
        let leaves = self.reached.call.directive == Directive::Exit && self.profiler.waste;
        if construct.maps().contains(MapType::PTR_AND_OBJ) {
            self.find_descriptors(&mut story.descriptors);
        }
        if !self.readable {
            let one_way = |entry: &Entry| entry.map & (MapType::TO | MapType::FROM) == MapType::TO;
            let entries = construct.entries().filter(one_way).take(MOST_LOOKS);
            story.one_way.extend(entries.map(|entry| entry.begin));
        }
        for entry in construct.entries() {
            let may_look = self.readable || story.leaving.len() < MOST_LOOKS;
            if leaves && may_look && !entry.map.intersects(MapType::FROM | MapType::MEMBER) {
                story.leaving.extend(self.last_look(entry.begin, entry.map));
            } else if story.entering && entry.map.contains(MapType::RETURN_PARAM) {
                story.exposed.push((entry.begin, Reach::Anybody));
            } else if story.entering && entry.map.contains(MapType::PTR_AND_OBJ) {
                story.exposed.push((entry.begin, Reach::Kernels));
            }
        }
        story.journal.decoded(construct);
    }

    fn launching(&self, _: &Launching<'_>) {
        let story = &mut **self.story.borrow_mut();
        story.entering = false;
        self.count_memory(story);
        story.journal.launching();
    }

    fn wants_kernel_time(&self) -> bool {
        !self.readable
    }

    fn kernel_took(&self, nanoseconds: u64) {
        self.story.borrow_mut().journal.kernel_took(nanoseconds);
    }

    fn ran(&self) {
        let story = &mut **self.story.borrow_mut();
        story.journal.ran();
        if self.reached.call.directive == Directive::Target {
            let Story { journal, one_way, looks, .. } = story;
            for op in self.copies(journal, Direction::ToDevice) {
                op.note.survived = self.ends(op).agree()
                    || one_way.contains(&op.host) && self.look(looks, op, 1) == Some(true);
            }
        }
    }
}

pub fn routine(profiler: &Profiler, routine: &Routine<'_>, caller: Caller, proceed: Perform<'_>) {
    match *routine {
        Routine::Allocate { device, size } => {
            let start = now();
            if let Some(addr @ 1..) = proceed() {
                let (time, range) = (start..now(), DeviceAddr(addr).range(size));
                let memory = profiler.gauge(device).grow(size);
                profiler.record(|recorder| recorder.allocate(device, caller, range, time, memory));
            }
        }
        // The block goes first, since another thread may get its address at once.
        Routine::Free { device, addr } => {
            profiler.record(|recorder| recorder.free(device, addr, profiler.gauge(device)));
            proceed();
        }
        Routine::Copy { from: (None, host), to: (Some(device), copy), shape } => {
            let sizes = (shape.size(), shape.dims.is_empty());
            memcpy(profiler, (device, Direction::ToDevice), [host, copy], sizes, caller, proceed);
        }
        Routine::Copy { from: (Some(device), copy), to: (None, host), shape } => {
            let sizes = (shape.size(), shape.dims.is_empty());
            memcpy(profiler, (device, Direction::ToHost), [host, copy], sizes, caller, proceed);
        }
        Routine::Copy { from, to, shape } => {
            let start = now();
            if let (Some(_), Some(from), Some(to)) = (proceed(), from.0, to.0) {
                let time = start..now();
                profiler.record(|recorder| recorder.across([from, to], caller, shape.size(), time));
            }
        }
        Routine::Fill { device, addr, .. } => {
            proceed();
            profiler.record(|recorder| recorder.blur(device, addr, Direction::ToDevice));
        }
        Routine::Associate { .. } | Routine::Disassociate { .. } => _ = proceed(),
    }
}

fn memcpy(
    profiler: &Profiler,
    (device, direction): (Watched, Direction),
    [host, copy]: [usize; 2],
    (size, contiguous): (usize, bool),
    caller: Caller,
    proceed: Perform<'_>,
) {
    let readable = evidence::is_readable(device);
    // SAFETY: the routine copies these bytes, and they are read only if they are contiguous.
    let ends = unsafe { Ends::new(HostAddr(host), DeviceAddr(copy), size, readable) };
    let mut evidence = (profiler.waste && contiguous).then(|| ends.before(direction, true));
    if let (Some(evidence), Direction::ToDevice, false) = (&mut evidence, direction, readable) {
        evidence.same = look(profiler, device, ends, evidence.hash, 0);
    }
    let start = now();
    if proceed().is_none() {
        return;
    }
    let time = start..now();
    if let (Some(evidence), Direction::ToHost) = (&mut evidence, direction) {
        ends.after_download(evidence);
    }
    let copy = Memcpy { direction, range: DeviceAddr(copy).range(size), evidence, time };
    profiler.record(|recorder| recorder.memcpy(device, caller, copy));
}
