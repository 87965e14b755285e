//! So many mappings and attached pointers that their indexes split and merge on three levels.
//!
//! Host memory is a row of equal cells and an array with a pointer to each. A step does one thing
//! to evenly spaced cells, in either order, and a list of counts says what must then be mapped.

use lighter_core::storage::{Capacity, Storage};
use lighter_core::strided::{Dim, Strided};
use lighter_core::{
    Cause, Config, Construct, Count, Directive, Engine, Entry, Error, HostAddr, HostRange, MapType,
    PoolLimits, Site,
};

use crate::plan::POINTER;
use crate::{Dice, Fake, Memory, On, REGION, entry};

const CELLS: usize = 1280;
const PITCH: usize = 4 * POINTER;
const ROW: HostRange = HostAddr(REGION).range(CELLS * PITCH);
const POINTERS: HostRange = HostAddr(5 * REGION).range(CELLS * POINTER);
/// A program ends once it has named so many cells.
const MOST_WORK: usize = 4 * CELLS;

fn cell(index: usize) -> HostRange {
    ROW.begin.offset(index * PITCH).range(2 * POINTER)
}

fn pointer(index: usize) -> HostAddr {
    POINTERS.begin.offset(index * POINTER)
}

struct Multitude<S: Storage + 'static> {
    engine: Engine<On<S>>,
    construct: Construct<S>,
    counts: Vec<u32>,
    /// What the device's copy of each pointer holds, if it is attached.
    attached: Vec<Option<usize>>,
}

/// Runs a program, and returns the most mappings that it had at once.
pub fn run<S: Storage + 'static>(mut dice: Dice<'_>) -> usize {
    let mut multitude = Multitude::<S>::new(&mut dice);
    let (mut work, mut most) = (0, 0);
    while work < MOST_WORK && !dice.rest().is_empty() {
        let (first, step, count) = (dice.below(CELLS), 1 + dice.below(4), 2 << dice.below(11));
        let mut cells: Vec<_> = (first..CELLS).step_by(step).take(count).collect();
        if dice.one_in(2) {
            cells.reverse();
        }
        multitude.step(&mut dice, &cells);
        most = most.max(multitude.check());
        work += cells.len() + CELLS / 8;
    }
    multitude.unmap_all();
    most
}

impl<S: Storage> Multitude<S> {
    fn new(dice: &mut Dice<'_>) -> Self {
        let mut host = Memory::default();
        host.insert(ROW.begin.0, vec![0; ROW.size()]);
        let targets = (0..CELLS).flat_map(|index| cell(index).begin.0.to_ne_bytes());
        host.insert(POINTERS.begin.0, targets.collect());
        let pooled = |idle| PoolLimits { largest: usize::MAX, idle };
        let pool = dice.pick(&[pooled(1 << 16), pooled(64 << 20), PoolLimits::OFF]);
        let config = Config { remote: dice.one_in(2), alignment: 16, pool };
        let (engine, construct) = (Engine::new(Fake::new(host, || {}), config), Default::default());
        let mut new =
            Self { engine, construct, counts: vec![0; CELLS], attached: vec![None; CELLS] };
        new.data(Directive::Enter, [entry(POINTERS, MapType::TO)]).unwrap();
        new
    }

    fn step(&mut self, dice: &mut Dice<'_>, cells: &[usize]) {
        let groups = cells.chunks(dice.pick(&[1, 3, CELLS]));
        match dice.below(8) {
            0..3 => groups.for_each(|group| self.enter(group, false)),
            3 => groups.for_each(|group| self.enter(group, true)),
            4 => groups.for_each(|group| self.exit(group, MapType::empty())),
            5 => groups.for_each(|group| self.exit(group, MapType::DELETE)),
            6 => self.update_pointers(cells),
            _ => self.renew_pointers(),
        }
    }

    fn data(
        &mut self,
        directive: Directive,
        entries: impl IntoIterator<Item = Entry>,
    ) -> Result<(), Error> {
        let Self { engine, construct, .. } = self;
        construct.start(directive, Site(0));
        entries.into_iter().try_for_each(|entry| construct.add(entry, engine.device()))?;
        engine.run(construct, |_| None, None)
    }

    /// Only fixed storage may refuse, and then nothing has changed.
    fn is_done(outcome: Result<(), Error>) -> bool {
        let is_full = |error: Error| error.cause == Cause::Full && !S::Items::GROWS;
        assert!(outcome.err().is_none_or(is_full), "{outcome:x?}");
        outcome.is_ok()
    }

    fn enter(&mut self, cells: &[usize], attach: bool) {
        let entries = |&index: &usize| {
            let link = entry(cell(index), MapType::ATTACH | MapType::ALWAYS);
            let link = attach.then_some(Entry { base: pointer(index), size: POINTER, ..link });
            [Some(entry(cell(index), MapType::empty())), link].into_iter().flatten()
        };
        if Self::is_done(self.data(Directive::Enter, cells.iter().flat_map(entries))) {
            for &index in cells {
                self.counts[index] += 1;
                if attach {
                    self.attached[index] = Some(self.copy_of(cell(index).begin));
                }
            }
        }
    }

    fn exit(&mut self, cells: &[usize], map: MapType) {
        if Self::is_done(self.data(Directive::Exit, cells.iter().map(|&i| entry(cell(i), map)))) {
            let taken = if map == MapType::DELETE { u32::MAX } else { 1 };
            cells.iter().for_each(|&i| self.counts[i] = self.counts[i].saturating_sub(taken));
        }
    }

    /// Copies every other pair of pointers both ways, which must change neither side.
    fn update_pointers(&mut self, cells: &[usize]) {
        let first = cells[0].min(cells[cells.len() - 1]);
        let (count, pitch) = (cells.len() / 4, 4 * POINTER);
        let dims = &[Dim { count, from_pitch: pitch, to_pitch: pitch }];
        let shape = Strided { run: 2 * POINTER, dims };
        for way in [MapType::TO, MapType::FROM] {
            let section = entry(pointer(first).range(shape.run), way);
            self.construct.start(Directive::Update, Site(0));
            self.construct.add_strided(section, &shape).unwrap();
            Self::is_done(self.engine.run(&mut self.construct, |_| None, None));
        }
    }

    /// Unmapping the array ends all its attachments.
    fn renew_pointers(&mut self) {
        self.data(Directive::Exit, [entry(POINTERS, MapType::DELETE)]).unwrap();
        self.attached.fill(None);
        self.data(Directive::Enter, [entry(POINTERS, MapType::TO)]).unwrap();
    }

    fn copy_of(&self, addr: HostAddr) -> usize {
        self.engine.mapping_at(addr).expect("it is mapped").translate(addr).0
    }

    /// Compares the table and both sides' pointers with the lists, and counts the mappings.
    fn check(&self) -> usize {
        let mut listed = vec![0; CELLS];
        self.engine.mappings(|mapping| {
            if let (true, Count::Finite(count)) = (mapping.host != POINTERS, mapping.counts.dynamic)
            {
                listed[mapping.host.begin.since(ROW.begin) / PITCH] += count;
            }
            None
        });
        assert_eq!(listed, self.counts);
        let pointers = self.copy_of(POINTERS.begin);
        let state = self.engine.device().state();
        for (index, (&count, attached)) in self.counts.iter().zip(&self.attached).enumerate() {
            let cell = cell(index);
            let found = [cell.begin, cell.last(), cell.end].map(|at| self.engine.is_present(at));
            assert_eq!(found, [count > 0, count > 0, false], "cell {index}");
            let sides =
                [state.host.word(pointer(index).0), state.device.word(pointers + index * POINTER)];
            assert_eq!(sides, [cell.begin.0, attached.unwrap_or(cell.begin.0)], "pointer {index}");
        }
        self.counts.iter().filter(|&&count| count > 0).count()
    }

    fn unmap_all(mut self) {
        let live: Vec<_> = (0..CELLS).filter(|&index| self.counts[index] > 0).map(cell).collect();
        for range in live.into_iter().chain([POINTERS]) {
            self.data(Directive::Exit, [entry(range, MapType::DELETE)]).unwrap();
        }
        self.engine.mappings(|mapping| panic!("still mapped: {mapping:x?}"));
        self.engine.trim();
        assert_eq!(self.engine.device().state().used(), 0, "bytes that leaked");
    }
}
