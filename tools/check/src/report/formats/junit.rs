//! JUnit's XML: a suite for each process, and a case for each finding.

use super::{Outcome, replace_part};
use crate::report::render::{self, Style};
use crate::report::schema::Finding;

const HEAD: &str =
    "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<testsuites name=\"lighter check\">\n";
const TAIL: &str = "</testsuites>\n";

/// `None` if `old` is not from here.
pub fn amend(old: &str, own: &mut String, outcome: &Outcome<'_>) -> Option<String> {
    let suites =
        if old.trim().is_empty() { "" } else { old.strip_prefix(HEAD)?.strip_suffix(TAIL)? };
    Some([HEAD, &replace_part(suites, own, suite(outcome)), TAIL].concat())
}

fn suite(Outcome { name, findings, failures, notes, .. }: &Outcome<'_>) -> String {
    let name = escape(name);
    let mut cases: Vec<_> = findings.iter().map(|finding| case(&name, finding)).collect();
    let error = format!("<error message=\"{}\"/>", escape(&failures.join("; ")));
    let error = if failures.is_empty() { "" } else { &error };
    cases.push(format!(
        "    <testcase classname=\"{name}\" name=\"the check is complete\">{error}</testcase>\n"
    ));
    let skipped = findings.iter().filter(|finding| finding.suppressed).count();
    let failed = findings.iter().filter(|finding| finding.fails()).count();
    format!(
        "  <testsuite name=\"{name}\" tests=\"{}\" failures=\"{failed}\" errors=\"{}\" skipped=\"{skipped}\">\n\
         {}    <system-out>{}</system-out>\n  </testsuite>\n",
        cases.len(),
        usize::from(!failures.is_empty()),
        cases.concat(),
        escape(&notes.join("\n")),
    )
}

fn case(suite: &str, finding: &Finding) -> String {
    let [name, class, message, text] = [
        &render::label(finding),
        &finding.class,
        &finding.message,
        &render::finding(finding, "", Style::Plain),
    ]
    .map(|text| escape(text));
    let result = match finding {
        Finding { suppressed: true, .. } => "<skipped message=\"suppressed\"/>".into(),
        _ if finding.is_error() => {
            format!("<failure type=\"{class}\" message=\"{message}\">{text}</failure>")
        }
        _ => format!("<system-out>{text}</system-out>"),
    };
    format!("    <testcase classname=\"{suite}\" name=\"{name}\">{result}</testcase>\n")
}

/// XML has no way to write most control characters.
fn escape(text: &str) -> String {
    let is_illegal =
        |letter| matches!(letter, '\0'..='\x08' | '\x0b'..='\x1f' | '\u{fffe}' | '\u{ffff}');
    let text = text.replace(is_illegal, "\u{fffd}").replace('&', "&amp;");
    text.replace('<', "&lt;").replace('>', "&gt;").replace('"', "&quot;")
}
