//! Constructs whose thread is gone, as in the child of a `fork`.

use lighter_core::Directive::{self, Enter, Exit, Target};
use lighter_core::lock::Spin;
use lighter_core::storage::Growing;
use lighter_core::{Construct, HostAddr, HostRange, MapType, Site};
use lighter_model::{Mode, entry};

const ARRAY: HostRange = HostAddr(0x1000).range(64);
const OTHER: HostRange = HostAddr(0x2000).range(64);
const TO: MapType = MapType::TO;
const FROM: MapType = MapType::FROM;

type Rig = lighter_model::Rig<Spin>;

fn in_each_mode(scenario: impl Fn(&Rig)) {
    for mode in Mode::ALL {
        let rig = Rig::new(mode, &[ARRAY, OTHER], || {});
        scenario(&rig);
        rig.assert_empty();
    }
}

fn begin(rig: &Rig, directive: Directive, map: MapType) -> Construct<Growing> {
    let mut construct = Construct::default();
    construct.start(directive, Site(0));
    construct.add(entry(ARRAY, map), rig.fake()).unwrap();
    rig.engine.begin(&mut construct, None).unwrap();
    construct
}

/// Checks that the array is not mapped, and that a kernel's result comes back from a new mapping.
fn assert_unmapped(rig: &Rig) {
    assert!(!rig.engine.is_present(ARRAY.begin));
    let kernel = |copy: &[usize]| rig.fake().state().device.set_word(copy[0], 7);
    rig.target(&[entry(ARRAY, TO | FROM | MapType::TARGET_PARAM)], kernel).unwrap();
    assert_eq!(rig.fake().state().host.word(ARRAY.begin.0), 7);
}

#[test]
fn what_it_created_is_gone() {
    for directive in [Target, Enter] {
        in_each_mode(|rig| {
            rig.engine.abandon(&mut begin(rig, directive, TO));
            assert_unmapped(rig);
        });
    }
}

#[test]
fn an_exit_gives_its_reference_back() {
    in_each_mode(|rig| {
        rig.data(Enter, &[entry(ARRAY, TO)]).unwrap();
        rig.engine.abandon(&mut begin(rig, Exit, FROM));
        rig.data(Exit, &[entry(ARRAY, MapType::PRESENT)]).unwrap();
        assert_unmapped(rig);
    });
}

#[test]
fn but_not_to_a_mapping_that_another_construct_is_ending() {
    in_each_mode(|rig| {
        rig.data(Enter, &[entry(OTHER, TO), entry(ARRAY, TO)]).unwrap();
        let running = begin(rig, Target, TO);
        let mut abandoned = begin(rig, Exit, FROM | MapType::ALWAYS);
        let ending = begin(rig, Exit, FROM | MapType::DELETE);
        rig.engine.abandon(&mut abandoned);
        [ending, running].iter_mut().for_each(|c| rig.engine.finish(c, Ok(()), None).unwrap());
        rig.engine.trim();
        rig.data(Exit, &[entry(OTHER, MapType::PRESENT)]).unwrap();
        assert_unmapped(rig);
    });
}
