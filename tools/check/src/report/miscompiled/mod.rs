//! Warns of clauses that the compiler hands over as a valid description of something else. No
//! runtime can mend them, but with `-g` their text gives them away.

mod regions;
mod sections;
mod text;

use lighter_core::Entry;
use lighter_tool_api::source as token;
use rustc_hash::FxHashSet;

use self::text::Directive;
use super::draft::About;
use super::wording::MISCOMPILED;
use super::{Label, Reports, Step, Subject};

/// The directives that have been looked at.
#[derive(Default)]
pub struct Examined(FxHashSet<Step>);

/// What goes wrong, and the way out.
struct Fault {
    /// The list item, the variable or the clause.
    item: String,
    /// It ends the sentence "clang 22 ...".
    effect: String,
    help: String,
}

/// A construct, as the runtime has got it.
pub struct Received<'a> {
    /// As the compiler gave them.
    pub given: &'a [Entry],
    /// Those that are contiguous.
    pub contiguous: &'a [Entry],
    /// Whether its kernel is a GPU's.
    pub is_for_gpu: bool,
    /// How many its launch asks for in each team.
    pub threads: u32,
}

impl Reports {
    /// True once for each step.
    pub fn is_to_be_examined(&mut self, step: Step) -> bool {
        self.examined.0.insert(step)
    }

    pub fn examine_clauses(&mut self, step: Step, received: &Received<'_>) {
        let is_update = self.origin(step).is_some_and(|origin| origin.what == "target update");
        let items = self.items(received);
        // SAFETY: the runtime has just given the entries.
        let is_fortran = received.given.iter().any(|entry| unsafe { token::is_flangs(entry.name) });
        let moves_section = is_update && items.iter().any(|item| item.text.contains(':'));
        if !is_fortran && !moves_section {
            return;
        }
        let compiler = if is_fortran { "flang" } else { "clang" };
        let Some(unit) = self.declarations_near(step) else { return };
        let Some(version) = unit.version_of(compiler) else { return };
        let directive = self.directive_at(step).and_then(|at| Directive::read(&at));
        let faults: Vec<_> = match (is_fortran, &directive) {
            (false, _) => self.clang_sections(&items, directive.as_ref(), version, step),
            (true, _) if version != 22 => return,
            (true, Some(directive)) if is_update => {
                sections::misaddressed(&items).chain(sections::strided(directive)).collect()
            }
            (true, Some(directive)) if let Some(kernel) = self.kernel_symbol(step) => {
                let in_region = regions::faults(
                    directive,
                    &self.parameters(kernel, received.given),
                    &unit,
                    received,
                );
                sections::misaddressed(&items).chain(in_region).collect()
            }
            (true, _) => sections::misaddressed(&items)
                .chain(sections::static_addresses(&items, &unit))
                .collect(),
        };
        faults.into_iter().for_each(|fault| self.miscompiled(step, compiler, version, fault));
    }

    fn miscompiled(&mut self, step: Step, compiler: &str, version: u32, fault: Fault) {
        let name = self.variable(fault.item, 0);
        let subject = Subject { label: Label { name, ..Label::default() }, ..Subject::default() };
        self.report(About::whole(MISCOMPILED, &subject, step), |_| {
            (format!("{compiler} {version} {}", fault.effect), fault.help)
        });
    }
}
