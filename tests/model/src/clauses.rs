//! A program's variables, and random clauses about them in the forms that compilers emit.

use lighter_core::{Directive, Entry, HostAddr, HostRange, MapType, Name};

use crate::plan::POINTER;
use crate::{Dice, Memory, REGION, entry};

/// Pointers and descriptors start at multiples of this in their variables.
const SLOT: usize = 32;

pub const LARGEST: usize = 320 << 10;

/// Small ones in several regions, some across a border, and one for each kind of large block.
pub const VARIABLES: [HostRange; 12] = [
    HostAddr(0x1000).range(128),
    HostAddr(0x1080).range(128),
    HostAddr(REGION - 96).range(256),
    HostAddr(REGION + 0x2008).range(96),
    HostAddr(2 * REGION - 512).range(1024),
    HostAddr(3 * REGION + 0x140).range(192),
    HostAddr(9 * REGION).range(64),
    HostAddr(16 * REGION - 64).range(160),
    HostAddr(17 * REGION + 0x10).range(2048),
    HostAddr(5 * REGION + 0x8000).range(16 << 10),
    HostAddr(7 * REGION - 0x4020).range(48 << 10),
    HostAddr(12 * REGION - 0x1_0000).range(LARGEST),
];

pub fn variable_of(addr: HostAddr) -> HostRange {
    *VARIABLES.iter().find(|variable| variable.contains(addr.range(1))).expect("a variable")
}

/// Some bytes of `whole`, which is not empty.
pub fn part(dice: &mut Dice<'_>, whole: HostRange) -> HostRange {
    let grain = dice.pick(&[32, 8, 32, 1, 8192]);
    let grain = if grain <= whole.size() { grain } else { 1 };
    let cells = whole.size() / grain;
    let first = dice.below(cells);
    let most = if dice.one_in(2) { cells } else { 2 };
    whole.begin.offset(first * grain).range((1 + dice.below(most.min(cells - first))) * grain)
}

/// Writes the clauses of one construct.
pub struct Writer<'w, 'd> {
    pub dice: &'w mut Dice<'d>,
    pub directive: Directive,
    /// The program sets its pointers here.
    pub host: &'w mut Memory,
    /// What is mapped, and what earlier clauses have named.
    pub known: Vec<HostRange>,
}

impl Writer<'_, '_> {
    pub fn construct(&mut self) -> Vec<Entry> {
        let mut entries = Vec::new();
        for _ in 0..self.dice.pick(&[1, 1, 2, 2, 3, 4, 6, 0]) {
            // An attach entry need not come after the data that it names.
            let (clause, at_front) = (self.clause(), self.dice.one_in(2));
            let at = if at_front { 0 } else { entries.len() };
            entries.splice(at..at, clause);
        }
        entries
    }

    fn clause(&mut self) -> Vec<Entry> {
        let target = self.directive == Directive::Target;
        match self.dice.below(16) {
            6 | 7 => self.members(),
            8 | 9 => vec![self.pointer_and_object()],
            10 | 11 => self.attach(),
            12 => vec![self.zero_length()],
            13 if target => vec![self.by_value()],
            14 if target => self.lambda(),
            15 if target => vec![self.private_pointer()],
            _ => vec![self.section()],
        }
    }

    /// Mostly bytes that have to do with known ones, since aliases are where the rules bite.
    pub fn range(&mut self) -> HostRange {
        let choice = self.dice.below(8);
        let range = if choice < 4 || self.known.is_empty() {
            let variable = self.dice.pick(&VARIABLES);
            if choice == 0 { variable } else { part(self.dice, variable) }
        } else {
            let recent = if self.dice.one_in(2) { 2 } else { self.known.len() };
            let known = self.dice.pick(&self.known[self.known.len().saturating_sub(recent)..]);
            match choice {
                4 | 5 => known,
                6 => part(self.dice, known),
                _ if self.dice.one_in(3) => variable_of(known.begin),
                _ => known,
            }
        };
        self.known.push(range);
        range
    }

    fn sometimes(&mut self, flag: MapType, times: usize) -> MapType {
        if self.dice.one_in(times) { flag } else { MapType::empty() }
    }

    pub fn map_type(&mut self) -> MapType {
        let own = match self.directive {
            Directive::Target => self.sometimes(MapType::TO, 2) | self.sometimes(MapType::FROM, 2),
            Directive::Enter => self.sometimes(MapType::TO, 2),
            Directive::Exit => {
                self.sometimes(MapType::FROM, 2) | self.sometimes(MapType::DELETE, 3)
            }
            Directive::Update => self.dice.pick(&[MapType::TO, MapType::FROM]),
        };
        own | self.sometimes(MapType::ALWAYS, 5)
            | self.sometimes(MapType::CLOSE, 2)
            | self.sometimes(MapType::HOLD, if self.directive == Directive::Exit { 4 } else { 8 })
            | self.sometimes(MapType::PRESENT, 24)
    }

    fn parameter(&mut self) -> MapType {
        let flag = match self.directive {
            Directive::Target => MapType::TARGET_PARAM,
            _ => MapType::RETURN_PARAM,
        };
        self.sometimes(flag, 2)
    }

    fn section(&mut self) -> Entry {
        let range = self.range();
        let map = self.map_type() | self.parameter() | self.sometimes(MapType::IMPLICIT, 5);
        let base = if self.dice.one_in(8) { range.begin } else { variable_of(range.begin).begin };
        Entry { base, name: Name(self.known.len()), ..entry(range, map) }
    }

    fn zero_length(&mut self) -> Entry {
        let range = self.range();
        let at = self.dice.pick(&[range.begin, range.end, variable_of(range.begin).begin]);
        let map = if self.dice.one_in(4) { MapType::LOOKUP } else { self.map_type() };
        entry(at.range(0), map | self.parameter() | self.sometimes(MapType::NULL_IF_ABSENT, 4))
    }

    /// `map(s.a, s.b)`: the span of the members, and then each of them.
    fn members(&mut self) -> Vec<Entry> {
        let parent = self.section();
        let mut entries = vec![Entry { map: parent.map - MapType::TO - MapType::FROM, ..parent }];
        for _ in 0..=self.dice.below(2) {
            let member = part(self.dice, parent.begin.range(parent.size));
            let map = self.map_type() | MapType::MEMBER;
            entries.push(Entry { base: parent.base, ..entry(member, map) });
        }
        entries
    }

    /// Points a pointer, with room for a descriptor, at a variable. Returns the pointer's address
    /// and a section of the variable.
    fn pointer(&mut self) -> (HostAddr, HostRange) {
        let near = self.range().begin;
        let variable = variable_of(near);
        let slot = near.since(variable.begin).div_ceil(SLOT).min(variable.size() / SLOT - 1);
        let (at, section) = (variable.begin.offset(slot * SLOT), self.range());
        self.host.set_word(at.0, variable_of(section.begin).begin.0);
        (at, section)
    }

    /// `map(s.p[0:n])` up to clang 21.
    fn pointer_and_object(&mut self) -> Entry {
        let (base, section) = self.pointer();
        let size = if self.dice.one_in(5) { 0 } else { section.size() };
        let map = self.map_type() | self.parameter() | MapType::PTR_AND_OBJ;
        Entry { base, size, ..entry(section, map) }
    }

    /// The same from clang 22 on, and a Fortran descriptor. Either end may be mapped elsewhere.
    fn attach(&mut self) -> Vec<Entry> {
        let (base, section) = self.pointer();
        let size = self.dice.pick(&[POINTER, POINTER, 3 * POINTER]);
        let map = MapType::ATTACH | self.sometimes(MapType::ALWAYS, 4);
        let mut entries = vec![Entry { base, size, ..entry(section, map) }];
        for end in [base.range(SLOT), section] {
            if !self.dice.one_in(3) {
                let base = variable_of(end.begin).begin;
                entries.push(Entry { base, ..entry(end, self.map_type()) });
            }
        }
        entries
    }

    /// A literal, or a `private` or `firstprivate` variable.
    fn by_value(&mut self) -> Entry {
        let kind = self.dice.pick(&[MapType::PRIVATE, MapType::LITERAL]);
        Entry {
            map: kind | MapType::TARGET_PARAM | self.sometimes(MapType::TO, 2),
            ..self.section()
        }
    }

    /// A closure, private or mapped, and a reference that it has captured.
    fn lambda(&mut self) -> Vec<Entry> {
        let (base, section) = self.pointer();
        let closure = MapType::TO | MapType::TARGET_PARAM | self.sometimes(MapType::PRIVATE, 2);
        let capture = MapType::PTR_AND_OBJ | MapType::LITERAL | MapType::IMPLICIT | MapType::MEMBER;
        let capture = Entry { base, size: POINTER, ..entry(section, capture) };
        vec![entry(base.range(SLOT), closure), capture]
    }

    /// A `firstprivate` pointer or descriptor that leads to mapped data.
    fn private_pointer(&mut self) -> Entry {
        let (base, section) = self.pointer();
        let map = MapType::PRIVATE | MapType::ATTACH | MapType::TARGET_PARAM;
        Entry { base, size: self.dice.pick(&[POINTER, 3 * POINTER]), ..entry(section, map) }
    }
}
