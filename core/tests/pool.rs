//! What the pool keeps, and when it lets go.

use lighter_core::storage::{Fixed, Growing};
use lighter_core::{
    Config, Construct, Directive, Engine, Error, HostAddr, MapType, PoolLimits, Site,
};
use lighter_model::{Fake, Memory, On, REGION, entry};

type Pooled = Engine<On<Growing>>;

const IDLE: usize = 1 << 20;
const KB: usize = 1 << 10;

fn engine() -> Pooled {
    engine_for(false)
}

fn engine_for(remote: bool) -> Pooled {
    let pool = PoolLimits { largest: usize::MAX, idle: IDLE };
    let config = Config { remote, alignment: 2 << 20, pool };
    Engine::new(Fake::new(Memory::default(), || {}), config)
}

fn run(engine: &Pooled, directive: Directive, addr: usize, size: usize) -> Result<(), Error> {
    let mut construct = Construct::default();
    construct.start(directive, Site(0));
    construct.add(entry(HostAddr(addr).range(size), MapType::empty()), engine.device())?;
    engine.run(&mut construct, |_| None, None)
}

/// Maps blocks side by side, and then unmaps them all.
fn cycle(engine: &Pooled, count: usize, size: usize) {
    for directive in [Directive::Enter, Directive::Exit] {
        (0..count).for_each(|at| run(engine, directive, 16 + at * size, size).unwrap());
    }
}

#[test]
fn freed_memory_is_used_again() {
    let engine = engine();
    let blocks_after_a_cycle = || {
        [48, 5 * KB, 300 * KB].into_iter().for_each(|size| cycle(&engine, 2, size));
        engine.device().state().blocks.clone()
    };
    assert_eq!(blocks_after_a_cycle(), blocks_after_a_cycle());
}

#[test]
fn what_it_keeps_is_bounded() {
    for (count, size) in [(12, 300 * KB), (900, 4 * KB)] {
        let engine = engine();
        cycle(&engine, count, size);
        let (kept, one_slab) = (engine.device().state().used(), 256 * KB);
        assert!((1..=IDLE + one_slab).contains(&kept), "{kept}");
    }
}

#[test]
fn it_gives_all_back_before_memory_runs_out() {
    let engine = engine();
    engine.device().state().capacity = Some(IDLE);
    let fill = || [48, 300 * KB].into_iter().for_each(|size| cycle(&engine, 2, size));
    fill();
    assert_eq!(run(&engine, Directive::Target, 5 * REGION, IDLE), Ok(()));
    fill();
    let block = engine.allocate(IDLE).unwrap();
    assert!(run(&engine, Directive::Enter, 16, 1).unwrap_err().is_out_of_memory());
    engine.free(block).unwrap();
    assert_eq!(run(&engine, Directive::Enter, 16, 1), Ok(()));
}

#[test]
fn memory_that_stays_in_use_gets_no_larger_block() {
    for allocates in [false, true] {
        let engine = engine();
        engine.device().state().capacity = Some(IDLE);
        cycle(&engine, 1, 420 * KB);
        match allocates {
            true => engine.allocate(400 * KB).map(drop).unwrap(),
            false => run(&engine, Directive::Enter, REGION, 400 * KB).unwrap(),
        }
        assert_eq!(run(&engine, Directive::Target, 5 * REGION, IDLE - 400 * KB), Ok(()));
    }
}

#[test]
fn items_that_outlive_their_neighbours_keep_little_memory() {
    let (engine, rounds, items) = (engine_for(true), 200, 50);
    let item = |round: usize, at: usize| HostAddr(16 + (round * items + at) * KB).range(KB);
    for round in 0..rounds {
        for (directive, first) in [(Directive::Enter, 0), (Directive::Exit, 1)] {
            let mut construct = Construct::default();
            construct.start(directive, Site(0));
            for at in first..items {
                construct.add(entry(item(round, at), MapType::empty()), engine.device()).unwrap();
            }
            engine.run(&mut construct, |_| None, None).unwrap();
        }
    }
    engine.trim();
    let used = engine.device().state().used();
    assert!(used < rounds * items * KB / 8, "{used}");
}

/// Slabs of 160-byte slots are two and a half pages long. The fake checks each layout that it frees.
#[test]
fn an_idle_slab_is_not_taken_for_whole_pages() {
    let engine = engine();
    for _ in 0..8 {
        cycle(&engine, 64 * 8, 160);
        run(&engine, Directive::Target, REGION + 8 * KB, 8 * KB).unwrap();
        engine.trim();
        assert_eq!(engine.device().state().used(), 0);
    }
}

#[test]
fn ended_mappings_take_no_room_in_fixed_storage() {
    let pool = PoolLimits { largest: usize::MAX, idle: 64 << 20 };
    let config = Config { remote: false, alignment: 16, pool };
    let engine =
        Engine::<On<Fixed<2, 4, 1, 0, 52>>>::new(Fake::new(Memory::default(), || {}), config);
    let mut construct = Construct::default();
    for at in 1..100 {
        construct.start(Directive::Target, Site(0));
        construct
            .add(entry(HostAddr(64 * at).range(64), MapType::empty()), engine.device())
            .unwrap();
        assert_eq!(engine.run(&mut construct, |_| None, None), Ok(()));
    }
}
