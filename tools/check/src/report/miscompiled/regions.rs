//! What flang 22 compiles wrongly in a `target` region.

use lighter_core::{Entry, MapType};
use lighter_symbols::types::Kind;
use lighter_symbols::{Declaration, Declarations, item};

use super::text::{self, Directive};
use super::{Fault, Received};

/// `arguments` are the kernel's, and `unit` holds the construct.
pub fn faults(
    directive: &Directive,
    arguments: &[(Entry, Option<Declaration>)],
    unit: &Declarations,
    received: &Received<'_>,
) -> Vec<Fault> {
    let region = directive.region();
    let declared = |name: &str| {
        let earlier =
            unit.named(name).iter().filter(|it| it.owner.is_none() && it.line <= directive.line);
        earlier.max_by_key(|it| it.line)
    };
    let asked = region.iter().flat_map(|statement| text::arguments(statement, "present"));
    let presences = asked.filter_map(|name| presence(declared(name.trim())?));
    let assigned = region.iter().filter_map(|statement| declared(assigned_by(statement)?));
    let characters = assigned.filter_map(|variable| character(variable, directive, received.given));
    let limits = arguments.iter().filter_map(|(entry, variable)| {
        thread_limit(variable.as_ref()?, entry, directive, received.threads)
    });
    let inner = region.iter().filter_map(|statement| text::as_directive(statement));
    let schedules = [directive.text.as_str()].into_iter().chain(inner.clone()).flat_map(schedules);
    let nested = received.is_for_gpu.then(|| nested_loop(&directive.text, inner)).flatten();
    let counters = loop_variables(directive);
    presences
        .chain(characters)
        .chain(limits)
        .chain(schedules)
        .chain(counters)
        .chain(nested)
        .collect()
}

fn presence(Declaration { name, of, .. }: &Declaration) -> Option<Fault> {
    matches!(of.kind(), Kind::Array(array) if array.has_descriptor).then(|| Fault {
        item: name.clone(),
        effect: format!("compiles `present({name})` as true in this region"),
        help: format!("keep `present({name})` in a `logical` before the region, and test that"),
    })
}

/// The variable of an assignment, which may follow an `if`.
fn assigned_by(statement: &str) -> Option<&str> {
    let guarded = statement.strip_prefix("if").and_then(|rest| item::bracketed(rest.trim_start()));
    match item::split(guarded.map_or(statement, |(_, rest)| rest), '=')[..] {
        [target, _, ..] => Some(item::parts(target)?[0].name),
        _ => None,
    }
}

fn character(variable: &Declaration, directive: &Directive, entries: &[Entry]) -> Option<Fault> {
    let Declaration { name, of, .. } = variable;
    let is_value = |it: &Entry| it.map.contains(MapType::LITERAL) && Some(it.size) == of.size();
    let is_listed = |text: &str| text::has_word(text, name) || text::has_word(text, "defaultmap");
    let inner = directive.region().iter().filter_map(|statement| text::as_directive(statement));
    let is_unlisted = !inner.chain([directive.text.as_str()]).any(is_listed);
    (matches!(of.kind(), Kind::Character) && entries.iter().any(is_value) && is_unlisted).then(|| Fault {
        item: name.clone(),
        effect: format!("passes the character variable `{name}` by value, so what the region assigns to it is lost"),
        help: format!("add `map(tofrom: {name})`"),
    })
}

fn schedules(directive: &str) -> impl Iterator<Item = Fault> {
    ["schedule", "dist_schedule"].into_iter().flat_map(move |clause| {
        let kinds = text::arguments(directive, clause).map(str::trim);
        kinds.filter(|kind| !matches!(*kind, "static" | "auto")).map(move |kind| Fault {
            item: format!("{clause}({kind})"),
            effect: format!("ignores `{clause}({kind})` in a region: each team and thread gets one contiguous part"),
            help: "leave the clause out, and do not depend on which thread runs an iteration".into(),
        })
    })
}

/// A variable that gives the limit is passed by value, and the launch shows whether it has counted.
fn thread_limit(
    variable: &Declaration,
    entry: &Entry,
    directive: &Directive,
    threads: u32,
) -> Option<Fault> {
    let limit =
        text::arguments(&directive.text, "thread_limit").find(|it| it.trim() == variable.name)?;
    let is_exceeded =
        entry.map.contains(MapType::LITERAL) && (1..threads).contains(&(entry.base.0 as u32));
    is_exceeded.then(|| Fault {
        item: format!("thread_limit({limit})"),
        effect: format!(
            "drops `thread_limit({limit})` beside `num_threads`, since it is not a constant"
        ),
        help: "compile with `-fopenmp-version=52`".into(),
    })
}

/// The variables of `loop` constructs that a clause asks to have back.
fn loop_variables(directive: &Directive) -> impl Iterator<Item = Fault> {
    let region = directive.region();
    let before = region.iter().map(|statement| text::as_directive(statement));
    let before = [Some(directive.text.as_str())].into_iter().chain(before);
    let loops =
        before.zip(region).filter(|(it, _)| it.is_some_and(|it| text::has_word(it, "loop")));
    let names = loops.filter_map(|(_, statement)| assigned_by(statement.strip_prefix("do ")?));
    names.filter(|name| directive.copied_back().any(|item| item == *name)).map(|name| Fault {
        item: name.into(),
        effect: format!("does not store the last value of `{name}`, the variable of a `loop`"),
        help: format!("assign that value to `{name}` after the loop"),
    })
}

fn nested_loop<'a>(directive: &str, mut inner: impl Iterator<Item = &'a str>) -> Option<Fault> {
    let is_outer = |it: &str| text::has_word(it, "distribute") && !text::has_word(it, "parallel");
    (is_outer(directive) || inner.any(is_outer)).then_some(())?;
    inner.any(|it| it.starts_with("parallel do")).then(|| Fault {
        item: "parallel do".into(),
        effect: "builds GPU code that never runs a `parallel do` nested in `teams distribute`"
            .into(),
        help: "use one combined `teams distribute parallel do`".into(),
    })
}
