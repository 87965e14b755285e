//! The report, the trace and the page, however the program ends.

use std::fs;
use std::os::unix::process::ExitStatusExt;

use lighter_tests::{Finish, on_lighter, scratch};
use rustix::process::Signal;
use serde_json::{Value, json};

use super::{browse, items, profile, read_json, scenes, total};

const ALL: [&str; 5] = ["--json=p.json", "--trace", "t.json", "--html", "p.html"];

fn events<'a>(trace: &'a Value, key: &'a str, value: &'a str) -> impl Iterator<Item = &'a Value> {
    items(trace).filter(move |event| event[key] == value)
}

#[test]
fn constructs_that_overlap_have_their_own_tracks_and_add_up() {
    let folder = scratch();
    profile(folder.path(), &ALL, &scenes()).arg("overlap").finish().exits(3).is_quiet();
    assert_eq!(read_json(folder.path().join("p.json"))["devices"][0]["peak_bytes"], 8192);
    let trace = read_json(folder.path().join("t.json"));
    let tracks = |start| {
        let named = |track: &&Value| track["args"]["name"].as_str().unwrap().starts_with(start);
        events(&trace, "name", "thread_name")
            .filter(named)
            .map(|track| &track["tid"])
            .collect::<Vec<_>>()
    };
    let (threads, queues) = (tracks("thread "), tracks("device 0 queue "));
    assert_eq!((threads.len(), queues.len()), (2, 2));
    let on = |category, tracks: &[&Value]| {
        events(&trace, "cat", category).filter(|e| tracks.contains(&&e["tid"])).count()
    };
    assert_eq!([on("host", &threads), on("kernel", &queues), on("to device", &queues)], [7, 7, 5]);
    let levels = events(&trace, "ph", "C").map(|level| level["args"]["bytes"].as_u64());
    assert_eq!(levels.max(), Some(Some(8192)));
}

#[test]
fn llvms_variable_gives_a_trace_and_nothing_else() {
    let folder = scratch();
    let file = folder.path().join("t.json");
    fs::write(&file, "x".repeat(100_000)).unwrap();
    on_lighter(scenes())
        .arg("fork")
        .env("LIBOMPTARGET_PROFILE", &file)
        .finish()
        .exits(3)
        .is_quiet();
    assert_eq!(events(&read_json(file), "cat", "kernel").count(), 5);
}

#[test]
fn names_stay_text_and_the_page_works() {
    let file = r#"<script>x<!--"\&amp;<img src=x onerror=document.body.remove()>.c"#;
    let (place, item) = (format!("{file}:7"), r#"cells[0:sizeof "</script><b>\""]"#);
    let folder = scratch();
    profile(folder.path(), &ALL, &scenes()).arg("names").finish().exits(3);
    let report = read_json(folder.path().join("p.json"));
    assert!(items(&report["rows"]).any(|row| row["file"] == file && row["variable"] == item));
    let (trace, name) = (read_json(folder.path().join("t.json")), format!("to device {item}"));
    assert_eq!(events(&trace, "name", &name).next().unwrap()["args"]["place"], *place);

    let seen = browse(&folder.path().join("p.html"));
    assert!(items(&seen["rows"]).any(|row| *row == json!([place, item])), "{seen}");
    let variables = |key| items(&seen[key]).map(|row| row[1].as_str().unwrap()).collect::<Vec<_>>();
    assert_eq!(variables("sorted"), ["(kernel)", "(kernel)", "cell[0:1]", item]);
    assert_eq!(variables("filtered"), ["(kernel)"; 2]);
    assert_eq!(items(&seen["waste"]).count(), 2);
    assert_eq!(
        json!([seen["spans"], seen["curves"], seen["zooms"], seen["injected"]]),
        json!([24, 1, true, 0])
    );
}

#[test]
fn a_program_that_dies_leaves_its_profile() {
    let deaths = [
        ("abort", Signal::ABORT),
        ("trap", Signal::ILL),
        ("overflow", Signal::SEGV),
        ("fatal", Signal::ABORT),
        ("terminate", Signal::TERM),
    ];
    for (scene, signal) in deaths {
        let folder = scratch();
        let outcome = profile(folder.path(), &ALL, &scenes()).arg(scene).finish();
        assert_eq!(outcome.status.signal(), Some(signal.as_raw()), "{outcome}");
        let (report, trace) =
            (read_json(folder.path().join("p.json")), read_json(folder.path().join("t.json")));
        let launches = total(&report, "/kernels/count");
        assert!(
            report["complete"] == false && (launches == 5 || scene == "terminate" && launches > 5)
        );
        assert_eq!(events(&trace, "cat", "kernel").count() as u64, launches);
        assert!(fs::read_to_string(folder.path().join("p.html")).unwrap().ends_with("</html>\n"));
    }
}

#[test]
fn a_trace_that_was_cut_short_is_an_array_that_lacks_only_its_bracket() {
    let folder = scratch();
    let outcome = profile(folder.path(), &ALL, &scenes()).arg("kill").finish();
    assert_eq!(outcome.status.signal(), Some(Signal::KILL.as_raw()), "{outcome}");
    let text = fs::read_to_string(folder.path().join("t.json")).unwrap();
    let trace = serde_json::from_str(&(text + "]")).unwrap();
    assert!(events(&trace, "cat", "kernel").count() > 500);
}

#[test]
fn a_stack_overflow_leaves_the_reports_of_both_tools() {
    let folder = scratch();
    let mut command = profile(folder.path(), &ALL, &scenes());
    command.env("LIGHTER_CHECK", "json").env("LIGHTER_CHECK_OUTPUT", "c.json");
    let outcome = command.arg("finding_and_overflow").finish();
    assert_eq!(outcome.status.signal(), Some(Signal::SEGV.as_raw()), "{outcome}");
    let [check, profile] = ["c.json", "p.json"].map(|name| read_json(folder.path().join(name)));
    assert_eq!(check["findings"].as_array().map(Vec::len), Some(1), "{check}");
    assert_eq!(total(&profile, "/kernels/count"), 6);
}

#[test]
fn a_program_that_handles_a_signal_goes_on() {
    profile(".".as_ref(), &[], &scenes()).arg("handle").finish().exits(3).prints("^  Kernels: 6 ");
}

#[test]
fn an_output_that_cannot_be_written_is_refused_and_nothing_is_lost() {
    let folder = scratch();
    fs::write(folder.path().join("p.json"), "old").unwrap();
    let refused = |options: &[&str], message| {
        let outcome =
            profile(folder.path(), options, "echo".as_ref()).finish().exits(125).prints(message);
        assert_eq!(outcome.stdout, "");
    };
    refused(&["--json=p.json", "--trace", "no/t.json"], "cannot write .*no/t.json.*No such file");
    refused(&["--json=p.json", "--html", "."], "cannot write .*Is a directory");
    refused(&["--json=p.json", "--trace", "./p.json"], "is named for two outputs");
    assert_eq!(fs::read_to_string(folder.path().join("p.json")).unwrap(), "old");
    let mut linked = on_lighter(scenes());
    linked.arg("abort").env("LIGHTER_PROFILE_HTML", folder.path().join("no/p.html"));
    linked.finish().exits(125).prints("cannot write .* which LIGHTER_PROFILE_HTML names");
}

#[test]
fn a_full_disk_is_reported_and_the_program_goes_on() {
    let mut full = profile(".".as_ref(), &["--trace", "/dev/full"], &scenes());
    full.args(["many", "5000"])
        .finish()
        .exits(3)
        .prints("cannot write .*No space left")
        .prints("^  Kernels: 1005 ");
}

#[test]
fn the_programs_of_a_script_keep_their_own_reports() {
    let folder = scratch();
    let mut script = profile(folder.path(), &["--json=p.json"], "sh".as_ref());
    script
        .args(["-c", r#""$0" fork; "$0" overlap"#])
        .arg(scenes())
        .finish()
        .exits(3)
        .prints("another process has written");
    let launches = |file: std::io::Result<fs::DirEntry>| {
        total(&read_json(file.unwrap().path()), "/kernels/count")
    };
    let mut launches: Vec<_> = fs::read_dir(&folder).unwrap().map(launches).collect();
    launches.sort_unstable();
    assert_eq!(launches, [5, 7]);
}

#[test]
fn ten_million_events_fit_in_50_megabytes() {
    let folder = scratch();
    let mut many = profile(
        folder.path(),
        &["--json=p.json", "--trace", "/dev/null", "--html", "p.html"],
        &scenes(),
    );
    let kilobytes: u64 =
        many.args(["many", "10000000"]).finish().exits(3).stdout.trim().parse().unwrap();
    assert!(kilobytes < 50_000, "{kilobytes}");
    assert_eq!(total(&read_json(folder.path().join("p.json")), "/kernels/count"), 2_000_005);
    assert!(fs::metadata(folder.path().join("p.html")).unwrap().len() < 2 << 20);
}
