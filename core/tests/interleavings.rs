//! The real table and counts under shuttle, which switches threads at each lock and each copy.

use lighter_core::Directive::{Enter, Exit, Update};
use lighter_core::{Entry, HostAddr, HostRange, MapType};
use lighter_model::crowd::{self, Member};
use lighter_model::schedule::{self, Shuttle};
use lighter_model::{Dice, Fault, Mode, REGION, entry};
use shuttle::scheduler::{PctScheduler, RandomScheduler};
use shuttle::thread;

const SCHEDULES: usize = 150;

const WORD: usize = size_of::<usize>();
const TO: MapType = MapType::TO.union(MapType::TARGET_PARAM);
const FROM: MapType = MapType::FROM;

const ARRAY: HostRange = HostAddr(2 * REGION - 32).range(64);
const OTHER: HostRange = HostAddr(3 * REGION).range(64);
/// A structure that starts with a pointer.
const NODE: HostRange = HostAddr(0x1000).range(32);

type Rig = lighter_model::Rig<Shuttle>;

/// Runs a scenario in each mode, under seeded schedules: some that switch threads all the time,
/// and some that switch only a few times. It must leave nothing mapped.
fn explore(variables: Vec<HostRange>, scenario: fn(&Rig)) {
    for mode in Mode::ALL {
        let setting = || (mode, variables.clone());
        schedule::explore(RandomScheduler::new_from_seed(1, SCHEDULES), setting(), scenario);
        schedule::explore(PctScheduler::new_from_seed(1, 3, SCHEDULES), setting(), scenario);
    }
}

fn together(threads: &[&(dyn Fn() + Sync)]) {
    thread::scope(|scope| threads.iter().for_each(|work| _ = scope.spawn(work)));
}

#[test]
fn map_against_unmap() {
    explore(vec![ARRAY], |rig| {
        let write = |word: usize| {
            let kernel = |array: &[usize]| rig.fake().later().device.set_word(array[0] + word, 7);
            rig.target(&[entry(ARRAY, TO | FROM)], kernel).unwrap();
        };
        let enter_and_exit = || {
            rig.data(Enter, &[entry(ARRAY, TO)]).unwrap();
            rig.data(Exit, &[entry(ARRAY, FROM)]).unwrap();
        };
        together(&[&|| write(0), &|| write(WORD), &enter_and_exit]);
        assert_eq!([0, WORD].map(|at| rig.fake().state().host.word(ARRAY.begin.0 + at)), [7; 2]);
    });
}

/// A kernel that checks that an array has arrived, and stays.
fn read(rig: &Rig, array: HostRange) {
    let kernel = |copy: &[usize]| {
        for at in [0, array.size() - WORD] {
            assert_eq!(rig.fake().later().device.word(copy[0] + at), array.begin.0 + at);
        }
    };
    rig.target(&[entry(array, TO)], kernel).unwrap();
}

#[test]
fn a_second_thread_arrives_during_the_first_copy() {
    explore(vec![ARRAY], |rig| {
        let enter = || rig.data(Enter, &[entry(ARRAY, TO)]).unwrap();
        together(&[&enter, &|| read(rig, ARRAY), &|| read(rig, ARRAY)]);
        rig.data(Exit, &[entry(ARRAY, MapType::PRESENT)]).unwrap();
    });
}

#[test]
fn delete_during_a_launch() {
    explore(vec![ARRAY, OTHER], |rig| {
        rig.data(Enter, &[entry(ARRAY, TO)]).unwrap();
        let delete_and_reuse = || {
            rig.data(Exit, &[entry(ARRAY, FROM | MapType::DELETE)]).unwrap();
            read(rig, OTHER);
            read(rig, ARRAY);
        };
        together(&[&|| read(rig, ARRAY), &delete_and_reuse]);
    });
}

/// What a kernel does to count in a word of device memory.
fn increment(rig: &Rig, addr: usize) {
    let mut state = rig.fake().later();
    let value = state.device.word(addr);
    state.device.set_word(addr, value + 1);
}

#[test]
fn the_last_user_copies_back() {
    explore(vec![NODE], |rig| {
        rig.data(Enter, &[entry(NODE, TO)]).unwrap();
        let count = |at: usize| {
            let kernel = |node: &[usize]| increment(rig, node[0] + at);
            (0..3).for_each(|_| rig.target(&[entry(NODE, TO | FROM)], kernel).unwrap());
        };
        let count_and_exit = || {
            count(WORD);
            rig.data(Exit, &[entry(NODE, FROM)]).unwrap();
        };
        together(&[&|| count(0), &count_and_exit, &|| count(2 * WORD)]);
        for at in [0, WORD, 2 * WORD].map(|at| NODE.begin.0 + at) {
            assert_eq!(rig.fake().state().host.word(at), at + 3);
        }
    });
}

/// The lock is free while a new mapping is allocated. The other items' mappings may end meanwhile.
#[test]
fn unmap_while_another_construct_allocates() {
    explore(vec![ARRAY, NODE], |rig| {
        rig.data(Enter, &[entry(NODE, TO)]).unwrap();
        rig.target(&[entry(NODE, TO)], |node| increment(rig, node[0])).unwrap();
        let items = [entry(NODE, TO | FROM), entry(ARRAY, TO | FROM)];
        let count = || rig.target(&items, |copies| increment(rig, copies[0])).unwrap();
        together(&[&count, &|| rig.data(Exit, &[entry(NODE, FROM)]).unwrap()]);
        assert_eq!(rig.fake().state().host.word(NODE.begin.0), NODE.begin.0 + 2);
    });
}

/// Nested items that lay in one mapping must still be sorted out if that has gone.
#[test]
fn nested_items_lose_their_mapping_during_an_allocation() {
    explore(vec![ARRAY, OTHER], |rig| {
        rig.data(Enter, &[entry(OTHER, TO)]).unwrap();
        let items = [ARRAY.begin.range(WORD), ARRAY, OTHER.begin.range(WORD), OTHER];
        let launch = || rig.target(&items.map(|range| entry(range, TO)), |_| {}).unwrap();
        together(&[&launch, &|| rig.data(Exit, &[entry(OTHER, MapType::empty())]).unwrap()]);
    });
}

#[test]
fn attach_against_update() {
    explore(vec![ARRAY, NODE], |rig| {
        rig.fake().state().host.set_word(NODE.begin.0, ARRAY.begin.0);
        rig.data(Enter, &[entry(NODE, TO)]).unwrap();
        let pointer = Entry { base: NODE.begin, size: WORD, ..entry(ARRAY, MapType::ATTACH) };
        let attach = || rig.data(Enter, &[entry(ARRAY, TO), pointer]).unwrap();
        let update = |way| rig.data(Update, &[entry(NODE, way)]).unwrap();
        together(&[&attach, &|| update(TO), &|| update(FROM)]);
        let both = [entry(NODE, TO), entry(ARRAY, TO)];
        let kernel = |copies: &[usize]| {
            assert_eq!(rig.fake().state().device.word(copies[0]), copies[1]);
        };
        rig.target(&both, kernel).unwrap();
        rig.data(Exit, &both).unwrap();
        assert_eq!(rig.fake().state().host.word(NODE.begin.0), ARRAY.begin.0);
    });
}

#[test]
fn items_in_opposite_orders() {
    explore(vec![ARRAY, OTHER, NODE], |rig| {
        let map = |order: [HostRange; 3]| {
            rig.target(&order.map(|range| entry(range, TO | FROM)), |_| {}).unwrap();
        };
        together(&[&|| map([NODE, ARRAY, OTHER]), &|| map([OTHER, ARRAY, NODE])]);
    });
}

#[test]
fn random_constructs_with_faults() {
    explore(crowd::variables(3), |rig| {
        let work = |number| {
            let mut choices = [0; 40];
            let seed = shuttle::rand::Rng::r#gen(&mut shuttle::rand::thread_rng());
            fastrand::Rng::with_seed(seed).fill(&mut choices);
            let mut member = Member { rig, number, dice: Dice::new(&choices) };
            (0..3).for_each(|_| _ = member.step());
        };
        together(&[&|| work(0), &|| work(1), &|| work(2)]);
    });
}

/// The failed exit gives its reference back, but must not revive a mapping that has gone.
#[test]
fn a_copy_fails_while_another_thread_deletes() {
    explore(vec![ARRAY], |rig| {
        rig.data(Enter, &[entry(ARRAY, TO)]).unwrap();
        let delete = || rig.data(Exit, &[entry(ARRAY, MapType::DELETE)]).unwrap();
        let fail = || {
            rig.fake().state().fault = Some(Fault::Transfer(0));
            _ = rig.data(Exit, &[entry(ARRAY, FROM | MapType::ALWAYS)]);
        };
        _ = rig.target(&[entry(ARRAY, TO)], |_| together(&[&fail, &delete]));
        delete();
    });
}
