//! Whether a device accepts an image, with driver doubles for devices.

use serde_json::json;

use super::*;

/// The devices that accept each image, or else the reason, with one vendor's driver present.
fn verdicts(vendor: Vendor, program: PathBuf) -> Vec<Value> {
    let mut command = inspect(program);
    vendor.install(&mut command, &[]);
    let verdict = |image: &Value| match image["accepted"].as_bool().unwrap() {
        true => image["devices"][0].clone(),
        false => image["reason"].clone(),
    };
    list(&json(&mut command)["images"]).iter().map(verdict).collect()
}

#[test]
fn a_device_accepts_its_own_images() {
    assert_eq!(verdicts(Vendor::Nvidia, For::Nvidia.program()), ["cuda device 0"]);
    assert_eq!(verdicts(Vendor::Intel, For::SpirV.program()), ["level-zero device 0"]);
}

#[test]
fn a_device_that_refuses_an_image_says_what_it_runs() {
    let verdicts = verdicts(Vendor::Amd, For::Amd.program());
    let (accepted, refused): (Vec<_>, _) =
        verdicts.iter().partition(|&each| each == "hsa device 0");
    assert_eq!(accepted, [&json!("hsa device 0")]);
    assert!(text(refused[0]).starts_with("hsa device 0 runs "), "{refused:?}");
    assert!(text(refused[0]).contains("gfx90a:sramecc+:xnack-"), "{refused:?}");
}

#[test]
fn a_driver_that_cannot_be_loaded_is_the_reason() {
    let folder = lighter_tests::scratch();
    for name in ["libcuda.so.1", "libcuda.so"] {
        std::fs::write(folder.path().join(name), "").unwrap();
    }
    let outcome = inspect(For::Nvidia.program()).env("LD_LIBRARY_PATH", folder.path()).finish();
    outcome.succeeds().prints("^  not accepted: cuda is unavailable: .*libcuda");
}
