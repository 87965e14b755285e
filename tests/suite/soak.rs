//! One program with 16 threads on the simulator's devices and on all three driver doubles.
//!
//! `LIGHTER_SOAK_SECONDS` sets how long it runs.

use std::env;
use std::process::Command;
use std::time::Duration;

use lighter_tests::{Build, Clang, Finish, HOST_OFFLOAD, Vendor, gpu_tool, on_lighter};
use regex_lite::Regex;

const PROGRAM: &str = "fixtures/soak/soak.c";
const VERSION: &str = "-fopenmp-version=51";
/// Four of the simulator, and two of each double.
const DEVICES: usize = 10;
/// What the process may gain after the first two rounds, as streams and queues reach their peak.
const SLACK_KB: usize = 16 << 10;

/// What a device says when it is first asked for more than it has.
const REFUSAL: [&str; 3] = [
    r"omp_target_alloc of \d+ bytes returns null: device \d is out of memory\.",
    r"Device \d has \d+ bytes, with 0 in 0 mapping\(s\) and 0 in 0 allocation\(s\)\.",
    r"The request is larger than the whole device: check its size\.",
];

/// A folder with an empty `libompdevice.a`, which AMD's linker asks for once NVIDIA's does.
fn empty_device_runtime() -> &'static str {
    let folder = env!("CARGO_TARGET_TMPDIR");
    std::fs::write(format!("{folder}/libompdevice.a"), "!<arch>\n").unwrap();
    folder
}

/// The program, with an image for each back end.
fn for_every_device() -> Build {
    let cuda = format!("--cuda-path={}", gpu_tool("cuda"));
    let nvidia_runtime =
        format!("--libomptarget-nvptx-bc-path={}", gpu_tool("llvm22/libomptarget-nvptx.bc"));
    Clang::V22
        .openmp(PROGRAM)
        .flags([format!("{HOST_OFFLOAD},nvptx64-nvidia-cuda,amdgcn-amd-amdhsa,spirv64-intel")])
        .flags([VERSION, &cuda, &nvidia_runtime, "-Wno-unknown-cuda-version"])
        .flags(["-Xopenmp-target=nvptx64-nvidia-cuda", "-march=sm_90"])
        .flags(["-Xopenmp-target=amdgcn-amd-amdhsa", "-march=gfx90a"])
        .flags(["-Xopenmp-target=amdgcn-amd-amdhsa", "-nogpulib"])
        .flags(["-Xopenmp-target=spirv64-intel", "-nogpulib"])
        .flags(["-Xoffload-linker-nvptx64-nvidia-cuda", &format!("-L{}", gpu_tool("llvm22"))])
        .flags(["-Xoffload-linker-amdgcn-amd-amdhsa", &format!("-L{}", empty_device_runtime())])
        .flags(["-Xoffload-linker-amdgcn-amd-amdhsa", &gpu_tool("llvm22/libomptarget-amdgpu.bc")])
        .flags(["-Xoffload-linker-spirv64-intel", "--allow-partial-linkage"])
}

fn on_every_double() -> Command {
    let mut command = on_lighter(for_every_device().compile());
    let twins = [Clang::V22.twin(PROGRAM).flags([VERSION, "-DTWIN"]).compile()];
    for vendor in [Vendor::Nvidia, Vendor::Amd, Vendor::Intel] {
        vendor.install(&mut command, &twins);
    }
    command
}

#[test]
fn threads_get_right_values_and_leave_nothing_behind() {
    let seconds = env::var("LIGHTER_SOAK_SECONDS").map_or(2, |text| text.parse().unwrap());
    let mut command = on_every_double();
    command.arg(seconds.to_string());
    let outcome = command.finish_within(Duration::from_secs(seconds + 120)).succeeds();
    let (rounds, tables): (Vec<_>, Vec<_>) =
        outcome.stdout.lines().partition(|line| line.starts_with("devices "));
    println!("{}", rounds.join("\n"));
    assert_eq!(tables.len(), DEVICES * rounds.len(), "{tables:#?}");
    assert!(tables.iter().all(|line| line.ends_with("mappings table empty")), "{tables:#?}");

    let by_round = |figure: &str| -> Vec<usize> {
        let words = rounds.iter().flat_map(|round| round.split(' '));
        let pairs = words.clone().zip(words.skip(1));
        pairs.filter(|&(name, _)| name == figure).map(|(_, n)| n.parse().unwrap()).collect()
    };
    let at_end = |figure| by_round(figure).pop().unwrap();
    assert_eq!(at_end("devices"), DEVICES);
    assert!(at_end("failed_calls") > 0 && at_end("refused_allocations") > 0 && at_end("forks") > 0);

    let resident = by_round("resident_kb");
    assert!(resident[2..].iter().all(|&kb| kb < resident[1] + SLACK_KB), "{resident:?}");

    // Each routine that failed said why, each device explained its first refusal, and nothing else
    // was said.
    let mut lines: Vec<_> = outcome.stderr.lines().collect();
    let mut take = |pattern: &str| {
        let pattern = Regex::new(pattern).unwrap();
        lines.extract_if(.., |line| pattern.is_match(line)).count()
    };
    assert_eq!(take("^omptarget error: omp_target_"), at_end("errors"));
    for warning in REFUSAL {
        assert_eq!(take(&format!("^omptarget warning: {warning}$")), DEVICES, "{warning}");
    }
    assert_eq!(lines, [""; 0]);
}
