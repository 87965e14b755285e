//! Findings: each is printed when it is first met, and counted after that.

mod draft;
mod ending;
mod render;
mod source;
mod types;
mod wording;

use std::path::PathBuf;
use std::sync::Arc;

use lighter_core::{Name, Site};
use lighter_host::source as token;
use rustc_hash::FxHashMap;
use serde::Serialize;

pub use self::ending::append;
use self::source::Place;
use crate::ledger::History;
use crate::object::Object;
use crate::shadow::Span;

/// A directive, or a call of a routine, in the program.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Step(u32);

impl Step {
    pub const NONE: Self = Self(0);
}

/// A variable's name. The default is none.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct NameId(u32);

/// Memory as the program knows it.
#[derive(Clone, Default)]
pub struct Label {
    pub name: NameId,
    pub device: usize,
    /// The address of element zero.
    pub base: usize,
    pub host: Span,
}

/// What a finding is about.
#[derive(Clone, Default)]
pub struct Subject {
    pub label: Label,
    pub history: History,
    /// Whether it is from `omp_target_alloc`, and so has only device addresses.
    pub allocated: bool,
}

/// A class of finding, by its name.
type Class = &'static str;

/// The one class that does not fail a run.
const LEAKED: Class = "mapping-leaked";

#[derive(Serialize)]
struct Finding {
    class: Class,
    severity: &'static str,
    message: String,
    variable: Option<String>,
    /// The distance of the byte from element zero, and the element's index.
    offset: Option<isize>,
    element: Option<isize>,
    directive: Option<Place>,
    access: Option<Place>,
    history: Vec<Note>,
    help: String,
    count: u64,
    /// When it was last counted.
    #[serde(skip)]
    occasion: u64,
}

#[derive(Serialize)]
struct Note {
    event: String,
    place: Place,
}

/// What is known of a step.
struct Origin {
    /// `target`, or the routine's name.
    what: &'static str,
    /// The compiler's file, line and column.
    written: Option<(PathBuf, u32, u32)>,
    /// An address within the call; zero if there is none.
    caller: usize,
    launches: u64,
}

/// A variable as the compiler named it.
struct Variable {
    expression: String,
    /// The line of its declaration; zero if it is not known.
    line: u32,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Format {
    #[default]
    Text,
    Json,
}

#[derive(Default)]
pub struct Reports {
    pub format: Format,
    /// The file to write to, in place of stderr.
    pub output: Option<PathBuf>,
    /// The process that the findings are of.
    pub process: u32,
    /// The objects whose code is checked.
    pub objects: Vec<Arc<Object>>,
    origins: Vec<Origin>,
    steps: FxHashMap<(Site, usize, &'static str), Step>,
    variables: Vec<Variable>,
    names: FxHashMap<Name, Option<NameId>>,
    symbols: FxHashMap<(String, u32), NameId>,
    array_sizes: FxHashMap<NameId, Option<usize>>,
    findings: Vec<Finding>,
    known: FxHashMap<(Class, Step, NameId), usize>,
    /// It changes with each construct, and a finding counts once in each.
    occasion: u64,
    last_launch: Step,
    is_child: bool,
    ended: bool,
}

impl Reports {
    /// `caller` is a return address, or zero.
    pub fn step(&mut self, what: &'static str, site: Site, caller: usize) -> Step {
        self.next_occasion();
        *self.steps.entry((site, caller, what)).or_insert_with(|| {
            let at = token::location(site);
            let path = || PathBuf::from(String::from_utf8_lossy(at.path.0).into_owned());
            let written = (at.line != 0).then(|| (path(), at.line, at.column));
            // An optimizer may have made several calls of one directive.
            let same = |known: &Origin| {
                written.is_some() && (known.what, &known.written) == (what, &written)
            };
            let known = self.origins.iter().position(same).unwrap_or_else(|| {
                self.origins.push(Origin {
                    what,
                    written,
                    caller: caller.saturating_sub(1),
                    launches: 0,
                });
                self.origins.len() - 1
            });
            Step(known as u32 + 1)
        })
    }

    fn origin(&self, step: Step) -> Option<&Origin> {
        self.origins.get((step.0 as usize).checked_sub(1)?)
    }

    pub fn caller(&self, step: Step) -> usize {
        self.origin(step).map_or(0, |origin| origin.caller)
    }

    pub fn is_target(&self, step: Step) -> bool {
        self.origin(step).is_some_and(|origin| origin.what == "target")
    }

    /// Counts a launch, and returns the number so far.
    pub fn launched(&mut self, step: Step) -> u64 {
        self.last_launch = step;
        self.origins.get_mut((step.0 as usize).wrapping_sub(1)).map_or(0, |origin| {
            origin.launches += 1;
            origin.launches
        })
    }

    pub fn next_occasion(&mut self) {
        self.occasion += 1;
    }

    /// `None` if the compiler gave no name.
    pub fn name(&mut self, name: Name) -> Option<NameId> {
        if let Some(&known) = self.names.get(&name) {
            return known;
        }
        let variable = token::variable(name);
        // For a variable in an included file, flang 22 gives a dump of its location.
        let named = variable.expression != lighter_core::text::source::UNKNOWN
            && !variable.expression.0.starts_with(b"loc(fused");
        let new =
            named.then(|| self.variable(variable.expression.to_string(), variable.declared.line));
        self.names.insert(name, new);
        new
    }

    pub fn symbol(&mut self, name: &str) -> NameId {
        self.variable(lighter_core::text::source::Text(name.as_bytes()).to_string(), 0)
    }

    fn variable(&mut self, expression: String, line: u32) -> NameId {
        *self.symbols.entry((expression, line)).or_insert_with_key(|(expression, _)| {
            self.variables.push(Variable { expression: expression.clone(), line });
            NameId(self.variables.len() as u32)
        })
    }

    fn variable_of(&self, name: NameId) -> Option<&Variable> {
        self.variables.get((name.0 as usize).checked_sub(1)?)
    }

    /// Forgets the tokens of a library whose addresses another may get.
    pub fn library_closing(&mut self, addresses: &Span) {
        self.names.retain(|name, _| !addresses.contains(&name.0));
        self.steps.retain(|(site, caller, _), _| {
            !addresses.contains(&site.0) && !addresses.contains(caller)
        });
    }

    /// Counts a finding, and describes and prints it if it is new.
    fn found(&mut self, key: (Class, Step, NameId), describe: impl FnOnce(&Self) -> Finding) {
        if let Some(&at) = self.known.get(&key) {
            let finding = &mut self.findings[at];
            finding.count +=
                u64::from(std::mem::replace(&mut finding.occasion, self.occasion) != self.occasion);
        } else if !self.ended {
            let finding = describe(self);
            if self.format == Format::Text {
                self.write(&render::finding(&finding));
            }
            self.known.insert(key, self.findings.len());
            self.findings.push(finding);
            ending::catch_crashes();
        }
    }

    pub fn has_errors(&self) -> bool {
        self.findings.iter().any(|finding| finding.class != LEAKED)
    }

    /// A child reports only what it does itself.
    pub fn forked(&mut self) {
        (self.is_child, self.process) = (true, std::process::id());
        self.findings.clear();
        self.known.clear();
    }

    pub fn is_child(&self) -> bool {
        self.is_child
    }
}
