//! A strided update that fails leaves its scratch empty, for the construct's other items.

use lighter_core::lock::{Locking, Spin};
use lighter_core::storage::Fixed;
use lighter_core::strided::{Dim, Strided};
use lighter_core::{
    Cause, Config, Construct, Directive, Engine, Entry, HostAddr, HostRange, MapType, PoolLimits,
    Site,
};
use lighter_model::{Fake, Memory, On, entry};

/// Two items to a construct.
type Small = Fixed<4, 2>;
type Table = Engine<On<Small, Impatient>>;

const WORD: usize = size_of::<usize>();
const ARRAY: HostRange = HostAddr(0x1000).range(16 * WORD);

/// Like the lock of an interrupt handler, it cannot wait for a transfer.
struct Impatient;

impl Locking for Impatient {
    type Mutex<T> = <Spin as Locking>::Mutex<T>;
    type Token<'t> = ();
    type Guard<'a, T: 'a> = <Spin as Locking>::Guard<'a, T>;

    fn mutex<T>(value: T) -> Self::Mutex<T> {
        Spin::mutex(value)
    }

    fn section<R>(work: impl FnOnce(()) -> R) -> R {
        work(())
    }

    fn lock<'a, 't: 'a, T>(mutex: &'a Self::Mutex<T>, (): Self::Token<'t>) -> Self::Guard<'a, T> {
        Spin::lock(mutex, ())
    }

    fn try_lock<'a, 't: 'a, T>(
        mutex: &'a Self::Mutex<T>,
        (): Self::Token<'t>,
    ) -> Option<Self::Guard<'a, T>> {
        Spin::try_lock(mutex, ())
    }

    fn pause(_rounds: u32) -> bool {
        false
    }
}

/// Each word of the array points to its start.
fn engine() -> Table {
    let mut host = Memory::default();
    host.insert(ARRAY.begin.0, ARRAY.begin.0.to_ne_bytes().repeat(16));
    let config = Config { remote: true, alignment: 16, pool: PoolLimits::OFF };
    Engine::new(Fake::new(host, || {}), config)
}

fn entering(engine: &Table, entry: Entry) -> Construct<Small> {
    let mut construct = Construct::default();
    construct.start(Directive::Enter, Site(0));
    construct.add(entry, engine.device()).unwrap();
    construct
}

/// Updates two runs of six words. Returns why that failed, and the items that are left.
fn update(engine: &Table) -> (Option<Cause>, usize) {
    let dims = &[Dim { count: 2, from_pitch: 8 * WORD, to_pitch: 8 * WORD }];
    let (shape, mut scratch) = (Strided { run: 6 * WORD, dims }, Construct::default());
    scratch.start(Directive::Update, Site(0));
    let outcome = engine.update_strided(&mut scratch, entry(ARRAY, MapType::TO), &shape, None);
    (outcome.err().map(|error| error.cause), scratch.items())
}

#[test]
fn when_the_array_is_busy() {
    let engine = engine();
    let mut first = entering(&engine, entry(ARRAY, MapType::TO));
    engine.begin(&mut first, None).unwrap();
    assert_eq!(update(&engine), (Some(Cause::Busy), 0));
    engine.finish(&mut first, Ok(()), None).unwrap();
    assert_eq!(update(&engine), (None, 0));
}

#[test]
fn when_a_run_has_more_pieces_than_a_list_holds() {
    let engine = engine();
    let enter = |entry| engine.run(&mut entering(&engine, entry), |_| None, None).unwrap();
    let attach = |word: usize| {
        let base = ARRAY.begin.offset(word * WORD);
        enter(Entry { base, size: WORD, ..entry(ARRAY, MapType::ATTACH | MapType::ALWAYS) });
    };
    enter(entry(ARRAY, MapType::TO));
    attach(1);
    assert_eq!(update(&engine), (None, 0));
    attach(3);
    assert_eq!(update(&engine), (Some(Cause::Full), 0));
}
