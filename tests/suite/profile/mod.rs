//! `lighter profile` and `lighter merge`.

mod devices;
mod outputs;
mod ranks;
mod waste;

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use lighter_tests::{Build, Finish, command, lighter, scratch, source};
use serde_json::Value;

const EXAMPLE: &str = "../examples/waste.c";

fn scenes() -> PathBuf {
    Build::new("fixtures/profile/scenes.c").compile()
}

/// `lighter profile OPTIONS -- program`, in `folder`.
fn profile(folder: &Path, options: &[&str], program: &Path) -> Command {
    let mut command = lighter();
    command.current_dir(folder).arg("profile").args(options).arg("--").arg(program);
    command
}

/// The JSON report of a program that succeeds, and its stdout.
#[track_caller]
fn report_of(program: &Path) -> (Value, String) {
    let outcome = profile(".".as_ref(), &["--json"], program).finish().succeeds();
    (serde_json::from_str(&outcome.stderr).unwrap(), outcome.stdout)
}

#[track_caller]
fn read_json(path: impl AsRef<Path>) -> Value {
    serde_json::from_slice(&fs::read(path).unwrap()).unwrap()
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().unwrap().iter()
}

/// The sum of a number in each row, such as `/kernels/count`.
fn total(report: &Value, field: &str) -> u64 {
    items(&report["rows"]).map(|row| row.pointer(field).unwrap().as_u64().unwrap()).sum()
}

/// What `probe.js` sees on a page in Chromium.
fn browse(page: &Path) -> Value {
    let folder = scratch();
    let [page, probe] =
        [page, &source("fixtures/profile/probe.js")].map(|file| fs::read_to_string(file).unwrap());
    let probed = folder.path().join("page.html");
    fs::write(&probed, format!("{page}<script>{{{probe}}}</script>")).unwrap();
    let mut chromium = command("chromium-headless-shell");
    chromium.args(["--disable-gpu", "--disable-background-networking", "--window-size=1200,900"]);
    chromium.args(rustix::process::geteuid().is_root().then_some("--no-sandbox"));
    chromium
        .arg(format!("--user-data-dir={}", folder.path().display()))
        .arg("--dump-dom")
        .arg(probed);
    let dom = chromium.finish().succeeds().prints(r"SEEN [\d ]+ END").stdout;
    let bytes: Vec<u8> = dom.split(' ').filter_map(|word| word.parse().ok()).collect();
    serde_json::from_slice(&bytes).unwrap()
}
