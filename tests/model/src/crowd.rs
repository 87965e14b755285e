//! Random constructs for many threads on one device, whose results are the same in any order.

use lighter_core::lock::Locking;
use lighter_core::{Directive, Entry, Error, HostAddr, HostRange, MapType};

use crate::plan::POINTER;
use crate::{Dice, Fault, REGION, Rig, entry};

const TO: MapType = MapType::TO.union(MapType::TARGET_PARAM);
const TOFROM: MapType = TO.union(MapType::FROM);

/// All threads read these.
const TABLES: [HostRange; 3] = [
    HostAddr(REGION - 64).range(128),
    HostAddr(3 * REGION - 4096).range(33 << 10),
    HostAddr(5 * REGION).range(64),
];
/// Any thread may delete this while the others read it.
const DOOMED: HostRange = HostAddr(2 * REGION - 32).range(64);
/// A structure that starts with a pointer to the first table.
const NODE: HostRange = HostAddr(4 * REGION).range(32);
/// Each thread has one word of this.
const SCORES: HostRange = HostAddr(6 * REGION - 64).range(64 * POINTER);
const OWN_BYTES: usize = 2048;

/// The variables of so many threads, up to 64. Give them to [`Rig::new`].
pub fn variables(threads: usize) -> Vec<HostRange> {
    TABLES.into_iter().chain([DOOMED, NODE, SCORES]).chain((0..threads).map(own)).collect()
}

fn own(thread: usize) -> HostRange {
    HostAddr(thread % 8 * REGION + (1 << 20) + thread * OWN_BYTES).range(OWN_BYTES)
}

/// One thread's part. Each of its steps leaves nothing mapped.
pub struct Member<'r, 'd, L: Locking> {
    /// The device.
    pub rig: &'r Rig<L>,
    /// The thread's number.
    pub number: usize,
    /// Its choices.
    pub dice: Dice<'d>,
}

impl<L: Locking> Member<'_, '_, L> {
    /// Does one random thing and checks its result. Returns how many injected faults it met.
    pub fn step(&mut self) -> usize {
        if self.dice.one_in(6) {
            let kind = self.dice.pick(&[Fault::Allocation, Fault::Transfer]);
            self.rig.fake().state().fault = Some(kind(self.dice.below(4)));
        }
        let table = self.dice.pick(&TABLES);
        let own = own(self.number).begin.range(POINTER << self.dice.below(9));
        let stamp = self.dice.below(1 << 24);
        let score = SCORES.begin.offset(self.number * POINTER).range(POINTER);
        let mut clauses = [entry(table, MapType::TO), entry(own, MapType::TO)];
        clauses.rotate_left(self.dice.below(2));
        match self.dice.below(8) {
            0 | 1 => self.compute(stamp, [entry(own, TOFROM), entry(table, TO)]),
            2 => self.compute(stamp, [entry(score, TOFROM | MapType::ALWAYS), entry(SCORES, TO)]),
            3 => self.data_region(stamp, clauses, own, table),
            4 => self.follow_pointer(),
            5 => self.compute(stamp, [entry(own, TOFROM), entry(DOOMED, TO)]),
            6 => self.data(Directive::Exit, &[entry(DOOMED, MapType::DELETE)]),
            _ => self.allocate(own.size()),
        }
    }

    /// Tries until no injected fault gets in the way, and returns how many did.
    fn insist(&self, attempt: impl Fn() -> Result<(), Error>) -> usize {
        let fails = |_: &usize| {
            let Err(error) = attempt() else { return false };
            assert!(matches!(error.cause, lighter_core::Cause::Device(_)), "{error:x?}");
            self.rig.fake().state().fault = None;
            true
        };
        (0..).take_while(fails).count()
    }

    fn data(&self, directive: Directive, entries: &[Entry]) -> usize {
        self.insist(|| self.rig.data(directive, entries))
    }

    /// A kernel that reads the last word of one item and adds one to the first word of another.
    fn compute(&self, stamp: usize, entries @ [result, input]: [Entry; 2]) -> usize {
        let (fake, last) = (self.rig.fake(), input.size - POINTER);
        let faults = self.insist(|| {
            fake.state().host.set_word(result.begin.0, stamp);
            self.rig.target(&entries, |arguments| {
                assert_eq!(fake.later().device.word(arguments[1] + last), input.begin.0 + last);
                assert_eq!(fake.later().device.word(arguments[0]), stamp);
                fake.later().device.set_word(arguments[0], stamp + 1);
            })
        });
        assert_eq!(fake.state().host.word(result.begin.0), stamp + 1);
        faults
    }

    fn data_region(&self, stamp: usize, to: [Entry; 2], own: HostRange, table: HostRange) -> usize {
        let mut faults = self.data(Directive::Enter, &to);
        let present = [entry(own, TOFROM | MapType::ALWAYS), entry(table, TO)];
        faults +=
            self.compute(stamp, present.map(|e| Entry { map: e.map | MapType::PRESENT, ..e }));
        for directive in [Directive::Update, Directive::Exit] {
            self.rig.fake().state().host.set_word(own.begin.0, 0);
            faults +=
                self.data(directive, &[entry(own, MapType::FROM), entry(table, MapType::empty())]);
            assert_eq!(self.rig.fake().state().host.word(own.begin.0), stamp + 1);
        }
        faults
    }

    /// Neither side's pointer may ever hold the other side's address.
    fn follow_pointer(&self) -> usize {
        let (fake, table) = (self.rig.fake(), TABLES[0]);
        fake.state().host.set_word(NODE.begin.0, table.begin.0);
        let attach = Entry { base: NODE.begin, size: POINTER, ..entry(table, MapType::ATTACH) };
        let entries = [entry(NODE, TOFROM | MapType::ALWAYS), entry(table, TO), attach];
        let faults = self.insist(|| {
            self.rig.target(&entries, |arguments| {
                assert_eq!(fake.later().device.word(arguments[0]), arguments[1]);
            })
        });
        assert_eq!(fake.state().host.word(NODE.begin.0), table.begin.0);
        faults
    }

    fn allocate(&self, size: usize) -> usize {
        let Rig { engine, .. } = self.rig;
        self.insist(|| {
            let addr = engine.allocate(size)?;
            self.rig.fake().state().device.set_word(addr.0, self.number);
            engine.trim();
            assert_eq!(self.rig.fake().later().device.word(addr.0), self.number);
            engine.free(addr)
        })
    }
}
