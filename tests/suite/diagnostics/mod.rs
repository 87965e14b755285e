//! What the runtime prints and saves when it is asked to, or when an image is of no use.

mod debug;
mod images;
mod info;
mod settings;

use std::path::PathBuf;

use lighter_tests::{Build, Finish, Outcome, on_lighter};

const SMALL: &str = "fixtures/diagnostics/small.c";

fn small() -> PathBuf {
    Build::new(SMALL).compile()
}

/// A successful run of the small program.
fn run_small(settings: &[(&str, &str)]) -> Outcome {
    on_lighter(small()).envs(settings.iter().copied()).finish().succeeds()
}

/// The text with `P` for what differs from run to run.
fn masked(text: &str) -> String {
    regex_lite::Regex::new(r"0x[0-9a-f]{16}|/proc/\d+").unwrap().replace_all(text, "P").into()
}
