//! `lighter devices`

use lighter_tests::{Finish, Outcome, lighter};
use serde_json::{Value, json};

fn devices(arguments: &[&str]) -> Outcome {
    let mut command = lighter();
    command.env("LIGHTER_SIM_DEVICES", "2").env("LIGHTER_SIM_MEMORY", "1M");
    // With or without a driver, CUDA then has no device.
    command.env("CUDA_VISIBLE_DEVICES", "-1");
    command.arg("devices").args(arguments).finish().succeeds().is_quiet()
}

#[test]
fn the_text_has_each_device_and_each_reason() {
    devices(&[])
        .prints(r"^sim: 2 devices\nDevice 0:\n  Type: \w+$")
        .prints("^Device 1: like device 0, but for UID and Driver ID$")
        .lacks("^Device 1:$")
        .prints("^  Global Memory Size: 1048576 B$")
        .prints("^  Runs: .")
        .prints("^cuda: unavailable: .");
}

#[test]
fn the_json_has_the_same_with_types() {
    let report: Value = serde_json::from_str(&devices(&["--json"]).stdout).unwrap();
    let backends = report["backends"].as_array().unwrap();
    let [sim, cuda] =
        ["sim", "cuda"].map(|name| backends.iter().find(|it| it["name"] == name).unwrap());
    assert!(cuda["unavailable"].is_string() && cuda["devices"] == json!([]), "{cuda}");
    assert_eq!(sim["unavailable"], Value::Null);
    let [first, second] = &sim["devices"].as_array().unwrap()[..] else { panic!("{sim}") };
    assert_ne!(first["uid"], second["uid"]);
    assert_eq!(first["global_memory_size"], 1 << 20);
    assert_eq!(first["double_precision_floating_point_support"], true);
    assert!(first["max_work_size_per_dimension"]["z"].is_u64());
    assert!(first["single_precision_floating_point_capability"][0].is_string());
}
