//! Settings that show in what the runtime prints.

use super::run_small;

#[test]
fn each_bad_value_gets_one_warning() {
    let bad = [
        ("LIBOMPTARGET_INFO", "1,2"),
        ("LIBOMPTARGET_MEMORY_MANAGER_THRESHOLD", "-1"),
        ("LIBOMPTARGET_SHARED_MEMORY_SIZE", "1.5K"),
        ("LIBOMPTARGET_TREAT_ATTACH_AUTO_AS_ALWAYS", "Maybe"),
        ("OMPTARGET_DUMP_OFFLOAD_ENTRIES", "first"),
        ("LIGHTER_SIM_DEVICES", "65"),
        ("LIGHTER_SIM_MEMORY", "99999999999999999999G"),
        ("LIGHTER_POOL_LIMIT", "lots"),
    ];
    let warnings = run_small(&bad).stderr;
    assert_eq!(warnings.lines().count(), bad.len(), "{warnings}");
    for (name, value) in bad {
        assert!(warnings.contains(&format!("warning: {name}={value:?} is not")), "{warnings}");
    }
}

#[test]
fn a_threshold_of_zero_turns_the_pool_off() {
    let log = ("LIBOMPTARGET_DEBUG", "sim:2");
    run_small(&[log]).lacks("Freed");
    run_small(&[log, ("LIBOMPTARGET_MEMORY_MANAGER_THRESHOLD", " 0x0 ")]).prints("Freed");
}

#[test]
fn the_entries_of_one_device_are_listed() {
    let list = |device| run_small(&[("OMPTARGET_DUMP_OFFLOAD_ENTRIES", device)]);
    list("0").prints(r"^Device 0 offload entries:\n +kernel: __omp_offloading_\w+_main_l\d+$");
    list("1").is_quiet();
}
