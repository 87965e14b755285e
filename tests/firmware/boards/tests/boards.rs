//! Builds the firmware, runs it under QEMU and checks its log and its size.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use defmt_decoder::Table;

const FIRMWARE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/..");
const EXPECTED: &str = include_str!("expected.log");

const MOST_FLASH: usize = 24 << 10;
const MOST_RAM: usize = 4 << 10;
const MOST_STACK: usize = 4 << 10;

fn output(command: &mut Command) -> Vec<u8> {
    let output = command.current_dir(FIRMWARE).stderr(Stdio::inherit()).output().unwrap();
    assert!(output.status.success(), "{command:?}: {}", output.status);
    output.stdout
}

/// Returns the folder of the executables.
fn build(target: &str) -> PathBuf {
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR"));
    let mut cargo = Command::new(format!("{FIRMWARE}/../../scripts/cargo-with-std"));
    cargo.args(["build", "--quiet", "--release", "--locked", "-Zbuild-std=core"]);
    output(cargo.args(["--target", target, "--target-dir"]).arg(folder));
    folder.join(target).join("release")
}

/// Runs the firmware with a debug filter, and returns its messages.
fn run(elf: &Path, machine: &str, filter: &str) -> Vec<String> {
    let semihosting = format!("enable=on,target=native,arg={}", filter.replace(',', ",,"));
    let mut qemu = Command::new("timeout");
    qemu.args(["60", "qemu-system-arm", "-M", machine, "-semihosting-config", &semihosting]);
    // Time goes by instructions, so the interrupts come at the same places in each run.
    qemu.args(["-icount", "shift=4", "-display", "none", "-monitor", "none", "-serial", "none"]);
    let ran = qemu.arg("-kernel").arg(elf).output().unwrap();
    let table = Table::parse(&std::fs::read(elf).unwrap()).unwrap().unwrap();
    let mut decoder = table.new_stream_decoder();
    decoder.received(&ran.stdout);
    let next = || Some(decoder.decode().ok()?.display_message().to_string());
    let log = std::iter::from_fn(next).collect();
    assert!(ran.status.success(), "{log:#?}\n{}", String::from_utf8_lossy(&ran.stderr));
    log
}

/// Code, constants and initial data.
fn flash(elf: &Path) -> usize {
    let table = String::from_utf8(output(Command::new("size").arg(elf))).unwrap();
    let columns = table.lines().nth(1).unwrap().split_whitespace();
    columns.take(2).map(|bytes| bytes.parse::<usize>().unwrap()).sum()
}

fn check(target: &str, machine: &str) {
    let folder = build(target);
    let elf = folder.join("demo");
    let story = |filter| {
        let log = run(&elf, machine, filter).into_iter();
        log.partition::<Vec<_>, _>(|line| !line.starts_with("figure "))
    };
    let (all, figures) = story("all");
    assert_eq!(all.join("\n"), EXPECTED.trim_end());

    let has_other_topic =
        |line: &&str| ["upload", "download", "attach", "find"].iter().any(|w| line.starts_with(w));
    let rest = EXPECTED.lines().filter(|line| !has_other_topic(line));
    let filtered: Vec<_> = ["no topic is named kernal"].into_iter().chain(rest).collect();
    assert_eq!(story("mappingchanged:2, kernal").0, filtered);

    let pairs = figures.iter().filter_map(|line| line.strip_prefix("figure ")?.rsplit_once(' '));
    let mut bytes: BTreeMap<_, usize> = pairs.map(|(what, n)| (what, n.parse().unwrap())).collect();
    bytes.extend([("flash", flash(&folder.join("smallest"))), ("flash of the demo", flash(&elf))]);
    println!("{target}: {bytes:?}");
    assert!(bytes["flash"] < MOST_FLASH && bytes["engine"] < MOST_RAM, "{bytes:?}");
    assert!(bytes["stack"] < MOST_STACK && bytes["stack with handler"] < 2 * MOST_STACK);
}

#[test]
fn cortex_m4() {
    check("thumbv7em-none-eabihf", "mps2-an386");
}

#[test]
fn cortex_m0() {
    check("thumbv6m-none-eabi", "microbit");
}
