//! The engine against the naive model, on seeded random programs.

use lighter_model::Tally;

const SEEDS: u64 = 200;
const PROGRAM_BYTES: usize = 4096;

/// Runs the programs, and checks that they did not all stay clear of something.
fn compare(run: fn(&[u8]) -> Tally, also: &[&str]) {
    let mut total = Tally::new();
    for seed in 0..SEEDS {
        let mut program = [0; PROGRAM_BYTES];
        fastrand::Rng::with_seed(seed).fill(&mut program);
        let tally = std::panic::catch_unwind(|| run(&program));
        for (what, times) in tally.unwrap_or_else(|_| panic!("with seed {seed}")) {
            *total.entry(what).or_default() += times;
        }
    }
    println!("{total:#?}");
    let successes = ["copies made", "pointers with both ends", "strided runs", "associations"];
    let failures = ["overlap", "absent", "out of memory", "broken copy"];
    for what in successes.iter().chain(&failures).chain(also) {
        assert!(total[what] >= 50, "too few: {what}");
    }
    assert!(total["done"] > 5 * (total["unspecified"] + total.get("full").unwrap_or(&0)));
}

#[test]
fn on_growing_storage() {
    compare(lighter_model::on_growing, &[]);
}

#[test]
fn on_fixed_storage() {
    compare(lighter_model::on_fixed, &["full"]);
}

#[test]
fn with_many_mappings() {
    let most = |seed| {
        let mut program = [0; 256];
        fastrand::Rng::with_seed(seed).fill(&mut program);
        lighter_model::with_many(&program)[0]
    };
    // An index gets its third level at 33 leaves.
    assert!((0..12).map(most).max() > Some(33 * 24));
}
