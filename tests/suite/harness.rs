//! The harness fails what it should.

use std::time::Duration;

use lighter_tests::{Finish, command};

#[test]
#[should_panic(expected = "no end within")]
fn a_hang_fails() {
    command("sleep").arg("100").finish_within(Duration::from_millis(10));
}

#[test]
#[should_panic(expected = "expected an orderly failure")]
fn a_fault_is_no_orderly_failure() {
    command("sh").args(["-c", "ulimit -c 0; kill -SEGV $$"]).finish().fails();
}
