//! Each kind of info line, with any numbers and any name, in buffers of each size.

#![no_main]

use std::cell::RefCell;
use std::fmt::Arguments;

use lighter_core::device::{Patch, Transfer};
use lighter_core::event::{Change, Direction, Event, Found};
use lighter_core::geometry::{Grid, Mode};
use lighter_core::strided::{Dim, Strided};
use lighter_core::text::Line;
use lighter_core::text::info::{self, Info, Sink};
use lighter_core::text::source::{Location, Text, Variable};
use lighter_core::{Count, Counts, DeviceAddr, Directive, HostAddr, MapType, Mapping, Name, Site};
use lighter_device_api::info::{DeviceInfo, DeviceType, FloatCapability};
use lighter_device_api::info_text::{Report, properties};
use lighter_model::{Dice, entry};

/// A line is whole if it fits. Otherwise it is the longest start that leaves room for the mark.
fn check<const N: usize>(text: &str) {
    let mut line = Line::<N>::new();
    let fits = text.len() < N;
    assert_eq!((line.put_line(text), line.as_str().is_empty()), (fits, !fits));
    line.clear();
    let (first, second) = text.split_at(text.floor_char_boundary(text.len() / 2));
    [first, second].into_iter().for_each(|part| line.put(part));
    let mark = if fits { "\n" } else { &"...\n"[4usize.saturating_sub(N)..] };
    let kept = &text[..text.floor_char_boundary(N - mark.len())];
    assert_eq!(line.finish(), format!("{kept}{mark}"));
}

fn check_each_size(text: &str) {
    macro_rules! sizes {
        ($($eights:literal)*) => { $(sizes!($eights: 0 1 2 3 4 5 6 7);)* };
        ($eights:literal: $($ones:literal)*) => { $(check::<{ 8 * $eights + $ones }>(text);)* };
    }
    sizes!(0 1 2 3 4 5 6 7 16 32);
}

struct Collector<'a> {
    wanted: Info,
    name: &'a [u8],
    lines: RefCell<Vec<String>>,
}

impl Sink for Collector<'_> {
    fn wants(&self, kind: Info) -> bool {
        self.wanted.contains(kind)
    }

    fn line(&self, text: Arguments<'_>) {
        let text = text.to_string();
        assert!(!text.contains(char::is_control));
        check_each_size(&text);
        self.lines.borrow_mut().push(text);
    }

    fn variable(&self, _: Name) -> Variable<'_> {
        Variable::parse(self.name)
    }

    fn location(&self) -> Location<'_> {
        Location::parse(self.name)
    }
}

fn mapping(dice: &mut Dice<'_>) -> Mapping {
    let [begin, size, device, count] = [(); 4].map(|()| dice.below(usize::MAX));
    let dynamic = dice.pick(&[Count::Finite(count as u32), Count::Infinite]);
    let (host, device) = (HostAddr(begin).range(size), DeviceAddr(device));
    let counts = Counts { dynamic, hold: (count >> 32) as u32 };
    Mapping { host, base: host.begin, device, counts, name: Name(1), site: Site(1) }
}

fn event(dice: &mut Dice<'_>, mapping: Mapping) -> Event<'static> {
    use Change::*;
    let Mapping { host, device, counts, name, .. } = mapping;
    let direction = dice.pick(&[Direction::ToDevice, Direction::ToHost]);
    let change = dice.pick(&[Suppressed, Incremented, Decremented, DecrementedLast, ResetLast]);
    let [hold, implicit, named] = [(); 3].map(|()| dice.one_in(2));
    let found = Found { host, device, counts, change, hold, implicit, name: named.then_some(name) };
    let transfer = Transfer { host: host.begin, device, size: host.size() };
    let shape = Strided { run: 4, dims: &[Dim { count: 2, from_pitch: 8, to_pitch: 8 }] };
    dice.pick(&[
        Event::Created { mapping, allocation: device },
        Event::Found(found),
        Event::Shared(host),
        Event::Unmapped(name),
        Event::Copy { direction, transfer, name },
        Event::CopyStrided { direction, host: host.begin, device, shape, counts, name },
        Event::Attach { host: host.begin, patch: Patch { at: device, value: device }, name },
        Event::Wait,
        Event::Flush,
        Event::Removed(mapping),
    ])
}

/// A report has a heading, and a line for each property.
fn report(dice: &mut Dice<'_>, name: &str) {
    let number = Some(dice.below(1 << 32) as u32).filter(|_| dice.one_in(2));
    let info = &DeviceInfo {
        kind: Some(dice.pick(&[DeviceType::Gpu, DeviceType::Cpu, DeviceType::Host])),
        name: Some(name),
        max_work_size_per_dimension: number.map(|number| [number; 3]),
        max_clock_mhz: number,
        global_memory_bytes: Some(dice.below(usize::MAX) as u64),
        float: [number.map(FloatCapability::from_bits_truncate); 3],
        vector_width: [number; 7],
        ..DeviceInfo::default()
    };
    assert_eq!(
        Report { device: 0, info }.to_string().lines().count(),
        1 + properties(info).count()
    );
}

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let (name, choices) = bytes.split_at(bytes.iter().take_while(|&&byte| byte != 0).count());
    check_each_size(&String::from_utf8_lossy(name));
    let dice = &mut Dice::new(choices);
    let wanted = Info::from_bits_truncate(!dice.below(1 << 16) as u32);
    let sink = &Collector { wanted, name, lines: RefCell::default() };
    let written = || sink.lines.take().len();

    let mapping = mapping(dice);
    let event = event(dice, mapping);
    info::event(sink, &event);
    assert_eq!(written() > 0, event.kinds().intersects(wanted));

    let count = dice.below(3);
    let entries =
        vec![entry(mapping.host, MapType::from_bits_truncate(dice.below(1 << 16) as u32)); count];
    let directive =
        dice.pick(&[Directive::Target, Directive::Enter, Directive::Exit, Directive::Update]);
    info::construct(sink, directive, dice.one_in(2), entries.into_iter());
    assert_eq!(written(), 1 + count);
    info::table(sink, &vec![mapping; count]);
    assert_eq!(written(), if count == 0 { 1 } else { 2 + count });
    let mode =
        dice.pick(&[Mode::Bare, Mode::Generic, Mode::Spmd, Mode::GenericSpmd, Mode::SpmdNoLoop]);
    info::launch(sink, Text(name), Grid::SINGLE, mode);
    assert_eq!(written(), 1);
    report(dice, &Text(name).to_string());
});
