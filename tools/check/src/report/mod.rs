//! Findings: each is printed when it is first met, and counted after that.

mod draft;
mod ending;
pub mod failure;
pub mod formats;
mod kernels;
mod lifetimes;
pub mod merge;
mod miscompiled;
mod outputs;
mod paths;
pub mod render;
pub mod roster;
mod schema;
mod source;
pub mod summary;
pub mod suppressions;
mod suspects;
mod types;
mod unwatched;
mod unwind;
mod wording;

use std::collections::BTreeSet;

use lighter_core::{Name, Site};
use lighter_symbols::{Line, names};
use lighter_tool_api::source as token;
use lighter_tool_api::tool::Entries;
use rustc_hash::FxHashMap;

pub use self::lifetimes::End;
pub use self::miscompiled::Received;
use self::schema::{Finding, Note, Place, Unwatched};
pub use self::suspects::{Held, Occasions};
pub use self::types::Layout;
pub use self::unwind::StackId;
pub use self::wording::Via;
use crate::ledger::History;
use crate::object::Object;
use crate::shadow::{self, Span};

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
    pub layout: Option<std::sync::Arc<Layout>>,
    /// If a report is about a pointer in it, the bytes that this leads to on the host.
    pub pointee: Option<std::num::NonZeroUsize>,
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

/// What tells findings apart.
pub type Key = (Class, Step, NameId);

const LEAKED: Class = "mapping-leaked";

/// What is known of a step.
struct Origin {
    /// `target`, or the routine's name.
    what: &'static str,
    /// Where the compiler says that it is.
    written: Option<Line>,
    /// And in which function.
    function: Option<String>,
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

#[derive(Default)]
pub struct Reports {
    outputs: outputs::Outputs,
    /// The process that the findings are of.
    process: u32,
    /// The objects whose code is checked.
    objects: Vec<Object>,
    types: types::Types,
    kernels: kernels::Kernels,
    stacks: unwind::Stacks,
    examined: miscompiled::Examined,
    origins: Vec<Origin>,
    steps: FxHashMap<(Site, usize, &'static str), Step>,
    /// An optimizer may have made several calls of one directive.
    directives: FxHashMap<(Line, &'static str), Step>,
    variables: Vec<Variable>,
    names: FxHashMap<Name, NameId>,
    symbols: FxHashMap<(String, u32), NameId>,
    findings: Vec<Finding>,
    known: FxHashMap<Key, usize>,
    /// Set while findings are held back, to the last that was.
    holding: Option<Option<Held>>,
    unwatched: BTreeSet<Unwatched>,
    /// Why constructs cannot run on a device that is checked.
    no_device: Option<String>,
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
            // SAFETY: the runtime has just given the site, or holds it in a live mapping.
            let written = unsafe { token::directive(site) }.map(|at| Line {
                path: String::from_utf8_lossy(at.path.0).into(),
                line: at.line,
                column: at.column,
            });
            let new = Step(self.origins.len() as u32 + 1);
            let known = |line| *self.directives.entry((line, what)).or_insert(new);
            let step = written.clone().filter(|at| !at.path.is_empty()).map_or(new, known);
            if step == new {
                let caller = caller.saturating_sub(1);
                // SAFETY: as above.
                let function =
                    unsafe { token::function(site) }.map(|name| names::short(&name.to_string()));
                self.origins.push(Origin { what, written, function, caller, launches: 0 });
            }
            step
        })
    }

    fn origin(&self, step: Step) -> Option<&Origin> {
        self.origins.get((step.0 as usize).checked_sub(1)?)
    }

    fn function_of(&self, step: Step) -> Option<String> {
        let Origin { function, caller, .. } = self.origin(step)?;
        let symbol = || Some(self.object_at(*caller)?.symbol(*caller));
        (self.kernel_symbol(step).and_then(names::function))
            .or_else(|| function.clone())
            .or_else(|| Place { symbol: symbol(), ..Place::default() }.function().map(Into::into))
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

    /// `None` if the compiler gave no name, here or among a construct's `entries`.
    pub fn name(&mut self, name: Name, entries: Entries<'_>) -> Option<NameId> {
        if let Some(&known) = self.names.get(&name) {
            return Some(known);
        }
        // SAFETY: the runtime has just given the names, or holds them in live mappings.
        let found = unsafe { token::named(name, entries) }?;
        let new = self.variable(source::as_written(&found), found.declared.line);
        self.names.insert(name, new);
        Some(new)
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

    /// Takes the place of whatever was at its addresses before.
    pub fn add_object(&mut self, object: Object) {
        let extent = object.placed.extent();
        self.objects.retain(|old| shadow::common(&old.placed.extent(), &extent).is_empty());
        self.types.forget();
        self.stacks.forget();
        self.objects.push(object);
    }

    pub fn object_at(&self, pc: usize) -> Option<&Object> {
        self.objects.iter().find(|object| object.placed.holds(pc))
    }

    /// Forgets the tokens of a library whose addresses another may get.
    pub fn library_closing(&mut self, addresses: &Span) {
        self.names.retain(|name, _| !addresses.contains(&name.0));
        self.steps.retain(|(site, caller, _), _| {
            !addresses.contains(&site.0) && !addresses.contains(caller)
        });
    }

    /// Counts a finding, and describes and prints it if it is new.
    fn found(&mut self, key: Key, describe: impl FnOnce(&Self) -> Finding) {
        if self.holding.is_some() {
            self.keep_back(key, describe);
        } else if let Some(&at) = self.known.get(&key) {
            let finding = &mut self.findings[at];
            finding.count +=
                u64::from(std::mem::replace(&mut finding.occasion, self.occasion) != self.occasion);
        } else if !self.ended {
            let finding = describe(self);
            self.known.insert(key, self.findings.len());
            self.announce(finding, key.1);
        }
    }

    /// Suppressed ones too.
    pub fn has_errors(&self) -> bool {
        self.findings.iter().any(Finding::is_error)
    }

    /// A child reports only what it does itself.
    pub fn forked(&mut self) {
        (self.is_child, self.process) = (true, std::process::id());
        self.findings.clear();
        self.known.clear();
        self.outputs.forked();
    }

    pub fn is_child(&self) -> bool {
        self.is_child
    }
}
