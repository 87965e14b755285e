//! A strided update is one unit with the other items of its construct.

use lighter_core::lock::{Locking, Spin};
use lighter_core::storage::{Fixed, Growing};
use lighter_core::strided::{Dim, Strided};
use lighter_core::{
    Cause, Config, Construct, Directive, Engine, Entry, HostAddr, HostRange, MapType, PoolLimits,
    Site,
};
use lighter_model::{Fake, Memory, On, entry};

/// Four items to a construct, and two dimensions.
type Small = Fixed<4, 4, 1, 0, 0, 2>;
type Table = Engine<On<Small, Impatient>>;

const WORD: usize = size_of::<usize>();
const ARRAY: HostRange = HostAddr(0x1000).range(16 * WORD);

/// Like the lock of an interrupt handler, it cannot wait for a transfer.
struct Impatient;

impl Locking for Impatient {
    type Mutex<T> = <Spin as Locking>::Mutex<T>;

    fn mutex<T>(value: T) -> Self::Mutex<T> {
        Spin::mutex(value)
    }

    fn with<T, R>(mutex: &Self::Mutex<T>, work: impl FnOnce(&mut T) -> R) -> R {
        Spin::with(mutex, work)
    }

    fn pause(_rounds: u32) -> bool {
        false
    }
}

const CONFIG: Config = Config { remote: true, alignment: 16, pool: PoolLimits::OFF };

/// Each word of the array points to its start.
fn fake() -> Fake {
    let mut host = Memory::default();
    host.insert(ARRAY.begin.0, ARRAY.begin.0.to_ne_bytes().repeat(16));
    Fake::new(host, || {})
}

fn engine() -> Table {
    Engine::new(fake(), CONFIG)
}

fn entering(engine: &Table, entry: Entry) -> Construct<Small> {
    let mut construct = Construct::default();
    construct.start(Directive::Enter, Site(0));
    construct.add(entry, engine.device()).unwrap();
    construct
}

/// Updates two runs of six words, and then `other`.
fn update(engine: &Table, other: Option<Entry>) -> Result<(), Cause> {
    let dims = &[Dim { count: 2, from_pitch: 8 * WORD, to_pitch: 8 * WORD }];
    let mut construct = Construct::default();
    construct.start(Directive::Update, Site(0));
    construct.add_strided(entry(ARRAY, MapType::TO), &Strided { run: 6 * WORD, dims }).unwrap();
    other.into_iter().for_each(|other| construct.add(other, engine.device()).unwrap());
    engine.run(&mut construct, |_| None, None).map_err(|error| error.cause)
}

fn enter(engine: &Table, entry: Entry) {
    engine.run(&mut entering(engine, entry), |_| None, None).unwrap();
}

#[test]
fn it_waits_for_the_first_copy() {
    let engine = engine();
    let mut first = entering(&engine, entry(ARRAY, MapType::TO));
    engine.begin(&mut first, None).unwrap();
    assert_eq!(update(&engine, None), Err(Cause::Busy));
    engine.finish(&mut first, Ok(()), None).unwrap();
    assert_eq!(update(&engine, None), Ok(()));
}

#[test]
fn it_copies_nothing_if_a_later_item_is_absent() {
    let engine = engine();
    enter(&engine, entry(ARRAY, MapType::TO));
    engine.device().state().host.set_word(ARRAY.begin.0, 7);
    let copy = engine.mapping_at(ARRAY.begin).unwrap().device;
    let on_device = || engine.device().state().device.word(copy.0);
    let absent = entry(ARRAY.end.range(WORD), MapType::TO | MapType::PRESENT);
    assert_eq!((update(&engine, Some(absent)), on_device()), (Err(Cause::Absent), ARRAY.begin.0));
    assert_eq!((update(&engine, None), on_device()), (Ok(()), 7));
}

#[test]
fn its_pieces_between_attached_pointers_may_fill_a_list() {
    let engine = engine();
    let attach = |word: usize| {
        let base = ARRAY.begin.offset(word * WORD);
        enter(
            &engine,
            Entry { base, size: WORD, ..entry(ARRAY, MapType::ATTACH | MapType::ALWAYS) },
        );
    };
    enter(&engine, entry(ARRAY, MapType::TO));
    [1, 3].into_iter().for_each(attach);
    assert_eq!(update(&engine, None), Ok(()));
    attach(9);
    assert_eq!(update(&engine, None), Err(Cause::Full));
}

#[test]
fn a_partly_mapped_section_takes_few_items() {
    let (count, mapped) = (1 << 20, ARRAY.begin.range(15 * WORD));
    let engine = Engine::<On<Growing>>::new(fake(), CONFIG);
    let mut construct = Construct::default();
    construct.start(Directive::Enter, Site(0));
    construct.add(entry(mapped, MapType::empty()), engine.device()).unwrap();
    engine.run(&mut construct, |_| None, None).unwrap();

    let dims = &[Dim { count, from_pitch: 2 * WORD, to_pitch: 2 * WORD }];
    construct.start(Directive::Update, Site(0));
    construct.add_strided(entry(ARRAY, MapType::TO), &Strided { run: WORD, dims }).unwrap();
    engine.run(&mut construct, |_| None, None).unwrap();
    let copy = engine.translate(ARRAY.begin).unwrap();
    let is_sent =
        |word: &usize| engine.device().state().device.word(copy.0 + word * WORD) == ARRAY.begin.0;
    assert!((0..15).filter(is_sent).eq((0..15).step_by(2)));
    assert!(construct.items() <= 20, "{}", construct.items());
}
