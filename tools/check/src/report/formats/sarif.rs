//! SARIF 2.1.0: one run, with an invocation for each process. Suppressed findings are left out.

use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_encode};
use serde_json::{Value, json};

use super::Outcome;
use crate::report::schema::{Finding, Place};
use crate::report::{paths, suppressions};

const SCHEMA: &str =
    "https://docs.oasis-open.org/sarif/sarif/v2.1.0/errata01/os/schemas/sarif-schema-2.1.0.json";
const TOOL: &str = "lighter";
const ESCAPED_IN_URIS: &AsciiSet =
    &NON_ALPHANUMERIC.remove(b'/').remove(b'.').remove(b'-').remove(b'_').remove(b'~');

/// `own` is this process's invocation. `None` if `old` is not from here.
pub fn amend(old: &str, own: &mut String, outcome: &Outcome<'_>) -> Option<String> {
    let mut log =
        if old.trim().is_empty() { empty_log() } else { serde_json::from_str(old).ok()? };
    let run = log.pointer_mut("/runs/0").filter(|run| run["tool"]["driver"]["name"] == TOOL)?;
    for finding in outcome.findings.iter().filter(|finding| !finding.suppressed) {
        add(run.pointer_mut("/tool/driver/rules")?, rule(finding), &["id"])?;
        add(&mut run["results"], result(finding), &["partialFingerprints", "locations"])?;
    }
    let (invocations, new) = (run["invocations"].as_array_mut()?, invocation(outcome));
    let earlier: Value =
        serde_json::from_str(&std::mem::replace(own, new.to_string())).unwrap_or_default();
    match invocations.iter_mut().find(|other| **other == earlier) {
        Some(place) => *place = new,
        None => invocations.push(new),
    }
    Some(format!("{log:#}\n"))
}

fn empty_log() -> Value {
    let driver = json!({"name": TOOL, "version": env!("CARGO_PKG_VERSION"), "rules": []});
    let run = json!({"tool": {"driver": driver}, "columnKind": "unicodeCodePoints", "results": [], "invocations": []});
    json!({"$schema": SCHEMA, "version": "2.1.0", "runs": [run]})
}

/// Adds to a list, unless an item has the same `keys`.
fn add(list: &mut Value, new: Value, keys: &[&str]) -> Option<()> {
    let list = list.as_array_mut()?;
    if !list.iter().any(|old| keys.iter().all(|key| old[key] == new[key])) {
        list.push(new);
    }
    Some(())
}

fn invocation(Outcome { name, failures, notes, .. }: &Outcome<'_>) -> Value {
    let levels = failures
        .iter()
        .map(|text| ("error", text))
        .chain(notes.iter().map(|text| ("warning", text)));
    let notifications =
        levels.map(|(level, text)| json!({"level": level, "message": message(text)}));
    json!({
        "commandLine": name,
        "executionSuccessful": failures.is_empty(),
        "toolExecutionNotifications": Value::from_iter(notifications),
    })
}

/// Single braces would be placeholders.
fn message(text: &str) -> Value {
    json!({"text": text.replace('{', "{{").replace('}', "}}")})
}

fn level(finding: &Finding) -> &'static str {
    if finding.is_error() { "error" } else { "warning" }
}

fn rule(finding: &Finding) -> Value {
    json!({
        "id": finding.class,
        "shortDescription": message(&finding.class.replace('-', " ")),
        "defaultConfiguration": {"level": level(finding)},
    })
}

fn result(finding: &Finding) -> Value {
    let primary = finding.directive.as_ref().or(finding.access.as_ref());
    let related = finding.related().zip(0..).map(|((what, place), id)| {
        let mut related = location(finding, place);
        (related["id"], related["message"]) = (id.into(), message(what));
        related
    });
    let frames = finding.stack.iter().map(|call| {
        let mut place = location(finding, &call.place);
        if let Some(function) = &call.function {
            place["logicalLocations"] = json!([{"name": function, "kind": "function"}]);
        }
        json!({"location": place})
    });
    let stack = (!finding.stack.is_empty()).then(|| json!({"frames": Value::from_iter(frames)}));
    json!({
        "ruleId": finding.class,
        "level": level(finding),
        "message": message(&format!("{}.\nhelp: {}.", finding.message, finding.help)),
        "locations": Value::from_iter(primary.map(|place| location(finding, place))),
        "relatedLocations": Value::from_iter(related),
        "stacks": Value::from_iter(stack),
        "partialFingerprints": {"suppression/v1": suppressions::entry_for(finding)},
    })
}

fn location(finding: &Finding, place: &Place) -> Value {
    let Some(path) = finding.path_of(place) else {
        return json!({"logicalLocations": [{"name": place.to_string()}]});
    };
    let mut physical = json!({"artifactLocation": {"uri": uri(&path, finding.directory.as_ref())}});
    if let Some(line) = place.line.filter(|&line| line > 0) {
        physical["region"] = json!({"startLine": line});
        if let Some(before) = place.before_column() {
            physical["region"]["startColumn"] = (before.chars().count() + 1).into();
        }
    }
    json!({"physicalLocation": physical})
}

/// A path from the top of the Git work tree, which is what code hosts expect, or else from the
/// folder in which the program ran.
fn uri(path: &Path, directory: &Path) -> String {
    let path = paths::resolved(path);
    let path =
        path.strip_prefix(paths::work_tree(&path, directory).unwrap_or(directory)).unwrap_or(&path);
    let scheme = if path.is_absolute() { "file://" } else { "" };
    format!("{scheme}{}", percent_encode(path.as_os_str().as_bytes(), ESCAPED_IN_URIS))
}
